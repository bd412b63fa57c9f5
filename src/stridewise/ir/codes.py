"""Shorter ways to and from quantised codes, which give the same bits as the ways they replace.

Adding 1.5 * 2^23 to a small float rounds it, and leaves that whole number in the low bits. So one
addition does for a rounding and a conversion, and a subtraction for the conversion back.
"""

import numpy as np

from stridewise.ir.values import F32, I32, Type, Value, greater, lesser, select

_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000
_WIDEST = 16  # bits, so that a code less a zero point is small
_ENCODED, _DECODED = "encoded", "decoded"


def encoded(value: Value, goal: Type) -> Value | None:
    """Return the saturating cast to a code, if `value` is a rounded float plus a zero point."""
    if value.op != "add" or value.type.vector(1) != F32 or goal.bits > _WIDEST:
        return None
    rounded, zero = value.args
    if rounded.op != "rint" or (whole := _as_whole(zero)) is None:
        return None
    (steps,), limits = rounded.args, np.iinfo(f"{goal.kind}{goal.bits // 8}")
    if goal.kind == "i":  # NaN gives 0, which for the others is the lower limit
        steps = select(steps.differs(steps), -zero, steps)
    shifted = lesser(greater(steps, limits.min - zero), limits.max - zero) + _ROUNDER
    parts = shifted.reinterpret(I32), whole - _ROUNDER_BITS
    return Value("add", whole.type, parts, _ENCODED).narrowed(goal)


def decoded(code: Value, goal: Type) -> Value | None:
    """Return the cast to float32, if `code` has just been `encoded`."""
    if goal != F32 or not _is_encoded(code):
        return None
    bits, offset = code.args[0].args
    (shifted,) = bits.args
    return Value("sub", shifted.type, (shifted, (-offset).reinterpret(F32)), _DECODED)


def steps_and_zero(code: Value) -> tuple[Value, Value] | None:
    """Return the floats and the int32 zero points from which a code has just been `encoded`."""
    if not _is_encoded(code):
        return None
    steps, offset = code.args[0].args
    for op, operand in (("bitcast", 0), ("add", 0), ("select", 1), ("select", 1)):
        if steps.op != op:  # a long chain may have been cut here
            return None
        steps = steps.args[operand]
    return steps, offset + _ROUNDER_BITS


def centred_at_once(value: Value) -> Value:
    """Return `value`, by one subtraction if it is a `decoded` code less a zero point."""
    if value.op != "sub" or value.args[0].detail is not _DECODED:
        return value
    (shifted, offset), zero = value.args[0].args, value.args[1]
    return value if _as_whole(zero) is None else shifted - (offset + zero)


def _is_encoded(code: Value) -> bool:
    return code.is_narrowed and code.args[0].detail is _ENCODED


def _as_whole(x: Value) -> Value | None:
    """Return a float as 32-bit integers, if it was made from narrow ones."""
    source = x.args[0] if x.op in ("convert", "spread") else x
    if x.op == "spread":
        whole = _as_whole(source)
        return None if whole is None else whole.spread(x.lanes)
    return source.to(I32) if source.type.kind in "iu" and source.type.bits <= _WIDEST else None
