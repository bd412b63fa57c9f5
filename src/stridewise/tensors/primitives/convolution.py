"""The convolution primitive."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating, promote
from stridewise.core.windows import Window
from stridewise.kernels.conv import plan_conv2d
from stridewise.kernels.plan import Operand, Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.products import check_bias

_MULTIPLY_ADDS_PER_WORK = 8


@dataclass(frozen=True)
class Conv2d(Computation):
    """The cross-correlation of (N, C, H, W) with (O, C / groups, KH, KW); the bias is optional."""

    name = "conv2d"
    rows: Window
    columns: Window
    groups: int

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

    def plan(
        self, plan: Plan, out: Operand, x: Operand, weight: Operand, bias: Operand | None = None
    ) -> None:
        plan_conv2d(plan, out, x, weight, bias, self.rows, self.columns, self.groups)

    def work(self, result: Form, *inputs: Form) -> int:
        return result.size * prod(inputs[1].shape[1:]) // _MULTIPLY_ADDS_PER_WORK
