"""An optimiser's step: many tensors, each updated in place by the same rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import ClassVar, Generic, NamedTuple

from stridewise.core.dtypes import DType
from stridewise.core.strides import dense_strides
from stridewise.ir.values import Value
from stridewise.plans.launches import Memory
from stridewise.plans.maps import copied, plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation, Plan

Function = Callable[..., Sequence[Value]]


class Member(NamedTuple, Generic[Memory]):
    """A parameter, its gradient, and the averages that an optimiser keeps for it."""

    x: Memory
    grad: Memory
    averages: tuple[Memory, ...]


@dataclass(frozen=True)
class CountSteps(Operation):
    """Adds 1 to each of `steps`, and then sets its row of `out` to `function(step, *settings)`."""

    steps: Sequence[Operand]
    settings: Sequence[Operand]
    function: Function

    @cached_property
    def writes(self) -> list[Operand]:
        """The rows and the counts."""
        return [self.out, *self.steps]


@dataclass(frozen=True)
class Update(Operation):
    """`x, *averages = function(row, member)` for each member, and its row of `coefficients`.

    The members are contiguous vectors, with the same dtypes. `out` is the first `x`.
    """

    results: ClassVar[tuple[str, ...]] = ()  # all that it writes, it reads too
    members: Sequence[Member[Operand]]
    coefficients: Operand
    function: Function

    @cached_property
    def writes(self) -> list[Operand]:
        """The parameters and their averages."""
        return [x for member in self.members for x in (member.x, *member.averages)]


def plan_update(
    plan: Plan, members: Sequence[Member[Operand]], coefficients: Operand, function: Function
) -> None:
    """Plan the update of members of any shapes and strides. Those of one dtype go together."""
    numbered = enumerate(members)
    for _, run in groupby(numbered, lambda pair: _kind(pair[1])):
        rows, alike = zip(*run, strict=True)
        if not alike[0].x.size:
            continue
        dense = [_in_order(plan, member) for member in alike]
        flat = [Member(_flat(x), _flat(grad), (*map(_flat, rest),)) for x, grad, rest in dense]
        plan.add(Update(flat[0].x, flat, coefficients.sliced(0, rows[0], rows[-1] + 1), function))
        for given, used in zip(alike, dense, strict=True):
            for x, copy in zip((given.x, *given.averages), (used.x, *used.averages), strict=True):
                if copy is not x:
                    plan_copy(plan, x, copy)


def _kind(member: Member[Operand]) -> tuple[bool, list[DType]]:
    return member.x.size > 0, [x.dtype for x in (member.x, member.grad, *member.averages)]


def _in_order(plan: Plan, member: Member[Operand]) -> Member[Operand]:
    """Return it with a copy of whatever is not dense, in the parameter's order of axes."""
    order = member.x.order
    strides = dense_strides(member.x.shape, order)

    def dense(x: Operand) -> Operand:
        axes = zip(x.shape, x.strides, strides, strict=True)
        fits = all(size == 1 or stride == wanted for size, stride, wanted in axes)
        return x if fits else copied(plan, x, x.dtype, order)

    return Member(dense(member.x), dense(member.grad), (*map(dense, member.averages),))


def _flat(x: Operand) -> Operand:
    return x.view((x.size,), (1,))
