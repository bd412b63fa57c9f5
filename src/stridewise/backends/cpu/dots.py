"""The processors' instructions for dot products."""

from collections.abc import Mapping
from typing import NamedTuple

from stridewise.ir.dots import BFLOAT16_PAIRS, MIXED_BYTES, PAIRS, SIGNED_BYTES
from stridewise.ir.target import Dot, Target
from stridewise.ir.values import Value

# The names of the processors that multiply bfloat16 faster than float32. Intel's vectors do not.
_QUICK_AT_BFLOAT16 = ("znver", "neoverse")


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
    Instruction(BFLOAT16_PAIRS, 16, "avx512bf16", "llvm.x86.avx512bf16.dpbf16ps.512"),
    Instruction(BFLOAT16_PAIRS, 4, "bf16", "llvm.aarch64.neon.bfdot.v4f32.v8bf16"),
]


def dots_of(cpu: str, features: Mapping[str, bool], vector_bytes: int) -> tuple[Dot, ...]:
    """Return the dot products that a processor does well on whole vectors, the fastest first."""
    whole = (x for x in _FASTEST_FIRST if x.lanes * x.kind.sums.itemsize == vector_bytes)
    kinds = (x.kind for x in whole if features.get(x.feature))
    return tuple(x for x in kinds if x != BFLOAT16_PAIRS or cpu.startswith(_QUICK_AT_BFLOAT16))


def instruction_for(value: Value, target: Target) -> Instruction | None:
    """Return the instruction for a `dot`, if the processor has one."""
    fitting = (x for x in _FASTEST_FIRST if (x.kind, x.lanes) == (value.detail, value.lanes))
    return next((x for x in fitting if f"+{x.feature}" in target.features.split(",")), None)
