"""Describing a processor as a `Target`."""

import os
import sys
from collections.abc import Mapping

from stridewise.backends.cpu import matrix_unit
from stridewise.backends.cpu.arm_features import arm_features
from stridewise.backends.cpu.cores import usable_cores
from stridewise.backends.cpu.dots import dots_of
from stridewise.core.errors import DeviceError
from stridewise.ir.target import Target

_ARM = ("aarch64", "arm64")  # the second is Apple's spelling

# The processors that STRIDEWISE_CPU may name, by the widest vectors that each has. LLVM aborts on
# a name that it does not know, and llvmlite cannot ask it what a name implies.
_X86_NAMES = {
    "sse2": "x86-64 x86-64-v2 core2 nehalem westmere silvermont goldmont tremont",
    "avx": "sandybridge",
    "avx2": "x86-64-v3 haswell broadwell skylake alderlake znver1 znver2 znver3",
    "avx512f": "x86-64-v4 skylake-avx512 cascadelake icelake-server sapphirerapids znver4 znver5",
}
_X86_FEATURES = {
    "sse2": ("sse2",),
    "avx": ("sse2", "avx"),
    "avx2": ("sse2", "avx", "avx2", "fma", "f16c"),
    "avx512f": ("sse2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512bw"),
}
_X86_DOTS = {
    "avxvnni": "alderlake",
    "avx512vnni": "cascadelake icelake-server sapphirerapids znver4 znver5",
    "avx512bf16": "sapphirerapids znver4 znver5",
    **dict.fromkeys(matrix_unit.FEATURES, "sapphirerapids"),
}


def make_target(triple: str, cpu: str, features: Mapping[str, bool]) -> Target:
    """Return the target for a processor. `features` overrides what LLVM assumes of its name."""
    # LLVM applies these in order, and turning one off also turns off all that builds on it.
    listed = sorted(f"{'+' if present else '-'}{name}" for name, present in features.items())
    vector_bytes, registers, converts_float16 = 16, 32, triple.startswith(_ARM)
    if triple.startswith("x86_64"):
        vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
        registers = 32 if features.get("avx512f") else 16
        converts_float16 = all(features.get(name) for name in ("avx", "f16c"))
    target = Target(triple, cpu, ",".join(listed), vector_bytes, registers, converts_float16)
    if all(map(features.get, ["avx512vnni", *matrix_unit.FEATURES])):
        target = target._replace(matrix_dots=matrix_unit.DOTS, has_matrix_unit=True)
    return target._replace(dots=dots_of(cpu, features, vector_bytes))


def named_target(triple: str, cpu: str, host_features: Mapping[str, bool]) -> Target:
    """Return the target for a processor's name, less any feature that the host is known to lack."""
    known = {"generic": ()} if not triple.startswith("x86_64") else {
        name: _X86_FEATURES[level] for level, names in _X86_NAMES.items() for name in names.split()
    }  # fmt: skip
    if cpu not in known:
        raise DeviceError(f"STRIDEWISE_CPU is {cpu!r}, which is none of: {', '.join(known)}.")
    missing = {name: False for name, present in host_features.items() if not present}
    dots = [feature for feature, names in _X86_DOTS.items() if cpu in names.split()]
    return make_target(triple, cpu, dict.fromkeys([*known[cpu], *dots], True) | missing)


def host_target() -> Target:
    """Return the target for this machine, or for the lesser one that STRIDEWISE_CPU names."""
    import llvmlite.binding as llvm

    # Windows' own object format needs a kernel's sections close together.
    triple = llvm.get_process_triple() + ("-elf" if sys.platform == "win32" else "")
    try:
        features = matrix_unit.usable(llvm.get_host_cpu_features())
    except RuntimeError:  # some systems do not tell, and then the name must do
        features = {}
    if triple.startswith(_ARM):
        features |= arm_features()
    if name := os.environ.get("STRIDEWISE_CPU"):
        target = named_target(triple, name, features)
    else:
        target = make_target(triple, llvm.get_host_cpu_name(), features)
    return target._replace(cores=usable_cores())
