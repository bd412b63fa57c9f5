"""The one microkernel under matrix products and convolutions, and the loops around it.

It computes `out[batch, row, column] = sum(a[batch, row, depth] * b[batch, depth, column])`, where
batch, row and depth may each be several axes. `a` is read where it lies, so a convolution needs no
im2col; `b` is packed into panels as wide as a tile.
"""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range, unravel
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, constant, lesser, multiply_add, select
from stridewise.kernels.elementwise import plan_copy, plan_zero
from stridewise.kernels.plan import Operand, Plan

_ROW_AXES = 3
_DEPTH_BLOCK = (
    384  # a tile's rows of `a` stay in the first-level cache, a block of `b` in the second
)
_SUMS_BYTES = 64 << 10
_MOST_ROWS = 128
_ENOUGH_TASKS = 16
_LEAST_BLOCK = 48 * 32  # smaller blocks of the result would wait on memory
_MULTIPLY_ADDS_PER_WORK = 8


class Tile(NamedTuple):
    """The part of the result that the microkernel holds in registers."""

    rows: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        """The width of the tile, and of a panel of `b`."""
        return self.vectors * self.lanes


def contraction(
    k: Builder,
    out: Array,
    a: Array,
    panels: Array,
    bias: Array | None,
    runs: Array,
    runs_per_block: Value,
    block_rows: Value,
    block_columns: Value,
    *,
    tile: Tile,
) -> None:
    """Emit the product of `a` (*batch, *rows, run) and `panels` (*batch, panel, depth, column).

    Depth is a list of runs, each (offset in `a`, first depth, length). A task sums one block of the
    result in scratch memory, in whole tiles, and only its last pass minds the result's edges.
    """
    *batch, columns = out.shape
    batch, row_shape = batch[:-_ROW_AXES], batch[-_ROW_AXES:]
    rows = prod(row_shape[1:], start=row_shape[0])
    scratch = local_array(k, a.dtype, _SUMS_BYTES // a.dtype.itemsize)
    sums = scratch.with_strides(block_columns, 1)
    grid = (*batch, block_count(columns, block_columns), block_count(rows, block_rows))

    with k.parallel(*grid) as (*at, block_column, block_row):
        top, height = block_range(block_row, block_rows, rows)
        left, width = block_range(block_column, block_columns, columns)
        a, out, panels = a.at(*at), out.at(*at), panels.at(*at)
        a_rows, out_rows = _row_offsets(k, (a, out), top, height)
        with k.loop(block_rows * block_columns, step=tile.lanes) as i:
            scratch.store(i, constant(0, value_type(a.dtype).vector(tile.lanes)))

        with k.loop(runs.shape[0], step=runs_per_block) as first_run:
            last_run = lesser(first_run + runs_per_block, runs.shape[0])
            with k.loop(height, step=tile.rows) as row:
                # Rows past the edge repeat the last one, and their sums are never read.
                offsets = [a_rows[lesser(row + i, height - 1)] for i in range(tile.rows)]
                lines = [a.advanced(offset).with_strides(a.strides[-1]) for offset in offsets]
                with k.loop(width, step=tile.columns) as column:
                    panel = panels.at((left + column) // tile.columns)
                    corner = sums.starting_at(row, column)
                    _microkernel(k, corner, lines, panel, runs, first_run, last_run, tile)

        with k.loop(height) as row:
            line = out.advanced(out_rows[row]).with_strides(out.strides[-1])
            for column, lanes in k.strips(width, tile.lanes):
                result = sums.load((row, column), lanes)
                if bias is not None:
                    result += bias.load((*at, left + column), lanes).to(result.type)
                line.store(left + column, result)


def _microkernel(
    k: Builder,
    sums: Array,
    lines: Sequence[Array],
    panel: Array,
    runs: Array,
    first_run: Value,
    last_run: Value,
    tile: Tile,
) -> None:
    """Emit `sums += lines @ panel` over some runs of the depth."""
    columns = range(0, tile.columns, tile.lanes)
    vector = value_type(sums.dtype).vector(tile.lanes)
    totals = [[k.variable(0, vector) for _ in columns] for _ in lines]
    panel = panel.with_strides(tile.columns, 1)
    with k.loop(last_run, start=first_run) as run:
        offset, first_depth, length = (runs[run, field] for field in range(3))
        with k.loop(length) as i:
            weights = [panel.load((first_depth + i, column), tile.lanes) for column in columns]
            for line, row_totals in zip(lines, totals, strict=True):
                element = line.advanced(offset)[i]
                for weight, total in zip(weights, row_totals, strict=True):
                    total.value = multiply_add(element, weight, total.value)
    for row, row_totals in enumerate(totals):
        for column, total in zip(columns, row_totals, strict=True):
            sums.store((row, column), sums.load((row, column), tile.lanes) + total.value)


def _row_offsets(k: Builder, arrays: Sequence[Array], top: Value, height: Value) -> list[Array]:
    """Tabulate where a block's rows start in each array, counting like an odometer."""
    shape = arrays[0].shape[:_ROW_AXES]
    tables = [local_array(k, dtypes.int64, _MOST_ROWS) for _ in arrays]
    digits = [k.variable(digit) for digit in unravel(top, shape)]
    with k.loop(height) as row:
        at = [digit.value for digit in digits]
        for table, array in zip(tables, arrays, strict=True):
            table[row] = array.offset(at)
        carry = constant(1, row.type)
        for digit, position, size in reversed(list(zip(digits, at, shape, strict=True))):
            wraps = (position + carry).equals(size)
            digit.value, carry = select(wraps, 0, position + carry), wraps.to(row.type)
    return tables


def plan_contraction(
    plan: Plan,
    out: Operand,
    a: Operand,
    b: Operand,
    bias: Operand | None,
    *,
    batch_rank: int,
    b_is_weight: bool,
) -> None:
    """Plan `out` (*batch, *rows, column) from `a` (*batch, *rows, *depth) and `b`.

    `b` is (*batch, *depth, column) and `bias` is (*batch, column); their batch sizes may be 1.
    Sums are taken in the dtype of `a`. A weight's packed panels are kept until it changes.
    """
    batch, columns = out.shape[:batch_rank], out.shape[-1]
    row_axes = slice(batch_rank, len(out.shape) - 1)
    row_shape, (a_rows, out_rows) = merge_axes(
        out.shape[row_axes], a.strides[row_axes], out.strides[row_axes]
    )
    rows, depth = prod(row_shape), prod(a.shape[row_axes.stop :])
    tile = _choose_tile(plan.target, a.dtype, rows, columns)

    packed_shape = (*b.shape[:batch_rank], ceil_div(columns, tile.columns), depth, tile.columns)
    pack = partial(_pack_panels, batch_rank=batch_rank)
    if b_is_weight:
        panels = plan.derived(b, a.dtype, packed_shape, pack)
    else:
        panels = plan.temporary(a.dtype, packed_shape)
        pack(plan, panels, b)

    runs, step = _depth_runs(a.shape[row_axes.stop :], a.strides[row_axes.stop :])
    padding = _ROW_AXES - len(row_shape)
    shape = (*batch, *(1,) * padding, *row_shape)
    plan.launch(
        contraction,
        out.view(
            (*shape, columns),
            (*out.strides[:batch_rank], *(0,) * padding, *out_rows, out.strides[-1]),
        ),
        a.view((*shape, depth), (*a.strides[:batch_rank], *(0,) * padding, *a_rows, step)),
        panels.broadcast((*batch, *packed_shape[batch_rank:])),
        bias.broadcast((*batch, columns)) if bias else None,
        plan.table(runs),
        max(_DEPTH_BLOCK // int(runs[0, 2]), 1),
        *_choose_block(tile, a.dtype, prod(batch), rows, columns),
        work=out.size * depth // _MULTIPLY_ADDS_PER_WORK + out.size,
        tile=tile,
    )


def _choose_tile(target: Target, dtype: DType, rows: int, columns: int) -> Tile:
    """Fill three quarters of the registers with sums, unless the result is too small for that."""
    lanes = min(target.lanes(dtype), 1 << (columns - 1).bit_length())
    most_vectors = target.vector_registers // 8
    # Of the shapes that keep the multipliers busy, take the one with the least padding.
    vectors = min(
        range(most_vectors, 1, -1) if columns > lanes else [1],
        key=lambda count: -columns % (count * lanes),
    )
    height = rows if rows < 5 else 5 if -rows % 5 + rows // 32 < -rows % 6 else 6
    return Tile(height, vectors, lanes)


def _choose_block(
    tile: Tile, dtype: DType, batches: int, rows: int, columns: int
) -> tuple[int, int]:
    """Return a task's rows and columns: as large as fits, while threads have enough to share."""
    tiles, panels = ceil_div(rows, tile.rows), ceil_div(columns, tile.columns)
    most_columns = _SUMS_BYTES // dtype.itemsize // _MOST_ROWS
    down = ceil_div(tiles, _MOST_ROWS // tile.rows)
    across = ceil_div(panels, max(most_columns // tile.columns, 1))
    while True:
        height, width = ceil_div(tiles, down) * tile.rows, ceil_div(panels, across) * tile.columns
        if batches * down * across >= _ENOUGH_TASKS or height * width < 2 * _LEAST_BLOCK:
            return height, width
        if across < panels and (width >= height or down >= tiles):
            across *= 2
        else:
            down *= 2


def _depth_runs(shape: Sequence[int], strides: Sequence[int]) -> tuple[dtypes.NDArray, int]:
    """Cut the depth into evenly strided runs. Return their table, and the stride within a run."""
    sizes, (steps,) = merge_axes(tuple(shape), tuple(strides))
    *outer, (length, step) = zip(sizes or (1,), steps or (1,), strict=True)
    piece = ceil_div(length, ceil_div(length, _DEPTH_BLOCK))
    starts = np.arange(0, length, piece)
    grids = np.ix_(*(np.arange(size) * stride for size, stride in outer), starts * step)
    offsets = np.ravel(sum(grids))
    lengths = np.tile(np.minimum(piece, length - starts), offsets.size // starts.size)
    return np.stack([offsets, np.cumsum(lengths) - lengths, lengths], axis=1), step


def _pack_panels(plan: Plan, panels: Operand, b: Operand, batch_rank: int) -> None:
    """Plan the copy of `b` into (*batch, panel, depth, column), with zeros past its last column."""
    last, width = len(b.shape) - 1, panels.shape[-1]
    # Seen as (*batch, *depth, panel, column), the panels are `b` with its columns split.
    view = panels.permuted(*range(batch_rank), batch_rank + 1, batch_rank, batch_rank + 2)
    for axis in range(batch_rank, last - 1):
        view = view.split(axis, b.shape[axis], view.shape[axis] // b.shape[axis])
    whole, rest = divmod(b.shape[last], width)
    plan_copy(plan, view.sliced(last, 0, whole), b.split(last, whole, width))
    if rest:
        edge = view.sliced(last, whole, whole + 1)
        plan_zero(plan, edge)
        leftover = b.sliced(last, whole * width, b.shape[last]).split(last, 1, rest)
        plan_copy(plan, edge.sliced(last + 1, 0, rest), leftover)
