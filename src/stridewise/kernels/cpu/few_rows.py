"""A few rows times a large matrix, as when a language model decodes.

Memory sets the pace, so the matrix is read once, where it lies, and is widened in registers.
Vectors run along its *lines*: whichever of its axes is adjacent. A core reads one stream of memory
at half the speed of several, so a task cuts its lines into runs, and reads those side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Generic, NamedTuple

import numpy as np

from stridewise.core.dtypes import float32, kind
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.accumulator import sums_of_lanes
from stridewise.ir.arrays import LINE_BYTES, Array, workspace
from stridewise.ir.builder import Builder, Variable, block_count, block_range
from stridewise.ir.target import Target
from stridewise.ir.values import F32, I64, Value, as_index, constant, lesser, multiply_add, select
from stridewise.kernels.cpu import bfloat16
from stridewise.kernels.cpu.panels import FEW_ROWS, is_narrow
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import Function, WithEpilogue, biased, copied
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import MatrixProduct

_MOST_TILE_ROWS, _WIDEST_TILE = 6, 4  # a wider one takes more registers for addresses than it gains
_SLIM_ROWS = 2  # a tile of no more has registers to spare
_STREAMS = 8  # more are no faster
_BYTES_AHEAD = 1024  # in each stream, which covers the latency of memory
_TASK_BYTES = 224 << 10  # in less, the streams hardly get going
_LINES_IN_TASK = 16  # that several tiles of rows share; their results fill any vector
_LINES_AT_ONCE = 16  # whose multiples are summed in registers
_SHORTEST_STRETCH, _LONGEST_STRETCH = 256, 1024  # of a line, in a task that has several rows
_WIDEST_BLOCK = 4096  # one row's sums then stay in the first-level cache
_ENOUGH_TASKS = 16
_DEEPEST = 1 << 15  # which bounds the rounding in a lane's sum
_SHORTEST_LINE = 128  # of float32; a contraction does shorter ones better
_BYTES_PER_WORK = 3  # a chunk is then long enough for prefetching to get ahead


@dataclass(frozen=True)
class FewRows(WithEpilogue):
    """`out` (row, column) from `a` (row, depth) and `b` (depth, column), less a `zero` (column).

    Each `slab` of the depth has rows of its own in `out`.
    """

    a: Operand
    b: Operand
    zero: Operand | None
    slab: int


class Factors(NamedTuple, Generic[Memory]):
    """The memory that the kernel is given."""

    out: Memory
    a: Memory
    lines: Memory  # `b`, with its adjacent axis last
    zero: Memory | None
    extras: Sequence[Memory]


class Block(NamedTuple, Generic[Size]):
    """A task's part of `b`."""

    depth: Size
    columns: Size


class LineTile(NamedTuple):
    """What is summed in registers: rows of `a`, by lines of `b` or by vectors of its columns."""

    rows: int
    width: int
    is_along_depth: bool
    has_all_rows: bool


def few_rows(
    k: Builder, factors: Factors[Array], most: Block[Value], *, tile: LineTile, epilogue: Function
) -> None:
    """Emit it. A task keeps its sums in scratch, with room for the tiles that pass its edges."""
    (out, a, lines, zero, extras), lanes = factors, k.target.lanes(float32)
    (rows, depth), columns = a.shape, out.shape[1]
    sums = workspace(k, float32).with_strides(most.columns + lanes, 1)
    with k.parallel(block_count(depth, most.depth), block_count(columns, most.columns)) as at:
        (start, length), (left, width) = map(block_range, at, most, (depth, columns))
        with k.loop(rows) as row, k.loop(width, step=lanes) as column:
            sums.store((row, column), constant(0, F32.vector(lanes)))
        order = -1 if tile.is_along_depth else 1
        add = _add_along_depth if tile.is_along_depth else _add_along_columns
        part = replace(lines.starting_at(*(start, left)[::order]), shape=(length, width)[::order])
        add(k, sums, a.starting_at(0, start), part, zero and zero.starting_at(left), tile)
        with k.loop(rows) as row:
            for column, count in k.strips(width, lanes):
                place = (at[0] * rows + row, left + column)
                loaded = [x.load(place, count) for x in extras]
                out.store(place, epilogue(sums.load((row, column), count), *loaded))


def _add_along_depth(
    k: Builder, sums: Array, a: Array, b: Array, zero: Array | None, tile: LineTile
) -> None:
    """Emit dot products with whole lines. Those past an edge repeat the last, and are not used."""
    rows, (count, depth), lanes = a.shape[0], b.shape, k.target.lanes(float32)
    run, tiles = block_count(count, tile.width), block_count(rows, tile.rows)
    # Several tiles of rows each ask for a share of the next task's lines, and so more slowly.
    halvings = (tiles >= 2).to(I64) + (tiles >= 4).to(I64)
    steps = {LINE_BYTES // b.dtype.itemsize, lanes} if tile.rows <= _SLIM_ROWS else {lanes}
    with k.loop(rows, step=tile.rows) as top, k.loop(run) as first:
        own = [a.at(lesser(top + i, rows - 1)) for i in range(tile.rows)]
        columns = [lesser(first + j * run, count - 1) for j in range(tile.width)]
        lines = [(b.at(j), zero[j].to(F32) if zero else None) for j in columns]
        totals = [[k.variable(0, F32.vector(lanes)) for _ in lines] for _ in own]
        for start, width, is_new in k.sweep(depth, *sorted(steps, reverse=True)):
            for line, _ in lines:
                if tile.has_all_rows:
                    line.prefetch(start + _BYTES_AHEAD // b.dtype.itemsize, level=1)
                else:
                    progress = top // tile.rows * depth + start
                    line.prefetch(b.offset(count) + (progress >> halvings))
            for i in (start + offset for offset in range(0, width, lanes)):
                weights = [_centred(line.load(i, lanes), code) for line, code in lines]
                _add_products(totals, [x.load(i, lanes) for x in own], weights, is_new)
        for offset, row in enumerate(totals):
            spaced = sums.starting_at(top + offset, first).with_strides(run)
            spaced.store(0, sums_of_lanes([total.value for total in row]))


def _add_along_columns(
    k: Builder, sums: Array, a: Array, b: Array, zero: Array | None, tile: LineTile
) -> None:
    """Emit sums of multiples of one line from each run, while the next are on their way."""
    rows, (depth, width), lanes = a.shape[0], b.shape, k.target.lanes(float32)
    run = block_count(depth, _STREAMS if tile.rows == 1 else _LINES_AT_ONCE)
    ahead = block_count(as_index(_BYTES_AHEAD), width * b.dtype.itemsize)
    with k.loop(run) as first, k.loop(rows, step=tile.rows) as top:
        own = [a.at(lesser(top + i, rows - 1)) for i in range(tile.rows)]
        for start, count in k.strips(width, tile.width * lanes, lanes):
            vector = F32.vector(min(count, lanes))
            columns = [start + j for j in range(0, count, lanes)]
            codes = [zero.load(j, vector.lanes).to(F32) if zero else None for j in columns]
            totals = [[k.variable(0, vector) for _ in columns] for _ in own]
            with k.loop(depth, start=first, step=run) as i:
                for column in columns[:: LINE_BYTES // b.dtype.itemsize // lanes]:
                    b.prefetch((i + ahead, column))
                loaded = [b.load((i, j), vector.lanes) for j in columns]
                _add_products(totals, [x[i] for x in own], [*map(_centred, loaded, codes)])
            for offset, row in enumerate(totals):
                for column, total in zip(columns, row, strict=True):
                    at = (top + offset, column)
                    sums.store(at, sums.load(at, vector.lanes) + total.value)


def _add_products(
    totals: Sequence[Sequence[Variable]],
    factors: Sequence[Value],
    weights: Sequence[Value],
    is_new: Value | None = None,
) -> None:
    for x, row in zip(factors, totals, strict=True):
        for weight, total in zip(weights, row, strict=True):
            old = total.value
            new = multiply_add(x, weight, old)
            total.value = new if is_new is None else select(is_new, new, old)


def _centred(stored: Value, zero: Value | None) -> Value:
    return stored.to(F32) if zero is None else stored.to(F32) - zero


def suits(op: MatrixProduct, target: Target) -> bool:
    """Whether one operand is a matrix best read where it lies, and the other is thin."""
    return _oriented(op, target) is not None


def _oriented(op: MatrixProduct, target: Target) -> MatrixProduct | None:
    """Return it as a product whose `b` is that matrix, if it can be."""
    out, a, b = _as_matrix(op.out), op.a, op.b
    if op.sums != float32 or not out or prod(b.shape[:-2]) > 1:
        return None
    op = replace(op, out=out, b=b.without(range(len(b.shape) - 2)))
    choices = [op]
    # A contraction does well on columns that fill several vectors, if it need not widen `a`.
    most = FEW_ROWS if _is_widened(a, op, target) else target.lanes(float32)
    is_tall = out.shape[1] <= min(most, out.shape[0] - 1)
    if is_tall and not (op.bias or op.b_zero) and (flat := _as_matrix(a)):
        out, a, b = (x.permuted(1, 0) for x in (out, op.b, flat))
        choices.insert(0, replace(op, out=out, a=a, b=b, b_is_weight=False))
    return next((x for x in choices if _is_read_in_place(x, target)), None)


def _is_read_in_place(op: MatrixProduct, target: Target) -> bool:
    b, rows = op.b, op.out.shape[0]
    line = max((n for n, step in zip(b.shape, b.strides, strict=True) if step == 1), default=0)
    if rows > FEW_ROWS or b.shape[0] > _DEEPEST:
        return False
    if rows > _MOST_TILE_ROWS and op.b_is_weight and not _is_widened(b, op, target):
        return False  # so many repay the packed copy that is kept of it
    if is_narrow(b.dtype, op.sums):
        return line >= target.lanes(float32)
    is_large = line >= _SHORTEST_LINE and b.footprint >= target.caches.second // 2
    return b.dtype == float32 and is_large


def _is_widened(x: Operand, op: MatrixProduct, target: Target) -> bool:
    """Whether a contraction too would have to widen an operand."""
    return is_narrow(x.dtype, op.sums) and not bfloat16.suits_product(op, target)


def _as_matrix(x: Operand) -> Operand | None:
    """Return the view whose rows are all axes but the last, if one stride can step through them."""
    rows, (strides,) = merge_axes(x.shape[:-1], x.strides[:-1])
    if len(rows) > 1:
        return None
    return x.view((*(rows or [1]), x.shape[-1]), (*(strides or [0]), x.strides[-1]))


def as_few_rows(plan: Plan, given: MatrixProduct) -> None:
    """Rewrite it. One row is widened as it is read, and several in a copy."""
    op = _oriented(given, plan.target)
    assert op
    a, b, rows, (depth, columns) = _as_matrix(op.a), op.b, op.out.shape[0], op.b.shape
    is_ready = op.a.dtype == op.sums or (rows == 1 and kind(op.a.dtype) == "f")
    if not (a and is_ready and a.strides[1] == 1):
        a = copied(plan, op.a, op.sums).view((rows, depth), (depth, 1))
    zero = op.b_zero and op.b_zero.broadcast((columns,))
    if rows == 1 and not _is_along_depth(b, plan.target) and (slab := _slab(b)) < depth:
        # Threads that shared each line would each read scraps, so they share the depth.
        parts = plan.temporary(float32, (ceil_div(depth, slab), columns))
        plan.add(FewRows(parts, biased(None, parts), a, b, zero, slab))
        a, b, zero = plan.table(np.ones((1, parts.shape[0])), float32), parts, None
    plan.add(FewRows(op.out, biased(op.bias, op.out), a, b, zero, b.shape[0]))


def launch_few_rows(plan: Plan, op: FewRows) -> None:
    """Launch it."""
    rows, lanes = op.a.shape[0], plan.target.lanes(float32)
    tile = _choose_tile(plan.target, rows, _is_along_depth(op.b, plan.target))
    lines = op.b.permuted(1, 0) if tile.is_along_depth else op.b
    plan.launch(
        few_rows,
        Factors(op.out, op.a, lines, op.zero, op.epilogue.extras),
        Block(op.slab, _columns_in_task(op.b, rows, tile, lanes)),
        work=op.b.size * max(op.b.dtype.itemsize, rows // 2) // _BYTES_PER_WORK,
        tile=tile,
        epilogue=op.epilogue.function,
    )


def _is_along_depth(b: Operand, target: Target) -> bool:
    return b.strides[0] == 1 and b.shape[0] >= target.lanes(float32)


def _choose_tile(target: Target, rows: int, is_along_depth: bool) -> LineTile:
    """Fill up to three quarters of the registers. The more rows, the less each pays to widen."""
    heights = range(_MOST_TILE_ROWS, _MOST_TILE_ROWS // 2, -1)
    height = rows if rows <= _MOST_TILE_ROWS else min(heights, key=lambda n: -rows % n)
    room = target.vector_registers * 3 // 4 // height
    if height > _SLIM_ROWS:  # a vector of each line, and one of `a`, need registers too
        room = min(room, (target.vector_registers - 1) // (height + 1))
    is_slim = is_along_depth and height <= _SLIM_ROWS
    widest = min(_STREAMS, target.lanes(float32)) if is_slim else _WIDEST_TILE
    return LineTile(height, min(1 << room.bit_length() - 1, widest), is_along_depth, height == rows)


def _slab(b: Operand) -> int:
    """Return a task's depth, where it has the most of each line that it can."""
    (depth, columns), tasks = b.shape, min(b.footprint // _TASK_BYTES, _ENOUGH_TASKS - 1) + 1
    slabs = tasks // ceil_div(columns, _WIDEST_BLOCK)
    return _evenly(depth, slabs, _STREAMS) if slabs > 1 else depth


def _columns_in_task(b: Operand, rows: int, tile: LineTile, lanes: int) -> int:
    columns = b.shape[1]
    fewest = ceil_div(columns, _WIDEST_BLOCK)
    if tile.is_along_depth:
        tasks = max(ceil_div(b.footprint, _TASK_BYTES), fewest, 2)
        return _evenly(columns, tasks, _LINES_IN_TASK) if tile.has_all_rows else _LINES_IN_TASK
    shared = min(columns // _SHORTEST_STRETCH, _ENOUGH_TASKS)
    tasks = fewest if rows == 1 else max(ceil_div(columns, _LONGEST_STRETCH), shared, 2)
    return _evenly(columns, tasks, tile.width * lanes)


def _evenly(extent: int, parts: int, unit: int) -> int:
    """Return the length, in whole units, that cuts an extent into 1 or an even number of parts."""
    return ceil_div(ceil_div(extent, parts + (parts > 1 and parts % 2)), unit) * unit
