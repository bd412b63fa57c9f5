"""Matrix registers, as in Intel's AMX: each holds 16 rows of 16 words, and has a fixed number."""

from typing import Protocol

from stridewise.core.dtypes import int32
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.dots import dot_of_words
from stridewise.ir.target import Dot
from stridewise.ir.values import I32, constant

REGISTERS, SIDE = 8, 16
ROW_BYTES = SIDE * int32.itemsize


class Matrices(Protocol):
    """The registers. Memory is given by its corner, and has adjacent 32-bit columns."""

    def claim(self) -> None:
        """Make them ready in this thread, where other code may have given them other shapes."""

    def clear(self, register: int) -> None:
        """Fill one with zeros."""

    def load(self, register: int, source: Array, *, is_passing: bool = False) -> None:
        """Fill one from memory. What `is_passing` is not kept in the first-level cache."""

    def store(self, register: int, out: Array) -> None:
        """Write one to memory."""

    def add_product(self, sums: int, a: int, b: int) -> None:
        """Emit `sums += a @ b`, in which two words multiply as the groups of a `dot`."""


def matrices(k: Builder, kind: Dot) -> Matrices:
    """Return the processor's own, or else what they mean, in operations that every one has."""
    return (_InHardware if k.target.has_matrix_unit else _Expanded)(k, kind)


class _InHardware:
    def __init__(self, k: Builder, kind: Dot) -> None:
        self._k, self._kind = k, kind

    def claim(self) -> None:
        self._k.emit("matrix_claim")

    def clear(self, register: int) -> None:
        self._k.emit("matrix_clear", detail=[register])

    def load(self, register: int, source: Array, *, is_passing: bool = False) -> None:
        self._move("matrix_pass" if is_passing else "matrix_load", register, source)

    def store(self, register: int, out: Array) -> None:
        self._move("matrix_store", register, out)

    def add_product(self, sums: int, a: int, b: int) -> None:
        op = "matrix_floats" if self._kind.sums.kind == "f" else "matrix_codes"
        self._k.emit(op, detail=[sums, a, b])

    def _move(self, op: str, register: int, memory: Array) -> None:
        pitch = memory.strides[0] * memory.dtype.itemsize
        self._k.emit(op, memory.pointer, pitch, detail=[register])


class _Expanded:
    def __init__(self, k: Builder, kind: Dot) -> None:
        self._k, self._kind = k, kind
        self._registers = local_array(k, int32, REGISTERS, SIDE, SIDE)

    def claim(self) -> None:
        pass

    def clear(self, register: int) -> None:
        with self._k.loop(SIDE) as row:
            self._registers.store((register, row, 0), constant(0, I32.vector(SIDE)))

    def load(self, register: int, source: Array, *, is_passing: bool = False) -> None:
        self._copy(self._registers.at(register), source)

    def store(self, register: int, out: Array) -> None:
        self._copy(out, self._registers.at(register))

    def add_product(self, sums: int, a: int, b: int) -> None:
        registers, real = self._registers, value_type(self._kind.sums)
        with self._k.loop(SIDE) as row, self._k.loop(SIDE) as i:
            total = registers.load((sums, row, 0), SIDE).reinterpret(real)
            word, words = registers[a, row, i], registers.load((b, i, 0), SIDE)
            total = dot_of_words(self._kind, total, word, words)
            registers.store((sums, row, 0), total.reinterpret(I32))

    def _copy(self, out: Array, source: Array) -> None:
        with self._k.loop(SIDE) as row:
            out.as_bits().store((row, 0), source.as_bits().load((row, 0), SIDE))
