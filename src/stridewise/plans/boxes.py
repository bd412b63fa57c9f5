"""Operations on boxes, each (left, top, right, bottom)."""

from dataclasses import dataclass

from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation


@dataclass(frozen=True)
class Suppress(Operation):
    """Whether each box stays: unless an earlier one that stays overlaps it by over `threshold`.

    `sides` is (4, boxes), and overlap is the area of the intersection over that of the union.
    """

    sides: Operand
    threshold: Operand
