"""Dividing bytes by one number, as every image pipeline does, without the slow divider."""

import math

from stridewise.ir.arithmetic import copysign
from stridewise.ir.target import Target
from stridewise.ir.values import F32, F64, Value, constant, multiply_add, select


def without_divider(value: Value, target: Target) -> Value:
    """Return `value`, as products if it is float32 lanes made from bytes, over one number.

    The reciprocal is kept in two parts, to 48 bits. Of all pairs of a byte and a divisor's 2^23
    significands, two then round the other way; so may a subnormal quotient.
    """
    if value.op != "div" or value.type.bits != 32 or "+fma" not in target.features.split(","):
        return value
    numerator, divisor = value.args
    if numerator.op != "convert" or numerator.args[0].type.bits != 8 or divisor.op != "spread":
        return value
    (divisor,) = divisor.args
    # The sign and an extreme exponent go last, which keeps both parts normal and zeros signed.
    size, one = abs(divisor), constant(1, F32)
    scale = select(size < 2.0**-64, one * 2.0**64, select(size > 2.0**64, one * 2.0**-64, one))
    reciprocal = 1 / (size.to(F64) * scale.to(F64))
    head = reciprocal.to(F32)
    tail = select(head < math.inf, (reciprocal - head.to(F64)).to(F32), 0)
    return multiply_add(numerator, head, numerator * tail) * copysign(scale, divisor)
