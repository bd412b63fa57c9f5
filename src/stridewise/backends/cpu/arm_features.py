"""Which dot products an Arm processor has. LLVM lists none on Linux or macOS."""

import ctypes
import sys
from typing import NamedTuple

_AT_HWCAP, _AT_HWCAP2 = 16, 26


class _Feature(NamedTuple):
    """Where the systems tell of a feature: Linux in a bit of a word, and macOS by name."""

    word: int
    bit: int
    sysctl: bytes


_FEATURES = {
    "dotprod": _Feature(_AT_HWCAP, 20, b"hw.optional.arm.FEAT_DotProd"),
    "bf16": _Feature(_AT_HWCAP2, 14, b"hw.optional.arm.FEAT_BF16"),
}


def arm_features() -> dict[str, bool]:
    """Return whether this Arm machine has each, by LLVM's names, if its system tells."""
    ask = {"linux": _ask_linux, "darwin": _ask_macos}.get(sys.platform)
    return {name: ask(feature) for name, feature in _FEATURES.items()} if ask else {}


def _ask_linux(feature: _Feature) -> bool:
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_ulong
    return bool(getauxval(ctypes.c_ulong(feature.word)) >> feature.bit & 1)


def _ask_macos(feature: _Feature) -> bool:
    answer = ctypes.c_int(0)  # and stays so, if the system is older than the name
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    ctypes.CDLL(None).sysctlbyname(
        feature.sysctl, ctypes.byref(answer), ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return bool(answer.value)
