"""The pass that puts a test before every access in a kernel's IR."""

from typing import NamedTuple

from stridewise.ir.arrays import WORKSPACE_BYTES
from stridewise.ir.builder import Statement
from stridewise.ir.matrices import ROW_BYTES, SIDE
from stridewise.ir.values import I64, POINTER, Type, Value, as_index, greater, select
from stridewise.plans.launches import KernelSpec

WORKSPACE, LOCAL = -1, -2  # other memory is numbered by its place among the kernel's pointers

_U64 = Type("u", 64)
_ACCESSES = {"load", "store", "stream", "atomic_swap"}
_MATRIX_ACCESSES = {"matrix_load", "matrix_pass", "matrix_store"}
# A prefetch reads nothing, and only `get` and `set` can reach a variable.
_HARMLESS_WITH_POINTERS = {"prefetch", "get", "set"}


class CheckedKernel(NamedTuple):
    """A kernel with more parameters: a function, and the start and size of each pointer's memory.

    In place of a stray access, it calls `function(memory, size, offset, width, writes)` and ends.
    """

    original: KernelSpec

    def build(self, target):
        k = self.original.build(target)
        pointers = [parameter for parameter in k.parameters if parameter.type == POINTER]
        report = k.parameter()
        memories = {
            pointer: _Memory(as_index(number), k.parameter(), k.parameter())
            for number, pointer in enumerate(pointers)
        }
        k.body = list(_Instrumenter(report, memories).guarded(k.body))
        return k


class _Memory(NamedTuple):
    number: Value
    start: Value
    nbytes: Value


class _Instrumenter:
    def __init__(self, report, memories):
        self._report, self._memories = report, memories

    def guarded(self, statements):
        for statement in statements:
            op, result = statement.op, statement.result
            if op == "local":
                self._declare(result, LOCAL, statement.detail)
            elif op == "workspace":
                self._declare(result, WORKSPACE, WORKSPACE_BYTES)
            elif op in _ACCESSES:
                pointer, *stored = statement.args
                moved = (stored[0] if stored else result).type
                yield self._guard(pointer, moved.lanes * moved.bits // 8, bool(stored))
            elif op in _MATRIX_ACCESSES:
                first, pitch = statement.args
                for row in (first, Value("advance", POINTER, (first, pitch * (SIDE - 1)))):
                    yield self._guard(row, ROW_BYTES, op == "matrix_store")
            elif op not in _HARMLESS_WITH_POINTERS:
                assert POINTER not in [x.type for x in statement.args], f"cannot check {op!r}"
            yield statement._replace(body=list(self.guarded(statement.body)))

    def _declare(self, pointer, number, nbytes):
        self._memories[pointer] = _Memory(as_index(number), _address(pointer), as_index(nbytes))

    def _memory_of(self, pointer):
        while pointer.op == "advance":
            pointer = pointer.args[0]
        if pointer.op == "select":
            condition, *sides = pointer.args
            fields = zip(*map(self._memory_of, sides), strict=True)
            return _Memory(*(select(condition, *field) for field in fields))
        assert pointer in self._memories, "cannot tell which memory a pointer came from"
        return self._memories[pointer]

    def _guard(self, pointer, width, writes):
        memory = self._memory_of(pointer)
        offset = _address(pointer) - memory.start
        # As an unsigned number, an offset before the start is far past the end.
        strays = offset.to(_U64) >= greater(memory.nbytes - (width - 1), 0).to(_U64)
        facts = memory.number, memory.nbytes, offset, as_index(width), as_index(writes)
        body = [
            Statement("call", [self._report, *facts], Value("result", I64)),
            Statement("return", []),
        ]
        return Statement("when", [strays], body=body)


def _address(pointer):
    return Value("address", I64, (pointer,))
