"""Operations that compute each element by itself."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from stridewise.core.dtypes import DType
from stridewise.core.shapes import Shape
from stridewise.ir.builder import Builder
from stridewise.ir.casts import cast, value_type
from stridewise.ir.values import U8, Value, constant
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Copy, Operation, Plan

Function: TypeAlias = Callable[..., Value]


@dataclass(frozen=True)
class Casting:
    """A function whose inputs are first cast, each to its entry in `dtypes`."""

    function: Function
    dtypes: tuple[DType, ...]

    def __call__(self, *loaded: Value) -> Value:
        """Return the function of values as they were loaded."""
        return self.function(*map(cast, loaded, map(value_type, self.dtypes)))


class Joining:
    """A function that makes a word of its inputs, each as a `member`, with the first lowest."""

    member: DType
    flips: bool  # whether it turns their signs


@dataclass(frozen=True)
class Map(Operation):
    """`out = function(*inputs)`, where the inputs have the shape of `out`."""

    inputs: Sequence[Operand]
    function: Casting
    cost: int  # of the function, with an addition as 1

    @property
    def copies(self) -> list[Copy]:
        """The inputs whose very bits it writes, and where."""
        out, function, dtypes = self.out, self.function.function, {x.dtype for x in self.inputs}
        if isinstance(function, Joining) and not function.flips:
            size = function.member.itemsize
            strides = [stride * out.dtype.itemsize // size for stride in out.strides]
            first = out.view(out.shape, strides)
            return [
                Copy(first._replace(dtype=x.dtype, offset=out.offset + place * size), x)
                for place, x in enumerate(self.inputs)
                if x.dtype.itemsize == size and x.dtype.kind in "iu"
            ]
        is_copy = function is identity and {*dtypes, *self.function.dtypes} == {out.dtype}
        return [Copy(out, self.inputs[0])] if is_copy else []


def plan_map(
    plan: Plan,
    function: Function,
    out: Operand,
    inputs: Sequence[Operand],
    dtypes: Sequence[DType],
    cost: int = 1,
) -> None:
    """Plan `out = function(*inputs)`, with the inputs broadcast and cast to `dtypes`."""
    if out.size:
        broadcast = [x.broadcast(out.shape) for x in inputs]
        plan.add(Map(out, broadcast, Casting(function, tuple(dtypes)), cost))


def plan_copy(plan: Plan, out: Operand, source: Operand) -> None:
    """Plan `out[...] = source`: broadcast, relayout and cast in one pass."""
    plan_map(plan, identity, out, [source], [source.dtype])


def plan_zero(plan: Plan, out: Operand) -> None:
    """Plan `out[...] = 0`."""
    plan_map(plan, zero, out, [], [])


def copied(
    plan: Plan, source: Operand, dtype: DType, order: Sequence[int] | None = None
) -> Operand:
    """Return a dense temporary copy, with its axes in `order` or else row-major."""
    copy = plan.temporary(dtype, source.shape, order)
    plan_copy(plan, copy, source)
    return copy


def identity(x: Value) -> Value:
    """Return `x`: the function of a copy."""
    return x


def zero() -> Value:
    """Return the number that any dtype takes for 0."""
    return constant(0, U8)


class Epilogue(NamedTuple):
    """`function(sum, *extras)` is what is stored. The extras have the shape of the result."""

    function: Function = identity
    extras: tuple[Operand, ...] = ()


@dataclass(frozen=True)
class WithEpilogue(Operation):
    """An operation that can map its sums before it stores them, along the last axis of `out`."""

    reorders: ClassVar[bool] = False  # whether it also stores well in any other order
    epilogue: Epilogue


def biased(bias: Operand | None, out: Operand) -> Epilogue:
    """Return the epilogue that adds a bias which broadcasts to `out`, if there is one."""
    return Epilogue(_add_bias, (bias.broadcast(out.shape),)) if bias else Epilogue()


def _add_bias(total: Value, bias: Value) -> Value:
    return total + bias.to(total.type)


class ElementRule(Hashable, Protocol):
    """A function of coordinates, which may read its tensors anywhere."""

    @property
    def cost(self) -> int:
        """The operations in it, counting those in a loop once."""

    @property
    def has_loops(self) -> bool:
        """Whether it has loops, whose lengths are known only at run time."""

    @property
    def dtypes(self) -> set[DType]:
        """Those that it computes in."""

    def __call__(
        self, k: Builder, given: Tabulated, at: Sequence[Value], lanes: int, axis: int
    ) -> Value:
        """Emit its value at some coordinates, and at those that follow them along one axis."""


class Tabulated(NamedTuple):
    """What the kernel of a `Tabulate` is given. An empty tensor is only its shape."""

    out: Any
    tensors: Sequence[Any]
    scalars: Sequence[Any]


@dataclass(frozen=True)
class Tabulate(Operation):
    """`out[i] = element(i)`. Each operand has its shortest stride last."""

    tensors: Sequence[Operand | Shape]
    scalars: Sequence[Operand]
    element: ElementRule
