"""Intel's matrix unit, AMX: the right to use it, and the instructions for `ir/matrices.py`."""

import ctypes
import struct
import sys
from collections.abc import Mapping, Sequence
from functools import cache

from stridewise.ir.builder import Statement
from stridewise.ir.dots import BFLOAT16_PAIRS, MIXED_BYTES
from stridewise.ir.matrices import REGISTERS, ROW_BYTES, SIDE

FEATURES = ("amx-tile", "amx-int8", "amx-bf16")
DOTS = (MIXED_BYTES, BFLOAT16_PAIRS)
INTRINSICS = {
    "matrix_claim": "ldtilecfg",
    "matrix_clear": "tilezero",
    "matrix_load": "tileloadd64",
    "matrix_pass": "tileloaddt164",
    "matrix_store": "tilestored64",
    "matrix_codes": "tdpbusd",
    "matrix_floats": "tdpbf16ps",
}
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18  # Linux's numbers, on x86-64
# The first palette, and then the bytes in a row and the rows of each register.
_SHAPES = struct.pack("<B15x8H16x8B8x", 1, *[ROW_BYTES] * REGISTERS, *[SIDE] * REGISTERS)


def usable(features: Mapping[str, bool]) -> dict[str, bool]:
    """Return a host's features, without the matrix unit unless this process may use it."""
    is_usable = all(map(features.get, FEATURES)) and _is_granted()
    return {name: has and (is_usable or "amx" not in name) for name, has in features.items()}


@cache
def _is_granted() -> bool:
    """Ask Linux, which kills a process that has not. The answer holds for all threads and forks."""
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return sys.platform == "linux" and not ctypes.CDLL(None).syscall(*request)


def instruction(statement: Statement, typed: Sequence[str], declarations: dict[str, None]) -> str:
    """Return the LLVM text of one of the `INTRINSICS`, given its arguments with their types."""
    name, arguments = f"@llvm.x86.{INTRINSICS[statement.op]}", [*typed]
    if statement.op == "matrix_claim":
        text = "".join(f"\\{byte:02X}" for byte in _SHAPES)
        declarations[f'@shapes = private constant [{len(_SHAPES)} x i8] c"{text}", align 64'] = None
        arguments = ["ptr @shapes"]
    else:
        arguments[:0] = [f"i8 {register}" for register in statement.detail]
    declarations[f"declare void {name}({', '.join(x.split()[0] for x in arguments)})"] = None
    return f"call void {name}({', '.join(arguments)})"
