"""Renders kernel IR as the C that OpenCL and CUDA share; each supplies a prelude of macros.

A vector is one C variable to a lane. Only its loads and stores are wide: in shared memory, where
generators keep vectors aligned, and for four lanes anywhere else.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from stridewise.backends.gpu.expressions import constant_text, lane_text, type_name
from stridewise.core.errors import DTypeError
from stridewise.ir.builder import Builder, Statement
from stridewise.ir.placement import Placement
from stridewise.ir.values import F64, POINTER, Type, Value

_Lanes: TypeAlias = tuple[str, ...]
_FIELDS = "xyzw"
_GRID_LOOPS = {"parallel": ("GLOBAL_ID", "GLOBAL_SIZE"), "groups": ("GROUP_ID", "GROUP_COUNT")}


class Source(NamedTuple):
    """A kernel's text. It takes only the words of a launch that it uses, a slot as a pointer."""

    name: str
    text: str
    words: tuple[int, ...]


def render(k: Builder) -> Source:
    """Return the kernel, without a prelude."""
    return _Kernel(k).finish()


class _Kernel(Placement[_Lanes]):
    def __init__(self, k: Builder) -> None:
        super().__init__()
        self._k, self._counter = k, itertools.count()
        self._declarations: list[str] = []
        self._in_shared_memory: set[str] = set()
        self._used: set[Value] = set()

    def finish(self) -> Source:
        words, first_words = itertools.count(), {}
        for parameter in self._k.parameters:
            first_words[parameter] = word = next(words)
            text = f"(p{word} + p{next(words)})" if parameter.type == POINTER else f"p{word}"
            self.bind(parameter, (text,))
        self._statements(self._k.body)

        taken: dict[int, str] = {}
        for parameter, word in first_words.items():
            if parameter in self._used and parameter.type == POINTER:
                taken |= {word: "GLOBAL u8*", word + 1: "i64"}
            elif parameter in self._used:
                taken[word] = "i64"
        name = f"sw_{self._k.name}"
        parameters = ", ".join(f"{type} p{word}" for word, type in taken.items())
        head = f"KERNEL({self._k.target.group_size}) {name}({parameters}) {{"
        lines = [head, *self._declarations, *self._blocks[0], "}\n"]
        return Source(name, "\n".join(lines), tuple(taken))

    def _fresh_name(self) -> str:
        return f"v{next(self._counter)}"

    def _type(self, type: Type) -> str:
        if type.vector(1) == F64 and not self._k.target.has_float64:
            raise DTypeError(f"this needs float64, which {self._k.target.cpu} lacks. Use float32.")
        return "GLOBAL u8*" if type == POINTER else type_name(type)

    def _space(self, pointer: str) -> str:
        return "LOCAL" if pointer in self._in_shared_memory else "GLOBAL"

    def _constant(self, value: Value) -> _Lanes:
        self._type(value.type)
        return (constant_text(value.detail, value.type),) * value.lanes

    def _operands(self, value: Value) -> Sequence[Value]:
        # A GPU's own library is quick, so it takes every lane and not just the rare ones.
        operands = value.args[2:] if value.op == "patch" else value.args
        self._used.update(operands)
        return operands

    def _expression(self, value: Value, operands: Sequence[_Lanes], lines: list[str]) -> _Lanes:
        joined = tuple(lane for operand in operands for lane in operand)
        match value.op:
            case "pack":
                return joined
            case "spread":
                return joined * value.lanes
            case "shuffle":
                return tuple(joined[pick] for pick in value.detail)
            case "advance":
                name, space = self._fresh_name(), self._space(joined[0])
                lines.append(f"{space} u8* {name} = {joined[0]} + {joined[1]};")
                self._in_shared_memory.update([name] * (space == "LOCAL"))
                return (name,)
        names = {lane: self._fresh_name() for lane in zip(*operands, strict=True)}
        lines += [
            f"{self._type(value.type)} {name} = {lane_text(value, lane, self._k.target)};"
            for lane, name in names.items()
        ]
        return tuple(names[lane] for lane in zip(*operands, strict=True))

    def _statements(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            self._used.update(statement.args)
            args, index = [self._place(arg) for arg in statement.args], self._fresh_name()
            scalars = [arg[0] for arg in args]
            if statement.op in _GRID_LOOPS:  # striding, so a grid of any size does all the work
                first, step = _GRID_LOOPS[statement.op]
                scalars = [first, scalars[0], step]
            match statement.op:
                case "parallel" | "groups" | "loop" | "unrolled":
                    head = "for (i64 {0} = {1}; {0} < {2}; {0} += {3})".format(index, *scalars)
                case "forever":
                    head = "for (;;)"
                case "when":
                    head = f"if ({scalars[0]})"
                case _:
                    self.bind(statement.result, self._simple(statement, args))
                    continue
            self._open()
            if statement.op == "unrolled":
                self._write("UNROLL")
            self._write(f"{head} {{")
            self.bind(statement.result, (index,))
            self._statements(statement.body)
            self._close("}")

    def _simple(self, statement: Statement, args: Sequence[_Lanes]) -> _Lanes:
        """Write a statement that has no body, and return the names of its result."""
        assert statement.result is not None
        result = statement.result.type
        match statement.op:
            case "variable":
                names = tuple(self._fresh_name() for _ in range(statement.detail.lanes))
                self._declarations.append(f"{self._type(statement.detail)} {', '.join(names)};")
                return names
            case "shared":
                name, elements = self._fresh_name(), statement.detail
                self._declarations.append(
                    f"SHARED {self._type(elements)} {name}[{elements.lanes}];"
                )
                self._in_shared_memory.add(pointer := f"((LOCAL u8*){name})")
                return (pointer,)
            case "get":
                return self._define(result, args[0])
            case "set":
                self._assign(*args)
            case "load" if vector := self._shared_vector(args[0][0], result):
                name = self._fresh_name()
                self._write(f"{vector} {name} = *(LOCAL {vector}*){args[0][0]};")
                return tuple(f"{name}.{field}" for field in _FIELDS[: result.lanes])
            case "store" if vector := self._shared_vector(args[0][0], statement.args[1].type):
                lanes = ", ".join(args[1])
                self._write(f"*(LOCAL {vector}*){args[0][0]} = VECTOR({vector}, {lanes});")
            case "load" if self._is_wide(args[0][0], result):
                names = tuple(self._fresh_name() for _ in range(4))
                self._write(f"{self._type(result)} {', '.join(names)};")
                self._write(f"LOAD4({self._type(result)}, {args[0][0]}, {', '.join(names)});")
                return names
            case "load":
                return self._define(result, self._elements(args[0][0], result))
            case "store" if self._is_wide(args[0][0], stored := statement.args[1].type):
                self._write(f"STORE4({self._type(stored)}, {args[0][0]}, {', '.join(args[1])});")
            case "store":
                self._assign(self._elements(args[0][0], statement.args[1].type), args[1])
            case "atomic_swap":
                return self._define(
                    result, [f"SWAP{result.bits}({', '.join(arg[0] for arg in args)})"]
                )
            case "atomic":
                (pointer,), (value,), element = *args, self._type(statement.args[1].type)
                self._write(f"ATOMIC_{statement.detail.upper()}({element}, {pointer}, {value});")
            case "pin":
                self._write(f"GLOBAL u8* {(name := self._fresh_name())} = PINNED({args[0][0]});")
                return (name,)
            case "work_item":
                return ("LOCAL_ID",)
            case "barrier":
                self._write("BARRIER;")
            case "leave_if":
                self._write(f"if ({args[0][0]}) break;")
            case _:
                raise NotImplementedError(f"The GPU back ends have no statement {statement.op!r}.")
        return ()

    def _shared_vector(self, pointer: str, type: Type) -> str | None:
        is_one = type.lanes in (2, 4) and self._space(pointer) == "LOCAL"
        return f"{self._type(type)}x{type.lanes}" if is_one else None

    def _is_wide(self, pointer: str, type: Type) -> bool:
        return type.lanes == 4 and self._space(pointer) == "GLOBAL"

    def _elements(self, pointer: str, type: Type) -> list[str]:
        typed = f"(({self._space(pointer)} {self._type(type)}*){pointer})"
        return [f"{typed}[{lane}]" for lane in range(type.lanes)]

    def _define(self, type: Type, lanes: Sequence[str]) -> _Lanes:
        names = tuple(self._fresh_name() for _ in lanes)
        self._assign([f"{self._type(type)} {name}" for name in names], lanes)
        return names

    def _assign(self, places: Sequence[str], lanes: Sequence[str]) -> None:
        self._write(*(f"{place} = {lane};" for place, lane in zip(places, lanes, strict=True)))
