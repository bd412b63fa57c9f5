"""The C library's functions that kernels call, where the linker cannot be left to find them."""

import ctypes
import sys
from functools import cache

# What the IR asks for by name, and what LLVM calls on a processor that lacks an instruction.
_MATHS = """
    acos acosh asin asinh atan atan2 atanh cos cosh exp expm1 fmod hypot log log10 log1p log2 pow
    sin sinh tan tanh ceil floor rint trunc
"""
_WINDOWS_NAMES = {"hypotf": "_hypotf"}  # the standard's name is only in a header


@cache
def pinned_functions() -> dict[str, int]:
    """Return addresses by name.

    On Windows, LLVM takes a name from the library that was loaded last. That may be msvcrt.dll,
    which does not promise C99's special values, so we name the Universal C Runtime's.
    """
    addresses: dict[str, int] = {}
    if sys.platform == "win32":
        runtime = ctypes.CDLL("ucrtbase")
        for name in (stem + suffix for stem in _MATHS.split() for suffix in ("", "f")):
            function = runtime[_WINDOWS_NAMES.get(name, name)]
            addresses[name] = ctypes.c_size_t.from_buffer(function).value
    return addresses
