"""Arithmetic on nodes and numbers, typed by the primitives that do the same on tensors."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from stridewise.core import dtypes, promotion
from stridewise.core.dtypes import DType, kind
from stridewise.core.errors import DTypeError
from stridewise.tensors.coercion import scalar_tensor
from stridewise.tensors.primitives import arithmetic, logic
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.transforms.user_kernels.graph import Node, Number, Op, Recorder, Term


def _quotient(a: float, b: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float64(a) / np.float64(b))


# Among numbers alone these run in Python, so that `1 - alpha` still suits any dtype.
_IN_PYTHON: dict[Elementwise, Callable[..., Any]] = {
    arithmetic.add: operator.add,
    arithmetic.subtract: operator.sub,
    arithmetic.multiply: operator.mul,
    arithmetic.divide: _quotient,
    arithmetic.negative: operator.neg,
}


def literal(value: Any, kind: str) -> Number:
    """Return a number that is compiled in."""
    return Number(kind, lambda given: value, is_constant=True)


def typed(recorder: Recorder, term: Term, beside: DType | None = None) -> Node:
    """Return a node as it is, and a number in the dtype that it takes beside another."""
    if isinstance(term, Node):
        recorder.check(term)
        return term
    default = promotion.DEFAULTS[term.kind]
    dtype = default if beside is None else promotion.scalar_dtype(term.kind, beside)
    held = dtypes.arithmetic_dtype(dtype)  # as values of `dtype` are until a cast rounds them
    if term.is_constant:
        value = scalar_tensor(term.evaluate(()), held)._array.item()
        return recorder.add(Op.CONSTANT, dtype, detail=value)
    if (term, held) not in recorder.scalars:
        recorder.scalars.append((term, held))
    return recorder.add(Op.SCALAR, dtype, detail=recorder.scalars.index((term, held)))


def astype(recorder: Recorder, term: Term, dtype: DType) -> Node:
    """Cast as `sw.astype` does."""
    node = typed(recorder, term, dtypes.arithmetic_dtype(dtype))
    return node if node.dtype == dtype else recorder.add(Op.CAST, dtype, [node])


def as_int64(recorder: Recorder, term: Term, what: str) -> Node:
    """Return an integer as int64, or say what should have been one."""
    node = typed(recorder, term)
    if kind(node.dtype) not in "iu":
        raise DTypeError(
            f"{what} must be an integer, not {node.dtype}.\n"
            "Divide with //, or cast with k.astype(value, sw.int64)."
        )
    if node.dtype == dtypes.uint64:  # or the largest would become negative
        node = _apply(recorder, arithmetic.minimum, node, literal(2**63 - 1, "i"))
    return astype(recorder, node, dtypes.int64)


def apply(recorder: Recorder, primitive: Elementwise, *terms: Term) -> Term:
    """Return a primitive's result. Numbers take the dtype of the other operands."""
    numbers = [term for term in terms if isinstance(term, Number) and term.kind in "if"]
    if primitive not in _IN_PYTHON or len(numbers) < len(terms):
        return _apply(recorder, primitive, *terms)
    function = _IN_PYTHON[primitive]
    is_float = primitive is arithmetic.divide or any(number.kind == "f" for number in numbers)
    return Number(
        "f" if is_float else "i",
        lambda given: function(*(number.evaluate(given) for number in numbers)),
        all(number.is_constant for number in numbers),
    )


def _apply(recorder: Recorder, primitive: Elementwise, *terms: Term) -> Node:
    return _record(recorder, primitive, _together(recorder, terms, primitive is arithmetic.divide))


def _together(recorder: Recorder, terms: Sequence[Term], in_floats: bool = False) -> list[Node]:
    strong = [term.dtype for term in terms if isinstance(term, Node)]
    weak = [promotion.DEFAULTS[term.kind] for term in terms if isinstance(term, Number)]
    beside = promotion.promote(*(strong or weak))
    return [typed(recorder, x, promotion.floating(beside) if in_floats else beside) for x in terms]


def _record(recorder: Recorder, primitive: Elementwise, nodes: Sequence[Node]) -> Node:
    try:
        signature = primitive.rule([node.dtype for node in nodes])
    except DTypeError as error:
        raise DTypeError(f"{primitive.name}: {error}") from None
    kinds = set(map(kind, signature.operands))
    if not kinds <= set(primitive.kernel_kinds) or kinds == {"i", "u"}:
        given = " and ".join(str(node.dtype) for node in nodes)
        raise DTypeError(f"{primitive.name}: a kernel cannot do it for {given}.\nUse k.astype.")
    return recorder.add(Op.APPLY, signature.result, nodes, primitive)


def where(recorder: Recorder, condition: Term, if_true: Term, if_false: Term) -> Node:
    """Choose between two values. The condition takes no part in their promotion."""
    nodes = [typed(recorder, condition), *_together(recorder, (if_true, if_false))]
    return _record(recorder, logic.where, nodes)


def power(recorder: Recorder, base: Term, exponent: Term) -> Term:
    """Return `base ** exponent`, by multiplying where tensors do, and for integers."""
    base_kind = kind(base.dtype) if isinstance(base, Node) else base.kind
    if isinstance(exponent, Number) and exponent.is_constant:
        count = exponent.evaluate(())
        is_whole = base_kind in "iu" and exponent.kind == "i" and count >= 0
        if is_whole or (base_kind == "f" and count in (2, 3)):
            if count == 0:
                return typed(recorder, literal(1, "i"), typed(recorder, base).dtype)
            result = base
            for bit in f"{int(count):b}"[1:]:
                result = apply(recorder, arithmetic.multiply, result, result)
                if bit == "1":
                    result = apply(recorder, arithmetic.multiply, result, base)
            return result
    return _apply(recorder, arithmetic.power, base, exponent)


def compare(recorder: Recorder, primitive: Elementwise, a: Term, b: Term) -> Node:
    """Compare. An integer meets any number exactly, and without the float64 that GPUs may lack."""
    for integer, other, order in ((a, b, 1), (b, a, -1)):
        if not (isinstance(integer, Node) and kind(integer.dtype) in "iu"):
            continue
        if integer.dtype != dtypes.uint64 and isinstance(other, Node):
            integer = astype(recorder, integer, dtypes.int64)
        if (parts := _split(recorder, other, integer.dtype)) is not None:
            whole, rest = parts
            tied = _apply(recorder, logic.equal, integer, whole)
            undecided = _apply(
                recorder, logic.logical_or, tied, _apply(recorder, logic.isnan, rest)
            )
            by_rest = _apply(recorder, primitive, *(literal(0, "i"), rest)[::order])
            by_whole = _apply(recorder, primitive, *(integer, whole)[::order])
            return where(recorder, undecided, by_rest, by_whole)
    return _apply(recorder, primitive, _as_compared(a, b), _as_compared(b, a))


def _as_compared(term: Term, other: Term) -> Term:
    """Round a number beside 16-bit floats, as a comparison of tensors does."""
    if isinstance(term, Node) or isinstance(other, Number) or term.kind not in "if":
        return term
    if dtypes.arithmetic_dtype(other.dtype) == other.dtype:
        return term
    return term.then(partial(promotion.as_compared, dtype=other.dtype), "f")


def _split(recorder: Recorder, term: Term, dtype: DType) -> tuple[Term, Term] | None:
    """Return a neighbouring integer of `dtype`, and a float with the sign of what is left over.

    Return None for a term that can be compared with such integers as it is.
    """
    if isinstance(term, Node):
        if kind(term.dtype) != "f" or term.dtype == dtypes.float64:
            return None
        single = astype(recorder, term, dtypes.float32)
        whole = astype(recorder, single, dtype)
        return whole, _apply(recorder, arithmetic.subtract, single, whole)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    fits = term.kind == "i" and term.is_constant and low <= term.evaluate(()) <= high
    if fits or term.kind in "bc":
        return None

    def nearest(number: float) -> int:
        return 0 if number != number else int(min(max(number, low), high))

    def side(number: float) -> float:
        pivot = nearest(number)
        return math.nan if number != number else float((number > pivot) - (number < pivot))

    return term.then(nearest, "i"), term.then(side, "f")
