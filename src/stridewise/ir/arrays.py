"""`Array`: strided memory as a kernel sees it, read and written by coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Literal, TypeAlias

from stridewise.core.dtypes import DType, bits_dtype
from stridewise.core.strides import dense_strides
from stridewise.ir import casts
from stridewise.ir.builder import Builder
from stridewise.ir.values import (
    I64,
    POINTER,
    Value,
    ValueLike,
    as_index,
    join,
    lane_numbers,
    shuffle,
)

Coordinates: TypeAlias = ValueLike | Sequence[ValueLike]

LINE_BYTES = 64
WORKSPACE_BYTES = 4 << 20


@dataclass(frozen=True, eq=False)
class Array:
    """Strided memory inside a kernel. Vectors run along the last axis.

    A stride that is a Python int is known while generating: 1, -1 and 0 on the last axis turn a
    vector access into one instruction, where any other takes one per lane. Loads give the dtype's
    arithmetic type, and stores cast to the dtype.
    """

    k: Builder
    pointer: Value
    dtype: DType
    shape: tuple[Value, ...]
    strides: tuple[Value | int, ...]

    def offset(self, at: Coordinates) -> Value:
        """Return how many elements from the origin the leading coordinates `at` lie."""
        coordinates = at if isinstance(at, Sequence) else (at,)
        strides = self.strides[: len(coordinates)]
        if self.k.is_narrow:
            coordinates = [self.k.index(i) if isinstance(i, Value) else i for i in coordinates]
            strides = tuple(self.k.index(i) if isinstance(i, Value) else i for i in strides)
        # Leaving out what is known to be 0 or 1 spares much of the time to generate a kernel.
        steps = [
            i if stride == 1 else i * stride
            for i, stride in zip(coordinates, strides, strict=True)
            if i != 0 and stride != 0
        ]
        return as_index(reduce(add, steps) if steps else 0).to(I64)

    def advanced(self, elements: ValueLike) -> Array:
        """Return the view whose origin lies some elements further on."""
        distance = as_index(elements * self.dtype.itemsize)
        pointer = Value("advance", POINTER, (self.pointer, distance))
        return type(self)(self.k, pointer, self.dtype, self.shape, self.strides)

    def at(self, *leading: ValueLike) -> Array:
        """Fix the leading axes and return the rest, as `x[i, j]` does in NumPy."""
        moved, fixed = self.advanced(self.offset(leading)), len(leading)
        return replace(moved, shape=self.shape[fixed:], strides=self.strides[fixed:])

    def starting_at(self, *corner: ValueLike) -> Array:
        """Return the view of the same rank whose origin is `corner`."""
        return self.advanced(self.offset(corner))

    def with_strides(self, *strides: Value | int) -> Array:
        """Return the same memory walked with other strides. It has no shape."""
        return replace(self, shape=(), strides=strides)

    def pinned(self) -> Array:
        """Return the same view, whose address a GPU works out now and keeps in registers."""
        return replace(self, pointer=self.k.emit("pin", self.pointer, returns=POINTER))

    def as_bits(self) -> Array:
        """Return the same memory as unsigned integers, to move it without conversion."""
        return replace(self, dtype=bits_dtype(self.dtype))

    def __getitem__(self, at: Coordinates) -> Value:
        return self.load(at, 1)

    def __setitem__(self, at: Coordinates, value: Value) -> None:
        self.store(at, value)

    def load(self, at: Coordinates, lanes: int) -> Value:
        """Read `lanes` neighbours along the last axis."""
        first = self.advanced(self.offset(at))
        step = self.strides[-1] if lanes > 1 else 1
        if step == 1:
            stored = first._read(lanes)
        elif step == 0:
            stored = first._read(1).spread(lanes)
        elif step == -1:
            stored = shuffle([first.advanced(1 - lanes)._read(lanes)], range(lanes)[::-1])
        else:
            stored = join([first.advanced(lane * step)._read(1) for lane in range(lanes)])
        return casts.from_storage(stored, self.dtype, self.k.target)

    def store(self, at: Coordinates, value: Value) -> None:
        """Write the lanes of `value` to neighbours along the last axis."""
        first = self.advanced(self.offset(at))
        stored = casts.to_storage(value, self.dtype, self.k.target)
        if value.lanes == 1 or self.strides[-1] == 1:
            self.k.emit("store", first.pointer, stored)
            return
        for lane in range(value.lanes):
            place = first.advanced(lane * self.strides[-1])
            self.k.emit("store", place.pointer, shuffle([stored], [lane]))

    def prefetch(self, at: Coordinates, level: int = 2) -> None:
        """Ask a level of cache for an element. It may lie outside the array: nothing is read."""
        self.k.emit("prefetch", self.advanced(self.offset(at)).pointer, detail=level)

    def prefetch_lanes(self, at: Value, lanes: int) -> None:
        """Ask for the lines that a whole vector at a position of the last axis would fill."""
        per_line = LINE_BYTES // self.dtype.itemsize
        for line in range(lanes // per_line if self.strides[-1] == 1 else 0):
            self.prefetch(at + line * per_line)

    def swap(self, at: Coordinates, expected: Value, new: Value) -> Value:
        """Atomically replace an integer if it is `expected`, and return what was there."""
        place = self.advanced(self.offset(at)).pointer
        return self.k.emit("atomic_swap", place, expected, new, returns=new.type)

    def combine(self, at: Coordinates, how: Literal["add", "max"], value: Value) -> None:
        """On a GPU, atomically add to an element, or raise it, in one instruction."""
        self.k.emit("atomic", self.advanced(self.offset(at)).pointer, value, detail=how)

    def update(self, at: Coordinates, function: Callable[[Value], Value]) -> None:
        """Atomically replace an element of 32 or 64 bits by a function of itself."""
        bits, element = self.as_bits(), casts.value_type(self.dtype)
        seen = self.k.variable(0, casts.value_type(bits.dtype))  # a guess: a plain read would race
        with self.k.forever():
            expected = seen.value
            new = function(expected.reinterpret(element)).reinterpret(expected.type)
            seen.value = found = bits.swap(at, expected, new)
            self.k.leave_if(found.equals(expected))

    def _read(self, lanes: int) -> Value:
        stored_type = casts.storage_type(self.dtype).vector(lanes)
        return self.k.emit("load", self.pointer, returns=stored_type)


class Positions(Array):
    """An array without memory: `pointer` is a number, and each element is its own offset."""

    def prefetch(self, at: Coordinates, level: int = 2) -> None:
        """Do nothing."""

    def advanced(self, elements: ValueLike) -> Array:
        """Return the view whose origin lies some elements further on."""
        return replace(self, pointer=self.pointer + elements)

    def load(self, at: Coordinates, lanes: int) -> Value:
        """Return the offsets of `lanes` neighbours along the last axis."""
        return self.pointer + self.offset(at) + lane_numbers(lanes) * self.strides[-1]


def local_array(k: Builder, dtype: DType, *shape: int) -> Array:
    """Declare row-major scratch memory of a fixed size, which is the running thread's own."""
    strides = dense_strides(shape)
    pointer = k.emit("local", returns=POINTER, detail=shape[0] * strides[0] * dtype.itemsize)
    return Array(k, pointer, dtype, tuple(map(as_index, shape)), strides)


def workspace(k: Builder, dtype: DType) -> Array:
    """Return the `WORKSPACE_BYTES` that a CPU's thread owns: scratch that a planner divides."""
    return Array(k, k.emit("workspace", returns=POINTER), dtype, (), (1,))


def shared_array(k: Builder, dtype: DType, *shape: int) -> Array:
    """Declare row-major scratch memory that a GPU's work-group shares."""
    strides = dense_strides(shape)
    elements = casts.storage_type(dtype).vector(shape[0] * strides[0])
    pointer = k.emit("shared", returns=POINTER, detail=elements)
    return Array(k, pointer, dtype, tuple(map(as_index, shape)), strides)
