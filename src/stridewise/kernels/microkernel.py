"""The one microkernel under matrix products and convolutions, and the loops around it.

It computes `out[batch, row, column] = sum(a[batch, row, depth] * b[batch, depth, column])`, where
batch, row and depth may each be several axes. `a` is read where it lies, so a convolution needs no
im2col; `b` comes packed into panels as wide as a tile.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range, unravel
from stridewise.ir.casts import value_type
from stridewise.ir.values import Value, constant, lesser, multiply_add, select
from stridewise.kernels.elementwise import Function

ROW_AXES = 3
SUMS_BYTES = 64 << 10
MOST_ROWS = 128


class Tile(NamedTuple):
    """The part of the result that the microkernel holds in registers."""

    rows: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        """The width of the tile, and of a panel of `b`."""
        return self.vectors * self.lanes


class Run(NamedTuple):
    """The columns of the table of runs: stretches of the depth that are evenly strided in `a`."""

    offset: Value
    first_depth: Value
    length: Value
    tap: Value  # one bit


def contraction(
    k: Builder,
    out: Array,
    a: Array,
    panels: Array,
    extras: Sequence[Array],
    masks: Sequence[Array],
    zeros: Array | None,
    runs: Array,
    runs_per_block: Value,
    block_rows: Value,
    block_columns: Value,
    *,
    tile: Tile,
    sums_dtype: DType,
    epilogue: Function,
) -> None:
    """Emit the product of `a` (*batch, *rows, run) and `panels` (*batch, panel, depth, column).

    A task sums one block of the result in scratch memory, in whole tiles, and only its epilogue
    minds the result's edges. An extra that is the same in all rows lacks their axes. Where a row's
    `masks` do not both have a run's tap, the row is in the padding there, and reads `zeros`.
    """
    *batch, columns = out.shape
    batch, row_shape = batch[:-ROW_AXES], batch[-ROW_AXES:]
    rows = prod(row_shape[1:], start=row_shape[0])
    scratch = local_array(k, sums_dtype, SUMS_BYTES // sums_dtype.itemsize)
    sums = scratch.with_strides(block_columns, 1)
    grid = (*batch, block_count(columns, block_columns), block_count(rows, block_rows))

    with k.parallel(*grid) as (*at, block_column, block_row):
        top, height = block_range(block_row, block_rows, rows)
        left, width = block_range(block_column, block_columns, columns)
        a, out, panels, *extras = (x.at(*at) for x in (a, out, panels, *extras))
        table = _RowTable(k, [x for x in (a, out, *extras) if len(x.shape) > 1], masks, top, height)
        with k.loop(block_rows * block_columns, step=tile.lanes) as i:
            scratch.store(i, constant(0, value_type(sums_dtype).vector(tile.lanes)))

        with k.loop(runs.shape[0], step=runs_per_block) as first_run:
            block = first_run, lesser(first_run + runs_per_block, runs.shape[0])
            with k.loop(height, step=tile.rows) as row:
                # Rows past the edge repeat the last one, and their sums are never read.
                tile_rows = [lesser(row + i, height - 1) for i in range(tile.rows)]
                with k.loop(width, step=tile.columns) as column:
                    panel = panels.at((left + column) // tile.columns)
                    _microkernel(
                        k, sums.starting_at(row, column), panel, runs, block, tile,
                        lambda run: [table.run_of(a, i, run, zeros) for i in tile_rows],
                    )  # fmt: skip

        with k.loop(height) as row:
            line, *extra_lines = (table.line(x, row) for x in (out, *extras))
            for column, lanes in k.strips(width, tile.lanes):
                loaded = [x.load(left + column, lanes) for x in extra_lines]
                total = sums.load((row, column), lanes).to(value_type(a.dtype))
                line.store(left + column, epilogue(total, *loaded))


def _microkernel(
    k: Builder,
    sums: Array,
    panel: Array,
    runs: Array,
    block: tuple[Value, Value],
    tile: Tile,
    lines_of: Callable[[Run], Sequence[Array]],
) -> None:
    """Emit `sums += lines @ panel` over a block of runs."""
    columns = range(0, tile.columns, tile.lanes)
    vector = value_type(panel.dtype).vector(tile.lanes)
    totals = [[k.variable(0, vector) for _ in columns] for _ in range(tile.rows)]
    with k.loop(block[1], start=block[0]) as index:
        run = Run(*(runs[index, field] for field in range(len(Run._fields))))
        lines, weights = lines_of(run), panel.starting_at(run.first_depth)
        with k.loop(run.length) as i:
            vectors = [weights.load((i, column), tile.lanes) for column in columns]
            for line, row_totals in zip(lines, totals, strict=True):
                element = line[i]
                for weight, total in zip(vectors, row_totals, strict=True):
                    total.value = multiply_add(element, weight, total.value)
    for row, row_totals in enumerate(totals):
        for column, total in zip(columns, row_totals, strict=True):
            so_far = sums.load((row, column), tile.lanes)
            sums.store((row, column), so_far + total.value.to(so_far.type))


class _RowTable:
    """Where a block's rows start in each array, found by counting like an odometer."""

    def __init__(
        self, k: Builder, arrays: Sequence[Array], masks: Sequence[Array], top: Value, height: Value
    ) -> None:
        shape = arrays[0].shape[:ROW_AXES]
        self._offsets = {array: local_array(k, dtypes.int64, MOST_ROWS) for array in arrays}
        self._taps = local_array(k, dtypes.int64, MOST_ROWS)
        digits = [k.variable(digit) for digit in unravel(top, shape)]
        with k.loop(height) as row:
            at = [digit.value for digit in digits]
            for array, offsets in self._offsets.items():
                offsets[row] = array.offset(at)
            if masks:
                self._taps[row] = masks[0][at] & masks[1][at]
            carry = constant(1, row.type)
            for digit, position, size in reversed(list(zip(digits, at, shape, strict=True))):
                wraps = (position + carry).equals(size)
                digit.value, carry = select(wraps, 0, position + carry), wraps.to(row.type)

    def line(self, array: Array, row: Value) -> Array:
        """Return one of the block's rows of an array."""
        start = self._offsets[array][row] if array in self._offsets else 0
        return array.advanced(start).with_strides(array.strides[-1])

    def run_of(self, a: Array, row: Value, run: Run, zeros: Array | None) -> Array:
        """Return the elements that one row has in one run."""
        line = self.line(a, row).advanced(run.offset)
        if zeros is None:
            return line
        inside = (self._taps[row] & run.tap).differs(0)
        return replace(line, pointer=select(inside, line.pointer, zeros.pointer))
