"""Normalisation by given statistics, and by a tensor's own."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf, prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype, float64
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating
from stridewise.ir.arithmetic import sqrt
from stridewise.ir.values import Value, multiply_add
from stridewise.kernels.normalization import normalized
from stridewise.plans import reductions
from stridewise.plans.maps import plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.autograd import tape
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.formulas import Formula, product
from stridewise.tensors.primitives.signatures import common_dtype
from stridewise.tensors.replay import replayed


@dataclass(frozen=True)
class BatchNorm(Computation):
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with one of each to a channel."""

    name = "batch_norm"
    is_composite = True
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
            plan_map(plan, _scale, scale, [*sources, plan.table(self.eps, real)], [real] * 3)

        scale = plan.derived(real, shape, fill_scale, variance, weight)
        plan_map(plan, _standardize, out, [x, mean, scale, bias], [real] * 4)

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
    return normalized(x, mean, scale, weight, bias)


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
    """`x` by its own mean and variance over `axes`, times a weight plus a bias of the same rank.

    A caller that has the `moments` may pass the mean and the scale too. Either way the gradient of
    `x` includes its paths through them, in three passes where the tape would take a dozen.
    """

    name = "normalize"
    is_composite = True
    axes: tuple[int, ...]
    eps: float

    def result(self, x: Form, weight: Form, bias: Form, *known: Form) -> Form:
        return _normalized.primitive.result(x, *known, weight, bias)

    def works_in_place(self, index: int) -> bool:
        return index == 0

    def operand_dtypes(self, result: Form, *inputs: Form) -> list[DType]:
        return [result.dtype if inputs[3:] else float64] * len(inputs)

    def reference(self, x: NDArray, weight: NDArray, bias: NDArray, *known: NDArray) -> Any:
        if not known:
            variance = x.var(self.axes, keepdims=True)
            known = x.mean(self.axes, keepdims=True), 1 / np.sqrt(variance + self.eps)
        return _normalized.primitive.reference(x, *known, weight, bias)

    def plan(
        self, plan: Plan, out: Operand, x: Operand, weight: Operand, bias: Operand, *known: Operand
    ) -> None:
        if known:
            _normalized.primitive.plan(plan, out, x, *known, weight, bias)
        else:
            plan.add(reductions.Normalize(out, x, weight, bias, self.axes, self.eps))

    def gradients(self, *forms: Form) -> Gradients:
        count = prod(forms[0].shape[axis] for axis in self.axes)
        shared = tuple(axis for axis, size in enumerate(forms[1].shape) if size == 1)

        def rule(
            grad: sw.Tensor, x: sw.Tensor, weight: sw.Tensor, *known: sw.Tensor
        ) -> list[sw.Tensor | None]:
            if tape.is_recorded(x):
                wide = x.to(dtype=arithmetic_dtype(x.dtype))
                mean = wide.mean(self.axes, keepdims=True)
                scale = 1 / sw.sqrt(wide.var(self.axes, keepdims=True) + self.eps)
            else:
                mean, scale = known or moments(x, self.axes, self.eps)[:2]
            of_weight = _correlation.sum(grad, x, mean, scale, 1, axes=shared)
            of_bias = product.sum(grad, 1, axes=shared)
            if shared == self.axes:  # as in batch norm, where the same sums serve twice
                drift, slope = of_bias * weight, of_weight * weight
            else:
                drift = product.sum(grad, weight, axes=self.axes)
                slope = _correlation.sum(grad, x, mean, scale, weight, axes=self.axes)
            of_x = _input_gradient(x, grad, mean, scale, weight, drift / count, slope / count)
            return [of_x, of_weight, of_bias, *[None] * len(known)]

        return rule


def moments(x: sw.Tensor, axes: tuple[int, ...], eps: float) -> tuple[sw.Tensor, ...]:
    """Return the mean, 1 / sqrt(variance + eps) and the deviation, unrecorded, with `axes` kept."""
    return _moments(x.detach(), axes, eps)


@replayed
def _moments(x: sw.Tensor, axes: tuple[int, ...], eps: float) -> tuple[sw.Tensor, ...]:
    wide = x.to(dtype=arithmetic_dtype(floating(x.dtype)))
    mean, deviation = wide.mean(axes, keepdims=True), wide.std(axes, keepdims=True)
    return mean, _inverse_deviation(deviation, eps), deviation


@Formula
def _inverse_deviation(m: Any, deviation: Any, eps: Any) -> Any:
    variance = deviation * deviation
    return 1 / m.where(variance < inf, m.sqrt(variance + eps), deviation)
