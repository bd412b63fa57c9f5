"""What the kernels that sample at the points of a grid, or spread to them, have in common."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from types import SimpleNamespace
from typing import NamedTuple

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.grid_sampling import GridSampling, Tap
from stridewise.core.promotion import promote
from stridewise.ir.arrays import Array
from stridewise.ir.casts import value_type
from stridewise.ir.values import (
    I32,
    I64,
    Type,
    Value,
    as_index,
    lanes_of,
    lesser,
    operation,
    select,
)
from stridewise.plans.operands import Operand
from stridewise.plans.resampling import GridSample, GridSpread

_MOST_ACCESSES = 128  # for one vector of points; more would take long to compile
_VALUES = SimpleNamespace(
    floor=partial(operation, "floor"), round=partial(operation, "rint"), where=select
)


class Points(NamedTuple):
    """How a kernel takes a grid (N, coordinates, ...): `lanes` points at a time."""

    how: GridSampling
    lanes: int
    dtype: DType
    offset_type: Type

    @classmethod
    def of(cls, op: GridSample | GridSpread, images: Operand, vector_bytes: int = 0) -> Points:
        """Return the way for an operation, with vectors of at most some size."""
        dtype = arithmetic_dtype(promote(op.out.dtype, op.grid.dtype))
        most = min(
            vector_bytes // dtype.itemsize, op.grid.shape[-2], _MOST_ACCESSES // op.how.tap_count
        )
        sides = zip(images.shape[2:], images.strides[2:], strict=True)
        is_small = sum(size * max(abs(stride), 1) for size, stride in sides) < 1 << 30
        return cls(op.how, 1 << max(most, 1).bit_length() - 1, dtype, I32 if is_small else I64)

    def taps(
        self, images: Array, grid: Array, at: Sequence[Value]
    ) -> list[tuple[Tap, list[Value]]]:
        """Emit the taps of a vector of points, each with where its lanes' pixels lie in a plane."""
        real, index = value_type(self.dtype), self.offset_type
        coordinates = [grid.load((i, *at), self.lanes).to(real) for i in range(len(at))]
        sizes, strides, found = images.shape[2:], images.strides[2:], []
        for tap in self.how.taps(_VALUES, coordinates, [size.to(real) for size in sizes]):
            # The last position of a very long axis may have been rounded up as a float.
            steps = [
                lesser(position.to(index), (size - 1).to(index)) * as_index(stride).to(index)
                for position, size, stride in zip(tap.positions, sizes, strides, strict=True)
            ]
            found.append((tap, [offset.to(I64) for offset in lanes_of(reduce(add, steps))]))
        return found


def weighted(tap: Tap, values: Value) -> Value:
    """Return a tap's share of some values."""
    values = values.to(tap.weight.type)
    product: Value = tap.weight * (values if tap.inside is None else select(tap.inside, values, 0))
    return product


def coordinates_first(grid: Operand) -> Operand:
    """Return a grid as kernels take it."""
    batch, *points, coordinates = range(len(grid.shape))
    return grid.permuted(batch, coordinates, *points)
