"""Convolution and its two gradients. Each of the three is linear, with the others as gradients."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating, promote
from stridewise.core.windows import Window
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.windows import Convolution, Convolving, InputGradient, WeightGradient
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.products import check_bias

_MULTIPLY_ADDS_PER_WORK = 8


@dataclass(frozen=True)
class _Convolution(Computation):
    rows: Window
    columns: Window
    groups: int
    is_composite = True
    winograd: bool  # whether kernels may use it

    @property
    def options(self) -> Convolving:
        """What a convolution shares with its gradients."""
        return Convolving(self.rows, self.columns, self.groups, self.winograd)

    def patches(self, x: NDArray) -> NDArray:
        """Return (N, groups, OH, OW, depth): each window's elements, in a weight's order."""
        rows, columns = self.rows, self.columns
        padded = np.pad(x, [(0, 0), (0, 0), rows.padding, columns.padding])
        view = np.lib.stride_tricks.sliding_window_view(
            padded, (rows.extent, columns.extent), (2, 3)
        )
        view = view[:, :, :: rows.stride, :: columns.stride, :: rows.dilation, :: columns.dilation]
        view = view.reshape(len(x), self.groups, x.shape[1] // self.groups, *view.shape[2:])
        view = np.moveaxis(view, 2, 4)
        return view.reshape(*view.shape[:4], prod(view.shape[4:]))

    def forward(self, x: sw.Tensor, weight: sw.Tensor, like: Form) -> sw.Tensor:
        """Return the convolution, without the windows that a transposed one's padding adds."""
        result = apply(Conv2d(*self.options), x, weight)
        return result[:, :, : like.shape[2], : like.shape[3]]

    def to_input(self, grad: sw.Tensor, weight: sw.Tensor, like: Form) -> sw.Tensor:
        """Return the gradient of the convolution's input."""
        return apply(ConvTranspose2d(*self.options, like.fresh()), grad, weight)

    def to_weight(self, x: sw.Tensor, grad: sw.Tensor, like: Form) -> sw.Tensor:
        """Return the gradient of the convolution's weight."""
        return apply(ConvWeightGradient(*self.options, like.fresh()), x, grad)


class Conv2d(_Convolution):
    """The cross-correlation of (N, C, H, W) with (O, C / groups, KH, KW); the bias is optional."""

    name = "conv2d"
    prefers_channels_last = True

    def result(self, x: Form, weight: Form, bias: Form | None = None) -> Form:
        batch, channels, height, width = x.shape
        outputs, expected = weight.shape[0], weight.shape[1] * self.groups
        if channels != expected:
            advice = '\nIf x holds channels-last data, create it with sw.from_physical(x, "NHWC").'
            grouped = f" in {self.groups} groups" if self.groups > 1 else ""
            raise ShapeError(
                f"x has {channels} channels, but weight expects {expected}{grouped}."
                + (advice if width == expected else "")
            )
        if outputs % self.groups:
            raise ShapeError(f"weight's {outputs} outputs do not divide into {self.groups} groups.")
        check_bias(bias, weight)
        dtype = floating(promote(*(form.dtype for form in (x, weight, bias) if form)))
        return x.fresh((batch, outputs, self.rows.count(height), self.columns.count(width)), dtype)

    def reference(self, x: NDArray, weight: NDArray, bias: NDArray | None = None) -> Any:
        patches = self.patches(x)
        batch, groups, height, width, depth = patches.shape
        filters = weight.reshape(groups, len(weight) // groups, depth)
        result = filters @ patches.reshape(batch, groups, height * width, depth).mT
        result = result.reshape(batch, len(weight), height, width)
        return result if bias is None else result + bias[:, None, None]

    def plan(
        self, plan: Plan, out: Operand, x: Operand, weight: Operand, bias: Operand | None = None
    ) -> None:
        plan.add(Convolution(out, x, weight, bias, self.options))

    def work(self, result: Form, *inputs: Form) -> int:
        return result.size * prod(inputs[1].shape[1:]) // _MULTIPLY_ADDS_PER_WORK

    def gradients(self, *forms: Form) -> Gradients:
        return [
            lambda grad, weight: self.to_input(grad, weight, forms[0]),
            lambda grad, x: self.to_weight(x, grad, forms[1]),
            lambda grad: grad.sum((0, 2, 3)),
        ]


@dataclass(frozen=True)
class ConvTranspose2d(_Convolution):
    """Spreads each pixel of `x` over its window in an image like `image`."""

    name = "conv_transpose2d"
    prefers_channels_last = True
    image: Form

    def result(self, x: Form, weight: Form) -> Form:
        if x.shape[1] != weight.shape[0] or weight.shape[0] % self.groups:
            raise ShapeError(
                f"x has {x.shape[1]} channels, but weight expects {weight.shape[0]} "
                f"in {self.groups} equal groups."
            )
        return self.image.fresh(dtype=floating(promote(x.dtype, weight.dtype)))

    def reference(self, x: NDArray, weight: NDArray) -> Any:
        (batch, channels, height, width), rows, columns = self.image.shape, self.rows, self.columns
        grouped = x.reshape(batch, self.groups, len(weight) // self.groups, *x.shape[2:])
        filters = weight.reshape(*grouped.shape[1:3], *weight.shape[1:])
        padded = np.zeros(
            (batch, channels, height + sum(rows.padding), width + sum(columns.padding))
        )
        for i, j in np.ndindex(rows.size, columns.size):
            reached = padded[
                :, :, i * rows.dilation :: rows.stride, j * columns.dilation :: columns.stride
            ]
            shares = np.einsum("ngoyx,goc->ngcyx", grouped, filters[..., i, j])
            reached[:, :, : x.shape[2], : x.shape[3]] += shares.reshape(
                batch, channels, *x.shape[2:]
            )
        return padded[:, :, rows.padding[0] :, columns.padding[0] :][:, :, :height, :width]

    def plan(self, plan: Plan, out: Operand, x: Operand, weight: Operand) -> None:
        plan.add(InputGradient(out, x, weight, self.options))

    def work(self, result: Form, *inputs: Form) -> int:
        return inputs[0].size * prod(inputs[1].shape[1:]) // _MULTIPLY_ADDS_PER_WORK

    def gradients(self, *forms: Form) -> Gradients:
        return [
            lambda grad, weight: self.forward(grad, weight, forms[0]),
            lambda grad, x: self.to_weight(grad, x, forms[1]),
        ]


@dataclass(frozen=True)
class ConvWeightGradient(_Convolution):
    """The sum of the windows of `x`, each weighted by its pixel of `y`, in the form of `weight`."""

    name = "the gradient of conv2d"
    weight: Form

    def result(self, x: Form, y: Form) -> Form:
        return self.weight.fresh(dtype=floating(promote(x.dtype, y.dtype)))

    def reference(self, x: NDArray, y: NDArray) -> Any:
        patches = self.patches(x)[:, :, : y.shape[2], : y.shape[3]]
        grouped = y.reshape(len(y), self.groups, y.shape[1] // self.groups, *y.shape[2:])
        return np.einsum("ngoyx,ngyxd->god", grouped, patches, dtype=np.float64).reshape(
            self.weight.shape
        )

    def plan(self, plan: Plan, out: Operand, x: Operand, y: Operand) -> None:
        plan.add(WeightGradient(out, x, y, self.options))

    def work(self, result: Form, *inputs: Form) -> int:
        return inputs[1].size * prod(result.shape[1:]) // _MULTIPLY_ADDS_PER_WORK

    def gradients(self, *forms: Form) -> Gradients:
        return [
            lambda grad, y: self.to_input(y, grad, forms[0]),
            lambda grad, x: self.forward(x, grad, forms[1]),
        ]
