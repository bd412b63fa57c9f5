"""The inverses of the trigonometric functions, and the hyperbolic functions, in either precision.

The C library takes the rare lanes, and on a GPU all of them. The coefficients are Chebyshev fits
of (f(x) - x) / x^3 in x^2, lowest power first.
"""

import math
from collections.abc import Sequence

from stridewise.ir import maths
from stridewise.ir.arithmetic import copysign, is_nan, polynomial, sign_bit, sqrt
from stridewise.ir.values import Value, greater, lesser, multiply_add, patch, select

_ATAN = {
    32: (
        *(-0.3333333, 0.1999974, -0.14278568, 0.110337645, -0.0865688),
        *(0.06250169, -0.03587154, 0.013507771, -0.0023869972),
    ),
    64: (
        *(-0.3333333333333333, 0.19999999999999554, -0.14285714285648404, 0.11111111107234799),
        *(-0.09090908969557403, 0.07692305354678655, -0.06666636435777692, 0.05882074956371294),
        *(-0.05261265735709454, 0.04752086773576656, -0.04308119655330471, 0.03872640214042632),
        *(-0.033750132001619734, 0.027567942297344678, -0.020238706986393514),
        *(0.012756172907694298, -0.006575683344151699, 0.002622977891906089),
        *(-0.0007518472526973822, 0.0001368724853148122, -1.1832505417555692e-05),
    ),
}
_ASIN = {
    32: (0.16666666, 0.07500094, 0.044599403, 0.031100662, 0.017149238, 0.033690847),
    64: (
        *(0.16666666666666669, 0.07499999999998433, 0.04464285714635543, 0.030381944138531247),
        *(0.02237217294214989, 0.017352392720869973, 0.013971212973552933, 0.011479177415184906),
        *(0.01032281435018578, 0.005457506718640358, 0.01740087944269402, -0.014851887071247204),
        0.028757851367421566,
    ),
}
_SQUARABLE = {32: 2.0**50, 64: 2.0**480}  # up to which, and down to whose inverse, no digit is lost


def _odd_series(x: Value, square: Value, coefficients: Sequence[float]) -> Value:
    return multiply_add(x * square, polynomial(square, coefficients), x)


def _atan_of_fraction(x: Value) -> Value:
    return _odd_series(x, x * x, _ATAN[x.type.bits])


def atan(x: Value) -> Value:
    """Return the arc tangent."""
    angle = _atan_of_fraction(lesser(1.0, abs(x)) / greater(1.0, abs(x)))
    return patch(copysign(select(abs(x) > 1, math.pi / 2 - angle, angle), x), is_nan(x), "atan", x)


def atan2(y: Value, x: Value) -> Value:
    """Return the angle of the point (x, y)."""
    is_steep = abs(y) > abs(x)
    short, long = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    slope = short / select(long.equals(0), 1, long)
    angle = _atan_of_fraction(slope)
    angle = select(is_steep, math.pi / 2 - angle, angle)
    angle = select(sign_bit(x), math.pi - angle, angle)
    return patch(copysign(angle, y), is_nan(slope), "atan2", y, x)


def _reduced_asin(x: Value) -> tuple[Value, Value]:
    """Return whether |x| is over a half; and if so half of acos |x|, and otherwise asin |x|."""
    is_large = abs(x) > 0.5
    square = select(is_large, 0.5 - 0.5 * abs(x), x * x)
    return is_large, _odd_series(select(is_large, sqrt(square), abs(x)), square, _ASIN[x.type.bits])


def asin(x: Value) -> Value:
    """Return the arc sine."""
    is_large, angle = _reduced_asin(x)
    angle = select(is_large, multiply_add(angle, -2, math.pi / 2), angle)
    return patch(copysign(angle, x), is_nan(x), "asin", x)


def acos(x: Value) -> Value:
    """Return the arc cosine."""
    is_large, angle = _reduced_asin(x)
    near_an_end = select(x > 0, 2 * angle, multiply_add(angle, -2, math.pi))
    result = select(is_large, near_an_end, math.pi / 2 - copysign(angle, x))
    return patch(result, is_nan(x), "acos", x)


def hypot(x: Value, y: Value) -> Value:
    """Return the length of (x, y)."""
    size, limit = abs(x) + abs(y), _SQUARABLE[x.type.bits]
    is_usual = (size < limit) & ((size > 1 / limit) | size.equals(0))
    return patch(sqrt(multiply_add(x, x, y * y)), ~is_usual, "hypot", x, y)


def sinh(x: Value) -> Value:
    """Return the hyperbolic sine."""
    grown = maths.moderate_expm1(abs(x))
    result = copysign(0.5 * (grown + grown / (grown + 1)), x)
    return patch(result, abs(x) > maths.largest_exponent(x), "sinh", x)


def cosh(x: Value) -> Value:
    """Return the hyperbolic cosine."""
    power = maths.moderate_expm1(abs(x)) + 1
    result = greater(1.0, multiply_add(power, 0.5, 0.5 / power))
    return patch(result, abs(x) > maths.largest_exponent(x), "cosh", x)


def asinh(x: Value) -> Value:
    """Return the inverse of `sinh`."""
    result = maths.log1p(abs(x) + x * x / (1 + sqrt(multiply_add(x, x, 1))))
    return patch(copysign(result, x), abs(x) > _SQUARABLE[x.type.bits], "asinh", x)


def acosh(x: Value) -> Value:
    """Return the inverse of `cosh`."""
    excess = x - 1
    result = maths.log1p(excess + sqrt(multiply_add(excess, excess, 2 * excess)))
    return patch(select(x < 1, math.nan, result), x > _SQUARABLE[x.type.bits], "acosh", x)


def atanh(x: Value) -> Value:
    """Return the inverse of `tanh`."""
    result = 0.5 * maths.log1p(2 * abs(x) / (1 - abs(x)))
    return patch(copysign(result, x), abs(x) >= 1, "atanh", x)
