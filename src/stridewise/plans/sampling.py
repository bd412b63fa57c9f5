"""Drawing from discrete distributions."""

from dataclasses import dataclass

from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation


@dataclass(frozen=True)
class Locate(Operation):
    """The first of the running `sums` (..., count) that is above a share `chances` of the last.

    Where the last is not above zero, the result is `count`.
    """

    sums: Operand
    chances: Operand
