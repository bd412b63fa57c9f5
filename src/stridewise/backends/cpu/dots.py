"""The processors' instructions for dot products."""

from collections.abc import Mapping
from typing import NamedTuple

from stridewise.core.dtypes import int8, int16, int32, uint8
from stridewise.ir.target import Dot, Target
from stridewise.ir.values import Value

MIXED_BYTES = Dot(uint8, int8, int32, group=4)
SIGNED_BYTES = Dot(int8, int8, int32, group=4)
PAIRS = Dot(int16, int16, int32, group=2)  # x86's product of pairs of bytes would saturate


class Instruction(NamedTuple):
    """An intrinsic of `(total, a, b)`, or of `(a, b)` if it leaves the addition to us."""

    kind: Dot
    lanes: int
    feature: str
    intrinsic: str
    accumulates: bool = True


_FASTEST_FIRST = [
    Instruction(MIXED_BYTES, 16, "avx512vnni", "llvm.x86.avx512.vpdpbusd.512"),
    Instruction(MIXED_BYTES, 8, "avxvnni", "llvm.x86.avx512.vpdpbusd.256"),
    Instruction(SIGNED_BYTES, 4, "dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8"),
    Instruction(PAIRS, 16, "avx512bw", "llvm.x86.avx512.pmaddw.d.512", accumulates=False),
    Instruction(PAIRS, 8, "avx2", "llvm.x86.avx2.pmadd.wd", accumulates=False),
    Instruction(PAIRS, 4, "sse2", "llvm.x86.sse2.pmadd.wd", accumulates=False),
]


def dots_of(features: Mapping[str, bool], vector_bytes: int) -> tuple[Dot, ...]:
    """Return the dot products that a processor does on whole vectors, the fastest first."""
    whole = (x for x in _FASTEST_FIRST if x.lanes * x.kind.sums.itemsize == vector_bytes)
    return tuple(x.kind for x in whole if features.get(x.feature))


def instruction_for(value: Value, target: Target) -> Instruction | None:
    """Return the instruction for a `dot`, if the processor has one."""
    fitting = (x for x in _FASTEST_FIRST if (x.kind, x.lanes) == (value.detail, value.lanes))
    return next((x for x in fitting if f"+{x.feature}" in target.features.split(",")), None)
