"""C text for one lane of each pure operation of the IR. A prelude defines the type names."""

import struct
from collections.abc import Sequence

from stridewise.ir.target import Target
from stridewise.ir.values import Type, Value

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "rem": "%",
    "shl": "<<",
    "shr": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
}
_WRAPPING = ("add", "sub", "mul", "shl")
_FUNCTIONS = ("fabs", "sqrt", "copysign", "floor", "ceil", "trunc", "rint")


def type_name(type: Type) -> str:
    """Return the prelude's name for one lane of a type."""
    return "bool" if type.kind == "b" else f"{type.kind}{type.bits}"


def constant_text(number: float, type: Type) -> str:
    """Return a constant. Floats go by their bits, so none is rounded again or needs a header."""
    if type.kind == "f":
        bits = struct.pack(">f" if type.bits == 32 else ">d", number).hex()
        return f"f{type.bits}_from_bits(0x{bits}{'U' if type.bits == 32 else 'UL'})"
    if type.kind == "b":
        return "true" if int(number) & 1 else "false"
    digits = int(number) & ((1 << type.bits) - 1)
    return f"(({type_name(type)}){digits}{'UL' if type.bits == 64 else 'U'})"


def lane_text(value: Value, operands: Sequence[str], target: Target) -> str:
    """Return the expression for one lane of `value`, given that lane of each operand."""
    op, name, source = value.op, type_name(value.type), value.args[0].type
    if op in _WRAPPING and source.kind != "f":
        # Signed overflow is undefined in C, and narrow operands would be promoted to signed.
        unsigned = "u64" if source.bits == 64 else "u32"
        exact = f"({unsigned}){operands[0]} {_SYMBOLS[op]} ({unsigned}){operands[1]}"
        return f"({name})(({exact}) & 1)" if source.kind == "b" else f"({name})({exact})"
    if op in _SYMBOLS:
        return f"({name})({operands[0]} {_SYMBOLS[op]} {operands[1]})"
    if op == "fmuladd" and source.bits == 32 and not target.has_fma:
        return "{} * {} + {}".format(*operands)
    if op in (*_FUNCTIONS, "fmuladd", "library", "patch"):
        function = "fma" if op == "fmuladd" else value.detail or op
        return f"{function}({', '.join(operands)})"
    match op:
        case "neg":
            return f"-{operands[0]}"
        case "select":
            return "{} ? {} : {}".format(*operands)
        case "convert":
            return f"({name}){operands[0]}"
        case "bitcast" if source.kind == "f":
            return f"({name})bits_of_f{source.bits}({operands[0]})"
        case "bitcast" if value.type.kind == "f":
            return f"{name}_from_bits((u{source.bits}){operands[0]})"
        case "bitcast":
            return f"({name}){operands[0]}"
    raise NotImplementedError(f"The GPU back ends have no operation {op!r}.")
