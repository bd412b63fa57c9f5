"""The values and tensors that a user's kernel handles while it is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from stridewise.core import dtypes, promotion
from stridewise.core.dtypes import DType
from stridewise.core.errors import BoundsError, DTypeError, ReadOnlyError, TraceError
from stridewise.core.origins import user_line
from stridewise.tensors.coercion import scalar_kind
from stridewise.tensors.primitives import arithmetic, logic
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.transforms.user_kernels import operations
from stridewise.transforms.user_kernels.graph import Node, Op, Recorder, Term

TracedLike: TypeAlias = "Traced | float"
_Method: TypeAlias = Callable[["Traced", TracedLike], "Traced"]


def _binary(function: Callable[[Recorder, Term, Term], Term]) -> tuple[_Method, _Method]:
    """Return an operator, and its reflection."""

    def forward(self: Traced, other: TracedLike) -> Traced:
        return Traced(self._recorder, function(self._recorder, self._term, term_of(other)))

    def reflected(self: Traced, other: TracedLike) -> Traced:
        return Traced(self._recorder, function(self._recorder, term_of(other), self._term))

    return forward, reflected


def _operator(primitive: Elementwise) -> tuple[_Method, _Method]:
    return _binary(lambda recorder, a, b: operations.apply(recorder, primitive, a, b))


def _comparison(primitive: Elementwise) -> Any:
    return _binary(lambda recorder, a, b: operations.compare(recorder, primitive, a, b))[0]


def _unary(primitive: Elementwise) -> Callable[[Traced], Traced]:
    return lambda x: Traced(x._recorder, operations.apply(x._recorder, primitive, x._term))


def _refusal(fault: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(
            f"{user_line()} {fault} a traced value, which is not known until the kernel runs.\n"
            + advice
        )

    return refuse


class Traced:
    """A number that is known only when the kernel runs. Its operators are those of tensors."""

    __array_priority__ = 1000  # NumPy's scalars leave their operators to us

    def __init__(self, recorder: Recorder, term: Term) -> None:
        self._recorder, self._term = recorder, term

    @property
    def dtype(self) -> DType:
        """The dtype; for a Python number, the one that it takes on its own."""
        term = self._term
        return term.dtype if isinstance(term, Node) else promotion.DEFAULTS[term.kind]

    def __repr__(self) -> str:
        return f"<traced {self.dtype}>"

    __add__, __radd__ = _operator(arithmetic.add)
    __sub__, __rsub__ = _operator(arithmetic.subtract)
    __mul__, __rmul__ = _operator(arithmetic.multiply)
    __truediv__, __rtruediv__ = _operator(arithmetic.divide)
    __floordiv__, __rfloordiv__ = _operator(arithmetic.floor_divide)
    __mod__, __rmod__ = _operator(arithmetic.remainder)
    __pow__, __rpow__ = _binary(operations.power)
    __and__, __rand__ = _operator(logic.bitwise_and)
    __or__, __ror__ = _operator(logic.bitwise_or)
    __xor__, __rxor__ = _operator(logic.bitwise_xor)
    __lshift__, __rlshift__ = _operator(logic.shift_left)
    __rshift__, __rrshift__ = _operator(logic.shift_right)
    __eq__, __ne__ = _comparison(logic.equal), _comparison(logic.not_equal)
    __lt__, __le__ = _comparison(logic.less), _comparison(logic.less_equal)
    __gt__, __ge__ = _comparison(logic.greater), _comparison(logic.greater_equal)
    __neg__, __pos__ = _unary(arithmetic.negative), _unary(arithmetic.positive)
    __abs__, __invert__ = _unary(arithmetic.absolute), _unary(logic.bitwise_invert)

    def __divmod__(self, other: TracedLike) -> tuple[Traced, Traced]:
        return self // other, self % other

    def __rdivmod__(self, other: float) -> tuple[Traced, Traced]:
        return other // self, other % self

    __bool__ = _refusal(
        "branches on",
        "Use k.where for `if`; &, | and ~ for `and`, `or` and `not`; k.minimum and k.maximum for "
        "`min` and `max`. An argument passed by keyword is a plain Python value.",
    )
    __index__ = __int__ = __hash__ = _refusal(
        "needs a Python int, but has",
        "Use k.fold for `range`, k.astype for `int`, and a tensor argument for a table. "
        "An argument passed by keyword is a plain Python value.",
    )
    __float__ = __round__ = __trunc__ = __array__ = _refusal(
        "calls an ordinary function on",
        "Use the kernel's own: k.exp, k.floor, k.round, k.where, k.astype and so on.",
    )


def term_of(value: object) -> Term:
    """Return what a traced value or a number stands for."""
    if isinstance(value, Traced):
        return value._term
    if kind := scalar_kind(value):
        return operations.literal(value.item() if isinstance(value, np.generic) else value, kind)
    if isinstance(value, TracedTensor):
        raise value.unread()
    advice = "\nPass tensors to the kernel as positional arguments." * hasattr(value, "shape")
    raise DTypeError(
        f"a kernel's value must be a number or a traced value, not {type(value).__name__}.{advice}"
    )


def sizes(recorder: Recorder, position: int | None, ndim: int) -> tuple[Traced, ...]:
    """Return the shape of a tensor argument, or for None of the result."""
    nodes = (recorder.add(Op.SIZE, dtypes.int64, detail=(position, axis)) for axis in range(ndim))
    return tuple(Traced(recorder, node) for node in nodes)


class TensorType(NamedTuple):
    """All that a trace knows of a tensor."""

    dtype: DType
    ndim: int


class TracedTensor:
    """A tensor argument. `x[i, j]` reads by logical coordinates, and gives 0 out of range."""

    def __init__(self, recorder: Recorder, position: int, type: TensorType) -> None:
        self._recorder, self._position = recorder, position
        self.dtype, self.ndim = type
        self.shape = sizes(recorder, position, type.ndim)
        self.clamped = _Clamped(self)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} tensor with {self.ndim} axes>"

    def __getitem__(self, key: Any) -> Traced:
        return self._read(key, clamped=False)

    def _read(self, key: Any, clamped: bool) -> Traced:
        at = key if isinstance(key, (tuple, list)) else (key,)
        if len(at) != self.ndim or any(i is None or i is ... or type(i) is slice for i in at):
            raise BoundsError(
                f"a kernel reads one element at a time, so a tensor with {self.ndim} axes takes "
                f"{self.ndim} integers, not {key!r}."
            )
        nodes = [operations.as_int64(self._recorder, term_of(i), "a coordinate") for i in at]
        node = self._recorder.add(Op.READ, self.dtype, nodes, (self._position, clamped))
        return Traced(self._recorder, node)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise ReadOnlyError("a kernel cannot write to a tensor.\nReturn the element's value.")

    def unread(self) -> DTypeError:
        """Return the error for using the whole tensor as a value."""
        example = "x[k.coordinates]" if self.ndim else "x[()]"
        return DTypeError(f"a kernel cannot use a whole tensor.\nRead an element, as in {example}.")

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self.unread()

    # Without `__iter__`, Python would iterate by reading on for ever.
    __iter__ = __len__ = __bool__ = __array__ = __neg__ = __abs__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __mod__ = __matmul__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse


class _Clamped:
    """Reads that give the nearest edge out of range."""

    def __init__(self, tensor: TracedTensor) -> None:
        self._tensor = tensor

    def __getitem__(self, key: Any) -> Traced:
        return self._tensor._read(key, clamped=True)

    def __iter__(self) -> NoReturn:
        raise self._tensor.unread()
