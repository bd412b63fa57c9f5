"""The ordered half of the IR: loops, memory and variables, and the builder that records them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from math import prod
from typing import Any, NamedTuple

from stridewise.ir.target import Target
from stridewise.ir.values import (
    I32,
    I64,
    POINTER,
    U32,
    Type,
    Value,
    ValueLike,
    as_index,
    constant,
    lane_numbers,
    lesser,
    select,
)


class Statement(NamedTuple):
    """One step of a kernel. `result` is the value that it defines, such as a loop's index."""

    op: str
    args: Sequence[Value]
    result: Value | None = None
    body: Sequence[Statement] = ()
    detail: Any = None


class Variable:
    """A value that changes as loops run."""

    def __init__(self, k: Builder, initial: Value) -> None:
        self._k, self._type = k, initial.type
        self.cell = k.emit("variable", returns=POINTER, detail=initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        """The value at this point of the kernel."""
        return self._k.emit("get", self.cell, returns=self._type)

    @value.setter
    def value(self, value: Value) -> None:
        if value.type != self._type:
            raise TypeError(f"A variable of {self._type} cannot hold {value.type}.")
        self._k.emit("set", self.cell, value)


class Builder:
    """Records a kernel as its generator runs. Generators call it `k`."""

    def __init__(self, name: str, target: Target, is_narrow: bool = False) -> None:
        self.name, self.target = name, target
        self.is_narrow = is_narrow  # whether 32 bits hold each point of a grid, and each offset
        self.parameters: list[Value] = []
        self.body: list[Statement] = []
        self._open_block = self.body

    def parameter(self, type: Type = I64) -> Value:
        """Declare the next argument: a 64-bit integer or a pointer."""
        self.parameters.append(Value("parameter", type))
        return self.parameters[-1]

    def emit(self, op: str, *args: ValueLike, returns: Type = I64, detail: Any = None) -> Value:
        """Append a statement without a body, and return the value that it defines, if any."""
        result = Value("result", returns)
        self._open_block.append(Statement(op, [*map(as_index, args)], result, detail=detail))
        return result

    @contextmanager
    def _block(self, op: str, *args: ValueLike) -> Iterator[Value]:
        index, outer = Value("result", I64), self._open_block
        self._open_block = []
        outer.append(Statement(op, [*map(as_index, args)], index, self._open_block))
        yield index
        self._open_block = outer

    @contextmanager
    def parallel(self, *extents: ValueLike) -> Iterator[list[Value]]:
        """Loop over a grid whose points may run in any order, on any thread. One to a kernel.

        On a GPU each point is a work-item, and neighbours along the last extent run side by side.
        """
        with self._block("parallel", prod(extents, start=as_index(1))) as point:
            yield self.unravel(point, extents)

    @contextmanager
    def shares(self, extent: Value) -> Iterator[tuple[Value, Value]]:
        """On a CPU, cut a range into as many parts as the threads want, and yield each one's ends.

        No result may depend on where the cuts fall.
        """
        with self.parallel(count := self.emit("chunks")) as (part,):
            yield part * extent // count, (part + 1) * extent // count

    @contextmanager
    def groups(self, *extents: ValueLike) -> Iterator[tuple[list[Value], Value]]:
        """On a GPU, give each point of a grid to a work-group, and number its work-items."""
        with self._block("groups", prod(extents, start=as_index(1))) as point:
            yield self.unravel(point, extents), self.emit("work_item")

    def index(self, value: ValueLike) -> Value:
        """Return a coordinate or a stride in 32 bits if those do. A GPU multiplies them faster."""
        return as_index(value).to(I32 if self.is_narrow else I64)

    def unravel(self, flat: Value, extents: Sequence[ValueLike]) -> list[Value]:
        """Return the coordinates of a position in the grid or an array, in 32 bits if those do."""
        if not self.is_narrow:
            return unravel(flat, extents)
        narrow = unravel(flat.to(U32), [as_index(extent).to(U32) for extent in extents])
        return [coordinate.narrowed(I64) for coordinate in narrow]

    def barrier(self) -> None:
        """Wait for the whole work-group, whose writes to shared memory can then be read."""
        self.emit("barrier")

    def loop(
        self, stop: ValueLike, *, start: ValueLike = 0, step: ValueLike = 1
    ) -> AbstractContextManager[Value]:
        """Loop as over `range(start, stop, step)`, with a positive step."""
        return self._block("loop", start, stop, step)

    def unrolled(self, count: int) -> AbstractContextManager[Value]:
        """On a GPU, loop over `range(count)`, and ask the compiler to write each turn out."""
        return self._block("unrolled", 0, count, 1)

    def strips(
        self, stop: ValueLike, *widths: int, start: ValueLike = 0
    ) -> Iterator[tuple[Value, int]]:
        """Cover a range with one loop for each width in falling order, then one element at a time.

        Yields (index, width), so the body of a Python `for` over it is emitted once per loop.
        """
        position = as_index(start)
        for width in sorted({*widths, 1}, reverse=True):
            end = stop - (stop - position) % width
            with self.loop(end, start=position, step=width) as index:
                yield index, width
            position = end

    def sweep(self, stop: Value, *widths: int) -> Iterator[tuple[Value, int, Value | None]]:
        """Like `strips`, for a range as long as the last width at least, and with no scalar end.

        The last vector steps back to fit, and comes with a mask of its new lanes in place of None.
        """
        position = as_index(0)
        for width in widths:
            end = stop - (stop - position) % width
            with self.loop(end, start=position, step=width) as index:
                yield index, width, None
            position = end
        if width > 1:
            with self.when(position < stop):
                seen = (position - (stop - width)).to(I32)
                yield stop - width, width, lane_numbers(width).to(I32) >= seen

    def when(self, condition: Value) -> AbstractContextManager[object]:
        """Run the block only if a scalar condition holds."""
        return self._block("when", condition)

    def forever(self) -> AbstractContextManager[object]:
        """Repeat the block until `leave_if` ends it."""
        return self._block("forever")

    def leave_if(self, condition: Value) -> None:
        """Break out of the innermost loop if a scalar condition holds."""
        self.emit("leave_if", condition)

    def variable(self, initial: ValueLike, type: Type = I64) -> Variable:
        """Declare a variable; `type` is needed only when it starts from a Python number."""
        return Variable(self, initial if isinstance(initial, Value) else constant(initial, type))


def unravel(flat: Value, extents: Sequence[ValueLike]) -> list[Value]:
    """Return the coordinates of a row-major position in a grid."""
    inner_first = []
    for extent in reversed(extents[1:]):
        inner_first.append(flat % extent)
        flat = flat // extent
    return [flat, *reversed(inner_first)] if extents else []


def successor(point: Sequence[Value], extents: Sequence[ValueLike]) -> list[Value]:
    """Return the next point of a grid in row-major order, counting as an odometer does."""
    inner_first, carry = [], constant(1, I64)
    for position, extent in zip(reversed(point), reversed(extents), strict=True):
        wraps = (position + carry).equals(extent)
        inner_first.append(select(wraps, 0, position + carry))
        carry = wraps.to(I64)
    return inner_first[::-1]


def block_count(extent: Value, block: ValueLike) -> Value:
    """Return how many blocks cover `extent`."""
    return (extent + block - 1) // block


def block_range(index: Value, block: ValueLike, extent: Value) -> tuple[Value, Value]:
    """Return where block `index` starts and how long it is; the last may be short."""
    start = index * block
    return start, lesser(extent - start, block)
