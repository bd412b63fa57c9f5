"""The order of a sort as that of plain integers, on any device."""

from stridewise.ir import arithmetic
from stridewise.ir.values import I32, I64, Value, select


def rank_of(x: Value, largest: bool) -> Value:
    """Return a signed integer that is greater for what comes earlier. NaN counts as largest."""
    kind, bits, _ = x.type
    signed = I64 if bits == 64 else I32
    highest = (1 << signed.bits - 1) - 1
    if kind == "f":
        word = (x + 0.0).reinterpret(signed)  # the sum makes -0.0 equal to 0.0
        rank = select(arithmetic.is_nan(x), highest, word ^ (word >> signed.bits - 1) & highest)
    else:
        rank = x.to(signed) ^ ~highest if (kind, bits) == ("u", signed.bits) else x.to(signed)
    return rank if largest else ~rank
