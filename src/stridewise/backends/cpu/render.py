"""Renders a kernel's statements as LLVM text, which is also the key of the disk cache."""

import itertools
from collections.abc import Sequence
from functools import cache, partial

from stridewise.backends.cpu import matrix_unit
from stridewise.backends.cpu.dots import instruction_for
from stridewise.backends.cpu.instructions import (
    Instructions,
    constant_text,
    reciprocal_type,
    type_text,
)
from stridewise.backends.cpu.packing import packed
from stridewise.core.errors import OutOfMemoryError
from stridewise.ir.arrays import LINE_BYTES, WORKSPACE_BYTES
from stridewise.ir.builder import Builder, Statement
from stridewise.ir.dots import expanded
from stridewise.ir.placement import Placement
from stridewise.ir.values import POINTER, Value

# A kernel's local arrays follow the workspace, since a thread's stack may be small. The most that
# any needs is under 1 MiB: a block of float64 for each input of the largest fused group.
THREAD_BYTES = WORKSPACE_BYTES + (2 << 20)


def render_kernel(k: Builder) -> str:
    """Return `kernel(slots, arguments, workspace, chunk, chunks)`, which runs part of a grid."""
    function = _Function(k)
    words = (function.load_word("%arguments", str(index)) for index in itertools.count())
    for parameter in k.parameters:
        name = next(words)
        if parameter.type == POINTER:
            base = function.define(f"inttoptr i64 {function.load_word('%slots', name)} to ptr")
            name = function.define(f"getelementptr i8, ptr {base}, i64 {next(words)}")
        function.bind(parameter, name)
    return function.finish("ptr %slots, ptr %arguments, ptr %workspace, i64 %chunk, i64 %chunks")


def render_routine(k: Builder) -> str:
    """Return a function that takes its parameters as C does."""
    function = _Function(k)
    for index, parameter in enumerate(k.parameters):
        function.bind(parameter, f"%p{index}")
    return function.finish(", ".join(f"i64 %p{index}" for index in range(len(k.parameters))))


class _Function(Placement[str]):
    """One LLVM function."""

    def __init__(self, k: Builder) -> None:
        super().__init__()
        self._k = k
        self._counter = itertools.count()
        self._instructions = Instructions(self._fresh_name, k.target)
        self._allocations: list[str] = []
        self._exits: list[str] = []
        self._reciprocals: dict[Value, Value] = {}
        self._expanded = cache(expanded)
        self._packed = cache(partial(packed, target=k.target))
        self._thread_bytes = WORKSPACE_BYTES

    def finish(self, parameters: str) -> str:
        self._statements(self._k.body)
        width = 8 * self._k.target.vector_bytes
        # Without these, LLVM splits 512-bit vectors on processors that it tunes for 256.
        attributes = f'nounwind "min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
        last = self._k.body[-1:]
        has_result = any(statement.op == "return" and statement.args for statement in last)
        result, end = ("i64", "unreachable") if has_result else ("void", "ret void")
        head = f"define {result} @{self._k.name}({parameters}) {attributes} {{"
        body = [*self._allocations, *self._blocks[0], end, "}"]
        return "\n".join([head, *body, *self._instructions.declarations])

    def define(self, instruction: str) -> str:
        name = self._fresh_name()
        self._write(f"{name} = {instruction}")
        return name

    def load_word(self, base: str, index: str) -> str:
        return self.define(
            f"load i64, ptr {self.define(f'getelementptr i64, ptr {base}, i64 {index}')}"
        )

    def _fresh_name(self) -> str:
        return f"%v{next(self._counter)}"

    def _allocate(self, type: str) -> str:
        name = self._fresh_name()
        self._allocations.append(f"{name} = alloca {type}")
        return name

    def _local_array(self, nbytes: int) -> str:
        start = self._thread_bytes
        self._thread_bytes += nbytes + -nbytes % LINE_BYTES
        if self._thread_bytes > THREAD_BYTES:
            raise OutOfMemoryError(
                f"the kernel {self._k.name} needs over {THREAD_BYTES:,} bytes of scratch."
            )
        return self.define(f"getelementptr i8, ptr %workspace, i64 {start}")

    def _operands(self, value: Value) -> Sequence[Value]:
        if value.op == "dot" and instruction_for(value, self._k.target) is None:
            return [self._expanded(value)]
        if value.is_narrowed and (quicker := self._packed(value)) is not None:
            return [quicker]
        if value.op != "div" or (real := reciprocal_type(value)) is None:
            return value.args
        return *value.args, self._reciprocals.setdefault(value, 1 / value.args[1].to(real))

    def _constant(self, value: Value) -> str:
        return constant_text(value.detail, value.type)

    def _expression(self, value: Value, operands: Sequence[str], lines: list[str]) -> str:
        if value.is_narrowed and self._packed(value) is not None:
            return operands[0]
        return self._instructions.write(value, operands, lines)

    def _statements(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            args = [self._place(arg) for arg in statement.args]
            match statement.op:
                case "parallel":
                    self._loop(statement, self._share(args[0], 0), self._share(args[0], 1), "1")
                case "loop":
                    self._loop(statement, *args)
                case "forever":
                    self._loop(statement, "0", None, "0")
                case "when":
                    after = self._fresh_name()
                    self._open()
                    self._continue_if(args[0], otherwise=after)
                    self._statements(statement.body)
                    self._close(f"br label {after}", f"{after[1:]}:")
                case "leave_if":
                    self._continue_if(self.define(f"xor i1 {args[0]}, 1"), self._exits[-1])
                case "return":
                    result = f"i64 {args[0]}" if args else "void"
                    self._write(f"ret {result}", f"{self._fresh_name()[1:]}:")
                case _:
                    self.bind(statement.result, self._simple(statement, args))

    def _simple(self, statement: Statement, args: Sequence[str]) -> str:
        """Write a statement that has no body, and return the name of its result."""
        assert statement.result is not None
        result = type_text(statement.result.type)
        typed = [
            f"{type_text(a.type)} {name}" for a, name in zip(statement.args, args, strict=True)
        ]
        match statement.op:
            case "variable":
                return self._allocate(type_text(statement.detail))
            case "local":
                return self._local_array(statement.detail)
            case "workspace":
                return "%workspace"
            case "chunks":
                return "%chunks"
            case "prefetch":
                self._instructions.declarations[
                    "declare void @llvm.prefetch(ptr, i32, i32, i32)"
                ] = None
                locality = 4 - statement.detail
                self._write(f"call void @llvm.prefetch({typed[0]}, i32 0, i32 {locality}, i32 1)")
            case "get" | "load":
                return self.define(f"load {result}, {typed[0]}, align 1")
            case "set" | "store":
                self._write(f"store {typed[1]}, {typed[0]}, align 1")
            case "stream":
                self._instructions.declarations["!0 = !{i32 1}"] = None
                self._write(f"store {typed[1]}, {typed[0]}, align {LINE_BYTES}, !nontemporal !0")
            case "fence":
                self._write("fence seq_cst")
            case "atomic_load":
                return self.define(f"load atomic i64, {typed[0]} acquire, align 8")
            case "atomic_store":
                self._write(f"store atomic {typed[1]}, {typed[0]} release, align 8")
            case "atomic_add":
                return self.define(f"atomicrmw add {', '.join(typed)} seq_cst")
            case "atomic_swap":
                outcome = self.define(f"cmpxchg {', '.join(typed)} seq_cst seq_cst")
                return self.define(f"extractvalue {{i64, i1}} {outcome}, 0")
            case "call":
                callee = self.define(f"inttoptr {typed[0]} to ptr")
                self._write(f"call void {callee}({', '.join(typed[1:])})")
            case "ask":  # a call that has a result
                callee = self.define(f"inttoptr {typed[0]} to ptr")
                return self.define(f"call {result} {callee}({', '.join(typed[1:])})")
            case op if op in matrix_unit.INTRINSICS:
                declarations = self._instructions.declarations
                self._write(matrix_unit.instruction(statement, typed, declarations))
            case _:
                raise NotImplementedError(f"The CPU back end has no statement {statement.op!r}.")
        return "poison"

    def _share(self, total: str, edge: int) -> str:
        """Return where this call's share of a parallel loop starts (edge 0) or stops (edge 1)."""
        chunk = self.define(f"add i64 %chunk, {edge}")
        return self.define(f"udiv i64 {self.define(f'mul i64 {total}, {chunk}')}, %chunks")

    def _loop(self, statement: Statement, start: str, stop: str | None, step: str) -> None:
        counter, top, after = self._allocate("i64"), self._fresh_name(), self._fresh_name()
        self._exits.append(after)
        self._open()
        self._write(f"store i64 {start}, ptr {counter}", f"br label {top}", f"{top[1:]}:")
        index = self.define(f"load i64, ptr {counter}")
        if stop is not None:
            self._continue_if(self.define(f"icmp slt i64 {index}, {stop}"), otherwise=after)
        self.bind(statement.result, index)
        self._statements(statement.body)
        following = self.define(f"add nsw i64 {index}, {step}")
        self._close(f"store i64 {following}, ptr {counter}", f"br label {top}", f"{after[1:]}:")
        self._exits.pop()

    def _continue_if(self, condition: str, otherwise: str) -> None:
        onward = self._fresh_name()
        self._write(f"br i1 {condition}, label {onward}, label {otherwise}", f"{onward[1:]}:")
