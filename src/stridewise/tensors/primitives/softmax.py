"""The softmax primitive."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.promotion import floating
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.softmax import plan_softmax
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.signatures import common_dtype


@dataclass(frozen=True)
class Softmax(Computation):
    """Softmax along an axis, or its logarithm."""

    name = "softmax"
    axis: int
    logarithm: bool = False

    def result(self, x: Form) -> Form:
        return x.fresh(dtype=floating(common_dtype([x.dtype], "biuf")))

    def reference(self, x: NDArray) -> Any:
        # Shifting by the maximum prevents overflow.
        shifted = x - x.max(self.axis, keepdims=True)
        weights = np.exp(shifted)
        total = weights.sum(self.axis, np.float64, keepdims=True)
        return shifted - np.log(total) if self.logarithm else weights / total

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan_softmax(plan, out, x, self.axis, self.logarithm)
