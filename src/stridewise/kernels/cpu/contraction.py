"""A contraction on a CPU: its tile, its blocks and the runs of its depth."""

from dataclasses import replace
from math import inf, prod

import numpy as np

from stridewise.core.dtypes import DType, NDArray, float32, float64
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.target import Target
from stridewise.kernels.cpu.blocking import MOST_ROWS, Block, Factors, Run, contraction
from stridewise.kernels.cpu.matrix import planning as matrix
from stridewise.kernels.cpu.microkernel import choose_tile
from stridewise.kernels.cpu.panels import FEW_ROWS, PanelProduct, Tile, plan_in_panels
from stridewise.kernels.products import ROW_AXES, contract_as_given
from stridewise.plans.maps import copied
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import Contraction, MatrixProduct

_TILE_COLUMN_BYTES = 32  # of `a`, in the tallest tile of float32
_MOST_BLOCKS_IN_FLOAT32 = 256  # the sums of more add up in float64
_LONGEST_UNPACKED_ROW = 128
_SHALLOW_BLOCK = 16  # the depth at a time of a wide `b` that is read where it lies
_NARROWEST_BLOCK, _WIDEST_BLOCK = 512, 1024
_SUMS_SHARE = 8  # a block's sums leave the rest of the second-level cache to `b`
_LAST_CACHE_SHARE = 16  # an `a` that fills this part is pushed out by the weights and the results
_FEW_COLUMNS = 512
_ENOUGH_TASKS = 16
_LEAST_TILES = 4  # of rows, in a task that takes all the columns
_ROWS_OVER_PANELS = 4  # in bytes; beside so much, every thread can afford to read all of `b`
_PANELS_PER_CORE = 4  # with fewer, whole ones do not balance the threads
_LEAST_BLOCK = 48 * 32  # smaller blocks of the result would wait on memory
_MULTIPLY_ADDS_PER_WORK = 8


def as_contraction(plan: Plan, op: MatrixProduct) -> None:
    """Rewrite it, with `a` in rows of the sums' dtype."""
    out, a, b, dtype = op.out, op.a, op.b, op.sums
    is_transposed = b.dtype == dtype and b.strides[-2] == 1 and not op.b_is_weight
    if is_transposed and a.shape[-2] <= FEW_ROWS < b.shape[-1] and not op.bias:
        # Turned round, the large operand is read where it lies, and the small one is packed.
        out, a, b = (x.permuted(*range(len(x.shape) - 2), -1, -2) for x in (out, b, a))
    if a.dtype != dtype or (a.shape[-1] > 1 and a.strides[-1] != 1):
        a = copied(plan, a, dtype)
    contract_as_given(plan, replace(op, out=out, a=a, b=b))


def choose_panels(plan: Plan, op: Contraction) -> None:
    """Rewrite it on panels: those of `b` as it lies, where that is as fast as packing."""
    rows, columns, _ = op.sizes
    tile = fitted_tile(choose_tile(plan.target, op.sums, columns), rows)
    longest_row = inf if rows <= FEW_ROWS and not op.b_is_weight else _LONGEST_UNPACKED_ROW
    as_it_lies = _panels_in_place(op.b, op.batch_rank, op.sums, tile, longest_row)
    whole = columns - columns % tile.columns
    if as_it_lies and _NARROWEST_BLOCK <= whole < columns:  # only the ragged end is packed
        for part in (range(whole), range(whole, columns)):
            out, b = op.out.picked(-1, part), op.b.picked(-1, part)
            bias = op.bias.broadcast(op.out.shape).picked(-1, part) if op.bias else None
            plan.add(replace(op, out=out, b=b, bias=bias, b_is_weight=False))
    else:
        plan_in_panels(plan, op, tile, as_it_lies if whole == columns else None)


def launch_product(plan: Plan, op: PanelProduct) -> None:
    """Launch it."""
    out, a, panels, rank = op.out, op.a, op.panels, len(op.panels.shape) - 3
    batch, rows = out.shape[:rank], slice(rank, len(out.shape) - 1)
    is_packed = panels.strides[-2] == op.tile.columns
    is_wide = not is_packed and abs(panels.strides[-2]) > _LONGEST_UNPACKED_ROW
    runs, step, runs_per_block = _depth_runs(plan.target, op, a.without(range(rows.stop)), is_wide)
    a = a.view((*out.shape[:-1], panels.shape[-2]), (*a.strides[: rows.stop], step))

    batched = [out, a, *op.epilogue.extras]
    row_shape, row_strides = merge_axes(
        out.shape[rows], *(x.strides[rows] for x in batched), *(x.strides for x in op.masks)
    )
    padding = ROW_AXES - len(row_shape)
    row_shape, row_strides = (1,) * padding + row_shape, [(0,) * padding + s for s in row_strides]
    out, a, *extras = (
        x.view((*batch, *row_shape, x.shape[-1]), (*x.strides[:rank], *steps, x.strides[-1]))
        for x, steps in zip(batched, row_strides, strict=False)
    )
    masks = zip(op.masks, row_strides[len(batched) :], strict=True)
    total = op.tile.dot.sums if op.tile.dot else a.dtype
    is_deep = total == float32 and len(runs) > runs_per_block * _MOST_BLOCKS_IN_FLOAT32
    sums_dtype = float64 if is_deep else total
    longest_run = runs[:, Run._fields.index("length")].max()
    operands = Factors(
        out=out,
        a=a,
        panels=panels,
        extras=[x if any(x.strides[rank:-1]) else x.permuted(*range(rank), -1) for x in extras],
        masks=[x.view(row_shape, strides) for x, strides in masks],
        zeros=op.padding or plan.table(np.zeros(longest_run * step), a.dtype) if op.masks else None,
        runs=plan.table(runs),
    )
    if op.tile.in_matrices:
        matrix.launch(plan, operands, runs, op.tile, op.epilogue.function)
        return
    plan.launch(
        contraction,
        operands,
        Block(runs_per_block, *_choose_block(plan.target, op, sums_dtype, is_wide)),
        a.shape[-1] if len(runs) == 1 and _waits_on_memory(plan.target, op) else 0,
        work=out.size * a.shape[-1] // _MULTIPLY_ADDS_PER_WORK + out.size,
        tile=op.tile,
        is_packed=is_packed,
        sums_dtype=sums_dtype,
        epilogue=op.epilogue.function,
    )


def _waits_on_memory(target: Target, op: PanelProduct) -> bool:
    """Whether `a` comes from afar, and is used too little to hide that."""
    is_large = op.a.footprint >= target.caches.last // _LAST_CACHE_SHARE
    # Dot products are so quick that even another core's cache is far.
    return (is_large or op.tile.dot is not None) and op.out.shape[-1] <= _FEW_COLUMNS


def _cached_depth(target: Target) -> int:
    """Return the depth at which a tile's rows of `a` fill 3/8 of the first-level cache."""
    return target.caches.first * 3 // 8 // _TILE_COLUMN_BYTES


def fitted_tile(tile: Tile, rows: int) -> Tile:
    """Return the tile, or a lower one where that wastes fewer rows."""
    lower = tile.rows - 1
    if rows < tile.rows or (lower >= 5 and -rows % lower + rows // 32 < -rows % tile.rows):
        return tile._replace(rows=min(rows, lower))
    return tile


def _choose_block(target: Target, op: PanelProduct, sums: DType, is_wide: bool) -> tuple[int, int]:
    """Return a task's rows and columns: as large as fits, while threads have enough to share."""
    tile, (*batch, _, depth, _), columns = op.tile, op.panels.shape, op.out.shape[-1]
    batches, rows = prod(batch), prod(op.out.shape[len(batch) : -1])
    tiles, panels = ceil_div(rows, tile.rows), ceil_div(columns, tile.columns)
    if is_wide:  # the longer the stretch of each row of `b`, the faster memory delivers it
        across = max(
            ceil_div(columns, _WIDEST_BLOCK), min(columns // _NARROWEST_BLOCK, _ENOUGH_TASKS)
        )
        return tiles * tile.rows, ceil_div(panels, across + across % 2) * tile.columns
    most_columns = target.caches.second // _SUMS_SHARE // sums.itemsize // MOST_ROWS
    down = ceil_div(tiles, MOST_ROWS // tile.rows)
    if tile.dot and _has_small_panels(target, op):  # so whole rows pass by once, and in order
        down = max(down, min(_ENOUGH_TASKS, tiles // _LEAST_TILES))
        return ceil_div(tiles, down) * tile.rows, panels * tile.columns
    across = ceil_div(panels, max(most_columns // tile.columns, 1))
    while True:
        height, width = ceil_div(tiles, down) * tile.rows, ceil_div(panels, across) * tile.columns
        tasks, is_small = batches * down * across, height * width < 2 * _LEAST_BLOCK
        # A second thread gains more on a deep product than its smaller block loses.
        is_lonely = tasks == 1 and depth > _cached_depth(target) and tiles * panels > 1
        # Few rows use a panel so briefly that all of them are needed to fetch the next.
        keeps_rows = across >= panels >= _PANELS_PER_CORE * target.cores and rows <= MOST_ROWS // 2
        if tasks >= _ENOUGH_TASKS or keeps_rows or (is_small and not is_lonely):
            return height, width
        if across < panels and (width >= height or down >= tiles):
            across *= 2
        else:
            down *= 2


def _has_small_panels(target: Target, op: PanelProduct) -> bool:
    rows = (op.a.footprint + op.out.footprint) // _ROWS_OVER_PANELS
    return op.panels.footprint <= min(target.caches.second // 2, rows)


def _depth_runs(
    target: Target, op: PanelProduct, depth: Operand, is_wide: bool
) -> tuple[NDArray, int, int]:
    """Return the table of `Run`s, the stride within a run, and how many runs make a block."""
    # One panel leaves room in the cache for longer stretches of `a`, which memory prefers.
    block = _cached_depth(target) * (3 if op.panels.shape[-3] == 1 and not op.masks else 1)
    if is_wide:
        block = _SHALLOW_BLOCK if op.tile.rows > 2 else _SHALLOW_BLOCK // 2
    shape, strides = depth.shape, depth.strides
    if not op.masks:  # with them, a run has one tap
        shape, (strides,) = merge_axes(shape, strides)
    *outer, (length, step) = zip(shape or (1,), strides or (1,), strict=True)
    if abs(step) >= 32:  # long strides crowd `a` into a few of the cache's sets
        block = min(block, _cached_depth(target) // 6)
    run = ceil_div(length, ceil_div(length, block))
    starts = np.arange(0, length, run)
    if op.tile.in_matrices:  # a run is a vector to gather, and a tap's last steps back to fit
        run = min(1 << length.bit_length() - 1, op.tile.lanes)
        starts = np.arange(0, length, run).clip(max=length - run)
    offsets = np.ravel(
        sum(np.ix_(*(np.arange(size) * stride for size, stride in outer), starts * step))
    )
    taps, parts = np.divmod(np.arange(offsets.size), starts.size)
    lengths = np.minimum(run, length - starts)[parts]
    table = np.stack([offsets, taps * length + starts[parts], lengths, 1 << taps], axis=1)
    return table, step, max(block // run, 1)


def _panels_in_place(
    b: Operand, batch_rank: int, dtype: DType, tile: Tile, longest_row: float
) -> Operand | None:
    """Return the whole panels of `b` without a copy, if its rows lie close enough together."""
    depth, (steps,) = merge_axes(b.shape[batch_rank:-1], b.strides[batch_rank:-1])
    if b.dtype != dtype or b.strides[-1] != 1 or len(depth) != 1 or abs(steps[0]) > longest_row:
        return None
    panels = b.shape[-1] // tile.columns
    shape, strides = (panels, *depth, tile.columns), (tile.columns, *steps, 1)
    return b.view(b.shape[:batch_rank] + shape, b.strides[:batch_rank] + strides)
