"""Transcendental functions: our own for float32, the C library's for float64.

The coefficients are minimax fits, lowest power first, each within 0.2 ulp on its interval.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps

from stridewise.ir.arithmetic import copysign
from stridewise.ir.values import (
    F32,
    F64,
    I32,
    Value,
    constant,
    greater,
    lesser,
    library_call,
    multiply_add,
    patch,
    select,
)

# Each head has few enough bits that its product with a whole number in range is exact.
_LN2_HEAD, _PI_HEAD = 355 / 512, float.fromhex("0x1.921fb544p+1")
_LN2_TAIL, _PI_TAIL = math.log(2) - _LN2_HEAD, 1.2154201013012384e-10

# Adding this rounds a float32 to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2**23
_EXPONENT_BIAS = 127

_EXP = (1.0, 1.0, 0.49999994, 0.16666517, 0.041668285, 0.00836925, 0.0013820468)
_LOG = (
    *(-0.49999988, 0.33333325, -0.2500161, 0.20002013, -0.1660843),
    *(0.14180596, -0.132475, 0.12914729, -0.0762317),
)
_ERF = (0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -7.997853e-4, 7.806903e-5)
_LOG_ERFC = (-1.8496056, -2.6389627, -0.8431736, -0.04125197, 0.009426983, -1.4565231e-3, 8.2356e-5)
_SIN = (-0.1666666, 0.008333069, -0.00019809771, 2.6060677e-06)


def _in_float32(ours: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """Leave float64 to the C library's function of the same name."""

    @wraps(ours)
    def function(x: Value) -> Value:
        return ours(x) if x.type.bits == 32 else library_call(ours.__name__, x)

    return function


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def _power_of_two(biased: Value) -> Value:
    return (biased << 23).reinterpret(F32)


def _reduce_for_exp(x: Value, bias: int = _EXPONENT_BIAS) -> tuple[Value, Value]:
    """Return the small r for which e^x = e^r 2^n, and an integer whose low bits are n + bias."""
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER + bias)
    n = rounded - (_ROUNDER + bias)
    return multiply_add(n, -_LN2_TAIL, multiply_add(n, -_LN2_HEAD, x)), rounded.reinterpret(I32)


def _moderate_exp(x: Value, bias: int = _EXPONENT_BIAS) -> Value:
    """Return e^x where that is known to be a normal number or NaN."""
    rest, exponent = _reduce_for_exp(x, bias)
    return _polynomial(rest, _EXP) * _power_of_two(exponent)


def _moderate_expm1(x: Value) -> Value:
    """Return e^x - 1 likewise, without cancellation near 0."""
    rest, exponent = _reduce_for_exp(x)
    scale, square = _power_of_two(exponent), rest * rest
    # Even and odd powers are two short chains, where Horner's rule is one long one.
    higher = multiply_add(_polynomial(square, _EXP[3::2]), rest, _polynomial(square, _EXP[2::2]))
    return multiply_add(multiply_add(square, higher, rest), scale, scale - 1)


@_in_float32
def exp(x: Value) -> Value:
    """Return e to the power of `x`."""
    rest, exponent = _reduce_for_exp(greater(-104.0, lesser(89.0, x)), 2 * _EXPONENT_BIAS)
    # Scaling in two steps reaches the subnormals and infinity, which no single factor does.
    half = exponent >> 1
    return _polynomial(rest, _EXP) * _power_of_two(half) * _power_of_two(exponent - half)


def proportional_exp(x: Value) -> Value:
    """Return e^x times some constant, for x <= 0. That lifts subnormals, and is cheaper."""
    if x.type.bits != 32:
        return exp(x)
    lift = 40
    lowest = -(_EXPONENT_BIAS + lift) * math.log(2)  # where the power of two has the bits of 0
    return _moderate_exp(greater(lowest, x), _EXPONENT_BIAS + lift)


def flushing_exp(x: Value) -> Value:
    """Return e^x for x <= 0, or 0 where that is well below the normal numbers. It is cheaper."""
    if x.type.bits != 32:
        return exp(x)
    return _moderate_exp(greater(-_EXPONENT_BIAS * math.log(2), x))


@_in_float32
def log(x: Value) -> Value:
    """Return the natural logarithm."""
    subnormal = x < 2.0**-126
    bits = select(subnormal, x * 2.0**23, x).reinterpret(I32)
    # x = (1 + f) 2^n, with 1 + f between the square roots of 1/2 (0x3F3504F3) and of 2.
    exponent = (bits - 0x3F3504F3) >> 23
    f = (bits - (exponent << 23)).reinterpret(F32) - 1
    n = select(subnormal, exponent - 23, exponent).to(F32)
    small_terms = multiply_add(f * f, _polynomial(f, _LOG), n * _LN2_TAIL)
    result = multiply_add(n, _LN2_HEAD, f + small_terms)
    result = select(x < math.inf, result, x)
    return select(x < 0, math.nan, select(x.equals(0), -math.inf, result))


@_in_float32
def log1p(x: Value) -> Value:
    """Return log(1 + x), correcting for what the sum rounds away."""
    whole = x + 1
    return select(whole.equals(1) | x.equals(math.inf), x, log(whole) * (x / (whole - 1)))


def logaddexp(a: Value, b: Value) -> Value:
    """Return log(e^a + e^b), without overflow."""
    gap = select(a.equals(b), 0, -abs(a - b))  # equal infinities have no difference
    return greater(a, b) + log1p(exp(gap))


@_in_float32
def tanh(x: Value) -> Value:
    """Return the hyperbolic tangent."""
    grown = _moderate_expm1(2 * lesser(10.0, abs(x)))
    return copysign(grown / (grown + 2), x)


@_in_float32
def erf(x: Value) -> Value:
    """Return the error function."""
    size = lesser(4.0, abs(x))
    near_zero = multiply_add(size, _polynomial(x * x, _ERF), size)
    elsewhere = 1 - _moderate_exp(_polynomial(size - 1, _LOG_ERFC))
    return copysign(select(size < 1, near_zero, elsewhere), x)


@_in_float32
def sin(x: Value) -> Value:
    """Return the sine."""
    return select(x.equals(0), x, _shifted_sine(x, 0.0, "sin"))


@_in_float32
def cos(x: Value) -> Value:
    """Return the cosine."""
    return _shifted_sine(x, 0.5, "cos")


def _shifted_sine(x: Value, shift: float, name: str) -> Value:
    """Return sin(x + shift pi). Beyond a million the C library, with more digits of pi, does."""
    wide, rounder = x.to(F64), 1.5 * 2**52
    n = (multiply_add(wide, 1 / math.pi, shift) + rounder) - rounder
    turns = n - shift
    rest = multiply_add(turns, -_PI_TAIL, multiply_add(turns, -_PI_HEAD, wide)).to(F32)
    sine = multiply_add(rest * (rest * rest), _polynomial(rest * rest, _SIN), rest)
    sine = greater(-1.0, lesser(1.0, sine))  # rounding can overshoot
    odd_turns_flip = (n.to(F32) + _ROUNDER).reinterpret(I32) << 31
    signed = (sine.reinterpret(I32) ^ odd_turns_flip).reinterpret(F32)
    return patch(signed, abs(x) > 2.0**20, name, x)
