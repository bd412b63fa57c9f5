"""Operations along axes: reductions, scans, softmax and normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from stridewise.core.shapes import broadcast_shapes
from stridewise.plans.maps import Function, identity
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation, Plan
from stridewise.plans.reducers import Reducer


@dataclass(frozen=True)
class Reduce(Operation):
    """The reduction of `function(*inputs)` over `axes`, which `out` lacks."""

    inputs: Sequence[Operand]
    function: Function
    reducer: Reducer
    axes: Sequence[int]
    correction: float


def plan_reduce(
    plan: Plan,
    reducer: Reducer,
    out: Operand,
    inputs: Sequence[Operand],
    axes: Sequence[int],
    function: Function = identity,
    correction: float = 0.0,
) -> None:
    """Plan a `Reduce` of inputs that broadcast together. `correction` is a variance's."""
    shape = broadcast_shapes(*(x.shape for x in inputs))
    plan.add(Reduce(out, [x.broadcast(shape) for x in inputs], function, reducer, axes, correction))


@dataclass(frozen=True)
class Scan(Operation):
    """The running sum or product of `x` along an axis, in 64 bits."""

    x: Operand
    axis: int
    multiplies: bool
    is_searched: bool = False  # so a term of 0 must not change the sum, even by rounding


@dataclass(frozen=True)
class Select(Operation):
    """The first few positions that a stable sort along an axis gives. NaN counts as largest."""

    most: ClassVar[int] = 64  # on a CPU; beyond that many, a partition and a sort are quicker
    x: Operand
    axis: int
    largest: bool


@dataclass(frozen=True)
class OrderOfUniform(Operation):
    """The positions that stably sort a vector of keys, which are spread evenly over all uint64."""

    keys: Operand


@dataclass(frozen=True)
class Search(Operation):
    """How many of an ascending table come before each of `x`, with or without those equal to it."""

    x: Operand
    table: Operand
    counts_equals: bool


@dataclass(frozen=True)
class Softmax(Operation):
    """The softmax of `x` along an axis, or its logarithm, into a dense `out`."""

    x: Operand
    axis: int
    logarithm: bool


@dataclass(frozen=True)
class Moments(Operation):
    """The mean of `x` over some axes, and in `scale`, 1 / sqrt(variance + eps). Those axes stay."""

    results = ("out", "scale")
    scale: Operand
    x: Operand
    axes: Sequence[int]
    eps: float


@dataclass(frozen=True)
class Normalize(Operation):
    """`(x - mean) * scale * weight + bias`, by the `Moments` of `x`. All have one rank."""

    x: Operand
    weight: Operand
    bias: Operand
    axes: Sequence[int]
    eps: float
