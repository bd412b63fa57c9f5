"""Reading and writing at positions given by integer tensors, one for each leading axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.casting import cast_array
from stridewise.core.dtypes import DType, NDArray, kind
from stridewise.core.errors import BoundsError
from stridewise.core.layout import Layout, drop_axes, insert_axes
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.core.strides import broadcast_strides
from stridewise.plans import indexing
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, Routing, has_schedule


def _gathered_shape(x: Form, indices: Sequence[Form]) -> Shape:
    return (*broadcast_shapes(*(index.shape for index in indices)), *x.shape[len(indices) :])


def check_positions(positions: NDArray, size: int) -> None:
    """Check that each position is on an axis of `size`, counted from either end."""
    for extreme in (positions.min(), positions.max()) if positions.size else ():
        if not -size <= int(extreme) < size:
            raise BoundsError(f"index {extreme} is out of bounds for an axis of size {size}.")


def _checked(x: NDArray, indices: Sequence[NDArray]) -> tuple[NDArray, ...]:
    for positions, size in zip(indices, x.shape, strict=False):
        check_positions(positions, size)
    return tuple(indices)


def _blank(like: Form, dtype: DType) -> sw.Tensor:
    return sw.zeros(like.shape, dtype=dtype, device=like.device, layout=like.layout)


@dataclass(frozen=True)
class Gather(Computation):
    """`x[i, j, ...]`: the indices broadcast together, and their axes come first."""

    name = "index"
    routing = Routing.LINEAR
    layout: Layout | None = None  # by default the indices' axes are outermost

    def result(self, x: Form, *indices: Form) -> Form:
        shape = _gathered_shape(x, indices)
        rest = drop_axes(x.layout, range(len(indices)))
        return x.fresh(
            shape, layout=self.layout or insert_axes(rest, range(len(shape) - rest.ndim))
        )

    def reference(self, x: NDArray, *indices: NDArray) -> Any:
        return x[_checked(x, indices)]

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        return lambda *arrays, out: out.__setitem__(..., self.reference(*arrays))

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return has_schedule(indexing.Gather, result) and result.dtype.itemsize <= 8

    def plan(self, plan: Plan, out: Operand, x: Operand, *indices: Operand) -> None:
        plan.add(indexing.Gather(out, x, indices))

    def gradients(self, x: Form, *indices: Form) -> Gradients:
        return [lambda grad, *indices: apply(ScatterAdd(), _blank(x, grad.dtype), grad, *indices)]


@dataclass(frozen=True)
class Scatter(Computation):
    """`x` with `x[i, j, ...] = values` of its dtype. The last of repeated positions wins."""

    name = "index"
    routing = Routing.LINEAR

    def result(self, x: Form, values: Form, *indices: Form) -> Form:
        broadcast_strides(values.shape, values.strides, _gathered_shape(x, indices))
        return x.fresh()

    def reference(self, x: NDArray, values: NDArray, *indices: NDArray, out: NDArray) -> None:
        # NumPy follows the indices' memory order, which must not decide who is last.
        positions = tuple(np.asarray(index, order="C") for index in _checked(x, indices))
        if out is not x:
            out[...] = x
        out[positions] = values

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return has_schedule(indexing.Scatter, result) and super().has_kernel(result, *inputs)

    def plan(
        self, plan: Plan, out: Operand, x: Operand, values: Operand, *indices: Operand
    ) -> None:
        plan.add(indexing.Scatter(out, x, values, indices, adds=isinstance(self, ScatterAdd)))

    def works_in_place(self, index: int) -> bool:
        return index == 0

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        return self.reference

    def gradients(self, x: Form, values: Form, *indices: Form) -> Gradients:
        shape = broadcast_shapes(*(index.shape for index in indices))

        def of_values(grad: sw.Tensor, *indices: sw.Tensor) -> sw.Tensor:
            writers = sw.arange(prod(shape), device=x.device).reshape(shape)
            nobody = sw.zeros(x.shape[: len(indices)], dtype=writers.dtype, device=x.device)
            won = apply(Gather(), apply(self, nobody, writers, *indices), *indices) == writers
            won = won.reshape((*shape, *(1,) * (x.ndim - len(indices))))
            return sw.where(won, apply(Gather(), grad, *indices), 0)

        return [
            lambda grad, *indices: apply(self, grad, sw.zeros((), dtype=grad.dtype), *indices),
            of_values,
        ]


class ScatterAdd(Scatter):
    """`x` with `values` added at `[i, j, ...]`. Repeated positions are summed in 64 bits."""

    name = "scatter_add"

    def reference(self, x: NDArray, values: NDArray, *indices: NDArray, out: NDArray) -> None:
        sizes, rest = x.shape[: len(indices)], x.shape[len(indices) :]
        positions = [index.astype(np.int64) for index in _checked(x, indices)]
        if out is not x:
            out[...] = x
        offsets = np.asarray(np.ravel_multi_index(positions, sizes, mode="wrap"))
        if offsets.size == 0:
            return
        rows = np.broadcast_to(values, offsets.shape + rest).reshape(offsets.size, *rest)
        order = np.argsort(offsets, axis=None, kind="stable")
        distinct, starts = np.unique(offsets.ravel()[order], return_index=True)
        wide = np.dtype(np.float64) if kind(x.dtype) == "f" else x.dtype
        sums = np.add.reduceat(rows[order].astype(wide), starts, dtype=wide)
        at = np.unravel_index(distinct, sizes)
        out[at] = cast_array(out[at].astype(wide) + sums, x.dtype)

    def gradients(self, x: Form, values: Form, *indices: Form) -> Gradients:
        return [lambda grad: grad, lambda grad, *indices: apply(Gather(), grad, *indices)]
