"""Reading and writing at positions given by integer tensors, one for each of some adjacent axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, TypeAlias

import numpy as np

import stridewise as sw
from stridewise.core.casting import cast_array
from stridewise.core.dtypes import NDArray, complex128, float64, kind, uint64
from stridewise.core.errors import BoundsError, ShapeError
from stridewise.core.layout import Layout, complete_layout, row_major
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.core.strides import broadcast_strides
from stridewise.kernels.indexing import out_of_bounds
from stridewise.plans import indexing
from stridewise.plans.operands import Operand, positions
from stridewise.plans.plan import Plan
from stridewise.tensors.coercion import scalar_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, Routing

# NumPy's time, in additions, to follow one index, and to add one element at an index.
_INDEX_WORK, _ADD_WORK = 8, 32
_TOTALS = {"f": float64, "c": complex128}
_Key: TypeAlias = tuple[Any, ...]


def check_positions(positions: NDArray, size: int) -> None:
    """Check that each position is on an axis of `size`, counted from either end."""
    for extreme in (positions.min(), positions.max()) if positions.size else ():
        if not -size <= int(extreme) < size:
            raise out_of_bounds(size, extreme)


@dataclass(frozen=True)
class _Indexed(Computation):
    """The indices are for `axis` and those after it. They broadcast, and take those axes' place.

    Going `along`, the one index has the rank of `x`, and every other axis is indexed by position.
    """

    name = "index"
    is_composite = True
    routing = Routing.LINEAR
    data_inputs: ClassVar[int]  # those before the indices
    axis: int = 0
    along: bool = False

    def selected_shape(self, x: Form | Operand, indices: Sequence[Form | Operand]) -> Shape:
        """Return the shape of `x[indices]`."""
        before, after = x.shape[: self.axis], x.shape[self.axis + len(indices) :]
        shapes = [index.shape for index in indices]
        if not self.along:
            return (*before, *broadcast_shapes(*shapes), *after)
        if len(shapes[0]) != len(x.shape):
            raise ShapeError(f"indices of shape {shapes[0]} need the rank of shape {x.shape}.")
        return broadcast_shapes((*before, 1, *after), *shapes)

    def _work(self, x: Form, indices: Sequence[Form]) -> int:
        size = prod(self.selected_shape(x, indices))
        is_last = self.along or x.layout.order[-1] in range(self.axis, self.axis + len(indices))
        return size * (_INDEX_WORK if is_last else 1) + _INDEX_WORK * sum(i.size for i in indices)

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        """Give `reference` the indices as a key, and name any that NumPy refuses."""
        x, indices, reference = inputs[0], inputs[self.data_inputs :], self.reference
        count, sizes = len(indices), x.shape[self.axis :]
        whole = np.indices(x.shape, sparse=True) if self.along else (slice(None),) * x.ndim
        before, after = whole[: self.axis], whole[self.axis + count :] if self.along else ()
        # NumPy would wrap the largest unsigned indices, and skip those that select nothing.
        checks_first = x.size == 0 or any(index.dtype == uint64 for index in indices)

        def check(indices: Sequence[NDArray]) -> None:
            for index, size in zip(indices, sizes, strict=False):
                check_positions(index, size)

        def compute(*arrays: NDArray, out: NDArray) -> Any:
            indices = arrays[-count:]
            if checks_first:
                check(indices)
            try:
                return reference(out, before + indices + after, *arrays[:-count])
            except BoundsError:
                raise
            except IndexError as error:
                unexplained = error
            check(indices)
            raise unexplained

        return compute

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return True

    def _leading(
        self, x: Operand, selected: Operand, indices: Sequence[Operand]
    ) -> tuple[Operand, Operand, Sequence[Operand]]:
        """Return `x`, an operand like `x[indices]` and the indices, with indexed axes first."""
        if self.along:
            ones = (1,) * len(x.shape)
            whole = [positions((size, *ones[axis + 1 :])) for axis, size in enumerate(x.shape)]
            return x, selected, [*whole[: self.axis], *indices, *whole[self.axis + 1 :]]
        picked = len(selected.shape) - len(x.shape) + len(indices)
        return self._first(x, len(indices)), self._first(selected, picked), indices

    def _first(self, x: Operand, count: int) -> Operand:
        stop = self.axis + count
        return x.permuted(*range(self.axis, stop), *range(self.axis), *range(stop, len(x.shape)))


@dataclass(frozen=True)
class Gather(_Indexed):
    """`x[..., i, j, ...]`."""

    data_inputs = 1

    def result(self, x: Form, *indices: Form) -> Form:
        shape = self.selected_shape(x, indices)
        return x.fresh(shape, layout=self._layout(x, indices, len(shape)))

    def _layout(self, x: Form, indices: Sequence[Form], ndim: int) -> Layout:
        # One list of positions leaves its axis where it is in memory: `x[:, [2, 1, 0]]` stays NHWC.
        if self.along or [index.ndim for index in indices] == [1]:
            return x.layout
        if x.layout == row_major(x.ndim):
            return row_major(ndim)
        stop, added = self.axis + len(indices), ndim - x.ndim
        rest = (i + added * (i >= stop) for i in x.layout.order if not self.axis <= i < stop)
        return complete_layout([*range(self.axis, stop + added), *rest], ndim)

    def reference(self, out: NDArray, key: _Key, x: NDArray) -> None:
        # `take` is quicker, but would first copy all of an array in any other order.
        takes = len(key) == self.axis + 1 and not self.along and x.flags.c_contiguous
        out[...] = x.take(key[-1], self.axis) if takes else x[key]

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return result.dtype.itemsize <= 8

    def work(self, result: Form, *inputs: Form) -> float:
        return self._work(inputs[0], inputs[1:])

    def plan(self, plan: Plan, out: Operand, x: Operand, *indices: Operand) -> None:
        x, out, leading = self._leading(x, out, indices)
        plan.add(indexing.Gather(out, x, leading))

    def gradients(self, x: Form, *indices: Form) -> Gradients:
        spread = ScatterAdd(self.axis, self.along, x.layout)

        def rule(grad: sw.Tensor, *indices: sw.Tensor) -> sw.Tensor:
            zeros = sw.broadcast_to(scalar_tensor(0, grad.dtype).to(x.device), x.shape)
            return apply(spread, zeros, grad, *indices)

        return [rule]


def _in_order(key: _Key) -> _Key:
    """NumPy follows the indices' memory order, which must not decide who is last."""
    return tuple([part if type(part) is slice else np.asarray(part, order="C") for part in key])


@dataclass(frozen=True)
class Scatter(_Indexed):
    """`x` with `x[..., i, j, ...] = values` of its dtype. The last of repeated positions wins."""

    data_inputs = 2
    layout: Layout | None = None  # by default that of `x`
    is_in_place: bool = False

    def result(self, x: Form, values: Form, *indices: Form) -> Form:
        broadcast_strides(values.shape, values.strides, self.selected_shape(x, indices))
        return x.fresh(layout=self.layout)

    def reference(self, out: NDArray, key: _Key, x: NDArray, values: NDArray) -> None:
        if out is not x:
            out[...] = x
        out[_in_order(key)] = values

    def work(self, result: Form, *inputs: Form) -> float:
        return self._work(inputs[0], inputs[2:])

    def plan(
        self, plan: Plan, out: Operand, x: Operand, values: Operand, *indices: Operand
    ) -> None:
        values = values.broadcast(self.selected_shape(x, indices))
        x = out if self.is_in_place else x
        out = self._leading(out, values, indices)[0]
        x, values, leading = self._leading(x, values, indices)
        plan.add(indexing.Scatter(out, x, values, leading, adds=isinstance(self, ScatterAdd)))

    def works_in_place(self, index: int) -> bool:
        return index == 0

    def in_place(self) -> Scatter:
        return replace(self, is_in_place=True)

    def gradients(self, x: Form, values: Form, *indices: Form) -> Gradients:
        gather, shape = Gather(self.axis, self.along), self.selected_shape(x, indices)
        sizes = x.shape
        if not self.along:  # the same writer wins all of a slice
            ones, stop = (1,) * x.ndim, self.axis + len(indices)
            sizes = (*ones[: self.axis], *x.shape[self.axis : stop], *ones[stop:])
            shape = self.selected_shape(x.fresh(sizes), indices)

        def of_values(grad: sw.Tensor, *indices: sw.Tensor) -> sw.Tensor:
            writers = sw.arange(prod(shape), device=x.device).reshape(shape)
            nobody = sw.zeros(sizes, dtype=writers.dtype, device=x.device)
            won = apply(gather, apply(self, nobody, writers, *indices), *indices) == writers
            return sw.where(won, apply(gather, grad, *indices), 0)

        return [
            lambda grad, *indices: apply(self, grad, scalar_tensor(0, grad.dtype), *indices),
            of_values,
        ]


class ScatterAdd(Scatter):
    """`x` with `values` added at `[..., i, j, ...]`. Repeated positions are summed in 64 bits."""

    name = "scatter_add"

    def reference(self, out: NDArray, key: _Key, x: NDArray, values: NDArray) -> None:
        totals = x.astype(_TOTALS.get(kind(x.dtype), x.dtype))
        terms = totals[key]  # for its shape: `add.at` is slow to broadcast and to cast
        np.add.at(totals, _in_order(key), np.full(terms.shape, values, totals.dtype))
        out[...] = cast_array(totals, x.dtype)

    def work(self, result: Form, *inputs: Form) -> float:
        return result.size + _ADD_WORK * prod(self.selected_shape(inputs[0], inputs[2:]))

    def works_in_place(self, index: int) -> bool:
        return False

    def gradients(self, x: Form, values: Form, *indices: Form) -> Gradients:
        gather = Gather(self.axis, self.along)
        return [lambda grad: grad, lambda grad, *indices: apply(gather, grad, *indices)]
