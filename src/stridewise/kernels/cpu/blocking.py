"""The loops around the microkernel, for matrix products and direct convolutions.

They compute `out[batch, row, column] = sum(a[batch, row, depth] * b[batch, depth, column])`, where
batch, row and depth may each be several axes. `a` is read where it lies, so a convolution needs no
im2col; `b` comes packed into panels as wide as a tile.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Generic, NamedTuple, Protocol

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.ir.arrays import LINE_BYTES, WORKSPACE_BYTES, Array, local_array, workspace
from stridewise.ir.builder import Builder, block_count, successor, unravel
from stridewise.ir.casts import value_type
from stridewise.ir.values import Type, Value, as_index, lesser, select
from stridewise.kernels.cpu.microkernel import Sums
from stridewise.kernels.cpu.panels import Tile
from stridewise.kernels.products import ROW_AXES
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import Function

MOST_ROWS = 128
_SHORT_VECTOR = 8  # lanes; most networks' channels are a multiple of it


class Run(NamedTuple):
    """The columns of the table of runs: stretches of the depth that are evenly strided in `a`."""

    offset: Value
    first_depth: Value
    length: Value
    tap: Value  # one bit


class Factors(NamedTuple, Generic[Memory]):
    """The memory that the kernel is given."""

    out: Memory
    a: Memory  # (*batch, *rows, run)
    panels: Memory  # (*batch, panel, depth, column)
    extras: Sequence[Memory]  # one that is the same in all rows lacks their axes
    masks: Sequence[Memory]  # a row is in the padding unless both have a run's tap
    zeros: Memory | None  # which such a row reads
    runs: Memory


class Block(NamedTuple, Generic[Size]):
    """What a task sums at a time."""

    runs: Size
    rows: Size
    columns: Size


def contraction(
    k: Builder,
    factors: Factors[Array],
    most: Block[Value],
    fetched: Value,
    *,
    tile: Tile,
    is_packed: bool,
    sums_dtype: DType,
    epilogue: Function,
) -> None:
    """Emit the product. A task sums whole tiles in scratch; only its epilogue minds the edges.

    So many elements of each row of `a` are `fetched` two tiles before they are needed.
    """
    (out, a, panels, extras, masks, zeros, runs), runs_per_block = factors, most.runs
    *batch, columns = out.shape
    batch, row_shape = batch[:-ROW_AXES], batch[-ROW_AXES:]
    rows = prod(row_shape[1:], start=row_shape[0])
    # Whatever a planner asks for, a block fits the tables of rows, and its sums the workspace.
    most_rows = MOST_ROWS // tile.rows * tile.rows
    column_bytes = as_index(most_rows * sums_dtype.itemsize)
    widens = not tile.dot and panels.dtype.itemsize < a.dtype.itemsize
    if widens:  # a part of `b` at a time, after the sums, for all of a block's rows
        column_bytes += runs_per_block * run_at(runs, as_index(0)).length * a.dtype.itemsize
    most_panels = as_index(WORKSPACE_BYTES) // (column_bytes * tile.columns)
    block_rows = lesser(most.rows, most_rows)
    block_columns = lesser(most.columns, most_panels * tile.columns)
    across = Cuts(columns, block_columns, tile.columns)
    down = Cuts(rows, block_rows, tile.rows)
    total = tile.dot.sums if tile.dot else a.dtype
    scratch = workspace(k, sums_dtype).with_strides(block_columns, 1)

    with k.parallel(*batch, across.count, down.count) as (*at, block_column, block_row):
        (top, height), (left, width) = down.block(block_row), across.block(block_column)
        panel_count = block_count(width, tile.columns)
        a, out, panels, *extras = (x.at(*at) for x in (a, out, panels, *extras))
        by_row = [x for x in (a, out, *extras) if len(x.shape) > 1]
        table = RowTable(k, by_row, masks, top, height, MOST_ROWS)
        results = Results(k, table, out, extras, tile, value_type(total), epilogue)
        # Each tile of rows fetches its share of the part of `b` that comes next.
        share = block_count(as_index(tile.columns), block_count(height, tile.rows))
        share, turn = (share, tile.rows) if is_packed else (as_index(panels.strides[1]), MOST_ROWS)

        with k.loop(runs.shape[0], step=runs_per_block) as first_run:
            stop_run = lesser(first_run + runs_per_block, runs.shape[0])
            is_first, is_last = first_run.equals(0), stop_run.equals(runs.shape[0])
            first_depth = run_at(runs, first_run).first_depth
            next_depth = select(
                is_last, 0, run_at(runs, lesser(stop_run, runs.shape[0] - 1)).first_depth
            )
            depth = select(is_last, panels.shape[1], next_depth) - first_depth
            next_panels = panels.starting_at(select(is_last, panel_count, 0), next_depth)
            own = panels.starting_at(left // tile.columns)
            if widens:
                room = replace(scratch.at(most_rows), dtype=a.dtype)
                own = _widened(k, room, own, panel_count, first_depth, depth, tile)

            with k.loop(height, step=tile.rows) as row:
                # Rows past the edge repeat the last one, and their sums are never read.
                tile_rows = [lesser(row + i, height - 1) for i in range(tile.rows)]
                lines = [(table.line(a, i), table.taps[i] if masks else None) for i in tile_rows]
                written = [table.line(x, i) for x in by_row[1:] for i in tile_rows]
                with k.loop(fetched, step=LINE_BYTES // a.dtype.itemsize) as element:
                    for i in tile_rows:
                        table.line(a, lesser(i + 2 * tile.rows, height - 1)).prefetch(element)
                # Sums that need not wait for another block can all use the same, hot, scratch.
                block = scratch.starting_at(select(is_first & is_last, 0, row))
                with k.loop(width, step=tile.columns) as column:
                    panel, sums = (left + column) // tile.columns, Sums(k, a.dtype, tile)
                    upcoming = next_panels.at(panel).advanced(row // turn * depth * share)
                    with k.when(is_last):
                        for line in written:
                            line.prefetch_lanes(left + column, tile.columns)
                    with k.loop(stop_run, start=first_run) as index:
                        run = run_at(runs, index)
                        sums.add_products(
                            [part_of(line, taps, run, zeros) for line, taps in lines],
                            own.at(column // tile.columns).starting_at(run.first_depth),
                            run.length,
                            upcoming.with_strides(share).starting_at(run.first_depth - first_depth),
                        )
                    sums.store(block.starting_at(0, column), is_first)
                    with k.when(is_last):
                        finished = block.starting_at(0, column)
                        results.store(finished, row, lesser(height - row, tile.rows), left + column)


def _widened(
    k: Builder, room: Array, panels: Array, count: Value, start: Value, depth: Value, tile: Tile
) -> Array:
    """Copy a stretch of the depth of some panels, and return a view with the same coordinates."""
    wide = room.with_strides(depth * tile.columns, tile.columns, 1).starting_at(0, -start)
    with k.loop(count) as panel, k.loop(start + depth, start=start) as i:
        for column in range(0, tile.columns, tile.lanes):
            wide.store((panel, i, column), panels.load((panel, i, column), tile.lanes))
    return wide


class Cuts:
    """An axis in blocks of whole tiles, as alike as can be, so that threads finish together."""

    def __init__(self, extent: Value, most: Value, tile: int) -> None:
        self._extent, self._tile, self._tiles = extent, tile, block_count(extent, tile)
        least = block_count(extent, most)
        self.count = lesser(least + select(least > 1, least & 1, 0), self._tiles)  # even, or 1

    def block(self, index: Value) -> tuple[Value, Value]:
        """Return where a block starts, and how long it is."""
        start, stop = (i * self._tiles // self.count * self._tile for i in (index, index + 1))
        return start, lesser(stop, self._extent) - start


def run_at(runs: Array, index: Value) -> Run:
    """Return one row of the table of runs."""
    return Run(*(runs[index, field] for field in range(len(Run._fields))))


def part_of(line: Array, taps: Value | None, run: Run, zeros: Array | None) -> Array:
    """Return the elements that one row of `a` has in one run."""
    line = line.advanced(run.offset)
    if taps is None or zeros is None:
        return line
    return replace(line, pointer=select((taps & run.tap).differs(0), line.pointer, zeros.pointer))


class Rows(Protocol):
    """Where a block's rows lie."""

    def line(self, array: Array, row: Value) -> Array:
        """Return one of the block's rows of an array."""


class RowTable:
    """Where a block's rows start in each array, found by counting like an odometer."""

    def __init__(
        self,
        k: Builder,
        arrays: Sequence[Array],
        masks: Sequence[Array],
        top: Value,
        height: Value,
        room: int,
    ) -> None:
        shape = arrays[0].shape[:ROW_AXES]
        self._offsets = {array: local_array(k, dtypes.int64, room) for array in arrays}
        self.taps = local_array(k, dtypes.int64, room)
        (*outer, inner), done = unravel(top, shape), k.variable(0)
        digits, first = [k.variable(digit) for digit in outer], k.variable(inner)
        with k.forever():
            at, start, skipped = [digit.value for digit in digits], done.value, first.value
            k.leave_if(start >= height)
            done.value = stop = lesser(start + shape[-1] - skipped, height)
            with k.loop(stop, start=start) as row:
                point = *at, row + (skipped - start)
                for array, offsets in self._offsets.items():
                    offsets[row] = array.offset(point)
                if masks:
                    self.taps[row] = masks[0][point] & masks[1][point]
            first.value = as_index(0)
            for digit, following in zip(digits, successor(at, shape[:-1]), strict=True):
                digit.value = following

    def line(self, array: Array, row: Value) -> Array:
        """Return one of the block's rows of an array."""
        start = self._offsets[array][row] if array in self._offsets else 0
        return array.advanced(start).with_strides(array.strides[-1])


@dataclass
class Results:
    """Stores each tile as soon as it is summed, so that its traffic overlaps the next's sums."""

    k: Builder
    table: Rows
    out: Array
    extras: Sequence[Array]
    tile: Tile
    total: Type
    epilogue: Function

    def store(self, sums: Array, top: Value, height: Value, left: Value) -> None:
        """Emit the epilogue of those of a tile's sums that lie within the result."""
        tile, room = self.tile, self.out.shape[-1] - left
        with self.k.when(room >= tile.columns):
            # Bytes are packed from several vectors at once.
            lanes = tile.columns if self.out.dtype.itemsize == 1 else tile.lanes
            self._store(sums, top, height, left, range(0, tile.columns, lanes), lanes)
        with self.k.when(room < tile.columns):
            for column, lanes in self.k.strips(room, tile.lanes, min(tile.lanes, _SHORT_VECTOR)):
                self._store(sums.starting_at(0, column), top, height, left + column, [0], lanes)

    def _store(
        self,
        sums: Array,
        top: Value,
        height: Value,
        left: Value,
        columns: Sequence[int],
        lanes: int,
    ) -> None:
        def load(line: Array) -> list[Value]:
            if line.strides[-1] == 0:
                return [line.load(0, lanes)] * len(columns)
            return [line.load(left + column, lanes) for column in columns]

        shared = {x: load(x) for x in self.extras if len(x.shape) == 1}
        with self.k.loop(height) as i:
            line = self.table.line(self.out, top + i).starting_at(left)
            loaded = [shared.get(x) or load(self.table.line(x, top + i)) for x in self.extras]
            for column, *extras in zip(columns, *loaded, strict=True):
                total = sums.load((i, column), lanes).to(self.total)
                line.store(column, self.epilogue(total, *extras))
