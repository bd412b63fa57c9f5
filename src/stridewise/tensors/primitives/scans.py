"""Running sums and products along an axis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import Scan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.reductions import WIDE, Sum

_ELEMENT_WORK = 8  # each addition waits for the one before


@dataclass(frozen=True)
class RunningSum(Computation):
    """Each element plus all before it, added in 64 bits. Integers widen as in a sum."""

    name = "cumulative_sum"
    is_composite = True
    multiplies: ClassVar[bool] = False
    axis: int

    def result(self, x: Form) -> Form:
        return x.fresh(dtype=Sum((self.axis,), keepdims=True).result(x).dtype)

    def reference(self, x: NDArray) -> Any:
        step = np.multiply if self.multiplies else np.add
        return step.accumulate(x.astype(WIDE[x.dtype.kind]), self.axis)

    def work(self, result: Form, *inputs: Form) -> float:
        return _ELEMENT_WORK * result.size

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan.add(Scan(out, x, self.axis, self.multiplies))

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: self._sums_from_the_end(grad)]

    def _sums_from_the_end(self, x: sw.Tensor) -> sw.Tensor:
        return sw.flip(sw.cumulative_sum(sw.flip(x, self.axis), axis=self.axis), self.axis)


class RunningProduct(RunningSum):
    """Each element times all before it."""

    name, multiplies = "cumulative_prod", True

    def gradients(self, x: Form) -> Gradients:
        def rule(grad: sw.Tensor, x: sw.Tensor, out: sw.Tensor) -> sw.Tensor:
            # A zero cannot be divided out, so the products are taken again without the first.
            is_zero = x == 0
            is_first_zero = is_zero & (sw.cumulative_sum(is_zero, axis=self.axis) == 1)
            without = sw.cumulative_prod(sw.where(is_first_zero, 1, x), axis=self.axis)
            usual = self._sums_from_the_end(grad * out) / sw.where(is_zero, 1, x)
            return sw.where(is_first_zero, self._sums_from_the_end(grad * without), usual)

        return [rule]
