"""Primitives that show the same memory another way."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TypeAlias

import stridewise as sw
from stridewise.core import layout as layouts
from stridewise.core.layout import Layout
from stridewise.core.shapes import Shape
from stridewise.core.strides import Strides, broadcast_strides, overlaps_itself, reshape_strides
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Gradients, View

# What becomes of one axis: one position of it, a range of them, or None for a new axis of size 1.
Pick: TypeAlias = int | range | None


@dataclass(frozen=True)
class Slice(View):
    """Basic indexing, with a pick within bounds for every axis."""

    name = "index"
    picks: tuple[Pick, ...]

    def result(self, x: Form) -> Form:
        shape: list[int] = []
        strides, dropped, inserted, axis = [], [], [], 0
        for pick in self.picks:
            if pick is None:
                inserted.append(len(shape))
                shape.append(1)
                strides.append(0)
                continue
            if isinstance(pick, int):
                dropped.append(axis)
            else:
                shape.append(len(pick))
                strides.append(x.strides[axis] * (pick.step if len(pick) > 1 else 1))
            axis += 1
        layout = layouts.insert_axes(layouts.drop_axes(x.layout, dropped), inserted)
        return x.view(tuple(shape), tuple(strides), layout)

    def shift(self, x: Form) -> int:
        starts = [p if isinstance(p, int) else p.start for p in self.picks if p is not None]
        return sum(map(operator.mul, starts, x.strides))

    def gradients(self, x: Form) -> Gradients:
        def rule(grad: sw.Tensor) -> sw.Tensor:
            forwards = all(pick.step > 0 for pick in self.picks if isinstance(pick, range))
            if grad.size == x.size and forwards:
                return grad.reshape(x.shape)
            return _amid_zeros(self, grad, x)

        return [rule]


def _amid_zeros(view: View, grad: sw.Tensor, x: Form) -> sw.Tensor:
    """Return the gradient of `x`, given that of a view which shows only some of it."""
    whole = sw.zeros(x.shape, dtype=grad.dtype, device=x.device, layout=x.layout)
    apply(view, whole).copy_from(grad)
    return whole


@dataclass(frozen=True)
class Permute(View):
    """Axis i of the result is `axes[i]` of the input."""

    name = "permute_dims"
    axes: tuple[int, ...]

    def result(self, x: Form) -> Form:
        shape, strides = (tuple(old[axis] for axis in self.axes) for old in (x.shape, x.strides))
        return x.view(shape, strides, layouts.permute_layout(x.layout, self.axes))

    def gradients(self, x: Form) -> Gradients:
        undoing = Permute(layouts.inverse(self.axes))
        return [lambda grad: apply(undoing, grad)]


@dataclass(frozen=True)
class Diagonal(View):
    """The main diagonal of the last two axes, which become one."""

    name = "diagonal"

    def result(self, x: Form) -> Form:
        shape, strides = (*x.shape[:-2], min(x.shape[-2:])), (*x.strides[:-2], sum(x.strides[-2:]))
        return x.view(shape, strides, layouts.drop_axes(x.layout, [x.ndim - 1]))

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: _amid_zeros(self, grad, x)]


@dataclass(frozen=True)
class Relabel(View):
    """The same elements, declared to have a layout."""

    name = "from_physical"
    layout: Layout
    letters: str  # layouts that are spelled differently compare equal

    def result(self, x: Form) -> Form:
        return x.view(x.shape, x.strides, self.layout)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: grad]


@dataclass(frozen=True)
class Reshape(View):
    """Another shape, for which `reshape_strides` has found that no copy is needed."""

    name = "reshape"
    shape: Shape

    def result(self, x: Form) -> Form:
        if self.shape == x.shape:
            return x
        strides = reshape_strides(x.shape, x.strides, self.shape)
        assert strides is not None
        layout = layouts.row_major(len(self.shape))
        if x.layout != layouts.row_major(x.ndim):
            # Strides tell the order of all but the axes of size 1, which count as new.
            sized = zip(self.shape, strides, strict=True)
            layout = layouts.infer_layout([stride * (size > 1) for size, stride in sized])
        return x.view(self.shape, strides, layout)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: grad.reshape(x.shape)]


@dataclass(frozen=True)
class Broadcast(View):
    """The input repeated to fill a shape. As in NumPy, it is read-only."""

    name = "broadcast_to"
    shape: Shape

    def result(self, x: Form) -> Form:
        strides = broadcast_strides(x.shape, x.strides, self.shape)
        layout = layouts.insert_axes(x.layout, range(len(self.shape) - x.ndim))
        return x.view(self.shape, strides, layout, writable=False)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: grad]


@dataclass(frozen=True)
class Restride(View):
    """Any view that lies within the buffer. It is read-only if its elements overlap.

    It may reach beyond its input, so the tape finds its gradient from its region of the base.
    """

    name = "as_strided"
    shape: Shape
    strides: Strides
    offset: int

    def result(self, x: Form) -> Form:
        writable = not overlaps_itself(self.shape, self.strides)
        return x.view(self.shape, self.strides, layouts.infer_layout(self.strides), writable)

    def shift(self, x: Form) -> int:
        return self.offset
