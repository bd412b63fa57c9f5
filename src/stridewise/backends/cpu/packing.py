"""Making 8-bit codes with x86's packing instructions, which saturate for nothing.

LLVM finds them by itself only for 128 bits, and never the addition of a zero point between them.
"""

from collections.abc import Sequence

from stridewise.ir.codes import steps_and_zero
from stridewise.ir.target import Target
from stridewise.ir.values import I32, U16, Type, Value, constant, join, lesser, shuffle

_I16 = Type("i", 16)
_SATURATED = 2.0**16  # more would not convert; less, and NaN, give the lowest integer
_CURRENT_ROUNDING = 4
# By the bytes of a vector: the feature that it needs, and the names of its intrinsics.
_FAMILIES = {
    64: ("+avx512bw", "llvm.x86.avx512.{}.512", "llvm.x86.avx512.mask.cvtps2dq.512"),
    32: ("+avx2", "llvm.x86.avx2.{}", "llvm.x86.avx.cvt.ps2dq.256"),
}


def packed(code: Value, target: Target) -> Value | None:
    """Return the same bytes in fewer instructions, if they are codes of several whole vectors."""
    lanes, parts = target.vector_bytes // 4, steps_and_zero(code)
    if not (parts and code.type.bits == 8 and code.lanes > lanes and code.lanes % lanes == 0):
        return None
    feature, packing, rounding = _FAMILIES.get(target.vector_bytes, ("", "", ""))
    if not feature or feature not in target.features.split(","):
        return None
    steps, zeros = (
        [shuffle([x], range(i, i + lanes)) for i in range(0, code.lanes, lanes)] for x in parts
    )

    def narrower(name: str, element: Type, vectors: Sequence[Value]) -> list[Value]:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        type = element.vector(2 * vectors[0].lanes)
        return [Value("intrinsic", type, pair, packing.format(name)) for pair in pairs]

    rounded = [_rounded(lesser(_SATURATED, x), rounding) for x in steps]
    sums = [
        Value("intrinsic", pair[0].type, pair, f"llvm.sadd.sat.v{2 * lanes}i16")
        for pair in zip(*(narrower("packssdw", _I16, x) for x in (rounded, zeros)), strict=True)
    ]
    mixed = narrower("packuswb" if code.type.kind == "u" else "packsswb", code.type, sums)
    # Each 128 bits are packed by themselves, so they hold four codes from each of four vectors.
    order = [4 * part + vector for vector in range(4) for part in range(lanes // 4)]
    words = join([shuffle([x.split(I32)], order) for x in mixed])
    return shuffle([words.split(code.type)], range(code.lanes))


def _rounded(x: Value, intrinsic: str) -> Value:
    type = I32.vector(x.lanes)
    options = constant(0, type), constant(-1, U16), constant(_CURRENT_ROUNDING, I32)
    return Value("intrinsic", type, (x, *options) if ".mask." in intrinsic else (x,), intrinsic)
