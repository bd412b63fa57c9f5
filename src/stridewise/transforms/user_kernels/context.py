"""`Context`: the `k` that a user's kernel receives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from stridewise.core import dtypes
from stridewise.core.dtypes import DTypeLike, as_dtype, kind
from stridewise.core.errors import ArgumentError, DTypeError
from stridewise.core.promotion import promote
from stridewise.tensors.primitives import arithmetic, logic, transcendental
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.transforms.user_kernels import operations
from stridewise.transforms.user_kernels.graph import Loop, Op, Recorder
from stridewise.transforms.user_kernels.values import Traced, TracedLike, sizes, term_of


def _function(primitive: Elementwise, arity: int = 1) -> Callable[..., Traced]:
    def method(k: Context, *values: TracedLike) -> Traced:
        if len(values) != arity:
            raise DTypeError(f"k.{primitive.name} takes {arity} values, not {len(values)}.")
        return k._apply(primitive, *values)

    method.__doc__ = f"Return what `sw.{primitive.name}` gives for one element."
    return method


class Context:
    """The element that is being computed, and the functions to compute it with."""

    def __init__(self, recorder: Recorder, ndim: int) -> None:
        self._recorder = recorder
        self.shape = sizes(recorder, None, ndim)
        self.coordinates = tuple(
            Traced(recorder, recorder.add(Op.COORDINATE, dtypes.int64, detail=axis))
            for axis in range(ndim)
        )

    @property
    def offset(self) -> Traced:
        """The element's row-major position in the result, whatever the layout."""
        flat = self.coordinates[0] if self.coordinates else self.astype(0, dtypes.int64)
        for coordinate, size in zip(self.coordinates[1:], self.shape[1:], strict=True):
            flat = flat * size + coordinate
        return flat

    def unravel(self, index: TracedLike, shape: Sequence[TracedLike]) -> tuple[Traced, ...]:
        """Return the coordinates of a row-major position. If it lies outside, so does the first."""
        if not isinstance(shape, (tuple, list)):
            raise DTypeError(f"k.unravel: shape must be a tuple of sizes, not {shape!r}.")
        flat, inner_first = self._integer(index, "k.unravel: the index"), []
        for size in reversed(shape[1:]):
            flat, coordinate = divmod(flat, self._integer(size, "k.unravel: a size"))
            inner_first.append(coordinate)
        return (flat, *reversed(inner_first)) if shape else ()

    def fold(self, count: TracedLike, initial: Any, body: Callable[[Traced, Any], Any]) -> Any:
        """Run `carried = body(i, carried)` for each i in `range(count)`, and return the last.

        What is carried is one value or a tuple. Each widens to hold what the body returns for it.
        """
        if not callable(body):
            raise DTypeError(f"k.fold: body must be a function of (i, carried), not {body!r}.")
        recorder, several = self._recorder, isinstance(initial, (tuple, list))
        stop = operations.as_int64(recorder, term_of(count), "k.fold: the count")
        starts = [term_of(value) for value in (initial if several else [initial])]
        types = [Traced(recorder, start).dtype for start in starts]
        while True:
            with recorder.block() as nodes:
                counter = recorder.add(Op.BOUND, dtypes.int64)
                carried = [recorder.add(Op.BOUND, dtype) for dtype in types]
                given = tuple(Traced(recorder, node) for node in carried)
                returned = body(Traced(recorder, counter), given if several else given[0])
                following = [
                    operations.typed(recorder, term_of(value), dtype)
                    for value, dtype in zip(_like(initial, returned), types, strict=True)
                ]
            wider = [promote(a.dtype, b.dtype) for a, b in zip(carried, following, strict=True)]
            if wider == types:
                break
            types = wider
        firsts = [operations.astype(recorder, *pair) for pair in zip(starts, types, strict=True)]
        results = [recorder.add(Op.BOUND, dtype) for dtype in types]
        loop = Loop(counter, carried, nodes, following, results)
        recorder.add(Op.FOLD, dtypes.int64, [stop, *firsts], loop)
        finals = tuple(Traced(recorder, node) for node in results)
        return finals if several else finals[0]

    def where(self, condition: TracedLike, x1: TracedLike, x2: TracedLike) -> Traced:
        """Return `x1` if `condition` is true, and else `x2`. Both are computed."""
        terms = map(term_of, (condition, x1, x2))
        return Traced(self._recorder, operations.where(self._recorder, *terms))

    def astype(self, x: TracedLike, dtype: DTypeLike) -> Traced:
        """Cast a value. Floats saturate to integers, NaN giving 0."""
        node = operations.astype(self._recorder, term_of(x), as_dtype(dtype))
        return Traced(self._recorder, node)

    def clip(
        self, x: TracedLike, min: TracedLike | None = None, max: TracedLike | None = None
    ) -> Traced:
        """Limit a value to a range, either end of which may be left open. NaN stays."""
        if min is None:
            return self._apply(arithmetic.positive, x) if max is None else self.minimum(x, max)
        return self.maximum(x, min) if max is None else self._apply(arithmetic.clip, x, min, max)

    def pow(self, x1: TracedLike, x2: TracedLike) -> Traced:
        """Return `x1 ** x2`."""
        return Traced(self._recorder, term_of(x1)) ** x2

    def isinf(self, x: TracedLike) -> Traced:
        """Return whether a value is infinite."""
        return self._apply(logic.isinf, self._floating(x))

    def isfinite(self, x: TracedLike) -> Traced:
        """Return whether a value is neither infinite nor NaN."""
        return self._apply(logic.isfinite, self._floating(x))

    abs, sign = _function(arithmetic.absolute), _function(arithmetic.sign)
    square, sqrt = _function(arithmetic.square), _function(arithmetic.sqrt)
    reciprocal, isnan = _function(arithmetic.reciprocal), _function(logic.isnan)
    floor, ceil = _function(arithmetic.floor), _function(arithmetic.ceil)
    trunc, round = _function(arithmetic.trunc), _function(arithmetic.round_to_even)
    minimum, maximum = _function(arithmetic.minimum, 2), _function(arithmetic.maximum, 2)
    exp, log = _function(transcendental.exp), _function(transcendental.log)
    sin, cos = _function(transcendental.sin), _function(transcendental.cos)
    tan, tanh = _function(transcendental.tan), _function(transcendental.tanh)
    erf, logical_not = _function(transcendental.erf), _function(logic.logical_not)
    logical_and, logical_or = _function(logic.logical_and, 2), _function(logic.logical_or, 2)
    logical_xor = _function(logic.logical_xor, 2)

    def _apply(self, primitive: Elementwise, *values: TracedLike) -> Traced:
        term = operations.apply(self._recorder, primitive, *map(term_of, values))
        return Traced(self._recorder, term)

    def _integer(self, value: TracedLike, what: str) -> Traced:
        return Traced(self._recorder, operations.as_int64(self._recorder, term_of(value), what))

    def _floating(self, value: TracedLike) -> Traced:
        x = Traced(self._recorder, term_of(value))
        return x if kind(x.dtype) == "f" else self.astype(x, dtypes.float32)


def _like(initial: Any, returned: Any) -> Sequence[Any]:
    """Return a loop body's values, which must be as many as it was given."""
    counts = [len(x) if isinstance(x, (tuple, list)) else None for x in (initial, returned)]
    if counts[0] != counts[1]:
        wanted, got = ("one value" if n is None else f"a tuple of {n}" for n in counts)
        raise ArgumentError(f"k.fold: the loop carries {wanted}, but its body returns {got}.")
    return [returned] if counts[0] is None else list(returned)
