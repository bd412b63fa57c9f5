"""The pure half of the IR: typed scalars and vectors, and expressions over them.

An expression has no position. The renderer computes it in the outermost loop where its operands
exist, so none may trap: guard the divisor of an integer division with `select`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias


class Type(NamedTuple):
    """A scalar or a vector. `kind` is NumPy's letter: "b", "i", "u" or "f"."""

    kind: str
    bits: int
    lanes: int = 1

    def vector(self, lanes: int) -> Type:
        """Return the same element in `lanes` lanes."""
        return Type(self.kind, self.bits, lanes)


BOOL, I32, I64 = Type("b", 1), Type("i", 32), Type("i", 64)
U8, U16, U32, U64 = Type("u", 8), Type("u", 16), Type("u", 32), Type("u", 64)
F16, F32, F64 = Type("f", 16), Type("f", 32), Type("f", 64)
POINTER = Type("p", 64)
_LOSSLESS = "lossless"

_COMPARISONS = ("lt", "le", "eq", "ne")


def _operator(op: str, *, swapped: bool = False) -> Callable[[Value, ValueLike], Value]:
    keeps_type = op not in _COMPARISONS

    def method(self: Value, other: ValueLike) -> Value:
        type = self.type
        if not isinstance(other, Value):
            other = Value("constant", type, (), other)
        args = (other, self) if swapped else (self, other)
        # Most of a kernel is arithmetic on indices, in which there is nothing to unify.
        return Value(op, type, args) if keeps_type and other.type == type else operation(op, *args)

    return method


class Value:
    """A node of an expression. Operators build further nodes; a scalar spreads over a vector.

    Integer `//` and `%` round towards zero, as in C.
    """

    __slots__ = ("args", "detail", "op", "type")

    def __init__(self, op: str, type: Type, args: Sequence[Value] = (), detail: Any = None) -> None:
        self.op, self.type, self.args, self.detail = op, type, args, detail

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __floordiv__, __mod__ = _operator("div"), _operator("rem")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)
    equals, differs = _operator("eq"), _operator("ne")

    def __neg__(self) -> Value:
        return operation("neg", self) if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return operation("fabs", self) if self.type.kind == "f" else select(self < 0, -self, self)

    def __bool__(self) -> NoReturn:
        raise TypeError("A kernel's value is not known while generating it; use select or when.")

    @property
    def lanes(self) -> int:
        """The number of lanes, 1 for a scalar."""
        return self.type.lanes

    @property
    def is_narrowed(self) -> bool:
        """Whether it comes from `narrowed`, and so equals its operand."""
        return self.op == "convert" and self.detail is _LOSSLESS

    def to(self, element: Type) -> Value:
        """Convert each lane as C would. Floats that an integer cannot hold give no set value."""
        goal = element.vector(self.lanes)
        if goal == self.type:
            return self
        if self.is_narrowed:
            (source,) = self.args
            if source.type.kind != "f" or goal.kind == "f":  # a float would not wrap as this does
                return source.to(element)
        return self.differs(0) if goal.kind == "b" else Value("convert", goal, (self,))

    def narrowed(self, element: Type) -> Value:
        """Convert whole numbers that are known to fit, so that converting again skips this step."""
        return Value("convert", element.vector(self.lanes), (self,), _LOSSLESS)

    def reinterpret(self, element: Type) -> Value:
        """Read the bits of each lane as another type of the same width."""
        return Value("bitcast", element.vector(self.lanes), (self,))

    def split(self, element: Type) -> Value:
        """Read the bits of each lane as several narrower lanes, in their order in memory."""
        lanes = self.lanes * self.type.bits // element.bits
        return Value("bitcast", element.vector(lanes), (self,))

    def spread(self, lanes: int) -> Value:
        """Repeat a scalar in `lanes` lanes; a vector of that many is returned as it is."""
        if self.lanes == lanes:
            return self
        if self.lanes != 1:
            raise TypeError(f"Cannot spread {self.lanes} lanes over {lanes}.")
        if self.op == "constant":
            return constant(self.detail, self.type.vector(lanes))
        return Value("spread", self.type.vector(lanes), (self,))


ValueLike: TypeAlias = Value | float


def constant(number: float, type: Type) -> Value:
    """Return `number` in every lane of `type`."""
    return Value("constant", type, detail=number)


def as_index(value: ValueLike) -> Value:
    """Return a Python int as a 64-bit constant, and a value as it is."""
    return value if isinstance(value, Value) else constant(value, I64)


def _unify(operands: Sequence[ValueLike], lanes: int = 1) -> list[Value]:
    types = [operand.type for operand in operands if isinstance(operand, Value)] or [I64]
    common = types[0]
    if common.lanes < lanes or types.count(common) < len(types):
        if any(type[:2] != common[:2] for type in types):
            raise TypeError(f"Operands of different types: {types}.")
        common = common.vector(max(lanes, *(type.lanes for type in types)))
    return [
        operand.spread(common.lanes) if isinstance(operand, Value) else constant(operand, common)
        for operand in operands
    ]


def operation(op: str, *operands: ValueLike, detail: Any = None) -> Value:
    """Apply a lane-wise operation to operands of one element type."""
    args = _unify(operands)
    compares = op in _COMPARISONS
    return Value(op, BOOL.vector(args[0].lanes) if compares else args[0].type, args, detail)


def select(condition: Value, if_true: ValueLike, if_false: ValueLike) -> Value:
    """Choose lane by lane. Both sides are computed."""
    sides = _unify((if_true, if_false), condition.lanes)
    return Value("select", sides[0].type, (condition, *sides))


def lesser(a: ValueLike, b: ValueLike) -> Value:
    """Return `a if a < b else b`: one instruction, which gives `b` if either is NaN."""
    return select(operation("lt", a, b), a, b)


def greater(a: ValueLike, b: ValueLike) -> Value:
    """Return `a if a > b else b`: one instruction, which gives `b` if either is NaN."""
    return select(operation("lt", b, a), a, b)


def multiply_add(a: Value, b: ValueLike, c: ValueLike) -> Value:
    """Return `a * b + c`, rounded once where the target can."""
    return operation("fmuladd", a, b, c) if a.type.kind == "f" else a * b + c


def library_call(name: str, *operands: Value) -> Value:
    """Call the C maths library's function `name` on each lane in turn."""
    return operation("library", *operands, detail=name)


def patch(value: Value, where: Value, name: str, *operands: Value) -> Value:
    """Return `value`, with `library_call(name, *operands)` in the rare lanes `where`.

    Unlike `select`, it makes no call unless some lane needs one.
    """
    spread = [x.spread(value.lanes) for x in (where, *operands)]
    return Value("patch", value.type, (value, *spread), name)


def shuffle(vectors: Sequence[Value], picks: Sequence[int]) -> Value:
    """Pick lanes from one or two vectors of one type, numbered as if laid end to end."""
    return Value("shuffle", vectors[0].type.vector(len(picks)), vectors, tuple(picks))


def permute(vector: Value, picks: Value) -> Value:
    """Pick lanes by numbers that are known only at run time, and are in range. For CPUs only."""
    return Value("permute", vector.type, (vector, picks))


def join(parts: Sequence[Value]) -> Value:
    """Lay scalars, or vectors of one type, end to end."""
    lanes = len(parts) * parts[0].lanes
    if len(parts) == 1:
        return parts[0]
    if parts[0].lanes == 1:
        return Value("pack", parts[0].type.vector(lanes), parts)
    half = (len(parts) + 1) // 2
    # Both operands of a shuffle have one type, so an odd part is repeated and then left out.
    second = [*parts[half:], parts[-1]][:half]
    return shuffle([join(parts[:half]), join(second)], range(lanes))


def halves(vector: Value) -> tuple[Value, Value]:
    """Return the low and the high half of a vector."""
    middle = vector.lanes // 2
    return shuffle([vector], range(middle)), shuffle([vector], range(middle, vector.lanes))


def lanes_of(vector: Value) -> list[Value]:
    """Return the scalars in a vector."""
    return [shuffle([vector], [i]) for i in range(vector.lanes)] if vector.lanes > 1 else [vector]


def lane_numbers(lanes: int) -> Value:
    """Return the 64-bit vector 0, 1, 2, ..."""
    return join([constant(lane, I64) for lane in range(lanes)])
