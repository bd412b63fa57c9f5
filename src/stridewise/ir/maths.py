"""Transcendental functions: those of float32 are here, and those of float64 in `maths64.py`.

The coefficients are minimax fits, lowest power first, each within 0.2 ulp on its interval.
"""

import math
from collections.abc import Callable
from functools import partial, wraps

from stridewise.ir import maths64
from stridewise.ir.arithmetic import copysign, is_nan, polynomial, trunc
from stridewise.ir.values import (
    F32,
    F64,
    I32,
    Value,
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
_EXP2 = (1.0, 0.693147, 0.24022247, 0.05550711, 0.009671291, 0.0013269521)  # within 1 ulp
# Of the normal distribution's tail. Its error is small beside 1, and it falls for ever.
_LOG2_TAIL = (
    *(-1.0, -1.151106, -0.4591986, -0.052532785, 0.00712581),
    *(-1.9098543e-4, -1.6156025e-4, 3.3788463e-5, -2.3387954e-6),
)
_TAN = (0.33333334, 0.1333323, 0.053994626, 0.021619873, 0.009966545, 0.0011782999, 0.0038473043)
# Of log2((1 + s) / (1 - s)) / s in s^2, to 36 bits.
_LOG2_OF_RATIO = (
    *(2.885390081790048, 0.9617966733682309, 0.5770835830070087),
    *(0.41167268734376855, 0.3407329932424559),
)
_SIN = (-0.1666666, 0.008333069, -0.00019809771, 2.6060677e-06)


def _in_float32(ours: Callable[..., Value]) -> Callable[..., Value]:
    """Leave float64 to the function of the same name in `maths64`, or else in the C library."""
    wide = getattr(maths64, ours.__name__, None) or partial(library_call, ours.__name__)

    @wraps(ours)
    def function(*operands: Value) -> Value:
        return (ours if operands[0].type.bits == 32 else wide)(*operands)

    return function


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
    return polynomial(rest, _EXP) * _power_of_two(exponent)


@_in_float32
def moderate_expm1(x: Value) -> Value:
    """Return e^x - 1 likewise, without cancellation near 0."""
    rest, exponent = _reduce_for_exp(x)
    scale, square = _power_of_two(exponent), rest * rest
    # Even and odd powers are two short chains, where Horner's rule is one long one.
    higher = multiply_add(polynomial(square, _EXP[3::2]), rest, polynomial(square, _EXP[2::2]))
    return multiply_add(multiply_add(square, higher, rest), scale, scale - 1)


@_in_float32
def exp(x: Value) -> Value:
    """Return e to the power of `x`."""
    return _scaled_exp(*_reduce_for_exp(greater(-104.0, lesser(89.0, x)), 2 * _EXPONENT_BIAS))


def _scaled_exp(rest: Value, exponent: Value) -> Value:
    """Scaling in two steps reaches the subnormals and infinity, which no single factor does."""
    half = exponent >> 1
    return polynomial(rest, _EXP) * _power_of_two(half) * _power_of_two(exponent - half)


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


def largest_exponent(x: Value) -> float:
    """Return the bound within which e^x is a normal number, in the precision of `x`."""
    return 87.0 if x.type.bits == 32 else maths64.LARGEST_EXPONENT


def expm1(x: Value) -> Value:
    """Return e^x - 1."""
    result = select(x.equals(0), x, moderate_expm1(greater(-largest_exponent(x), x)))
    return patch(result, x > largest_exponent(x), "expm1", x)


def _split(x: Value) -> tuple[Value, Value]:
    """Return f and n for which x = (1 + f) 2^n, with 1 + f within a factor of √2 of 1."""
    subnormal = x < 2.0**-126
    bits = select(subnormal, x * 2.0**23, x).reinterpret(I32)
    exponent = (bits - 0x3F3504F3) >> 23  # the bits of the square root of 1/2
    f = (bits - (exponent << 23)).reinterpret(F32) - 1
    return f, select(subnormal, exponent - 23, exponent).to(F32)


def _with_special_logarithms(x: Value, result: Value) -> Value:
    result = select(x < math.inf, result, x)
    return select(x < 0, math.nan, select(x.equals(0), -math.inf, result))


@_in_float32
def log(x: Value) -> Value:
    """Return the natural logarithm."""
    f, n = _split(x)
    small_terms = multiply_add(f * f, polynomial(f, _LOG), n * _LN2_TAIL)
    return _with_special_logarithms(x, multiply_add(n, _LN2_HEAD, f + small_terms))


@_in_float32
def log2(x: Value) -> Value:
    """Return the logarithm to base 2."""
    f, n = _split(x)
    # The factor 1 / log(2) is split at 1, which leaves its largest term unrounded.
    beyond = f * f * polynomial(f, _LOG)
    result = n + (f + multiply_add(f + beyond, 1 / math.log(2) - 1, beyond))
    return patch(_with_special_logarithms(x, result), is_nan(x), "log2", x)


@_in_float32
def log10(x: Value) -> Value:
    """Return the logarithm to base 10. It is summed in float64, so powers of ten are exact."""
    f, n = _split(x)
    natural = f.to(F64) + (f * f * polynomial(f, _LOG)).to(F64)
    result = multiply_add(n.to(F64), math.log10(2), natural * (1 / math.log(10))).to(F32)
    return patch(_with_special_logarithms(x, result), is_nan(x), "log10", x)


def log1p(x: Value) -> Value:
    """Return log(1 + x), correcting for what the sum rounds away."""
    whole = x + 1
    lost = select(whole.equals(0), 0, (x - (whole - 1)) / whole)
    result = select(whole.equals(1) | x.equals(math.inf), x, log(whole) + lost)
    return result if x.type.bits == 32 else patch(result, is_nan(x), "log1p", x)


@_in_float32
def pow(x: Value, y: Value) -> Value:
    """Return `x` to the power of `y`. The result's logarithm needs the digits of float64."""
    size = abs(x)
    f, n = maths64.split(size.to(F64))
    s = f / (f + 2)
    logarithm = multiply_add(s, polynomial(s * s, _LOG2_OF_RATIO), n)
    # 0 and infinity come out as 2^-1023 and 2^1024, which a small `y` must not bring in range.
    is_extreme = size.equals(0) | size.equals(math.inf)
    factor = select(is_extreme, y * math.inf, y)
    factor = select(size.equals(1) | y.equals(0), 0, factor)
    product = greater(-160.0, lesser(130.0, logarithm * factor.to(F64)))
    whole = (product + maths64.ROUNDER) - maths64.ROUNDER
    rest = ((product - whole) * math.log(2)).to(F32)
    result = _scaled_exp(rest, (whole.to(F32) + (_ROUNDER + 2 * _EXPONENT_BIAS)).reinterpret(I32))
    is_whole, half = trunc(y).equals(y), 0.5 * y
    result = select(is_whole & trunc(half).differs(half), copysign(result, x), result)
    result = select((x < 0) & ~is_whole & ~is_extreme, math.nan, result)
    return patch(result, is_nan(x), "pow", x, y)


def logaddexp(a: Value, b: Value) -> Value:
    """Return log(e^a + e^b), without overflow."""
    gap = select(a.equals(b), 0, -abs(a - b))  # equal infinities have no difference
    return greater(a, b) + log1p(exp(gap))


@_in_float32
def tanh(x: Value) -> Value:
    """Return the hyperbolic tangent."""
    grown = moderate_expm1(2 * lesser(10.0, abs(x)))
    return copysign(grown / (grown + 2), x)


@_in_float32
def erf(x: Value) -> Value:
    """Return the error function."""
    size = lesser(4.0, abs(x))
    near_zero = multiply_add(size, polynomial(x * x, _ERF), size)
    elsewhere = 1 - _moderate_exp(polynomial(size - 1, _LOG_ERFC))
    return copysign(select(size < 1, near_zero, elsewhere), x)


def normal_cdf(x: Value) -> Value:
    """Return the normal distribution function, with an error that is small beside 1."""
    if x.type.bits != 32:
        return 0.5 + 0.5 * erf(x * math.sqrt(0.5))
    power = greater(-float(_EXPONENT_BIAS), polynomial(abs(x), _LOG2_TAIL))
    rounded = power + (_ROUNDER + _EXPONENT_BIAS)
    rest = power - (rounded - (_ROUNDER + _EXPONENT_BIAS))
    tail = polynomial(rest, _EXP2) * _power_of_two(rounded.reinterpret(I32))
    return select(x < 0, tail, 1 - tail)


@_in_float32
def sin(x: Value) -> Value:
    """Return the sine."""
    return select(x.equals(0), x, _shifted_sine(x, 0.0, "sin"))


@_in_float32
def cos(x: Value) -> Value:
    """Return the cosine."""
    return _shifted_sine(x, 0.5, "cos")


@_in_float32
def tan(x: Value) -> Value:
    """Return the tangent."""
    wide, turns = maths64.quarter_turns(x.to(F64))
    rest = wide.to(F32)
    # What the angle loses as it narrows is put back.
    lost = (wide - rest.to(F64)).to(F32)
    ratio = rest + multiply_add(rest * (rest * rest), polynomial(rest * rest, _TAN), lost)
    result = select((turns.to(I32) & 1).equals(0), ratio, -1 / ratio)
    return patch(select(x.equals(0), x, result), abs(x) > 2.0**20, "tan", x)


def _shifted_sine(x: Value, shift: float, name: str) -> Value:
    """Return sin(x + shift pi). Beyond a million the C library, with more digits of pi, does."""
    wide, rounder = x.to(F64), 1.5 * 2**52
    n = (multiply_add(wide, 1 / math.pi, shift) + rounder) - rounder
    turns = n - shift
    rest = multiply_add(turns, -_PI_TAIL, multiply_add(turns, -_PI_HEAD, wide)).to(F32)
    sine = multiply_add(rest * (rest * rest), polynomial(rest * rest, _SIN), rest)
    sine = greater(-1.0, lesser(1.0, sine))  # rounding can overshoot
    odd_turns_flip = (n.to(F32) + _ROUNDER).reinterpret(I32) << 31
    signed = (sine.reinterpret(I32) ^ odd_turns_flip).reinterpret(F32)
    return patch(signed, abs(x) > 2.0**20, name, x)
