"""The widening dot product, which sums groups of narrow products into wide lanes."""

from stridewise.core.dtypes import float32, int8, int16, int32, uint8, uint16
from stridewise.ir.casts import from_bfloat16, storage_type
from stridewise.ir.target import Dot
from stridewise.ir.values import Type, Value, multiply_add, shuffle

MIXED_BYTES = Dot(uint8, int8, int32, group=4)
SIGNED_BYTES = Dot(int8, int8, int32, group=4)
PAIRS = Dot(int16, int16, int32, group=2)  # x86's product of pairs of bytes would saturate
BFLOAT16_PAIRS = Dot(uint16, uint16, float32, group=2)


def dot_of_words(kind: Dot, total: Value, word: Value, words: Value) -> Value:
    """Add to each lane of `total` the products of the group in `word` and that in one of `words`.

    Narrower `words` are widened here. Integer sums wrap, and never saturate. A float that is
    subnormal, among the factors or the sums, may count as 0. For CPUs only.
    """
    element = storage_type(kind.b)
    a = word.spread(total.lanes).split(storage_type(kind.a))
    b = words.split(Type(element.kind, words.type.bits // kind.group)).to(element)
    if not a.lanes == b.lanes == kind.group * total.lanes:
        raise TypeError(f"{kind} cannot add {a.type} times {b.type} to {total.type}.")
    return Value("dot", total.type, (total, a, b), kind)


def expanded(value: Value) -> Value:
    """Return what a `dot` means, in operations that every processor has."""
    kind, (total, *factors) = value.detail, value.args
    for member in range(kind.group):
        picked = [shuffle([x], range(member, x.lanes, kind.group)) for x in factors]
        a, b = (from_bfloat16(x) if total.type.kind == "f" else x.to(total.type) for x in picked)
        total = multiply_add(a, b, total)
    return total
