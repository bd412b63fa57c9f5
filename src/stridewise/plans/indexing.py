"""Operations at positions that tensors give, with one tensor of indices for each leading axis.

An index out of bounds raises BoundsError. An operand of `positions` stands for a whole axis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation


@dataclass(frozen=True)
class CheckIndices(Operation):
    """A copy of indices that are below `count`, or `ignored`; any other raises `error(index)`."""

    indices: Operand
    count: int
    error: Callable[[int], Exception]
    wraps: bool  # whether negative ones count from the end
    ignored: int | None = None


@dataclass(frozen=True)
class Gather(Operation):
    """`out = x[i, j, ...]`."""

    x: Operand
    indices: Sequence[Operand]


@dataclass(frozen=True)
class Scatter(Operation):
    """`out = x`, and then `out[i, j, ...] = values` or, if it `adds`, `+= values`.

    If it writes over `x` and does not add, it writes nothing unless every index is in bounds.
    """

    x: Operand
    values: Operand
    indices: Sequence[Operand]
    adds: bool
