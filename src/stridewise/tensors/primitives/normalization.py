"""Normalisation by given statistics, and by a tensor's own."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype, float32, float64
from stridewise.core.errors import ShapeError
from stridewise.core.layout import row_major
from stridewise.core.promotion import floating
from stridewise.ir.arithmetic import sqrt
from stridewise.ir.values import Value, multiply_add
from stridewise.kernels.elementwise import plan_elementwise
from stridewise.kernels.layer_norm import plan_layer_norm
from stridewise.kernels.plan import Operand, Plan
from stridewise.tensors.autograd import tape
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.formulas import Formula, product
from stridewise.tensors.primitives.signatures import common_dtype

_SHORTEST_ROW = 16  # the lanes of the widest vectors


@dataclass(frozen=True)
class BatchNorm(Computation):
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with one of each to a channel."""

    name = "batch_norm"
    eps: float

    def result(self, x: Form, mean: Form, variance: Form, weight: Form, bias: Form) -> Form:
        common_dtype([form.dtype for form in (x, mean, variance, weight, bias)], "biuf")
        if any(form.shape not in ((), x.shape[1:2]) for form in (mean, variance, weight, bias)):
            raise ShapeError(
                f"x has {x.shape[1]} channels, so the others need shape {x.shape[1:2]}."
            )
        return x.fresh(dtype=floating(x.dtype))

    def works_in_place(self, index: int) -> bool:
        return index == 0

    def reference(self, x: NDArray, *per_channel: NDArray) -> Any:
        mean, variance, weight, bias = (v.reshape(-1, *(1,) * (x.ndim - 2)) for v in per_channel)
        return (x - mean) * (weight / np.sqrt(variance + self.eps)) + bias

    def plan(self, plan: Plan, out: Operand, x: Operand, *per_channel: Operand) -> None:
        real, shape = arithmetic_dtype(out.dtype), (x.shape[1], *(1,) * (len(x.shape) - 2))
        mean, variance, weight, bias = (
            v.view(shape, (*(v.strides or (0,)), *(0,) * (len(shape) - 1))) for v in per_channel
        )

        def fill_scale(plan: Plan, scale: Operand, *sources: Operand) -> None:
            plan_elementwise(
                plan, _scale, scale, [*sources, plan.table(self.eps, real)], [real] * 3
            )

        scale = plan.derived(real, shape, fill_scale, variance, weight)
        plan_elementwise(plan, _standardize, out, [x, mean, scale, bias], [real] * 4)

    def gradients(self, *forms: Form) -> Gradients:
        others = (0, *range(2, forms[0].ndim))

        def aligned(per_channel: sw.Tensor) -> sw.Tensor:
            return per_channel.reshape((-1, *(1,) * (len(others) - 1)))

        def inverse_deviation(variance: sw.Tensor) -> sw.Tensor:
            return 1 / sw.sqrt(
                variance.to(dtype=arithmetic_dtype(floating(forms[0].dtype))) + self.eps
            )

        def of_weight(
            grad: sw.Tensor, x: sw.Tensor, mean: sw.Tensor, variance: sw.Tensor
        ) -> sw.Tensor:
            scale = aligned(inverse_deviation(variance))
            return _correlation.sum(grad, x, aligned(mean), scale, 1, axes=others).reshape(-1)

        return [
            lambda grad, variance, weight: product(
                grad, aligned(weight * inverse_deviation(variance))
            ),
            lambda grad, variance, weight: -grad.sum(others) * weight * inverse_deviation(variance),
            lambda grad, x, mean, variance, weight: (
                of_weight(grad, x, mean, variance) * weight * inverse_deviation(variance) ** 2 / -2
            ),
            of_weight,
            lambda grad: grad.sum(others),
        ]


def _scale(variance: Value, weight: Value, eps: Value) -> Value:
    return weight / sqrt(variance + eps)


def _standardize(x: Value, mean: Value, scale: Value, shift: Value) -> Value:
    return multiply_add(x - mean, scale, shift)


@Formula
def _normalized(m: Any, x: Any, mean: Any, scale: Any, weight: Any, bias: Any) -> Any:
    return (x - mean) * scale * weight + bias


@Formula
def _correlation(m: Any, grad: Any, x: Any, mean: Any, scale: Any, weight: Any) -> Any:
    return grad * weight * ((x - mean) * scale)


@Formula
def _input_gradient(
    m: Any, x: Any, grad: Any, mean: Any, scale: Any, weight: Any, drift: Any, slope: Any
) -> Any:
    return scale * (grad * weight - drift - (x - mean) * scale * slope)


@dataclass(frozen=True)
class Normalize(Computation):
    """`(x - mean) * scale * weight + bias`, where all inputs have the rank of `x` and broadcast.

    `mean` and `scale` must be the unrecorded mean and 1 / sqrt(variance + eps) of `x` over `axes`.
    The gradient of `x` includes its paths through them, in three passes where the tape would take
    a dozen.
    """

    name = "normalize"
    axes: tuple[int, ...]
    eps: float

    def result(self, x: Form, mean: Form, scale: Form, weight: Form, bias: Form) -> Form:
        return _normalized.primitive.result(x, mean, scale, weight, bias)

    def works_in_place(self, index: int) -> bool:
        return index == 0

    def reference(self, *arrays: NDArray) -> Any:
        return _normalized.primitive.reference(*arrays)

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        _normalized.primitive.plan(plan, out, *inputs)

    def gradients(self, *forms: Form) -> Gradients:
        count = prod(forms[0].shape[axis] for axis in self.axes)
        shared = tuple(axis for axis, size in enumerate(forms[3].shape) if size == 1)

        def rule(
            grad: sw.Tensor, x: sw.Tensor, mean: sw.Tensor, scale: sw.Tensor, weight: sw.Tensor
        ) -> list[sw.Tensor | None]:
            if tape.is_recorded(x):
                wide = x.to(dtype=arithmetic_dtype(x.dtype))
                mean = wide.mean(self.axes, keepdims=True)
                scale = 1 / sw.sqrt(wide.var(self.axes, keepdims=True) + self.eps)
            of_weight = _correlation.sum(grad, x, mean, scale, 1, axes=shared)
            of_bias = product.sum(grad, 1, axes=shared)
            if shared == self.axes:  # as in batch norm, where the same sums serve twice
                drift, slope = of_bias * weight, of_weight * weight
            else:
                drift = product.sum(grad, weight, axes=self.axes)
                slope = _correlation.sum(grad, x, mean, scale, weight, axes=self.axes)
            of_x = _input_gradient(x, grad, mean, scale, weight, drift / count, slope / count)
            return [of_x, None, None, of_weight, of_bias]

        return rule


@dataclass(frozen=True)
class NormalizeRows(Computation):
    """Layer normalisation of (rows, length) in one kernel, which keeps nothing for a gradient."""

    name = "layer_norm"
    eps: float

    @staticmethod
    def suits(x: sw.Tensor, *parameters: sw.Tensor) -> bool:
        """Whether the kernel is for these operands, of which the parameters have a row's shape."""
        return (
            all(arithmetic_dtype(t.dtype) == float32 and t.itemsize > 1 for t in (x, *parameters))
            and not (x.device.is_gpu or tape.is_recorded(x, *parameters))
            and x.is_dense
            and x.layout == row_major(x.ndim)
            and parameters[0].size >= _SHORTEST_ROW
        )

    def result(self, x: Form, weight: Form, bias: Form) -> Form:
        return x.fresh()

    def operand_dtypes(self, result: Form, *inputs: Form) -> list[DType]:
        return [float64] * len(inputs)

    def reference(self, x: NDArray, weight: NDArray, bias: NDArray) -> Any:
        deviations = x - x.mean(1, keepdims=True)
        variances = np.square(deviations).mean(1, keepdims=True)
        return deviations / np.sqrt(variances + self.eps) * weight + bias

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return not result.device.is_gpu

    def plan(self, plan: Plan, out: Operand, x: Operand, weight: Operand, bias: Operand) -> None:
        plan_layer_norm(plan, out, x, weight, bias, self.eps)
