"""Evenly spaced numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core.dtypes import DType, NDArray, int64
from stridewise.ir.values import Value, select
from stridewise.plans.maps import plan_map
from stridewise.plans.operands import Operand, positions
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation

_WORK = 4  # NumPy makes several passes, in 64 bits


@dataclass(frozen=True)
class Ramp(Computation):
    """A vector of `form`, from `line`: its first number, its step and its last, in 64 bits."""

    name = "ramp"
    form: Form

    def result(self, line: Form) -> Form:
        return self.form

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [inputs[0].dtype]

    def reference(self, line: NDArray) -> Any:
        start, step, last = line.tolist()
        numbers = np.arange(self.form.size, dtype=line.dtype)
        if (start, step) != (0, 1):
            numbers = numbers * step + start
        numbers[-1] = last
        return numbers

    def work(self, result: Form, *inputs: Form) -> float:
        return _WORK * result.size

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return True

    def plan(self, plan: Plan, out: Operand, line: Operand) -> None:
        inputs = [positions(out.shape), plan.table(out.size - 1), *map(line.at, range(3))]
        plan_map(plan, _point, out, inputs, [int64] * 2 + [line.dtype] * 3)


def _point(position: Value, end: Value, start: Value, step: Value, last: Value) -> Value:
    return select(position.equals(end), last, position.to(step.type) * step + start)
