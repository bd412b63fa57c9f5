"""The primitive that applies batch normalisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray, arithmetic_dtype
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating
from stridewise.ir.arithmetic import sqrt
from stridewise.ir.values import Value, multiply_add
from stridewise.kernels.elementwise import plan_elementwise
from stridewise.kernels.plan import Operand, Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.signatures import common_dtype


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

    def reference(self, x: NDArray, *per_channel: NDArray) -> Any:
        mean, variance, weight, bias = (v.reshape(-1, *(1,) * (x.ndim - 2)) for v in per_channel)
        return (x - mean) * (weight / np.sqrt(variance + self.eps)) + bias

    def plan(self, plan: Plan, out: Operand, x: Operand, *per_channel: Operand) -> None:
        real, shape = arithmetic_dtype(out.dtype), (x.shape[1], *(1,) * (len(x.shape) - 2))
        mean, variance, weight, bias = (
            v.view(shape, (*(v.strides or (0,)), *(0,) * (len(shape) - 1))) for v in per_channel
        )
        scale = plan.temporary(real, shape)
        plan_elementwise(
            plan, _scale, scale, [weight, variance, plan.table(self.eps, real)], [real] * 3
        )
        plan_elementwise(plan, _standardize, out, [x, mean, scale, bias], [real] * 4)


def _scale(weight: Value, variance: Value, eps: Value) -> Value:
    return weight / sqrt(variance + eps)


def _standardize(x: Value, mean: Value, scale: Value, shift: Value) -> Value:
    return multiply_add(x - mean, scale, shift)
