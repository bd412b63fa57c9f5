"""Refusing to divide integers by zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray, uint8
from stridewise.core.errors import DivisionError
from stridewise.ir.values import Value
from stridewise.plans.indexing import CheckIndices
from stridewise.plans.maps import plan_copy, plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation


def division_by_zero(operation: str) -> DivisionError:
    """Return the error."""
    return DivisionError(
        f"{operation}: an integer is divided by zero.\n"
        "Replace the zeros, as in where(y == 0, 1, y), or divide floats."
    )


def check_divisors(divisors: NDArray, operation: str) -> None:
    """Raise if one of them is zero."""
    if np.count_nonzero(divisors) < divisors.size:
        raise division_by_zero(operation)


@dataclass(frozen=True)
class CheckDivisors(Computation):
    """Its input, if no element is zero.

    As a primitive, the check runs wherever the values are, and so in a traced function too.
    """

    name = "check_divisors"
    operation: str

    def result(self, divisors: Form) -> Form:
        return divisors.fresh()

    def reference(self, divisors: NDArray) -> Any:
        check_divisors(divisors, self.operation)
        return divisors

    def numpy_function(self, result: Form, *inputs: Form) -> Any:
        return lambda divisors, out: np.copyto(out, self.reference(divisors))

    def plan(self, plan: Plan, out: Operand, divisors: Operand) -> None:
        zeros, unused = (plan.temporary(uint8, divisors.shape) for _ in range(2))
        plan_map(plan, _is_zero, zeros, [divisors], [divisors.dtype], 1)
        # Taken as an index into one element, a flag that is set is out of range.
        plan.add(CheckIndices(unused, zeros, 1, self._error, wraps=False))
        plan_copy(plan, out, divisors)

    def _error(self, flag: int) -> DivisionError:
        return division_by_zero(self.operation)


def _is_zero(x: Value) -> Value:
    return x.equals(0)
