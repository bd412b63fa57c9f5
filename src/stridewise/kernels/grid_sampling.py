"""Sampling at the points of a grid, on any device. All channels share the taps of some points."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from types import SimpleNamespace

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.grid_sampling import FILTERS, GridSampling
from stridewise.core.promotion import promote
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import value_type
from stridewise.ir.values import (
    I32,
    I64,
    Type,
    Value,
    as_index,
    join,
    lesser,
    operation,
    select,
    shuffle,
)
from stridewise.plans.plan import Plan
from stridewise.plans.resampling import GridSample

_MOST_LOADS = 128  # for one vector of results; more would take long to compile
_VALUES = SimpleNamespace(
    floor=lambda x: operation("floor", x), round=lambda x: operation("rint", x), where=select
)


def grid_sample(
    k: Builder,
    out: Array,
    x: Array,
    grid: Array,
    *,
    how: GridSampling,
    lanes: int,
    dtype: DType,
    index: Type,
) -> None:
    """Emit a `GridSample` whose grid is (N, coordinates, ...). The last vector steps back."""
    (batch, channels, *outer, width), real = out.shape, value_type(dtype)
    with k.parallel(batch, *outer, block_count(width, lanes)) as (n, *row, block):
        at = (*row, lesser(block * lanes, width - lanes))
        coordinates = [grid.load((n, i, *at), lanes).to(real) for i in range(len(at))]
        taps = [*how.taps(_VALUES, coordinates, [size.to(real) for size in x.shape[2:]])]
        offsets = [_offsets(x, tap.positions, index) for tap in taps]
        with k.loop(channels) as c:
            plane, terms = x.at(n, c).with_strides(1), []
            for tap, places in zip(taps, offsets, strict=True):
                found = join([plane[place] for place in places]).to(real)
                terms.append(
                    tap.weight * (select(tap.inside, found, 0) if tap.inside is not None else found)
                )
            out.store((n, c, *at), reduce(add, terms))


def _offsets(x: Array, positions: Sequence[Value], index: Type) -> list[Value]:
    """Return where each lane's pixel lies in a plane."""
    axes = zip(positions, x.shape[2:], x.strides[2:], strict=True)
    # The last position of a very long axis may have been rounded up as a float.
    steps = [
        lesser(at.to(index), (size - 1).to(index)) * as_index(step).to(index)
        for at, size, step in axes
    ]
    total = reduce(add, steps)
    return [
        (shuffle([total], [lane]) if total.lanes > 1 else total).to(I64)
        for lane in range(total.lanes)
    ]


def launch_grid_sample(plan: Plan, op: GridSample, in_vectors: bool = False) -> None:
    """Launch it for a point at a time, or for a vector of them."""
    out, x, last = op.out, op.x, len(op.grid.shape) - 1
    dtype = arithmetic_dtype(promote(out.dtype, op.grid.dtype))
    taps = len(FILTERS[op.how.mode][1]) ** len(op.how.orders)
    most = (
        min(plan.target.lanes(dtype), out.shape[-1], max(_MOST_LOADS // taps, 1))
        if in_vectors
        else 1
    )
    extent = sum(
        abs(size * stride) for size, stride in zip(x.shape[2:], x.strides[2:], strict=True)
    )
    plan.launch(
        grid_sample,
        *(out, x, op.grid.permuted(0, last, *range(1, last))),
        work=out.size * taps if in_vectors else out.size // out.shape[1],
        how=op.how,
        lanes=1 << most.bit_length() - 1,
        dtype=dtype,
        index=I32 if max(extent, *x.shape) < 1 << 30 else I64,
    )
