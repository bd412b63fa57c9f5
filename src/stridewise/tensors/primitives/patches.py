"""Moving patches of pixels into channels, and back. Each primitive is its partner's gradient."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray, arithmetic_dtype
from stridewise.core.layout import row_major
from stridewise.core.shapes import Shape
from stridewise.core.windows import Window
from stridewise.plans.maps import plan_copy, plan_map, plan_zero
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, Routing


@dataclass(frozen=True)
class PixelShuffle(Computation):
    """(..., C * side * side, H, W) as (..., C, H * side, W * side), or if it `undoes`, back."""

    name = "pixel_shuffle"
    is_composite = True
    routing = Routing.LINEAR
    side: int
    undoes: bool

    def result(self, x: Form) -> Form:
        (*batch, channels, height, width), r = x.shape, self.side
        if self.undoes:
            return x.fresh((*batch, channels * r * r, height // r, width // r))
        return x.fresh((*batch, channels // (r * r), height * r, width * r))

    def reference(self, x: NDArray) -> Any:
        (*batch, channels, height, width), r = x.shape, self.side
        if self.undoes:
            squares = x.reshape(*batch, channels, height // r, r, width // r, r)
            moved = np.einsum("...yixj->...ijyx", squares)
            return moved.reshape(*batch, channels * r * r, height // r, width // r)
        squares = x.reshape(*batch, channels // (r * r), r, r, height, width)
        moved = np.einsum("...ijyx->...yixj", squares)
        return moved.reshape(*batch, channels // (r * r), height * r, width * r)

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        (deep, wide), r = (out, x) if self.undoes else (x, out), self.side
        channel, (height, width) = len(x.shape) - 3, deep.shape[-2:]
        deep = deep.split(channel, wide.shape[channel], r * r).split(channel + 1, r, r)
        wide = wide.split(channel + 2, width, r).split(channel + 1, height, r)
        y, i, column, j = range(channel + 1, channel + 5)
        wide = wide.permuted(*range(channel + 1), i, j, y, column)
        plan_copy(plan, *((deep, wide) if self.undoes else (wide, deep)))

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return True

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: apply(PixelShuffle(self.side, not self.undoes), grad)]


@dataclass(frozen=True)
class _Patches(Computation):
    """Windows on images (N, C, H, W) that are already padded, and their columns."""

    is_composite = True
    routing = Routing.LINEAR
    rows: Window
    columns: Window

    def grid(self, image: Shape) -> Shape:
        """Return (N, C, KH, KW, OH, OW)."""
        counts = self.rows.count(image[2]), self.columns.count(image[3])
        return (*image[:2], self.rows.size, self.columns.size, *counts)

    def strides(self, image: tuple[int, ...]) -> tuple[int, ...]:
        """Return the strides with which an image is seen as its `grid`."""
        (batch, channel, row, column), rows, columns = image, self.rows, self.columns
        between_taps = row * rows.dilation, column * columns.dilation
        return batch, channel, *between_taps, row * rows.stride, column * columns.stride

    def views(self, image: Operand, flat: Operand) -> tuple[Operand, Operand]:
        """Return both as the `grid`."""
        _, channels, height, width, *counts = shape = self.grid(image.shape)
        taps = flat.split(2, *counts).split(1, channels, height * width).split(2, height, width)
        return image.view(shape, self.strides(image.strides)), taps


class Unfold(_Patches):
    """Each window as a column: (N, C * KH * KW, OH * OW)."""

    name = "unfold"

    def _flat(self, image: Shape) -> Shape:
        batch, channels, height, width, down, across = self.grid(image)
        return batch, channels * height * width, down * across

    def result(self, x: Form) -> Form:
        return x.fresh(self._flat(x.shape), layout=row_major(3))

    def reference(self, x: NDArray) -> Any:
        windows = np.lib.stride_tricks.as_strided(x, self.grid(x.shape), self.strides(x.strides))
        return windows.reshape(self._flat(x.shape))

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        windows, taps = self.views(x, out)
        plan_copy(plan, taps, windows)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: apply(Fold(self.rows, self.columns, x.fresh()), grad)]


@dataclass(frozen=True)
class Fold(_Patches):
    """The sum of columns, each put back in its window of an image like `image`."""

    name = "the gradient of unfold"
    image: Form

    def result(self, x: Form) -> Form:
        return self.image

    def reference(self, x: NDArray) -> Any:
        total, shape = np.zeros(self.image.shape, x.dtype), self.grid(self.image.shape)
        windows = np.lib.stride_tricks.as_strided(total, shape, self.strides(total.strides))
        taps = x.reshape(shape)
        for i, j in np.ndindex(shape[2:4]):
            windows[:, :, i, j] += taps[:, :, i, j]
        return total

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        real = arithmetic_dtype(out.dtype)
        total = out if out.dtype == real else plan.temporary(real, out.shape, out.order)
        plan_zero(plan, total)
        windows, taps = (v.arranged("n c i j y x -> i j n c y x") for v in self.views(total, x))
        if all(window.stride >= window.extent for window in (self.rows, self.columns)):
            plan_copy(plan, windows, taps)
        else:
            for i, j in np.ndindex(taps.shape[:2]):
                reached = windows.at(i).at(j)
                plan_map(plan, operator.add, reached, [reached, taps.at(i).at(j)], [real] * 2)
        if total is not out:
            plan_copy(plan, out, total)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: apply(Unfold(self.rows, self.columns), grad)]
