"""The rows of `a`, which a matrix register needs evenly spaced, and in whole steps."""

from typing import NamedTuple

from stridewise.core.dtypes import int32
from stridewise.ir.arrays import WORKSPACE_BYTES, Array, workspace
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.matrices import SIDE
from stridewise.ir.values import I32, Value, as_index, constant, lesser, select
from stridewise.kernels.cpu.blocking import Factors, RowTable, part_of, run_at
from stridewise.kernels.cpu.matrix.microkernel import TILE

MOST_ROWS = 512  # of a block; a power of two
_WORKSPACE_WORDS = WORKSPACE_BYTES // int32.itemsize
DEEPEST = _WORKSPACE_WORDS // (4 * TILE)  # words, at which two tiles still fit with their padding
_FRACTION_BITS = 16


def room_for_rows(steps: Value) -> Value:
    """Return how many rows of so many steps can be gathered at once."""
    return lesser(as_index(_WORKSPACE_WORDS // TILE) // _pitch(steps) * TILE, MOST_ROWS)


def _pitch(steps: Value) -> Value:
    return (steps | 1) * SIDE  # rows an odd number of lines apart spread over the cache's sets


class InPlace(NamedTuple):
    """A block's rows of `a`, as they lie."""

    lines: Array
    end: Value  # of all the rows

    def tile(self, row: Value, is_whole: Value) -> tuple[Array, Value]:
        """Return a tile's rows, and by how many it has stepped back to fit."""
        start = lesser(row, self.end - select(is_whole, TILE, as_index(SIDE)))
        return self.lines.starting_at(start), row - start


class Gathered:
    """A block's rows of `a`, copied: all at once, or else `in_turn`, a tile ahead of their use."""

    def __init__(
        self,
        k: Builder,
        table: RowTable,
        factors: Factors[Array],
        height: Value,
        lanes: int,
        in_turn: bool,
    ) -> None:
        self._k, self._table, self._factors, self._lanes = k, table, factors, lanes
        pitch = _pitch(block_count(factors.a.shape[-1], SIDE))
        self._lines = workspace(k, factors.a.dtype).with_strides(pitch, 1)
        self._height, self._done = height, k.variable(0)
        self._places = 2 * TILE if in_turn else MOST_ROWS
        self._gather_to(as_index(TILE) if in_turn else height)

    def tile(self, row: Value, is_whole: Value) -> tuple[Array, Value]:
        """Return a tile's rows, which never step back."""
        return self._lines.starting_at(row & self._places - 1), as_index(0)

    def gather_next(self, row: Value, part: Value, parts: Value) -> None:
        """Emit the copying of the tile after the one at `row`, as far as some part of it."""
        pace = block_count(as_index(TILE << _FRACTION_BITS), parts)
        self._gather_to(row + TILE + lesser(part * pace >> _FRACTION_BITS, TILE))

    def _gather_to(self, stop: Value) -> None:
        k, (_, a, _, _, masks, zeros, runs), lanes = self._k, self._factors, self._lanes
        stop = lesser(stop, self._height)
        with k.loop(stop, start=self._done.value) as row:
            source, taps = self._table.line(a, row), self._table.taps[row] if masks else None
            line = self._lines.at(row & self._places - 1)
            line.store((a.shape[-1] - 1) // SIDE * SIDE, constant(0, I32.vector(SIDE)))
            with k.loop(runs.shape[0]) as index:
                run = run_at(runs, index)
                line.store(run.first_depth, part_of(source, taps, run, zeros).load(0, lanes))
        self._done.value = stop
