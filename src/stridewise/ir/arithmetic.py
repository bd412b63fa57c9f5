"""Arithmetic with NumPy's answers for NaN, zero divisors and overlong shifts."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from stridewise.ir.values import (
    F64,
    Type,
    Value,
    constant,
    greater,
    lesser,
    library_call,
    multiply_add,
    operation,
    patch,
)
from stridewise.ir.values import select as where


def is_nan(x: Value) -> Value:
    """Return which lanes are NaN."""
    return x.differs(x)


def maximum(a: Value, b: Value) -> Value:
    """Return the larger, or NaN if either is."""
    return where(is_nan(a), a, greater(a, b))


def minimum(a: Value, b: Value) -> Value:
    """Return the smaller, or NaN if either is."""
    return where(is_nan(a), a, lesser(a, b))


def clip(x: Value, low: Value, high: Value) -> Value:
    """Return `x` within bounds, or NaN if any is. What tests the bounds can leave a loop."""
    within = lesser(high, greater(low, x))
    if x.type.kind != "f":
        return within
    # Adding -0 changes nothing, and a bound of 0 takes the place of -0, as it does in `maximum`.
    return within + where(is_nan(high), high, where(abs(low) > 0, -0.0, low))


def sign(x: Value) -> Value:
    """Return -1, 0 or 1; NaN stays."""
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def sqrt(x: Value) -> Value:
    """Return the correctly rounded square root."""
    return operation("sqrt", x)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Return it by Horner's rule, from coefficients with the lowest power first."""
    total = constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def copysign(magnitude: Value, signed: Value) -> Value:
    """Return the magnitude of one float with the sign of another."""
    return operation("copysign", magnitude, signed)


def sign_bit(x: Value) -> Value:
    """Return which lanes are negative, counting -0 and NaNs that have the sign."""
    return copysign(constant(1, x.type), x) < 0 if x.type.kind == "f" else x < 0


def _round(op: str, x: Value) -> Value:
    return operation(op, x) if x.type.kind == "f" else x


floor: Callable[[Value], Value] = partial(_round, "floor")
ceil: Callable[[Value], Value] = partial(_round, "ceil")
trunc: Callable[[Value], Value] = partial(_round, "trunc")
round_to_even: Callable[[Value], Value] = partial(_round, "rint")


def floor_divide(a: Value, b: Value) -> Value:
    """Divide, rounding down. An integer divided by zero gives 0."""
    return (_float_divmod if a.type.kind == "f" else _integer_divmod)(a, b)[0]


def remainder(a: Value, b: Value) -> Value:
    """Return what `floor_divide` leaves, with the sign of `b`."""
    return (_float_divmod if a.type.kind == "f" else _integer_divmod)(a, b)[1]


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    # The processor traps on a divisor of 0, and on the lowest integer divided by -1.
    negates = b.equals(-1) & (b < 0)
    divisor = where(b.equals(0) | negates, 1, b)
    quotient = a // divisor
    rest = a - quotient * divisor
    overshot = rest.differs(0) & ((rest ^ b) < 0)
    quotient = where(negates, -a, quotient - overshot.to(a.type))
    return where(b.equals(0), 0, quotient), where(overshot, rest + b, rest)


def _fmod(a: Value, b: Value) -> Value:
    """In float64, a float32's quotient of up to 24 bits leaves its remainder exactly."""
    if a.type.bits != 32:
        return library_call("fmod", a, b)
    quotient = trunc(a.to(F64) / b.to(F64))
    rest = multiply_add(-quotient, b.to(F64), a.to(F64)).to(a.type)
    is_usual = (abs(quotient.to(a.type)) < 2.0**24) & (abs(b) < math.inf)
    return patch(copysign(rest, a), ~is_usual, "fmod", a, b)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    rest = _fmod(a, b)
    overshot = rest.differs(0) & ((rest < 0) ^ (b < 0))
    nearly_whole = (a - rest) / b - overshot.to(a.type)
    quotient = floor(nearly_whole)
    quotient = where(nearly_whole - quotient > 0.5, quotient + 1, quotient)
    quotient = where(nearly_whole.equals(0), copysign(quotient, a / b), quotient)
    rest = where(rest.equals(0), copysign(rest, b), where(overshot, rest + b, rest))
    is_extreme = b.equals(0) | abs(a).equals(math.inf) | abs(b).equals(math.inf)
    return where(is_extreme, a / b, quotient), rest


def _shift_fits(count: Value) -> Value:
    return count.to(Type("u", count.type.bits)) < count.type.bits


def shift_left(x: Value, count: Value) -> Value:
    """Shift left; a count outside the integer's width gives 0."""
    return where(_shift_fits(count), x << count, 0)


def shift_right(x: Value, count: Value) -> Value:
    """Shift right; a count outside the integer's width leaves only the sign."""
    return where(_shift_fits(count), x >> count, where(x < 0, constant(-1, x.type), 0))
