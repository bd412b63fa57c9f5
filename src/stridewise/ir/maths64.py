"""The common functions of float64. The C library takes the rare lanes, and on a GPU all of them.

The coefficients are Chebyshev fits, lowest power first.
"""

import math

from stridewise.ir.arithmetic import copysign, polynomial
from stridewise.ir.values import F64, U64, Value, lesser, multiply_add, patch, select

# Each head has 32 bits, so that its product with a whole number in range is exact.
LN2_HEAD, LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10
_HALF_PI_PARTS = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_LARGEST_ANGLE = 2.0**20

# Adding this rounds a float64 to a whole number, and leaves that number in the low bits.
ROUNDER = 1.5 * 2**52
_EXPONENT_BIAS = 1023
LARGEST_EXPONENT = 708.0  # within which e^x is a normal number
_VANISHING_EXPONENT = -746.0

_EXP = (
    *(0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039),
    *(0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05),
    *(2.7557268276905696e-06, 2.7620201591031547e-07, 2.5100472505694996e-08),
)
_LOG = (
    *(0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496),
    *(0.1818289243253687, 0.15331611722055008, 0.14617807153417325),
)
_SIN = (
    *(-0.16666666666666666, 0.008333333333330936, -0.00019841269836740532),
    *(2.7557316093198404e-06, -2.5051129896450185e-08, 1.5917988979397435e-10),
)
_COS = (
    *(0.041666666666666664, -0.0013888888888887389, 2.48015872987544e-05),
    *(-2.755731726587808e-07, 2.087614504941318e-09, -1.1382544645349108e-11),
)


def _reduced_exp(x: Value) -> tuple[Value, Value]:
    """Return the small g and the power of two s for which e^x = (1 + g) s."""
    rounded = multiply_add(x, 1 / math.log(2), ROUNDER + _EXPONENT_BIAS)
    n = rounded - (ROUNDER + _EXPONENT_BIAS)
    rest = multiply_add(n, -LN2_TAIL, multiply_add(n, -LN2_HEAD, x))
    square = rest * rest
    higher = multiply_add(polynomial(square, _EXP[1::2]), rest, polynomial(square, _EXP[::2]))
    return multiply_add(square, higher, rest), (rounded.reinterpret(U64) << 52).reinterpret(F64)


def exp(x: Value) -> Value:
    """Return e to the power of `x`."""
    growth, scale = _reduced_exp(x)
    vanishes = x < _VANISHING_EXPONENT  # as masks do, which are not rare
    is_extreme = (abs(x) > LARGEST_EXPONENT) & ~vanishes
    return patch(select(vanishes, 0, (growth + 1) * scale), is_extreme, "exp", x)


def moderate_expm1(x: Value) -> Value:
    """Return e^x - 1, where e^x is a normal number or NaN."""
    growth, scale = _reduced_exp(x)
    return multiply_add(growth, scale, scale - 1)


def tanh(x: Value) -> Value:
    """Return the hyperbolic tangent."""
    grown = moderate_expm1(2 * lesser(20.0, abs(x)))
    return patch(copysign(grown / (grown + 2), x), x.differs(x), "tanh", x)


def split(x: Value) -> tuple[Value, Value]:
    """Return f and n for which a normal x is (1 + f) 2^n, with 1 + f within a factor of √2 of 1."""
    bits, one, root_of_half = x.reinterpret(U64), _EXPONENT_BIAS << 52, 0x3FE6A09E667F3BCD
    biased = (bits + (one - root_of_half)) >> 52
    # Few processors convert 64-bit integers, but any can put one in the low bits of 2^52.
    n = (biased | 0x4330000000000000).reinterpret(F64) - (2.0**52 + _EXPONENT_BIAS)
    return (bits - (biased << 52) + one).reinterpret(F64) - 1, n


def _beyond_first_order(f: Value) -> Value:
    """Return log(1 + f) - f, from the series of 2 atanh(s)."""
    s, half_square = f / (f + 2), 0.5 * f * f
    return multiply_add(s, multiply_add(s * s, polynomial(s * s, _LOG), half_square), -half_square)


def _is_unusual(x: Value) -> Value:
    return ~((x >= 2.0**-1022) & (x < math.inf))


def log(x: Value) -> Value:
    """Return the natural logarithm."""
    f, n = split(x)
    result = multiply_add(n, LN2_HEAD, f + multiply_add(n, LN2_TAIL, _beyond_first_order(f)))
    return patch(result, _is_unusual(x), "log", x)


def log2(x: Value) -> Value:
    """Return the logarithm to base 2."""
    f, n = split(x)
    result = multiply_add(f + _beyond_first_order(f), 1 / math.log(2), n)
    return patch(result, _is_unusual(x), "log2", x)


def quarter_turns(x: Value) -> tuple[Value, Value]:
    """Return the small r for which x = r + n pi / 2, and an integer whose low bits are n."""
    rounded = multiply_add(x, 2 / math.pi, ROUNDER)
    for part in _HALF_PI_PARTS:
        x = multiply_add(rounded - ROUNDER, -part, x)
    return x, rounded.reinterpret(U64)


def _sine_and_cosine(rest: Value) -> tuple[Value, Value]:
    square = rest * rest
    sine = multiply_add(rest * square, polynomial(square, _SIN), rest)
    return sine, polynomial(square, (1, -0.5, *_COS))


def _turned_sine(x: Value, quarters: int) -> Value:
    rest, turns = quarter_turns(x)
    (sine, cosine), turns = _sine_and_cosine(rest), turns + quarters
    unsigned = select((turns & 1).equals(0), sine, cosine)
    return (unsigned.reinterpret(U64) ^ (turns >> 1 << 63)).reinterpret(F64)


def sin(x: Value) -> Value:
    """Return the sine."""
    return patch(select(x.equals(0), x, _turned_sine(x, 0)), abs(x) > _LARGEST_ANGLE, "sin", x)


def cos(x: Value) -> Value:
    """Return the cosine."""
    return patch(_turned_sine(x, 1), abs(x) > _LARGEST_ANGLE, "cos", x)


def tan(x: Value) -> Value:
    """Return the tangent."""
    rest, turns = quarter_turns(x)
    (sine, cosine), is_even = _sine_and_cosine(rest), (turns & 1).equals(0)
    ratio = select(is_even, sine, -cosine) / select(is_even, cosine, sine)
    return patch(select(x.equals(0), x, ratio), abs(x) > _LARGEST_ANGLE, "tan", x)
