"""The softmax primitive."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.promotion import floating
from stridewise.plans import reductions
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.formulas import Formula, product
from stridewise.tensors.primitives.signatures import common_dtype


@dataclass(frozen=True)
class Softmax(Computation):
    """Softmax along an axis, or its logarithm."""

    name = "softmax"
    is_composite = True
    axis: int
    logarithm: bool = False

    def result(self, x: Form) -> Form:
        return x.fresh(dtype=floating(common_dtype([x.dtype], "biuf")))

    def reference(self, x: NDArray) -> Any:
        # Shifting by the maximum prevents overflow.
        shifted = x - x.max(self.axis, keepdims=True)
        weights = np.exp(shifted)
        if not self.logarithm:
            return weights / weights.sum(self.axis, np.float64, keepdims=True)
        others = np.where(shifted == 0, 0, weights).sum(self.axis, np.float64, keepdims=True)
        return shifted - np.log1p(others + ((shifted == 0).sum(self.axis, keepdims=True) - 1))

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan.add(reductions.Softmax(out, x, self.axis, self.logarithm))

    def gradients(self, x: Form) -> Gradients:
        axes = (self.axis,)
        if self.logarithm:
            return [
                lambda grad, out: _log_softmax_gradient(out, grad, grad.sum(axes, keepdims=True))
            ]
        return [lambda grad, out: _softmax_gradient(out, grad, product.sum(out, grad, axes=axes))]


@Formula
def _softmax_gradient(m: Any, out: Any, grad: Any, expected_grad: Any) -> Any:
    return out * (grad - expected_grad)


@Formula
def _log_softmax_gradient(m: Any, out: Any, grad: Any, total_grad: Any) -> Any:
    return grad - m.exp(out) * total_grad
