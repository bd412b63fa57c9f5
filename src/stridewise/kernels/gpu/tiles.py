"""The part of a product that a work-group sums in its registers.

The work-items form a square, and each owns a few vectors down and across. The factors pass through
shared memory in *slabs* of the depth. There are two buffers, so the next slab is on its way from
memory while this one is multiplied, and one barrier to a slab is enough.
"""

from collections.abc import Sequence
from itertools import chain
from math import isqrt
from typing import NamedTuple, TypeAlias

from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array, shared_array
from stridewise.ir.builder import Builder, Variable
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, lanes_of, lesser, multiply_add
from stridewise.kernels.gpu.factors import Factor, Reader

_MOST_LANES = 4
_SHORT_CHAIN = 512  # terms in the first level of a deep sum

_Sums: TypeAlias = list[list[Variable]]


def items_per_side(target: Target) -> int:
    """Return the side of the square of work-items."""
    return isqrt(target.group_size)


def vector_lanes(target: Target, dtype: DType) -> int:
    """Return how many elements are read from shared memory at once."""
    return min(target.lanes(dtype), _MOST_LANES)


class Side(NamedTuple):
    """What each work-item owns of a tile's rows, or of its columns."""

    vectors: int
    lanes: int

    def length(self, target: Target) -> int:
        """Return that of the whole side."""
        return items_per_side(target) * self.vectors * self.lanes

    def starts(self, target: Target) -> range:
        """Return where the first work-item's vectors lie. Its neighbours' follow each of them."""
        return range(0, self.length(target), items_per_side(target) * self.lanes)


def staging(k: Builder, dtype: DType, lanes: int, rows: int = 0) -> Array:
    """Declare room for both buffers of any side, or for so many rows of a side of one vector."""
    items = items_per_side(k.target)
    # A spare vector in each row keeps the columns in different banks.
    return shared_array(k, dtype, max(2 * items, 3, rows), (items + 1) * lanes)


class Stream(NamedTuple):
    """A factor on its way into a tile."""

    factor: Factor[Array]
    first_line: Value
    runs_along_depth: bool  # in memory, which neighbouring work-items then follow
    memory: Array  # from `staging`


class _Slabs:
    """A work-item's part in copying a stream: one position of each slab, from a few lines."""

    def __init__(self, stream: Stream, side: Side, slab: int, item: Value) -> None:
        k = stream.memory.k
        length, abreast = side.length(k.target), k.target.group_size // slab
        if stream.runs_along_depth:
            line, self._position = k.unravel(item, (abreast, slab))
        else:
            self._position, line = k.unravel(item, (slab, abreast))
        self.buffers = stream.memory.with_strides(
            slab * (length + side.lanes), length + side.lanes, 1
        )
        self._own = self.buffers.starting_at(0, self._position, line)
        self._lines = range(0, length, abreast)
        self.reader = Reader(stream.factor, [stream.first_line + line + i for i in self._lines])

    def seek(self, start: Value, stop: Value) -> None:
        k = self.buffers.k
        self.reader.seek(k.index(start) + k.index(self._position), stop)

    def put(self, buffer: Value | int, fetched: Sequence[Value]) -> None:
        own = self._own.at(buffer)
        for line, term in zip(self._lines, self.reader.decode(fetched, own.dtype), strict=True):
            own[0, line] = term


class Tile:
    """A work-item's sums: for each of its `rows`, a vector at each of its `columns`."""

    def __init__(self, k: Builder, item: Value, dtype: DType, down: Side, across: Side) -> None:
        self._k, self._item, self._sides = k, item, (down, across)
        self._type = value_type(dtype).vector(across.lanes)
        items = items_per_side(k.target)
        self._slab = max(items // max(down.vectors, across.vectors), 1)
        y, x = k.unravel(item, (items, items))
        self._corner = top, left = y * down.lanes, x * across.lanes
        self.rows = [top + (i + lane) for i in down.starts(k.target) for lane in range(down.lanes)]
        self.columns = [left + i for i in across.starts(k.target)]
        self.sums = self._zeros()

    def add_product(
        self, a: Stream, b: Stream | Array, first: Value, stop: Value, is_deep: bool = False
    ) -> None:
        """Add the terms from `first` up to `stop`, in one slab at least. It ends with a barrier.

        `b` may be in shared memory already, as (depth, column) from `first` on. A deep sum is
        taken in two levels, to bound its rounding.
        """
        k, slab = self._k, self._slab
        streams = [
            _Slabs(x, side, slab, self._item)
            for x, side in zip((a, b), self._sides, strict=True)
            if isinstance(x, Stream)
        ]

        def fetch_and_seek(start: Value) -> list[list[Value]]:
            fetched = [x.reader.fetch() for x in streams]
            for x in streams:
                x.seek(start, stop)
            return fetched

        def put(buffer: Value | int, fetched: list[list[Value]]) -> None:
            for x, terms in zip(streams, fetched, strict=True):
                x.put(buffer, terms)
            k.barrier()

        def add_slabs(sums: _Sums, begin: Value, end: Value) -> None:
            # The test comes last, since some compilers copy all that follows a barrier in a branch.
            position = k.variable(k.index(begin))
            with k.forever():
                start = position.value
                buffer, fetched = turn.value, fetch_and_seek(start + 2 * slab)
                held = [x.buffers.at(buffer) for x in streams]
                if isinstance(b, Array):
                    held.append(b.starting_at(start - k.index(first)))
                self._multiply(sums, held)
                turn.value = buffer ^ 1
                put(buffer ^ 1, fetched)
                position.value = start + slab
                k.leave_if(start + slab >= k.index(end))

        for x in streams:
            x.seek(first, stop)
        put(0, fetch_and_seek(first + slab))
        turn = k.variable(0)
        if not is_deep:
            add_slabs(self.sums, first, stop)
            return
        with k.loop(stop, start=first, step=_SHORT_CHAIN) as begin:
            parts = self._zeros()
            add_slabs(parts, begin, lesser(begin + _SHORT_CHAIN, stop))
            for total, part in zip(chain(*self.sums), chain(*parts), strict=True):
                total.value += part.value

    def _zeros(self) -> _Sums:
        return [[self._k.variable(0, self._type) for _ in self.columns] for _ in self.rows]

    def _multiply(self, sums: _Sums, slabs: Sequence[Array]) -> None:
        owned = [x.starting_at(0, own) for x, own in zip(slabs, self._corner, strict=True)]
        with self._k.unrolled(self._slab) as i:
            down, across = (
                [x.at(i).load(start, side.lanes) for start in side.starts(self._k.target)]
                for x, side in zip(owned, self._sides, strict=True)
            )
            for element, row in zip(chain(*map(lanes_of, down)), sums, strict=True):
                for vector, total in zip(across, row, strict=True):
                    total.value = multiply_add(vector, element, total.value)
