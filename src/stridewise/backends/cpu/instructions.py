"""LLVM text for each pure operation of the IR."""

import struct
from collections.abc import Callable, Sequence
from functools import cache

from stridewise.backends.cpu.dots import instruction_for
from stridewise.ir.maths64 import ROUNDER
from stridewise.ir.target import Target
from stridewise.ir.values import BOOL, Type, Value

_FLOATS = {16: "half", 32: "float", 64: "double"}

# The instruction for floats, for signed integers, and for unsigned integers and booleans.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("frem", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = ("fabs", "sqrt", "copysign", "floor", "ceil", "trunc", "rint", "fmuladd")


@cache
def type_text(type: Type) -> str:
    """Return LLVM's name for a type."""
    if type.kind == "p":
        return "ptr"
    element = _FLOATS[type.bits] if type.kind == "f" else f"i{type.bits}"
    return element if type.lanes == 1 else f"<{type.lanes} x {element}>"


def constant_text(number: float, type: Type) -> str:
    """Return a constant. LLVM spells every float as the bits of the equal double."""
    if type.kind == "f":
        exact = struct.unpack("f", struct.pack("f", number))[0] if type.bits == 32 else number
        element = "0x" + struct.pack(">d", exact).hex()
    else:
        element = str(int(number) & ((1 << type.bits) - 1))
    return element if type.lanes == 1 else f"splat ({type_text(type.vector(1))} {element})"


def reciprocal_type(value: Value) -> Type | None:
    """No processor divides vectors of integers. Return the float in which `value` does, if it does.

    Such a division takes the divisor's reciprocal as a third operand, which can then leave a loop.
    """
    if value.op != "div" or value.type.kind == "f" or value.lanes == 1:
        return None
    return Type("f", 32 if value.type.bits <= 16 else 64, value.lanes)


class Instructions:
    """Writes the instructions for expressions, and collects the declarations that they need."""

    def __init__(self, fresh_name: Callable[[], str], target: Target) -> None:
        self.declarations: dict[str, None] = {}
        self._fresh_name, self._target = fresh_name, target
        self._lines: list[str] = []

    def write(self, value: Value, operands: Sequence[str], lines: list[str]) -> str:
        """Append to `lines` what computes `value` from its rendered operands; return its name."""
        self._lines = lines
        if reciprocal_type(value):
            return self._quotient(value, *operands)
        if value.op == "dot":
            return self._dot(value, operands)
        op, result, source = value.op, value.type, value.args[0].type
        if op in _BINARY:
            instruction = _BINARY[op][0 if source.kind == "f" else 1 if source.kind == "i" else 2]
            return self._define(f"{instruction} {type_text(source)} {operands[0]}, {operands[1]}")
        typed = [
            f"{type_text(a.type)} {name}" for a, name in zip(value.args, operands, strict=True)
        ]
        if op in _INTRINSICS:
            suffix = f"{f'v{result.lanes}' if result.lanes > 1 else ''}f{result.bits}"
            return self._call(f"llvm.{op}.{suffix}", result, operands)
        match op:
            case "neg":
                return self._define(f"fneg {typed[0]}")
            case "select":
                return self._define(f"select {', '.join(typed)}")
            case "convert":
                return self._define(
                    f"{_conversion(source, result)} {typed[0]} to {type_text(result)}"
                )
            case "bitcast":
                return self._define(f"bitcast {typed[0]} to {type_text(result)}")
            case "pointer":
                return self._define(f"inttoptr {typed[0]} to ptr")
            case "address":
                return self._define(f"ptrtoint {typed[0]} to i64")
            case "advance":
                return self._define(f"getelementptr i8, {', '.join(typed)}")
            case "pack":
                return self._pack(result, operands)
            case "spread":
                return self._shuffle(result, [self._pack(result, operands)], [0] * result.lanes)
            case "shuffle":
                return self._shuffle(source, operands, value.detail)
            case "permute":  # LLVM knows this pattern, and makes it one instruction where it can
                numbers = value.args[1].type
                picks = [self._shuffle(numbers, operands[1:], [i]) for i in range(result.lanes)]
                pick = f"extractelement {typed[0]}, {type_text(numbers.vector(1))}"
                return self._pack(result, [self._define(f"{pick} {i}") for i in picks])
            case "lane_bits":
                return self._define(f"zext {self._bits(source, operands[0])} to i64")
            case "lowest_bit":
                self.declarations["declare i64 @llvm.cttz.i64(i64, i1)"] = None
                return self._define(f"call i64 @llvm.cttz.i64({typed[0]}, i1 true)")
            case "intrinsic":
                head, types = f"{type_text(result)} @{value.detail}", (x.type for x in value.args)
                self.declarations[f"declare {head}({', '.join(map(type_text, types))})"] = None
                return self._define(f"call {head}({', '.join(typed)})")
            case "library":
                return self._library(value.detail, result, operands)
            case "patch":
                return self._patch(value, *operands)
        raise NotImplementedError(f"The CPU back end has no operation {op!r}.")

    def _define(self, instruction: str) -> str:
        name = self._fresh_name()
        self._lines.append(f"{name} = {instruction}")
        return name

    def _call(self, function: str, type: Type, operands: Sequence[str]) -> str:
        text = type_text(type)
        self.declarations[f"declare {text} @{function}({', '.join([text] * len(operands))})"] = None
        arguments = ", ".join(f"{text} {operand}" for operand in operands)
        return self._define(f"call {text} @{function}({arguments})")

    def _dot(self, value: Value, operands: Sequence[str]) -> str:
        if (instruction := instruction_for(value, self._target)) is None:
            return operands[0]  # its expansion
        text, first = type_text(value.type), 0 if instruction.accumulates else 1
        types = [type_text(x.type) for x in value.args[first:]]
        if value.type.kind == "f":  # the factors are bits, and LLVM has a type for what they hold
            floats = f"<{value.args[1].lanes} x bfloat>"
            factors = [self._define(f"bitcast {types[1]} {x} to {floats}") for x in operands[1:]]
            types, operands = [text, floats, floats], [operands[0], *factors]
        self.declarations[f"declare {text} @{instruction.intrinsic}({', '.join(types)})"] = None
        arguments = ", ".join(map(" ".join, zip(types, operands[first:], strict=True)))
        sums = self._define(f"call {text} @{instruction.intrinsic}({arguments})")
        return self._define(f"add {text} {operands[0]}, {sums}") if first else sums

    def _pack(self, type: Type, scalars: Sequence[str]) -> str:
        vector, element = "poison", type_text(type.vector(1))
        for lane, scalar in enumerate(scalars):
            operands = f"{type_text(type)} {vector}, {element} {scalar}, i32 {lane}"
            vector = self._define(f"insertelement {operands}")
        return vector

    def _shuffle(self, type: Type, vectors: Sequence[str], picks: Sequence[int]) -> str:
        text = type_text(type)
        if len(picks) == 1:
            which, lane = divmod(picks[0], type.lanes)
            if type.lanes == 1:
                return vectors[which]
            return self._define(f"extractelement {text} {vectors[which]}, i32 {lane}")
        first, second, *_ = *vectors, "poison"
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self._define(f"shufflevector {text} {first}, {text} {second}, {mask}")

    def _library(self, name: str, type: Type, operands: Sequence[str]) -> str:
        function = name + "f" * (type.bits == 32)
        results = [
            self._call(
                function, type.vector(1), [self._shuffle(type, [v], [lane]) for v in operands]
            )
            for lane in range(type.lanes)
        ]
        return results[0] if type.lanes == 1 else self._pack(type, results)

    def _bits(self, type: Type, mask: str) -> str:
        """Return a mask as an integer with a bit for each lane, after that integer's type."""
        bits = f"i{type.lanes}"
        return f"{bits} {self._define(f'bitcast {type_text(type)} {mask} to {bits}')}"

    def _patch(self, value: Value, usual: str, where: str, *operands: str) -> str:
        text, mask = type_text(value.type), value.args[1].type

        def patched() -> str:
            called = self._library(value.detail, value.type, operands)
            return self._define(
                f"select {type_text(mask)} {where}, {text} {called}, {text} {usual}"
            )

        return self._unless_any(mask, where, value.type, usual, patched)

    def _unless_any(
        self, mask: Type, where: str, type: Type, usual: str, rarely: Callable[[], str]
    ) -> str:
        """Return `usual`, or if a condition holds in some lane, what `rarely` writes."""
        before, rare, after = (self._fresh_name() for _ in range(3))
        needed = self._define(f"icmp ne {self._bits(mask, where)}, 0")
        self._lines += [f"br label {before}", f"{before[1:]}:"]
        self._lines += [f"br i1 {needed}, label {rare}, label {after}", f"{rare[1:]}:"]
        other = rarely()
        self._lines += [f"br label {after}", f"{after[1:]}:"]
        return self._define(f"phi {type_text(type)} [{usual}, {before}], [{other}, {rare}]")

    def _nearly(self, real: Type, top: str, reciprocal: str) -> str:
        """Return a float that has the whole part of a quotient."""
        text, copysign = type_text(real), f"llvm.copysign.v{real.lanes}f{real.bits}"
        half = self._call(copysign, real, [constant_text(0.5, real), top])
        beyond = self._define(f"fadd {text} {top}, {half}")  # so rounding never falls short
        return self._define(f"fmul {text} {beyond}, {reciprocal}")

    def _quotient(self, value: Value, a: str, b: str, reciprocal: str) -> str:
        type, real = value.type, reciprocal_type(value)
        assert real is not None
        text, floats = type_text(type), type_text(real)
        if type.bits < 64:
            top = self._define(f"{_conversion(type, real)} {text} {a} to {floats}")
            ratio = self._nearly(real, top, reciprocal)
            return self._define(f"{_conversion(real, type)} {floats} {ratio} to {text}")

        # Numbers of up to 50 bits are converted by way of the low bits of 1.5 * 2^52.
        as_float, as_bits = constant_text(ROUNDER, real), constant_text(0x4338 << 48, type)
        shifted = self._define(f"add {text} {a}, {as_bits}")
        shifted = self._define(f"bitcast {text} {shifted} to {floats}")
        ratio = self._nearly(real, self._define(f"fsub {floats} {shifted}, {as_float}"), reciprocal)
        whole = self._call(f"llvm.trunc.v{type.lanes}f64", real, [ratio])
        rounded = self._define(f"fadd {floats} {whole}, {as_float}")
        bits = self._define(f"bitcast {floats} {rounded} to {text}")
        quotient = self._define(f"sub {text} {bits}, {as_bits}")

        lowest = constant_text(1 << 49 if type.kind == "i" else 0, type)
        first, second = (self._define(f"add {text} {x}, {lowest}") for x in (a, b))
        either = self._define(f"or {text} {first}, {second}")
        is_long = self._define(f"icmp uge {text} {either}, {constant_text(1 << 50, type)}")
        exactly = f"{'sdiv' if type.kind == 'i' else 'udiv'} {text} {a}, {b}"
        mask = BOOL.vector(type.lanes)
        return self._unless_any(mask, is_long, type, quotient, lambda: self._define(exactly))


def _conversion(source: Type, goal: Type) -> str:
    if source.kind == "f":
        if goal.kind == "f":
            return "fpext" if goal.bits > source.bits else "fptrunc"
        return "fptosi" if goal.kind == "i" else "fptoui"
    if goal.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if goal.bits > source.bits:
        return "sext" if source.kind == "i" else "zext"
    return "trunc" if goal.bits < source.bits else "bitcast"
