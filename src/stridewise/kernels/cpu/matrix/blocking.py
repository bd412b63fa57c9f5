"""The loops around the matrix unit's microkernel, on the factors of any contraction."""

from collections.abc import Sequence
from math import prod

from stridewise.ir.arrays import LINE_BYTES, Array, local_array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import value_type
from stridewise.ir.matrices import SIDE, Matrices, matrices
from stridewise.ir.values import I64, Value, as_index, lesser, select
from stridewise.kernels.cpu.blocking import Cuts, Factors, Results, RowTable
from stridewise.kernels.cpu.matrix.microkernel import LEFT, RIGHT, SUMS, TILE, add_step, corners
from stridewise.kernels.cpu.matrix.rows import MOST_ROWS, Gathered, InPlace, room_for_rows
from stridewise.kernels.cpu.panels import Tile
from stridewise.kernels.products import ROW_AXES
from stridewise.plans.maps import Function

_STREAMS = 4  # a power of two; memory delivers several side by side faster than one


def matrix_contraction(
    k: Builder,
    factors: Factors[Array],
    most_rows: Value,
    most_columns: Value,
    *,
    tile: Tile,
    keeps_panels: bool,
    gathered_lanes: int | None,
    epilogue: Function,
) -> None:
    """Emit the product. `a` is gathered in vectors of some lanes, or else read where it lies.

    A task that `keeps_panels` takes each tile of rows across them all, and meanwhile fetches the
    next rows. Any other takes each panel down all its rows, and fetches the next panel.
    """
    (out, a, panels, extras, masks, _, _), kind = factors, tile.dot
    assert kind is not None
    *batch, columns = out.shape
    batch, row_shape = batch[:-ROW_AXES], batch[-ROW_AXES:]
    rows, steps = prod(row_shape[1:], start=row_shape[0]), block_count(a.shape[-1], SIDE)
    # Whatever a planner asks for, a block fits the tables of rows, and its words the workspace.
    across = Cuts(columns, most_columns, TILE)
    down = Cuts(rows, lesser(most_rows, MOST_ROWS if keeps_panels else room_for_rows(steps)), TILE)
    unit, passing = matrices(k, kind), RIGHT if keeps_panels else LEFT

    with k.parallel(*batch, across.count, down.count) as (*at, block_column, block_row):
        (top, height), (left, width) = down.block(block_row), across.block(block_column)
        a, out, panels, *extras = (x.at(*at) for x in (a, out, panels, *extras))
        written = [x for x in (out, *extras) if len(x.shape) > 1]
        by_row = [*written, a] if gathered_lanes else written
        table = RowTable(k, by_row, masks, top, height, MOST_ROWS)
        results = Results(k, table, out, extras, tile, value_type(kind.sums), epilogue)
        lines: InPlace | Gathered
        if gathered_lanes:
            lines = Gathered(k, table, factors._replace(a=a), height, gathered_lanes, keeps_panels)
        else:
            lines = InPlace(a.at(0, 0).starting_at(top), rows - top)
        order = 1 if keeps_panels else -1
        outers, inners = (block_count(height, TILE), block_count(width, TILE))[::order]
        share, ahead = (block_count(as_index(TILE), count) for count in (steps, inners))

        unit.claim()
        outer, inner, pending = k.variable(0), k.variable(0), _Pending(k, unit, results)
        with k.loop(outers * inners + 1):  # the last turn only stores what is pending
            i, j = outer.value, inner.value
            (down_by, across_by), is_tile = (i, j)[::order], i < outers
            row, column = down_by * TILE, left + across_by * TILE
            tall, portion = lesser(height - row, TILE), select(is_tile, share, TILE)
            (strip, skipped), panel = lines.tile(row, tall > SIDE), panels.at(column // TILE)
            is_over = (i + 1).equals(outers) & (down.count > 1)
            next_panel = panels.at(select(is_over, left, column + TILE) // TILE)
            upcoming = strip.starting_at(TILE) if keeps_panels else next_panel
            for register in sum(SUMS, ()):
                unit.clear(register)
            with k.loop(select(is_tile, steps, 1)) as step:
                done, depth, moment = step * portion, step * SIDE, j * steps + step
                with k.when(is_tile):
                    parts = strip.starting_at(0, depth), panel.starting_at(depth)
                    add_step(k, unit, *parts, tall > SIDE, passing)
                    if keeps_panels and isinstance(lines, Gathered):
                        lines.gather_next(row, moment + 1, inners * steps)
                    else:
                        _prefetch_strip(k, upcoming, steps, moment * ahead, ahead)
                    with k.loop(lesser(done + portion, tall), start=done) as line:
                        _prefetch_results([table.line(x, row + line) for x in written], column)
                pending.store_rows(done, portion)
            with k.when(is_tile):
                pending.take(row, column, skipped, tall)
            wraps = (j + 1).equals(inners)
            outer.value, inner.value = i + wraps.to(I64), select(wraps, 0, j + 1)


class _Pending:
    """A tile's sums, which are stored a few rows at a time while the unit works on the next."""

    def __init__(self, k: Builder, unit: Matrices, results: Results) -> None:
        assert results.tile.dot is not None
        self._k, self._unit, self._results = k, unit, results
        self._sums = local_array(k, results.tile.dot.sums, TILE, TILE)
        self._row, self._column, self._skipped, self._height = (k.variable(0) for _ in range(4))

    def take(self, row: Value, column: Value, skipped: Value, height: Value) -> None:
        """Emit the emptying of the registers, whose first rows may be `skipped`."""
        self._row.value, self._column.value = row, column
        self._skipped.value, self._height.value = skipped, height
        places = corners(self._sums)
        for half, registers in enumerate(SUMS):
            with self._k.when(height > half * SIDE):
                for register in registers:
                    self._unit.store(register, places[register])

    def store_rows(self, start: Value, most: Value) -> None:
        """Emit the epilogue of some of its rows."""
        rest = self._height.value - start
        with self._k.when(rest > 0):
            sums, top = self._sums.starting_at(self._skipped.value + start), self._row.value + start
            self._results.store(sums, top, lesser(rest, most), self._column.value)


def _prefetch_strip(k: Builder, strip: Array, steps: Value, start: Value, count: Value) -> None:
    """Ask for some more of the lines that a tile reads of one factor, if they lie together."""
    streams = strip.with_strides(steps * (TILE // _STREAMS * SIDE), SIDE)
    with k.loop(start + count, start=start) as line:
        streams.prefetch((line & _STREAMS - 1, line >> _STREAMS.bit_length() - 1))


def _prefetch_results(lines: Sequence[Array], left: Value) -> None:
    """Ask for a tile's width of each."""
    for line in (x for x in lines if x.strides[-1] == 1):
        for column in range(0, TILE, LINE_BYTES // line.dtype.itemsize):
            line.prefetch(left + column)
