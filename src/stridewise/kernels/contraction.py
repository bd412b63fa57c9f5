"""Planning a contraction: its tile, its blocks, the runs of its depth and the packing of `b`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, prod

import numpy as np

from stridewise.core.dtypes import DType, NDArray, float32, float64
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.target import Target
from stridewise.kernels.blocking import MOST_ROWS, ROW_AXES, SUMS_BYTES, Run, contraction
from stridewise.kernels.elementwise import plan_copy, plan_zero
from stridewise.kernels.epilogue import WithEpilogue, biased
from stridewise.kernels.gpu import contraction as gpu
from stridewise.kernels.microkernel import Tile, choose_tile
from stridewise.kernels.plan import Operand, Plan

# A tile's rows of `a` then stay in the first-level cache, and a block of `b` in the second.
_DEPTH_BLOCK = 384
_MOST_BLOCKS_IN_FLOAT32 = 256  # the sums of more add up in float64
_LONGEST_UNPACKED_ROW = 128
# A wide `b` that few rows use is not worth packing. It is read where it lies, a few rows at a time.
FEW_ROWS = 32
_SHALLOW_BLOCK = 16
_NARROWEST_BLOCK, _WIDEST_BLOCK = 512, 1024
_ENOUGH_TASKS = 16
_LEAST_BLOCK = 48 * 32  # smaller blocks of the result would wait on memory
_MULTIPLY_ADDS_PER_WORK = 8


@dataclass(frozen=True)
class Contraction(WithEpilogue):
    """A contraction whose `b` is in panels already."""

    a: Operand
    panels: Operand
    masks: Sequence[Operand]
    tile: Tile

    @property
    def reads(self) -> Sequence[Operand]:
        """The operands that it reads."""
        return self.a, self.panels, *self.masks, *self.epilogue.extras

    def lower(self, plan: Plan) -> None:
        """Add the one launch."""
        if plan.target.is_gpu:
            gpu.launch_contraction(plan, self.out, self.a, self.panels, self.masks, self.epilogue)
            return
        out, a, rank = self.out, self.a, len(self.panels.shape) - 3
        batch, rows, columns = out.shape[:rank], slice(rank, len(out.shape) - 1), out.shape[-1]
        is_packed = self.panels.strides[-2] == self.tile.columns
        is_wide = not is_packed and abs(self.panels.strides[-2]) > _LONGEST_UNPACKED_ROW
        runs, step, runs_per_block = _depth_runs(
            a.shape[rows.stop :],
            a.strides[rows.stop :],
            bool(self.masks),
            self._depth_block(is_wide),
        )
        a = a.view((*out.shape[:-1], self.panels.shape[-2]), (*a.strides[: rows.stop], step))

        batched = [out, a, *self.epilogue.extras]
        row_shape, row_strides = merge_axes(
            out.shape[rows], *(x.strides[rows] for x in batched), *(x.strides for x in self.masks)
        )
        padding = ROW_AXES - len(row_shape)
        row_shape, row_strides = (
            (1,) * padding + row_shape,
            [(0,) * padding + s for s in row_strides],
        )
        out, a, *extras = (
            x.view((*batch, *row_shape, x.shape[-1]), (*x.strides[:rank], *steps, x.strides[-1]))
            for x, steps in zip(batched, row_strides, strict=False)
        )
        is_deep = a.dtype == float32 and len(runs) > runs_per_block * _MOST_BLOCKS_IN_FLOAT32
        sums_dtype = float64 if is_deep else a.dtype
        longest_run = runs[:, Run._fields.index("length")].max()
        plan.launch(
            contraction,
            *(out, a, self.panels),
            [x if any(x.strides[rank:-1]) else x.permuted(*range(rank), -1) for x in extras],
            [
                x.view(row_shape, s)
                for x, s in zip(self.masks, row_strides[len(batched) :], strict=True)
            ],
            plan.table(np.zeros(longest_run * step), a.dtype) if self.masks else None,
            plan.table(runs),
            runs_per_block,
            *_choose_block(
                self.tile, sums_dtype, prod(batch), prod(row_shape), a.shape[-1], columns, is_wide
            ),
            work=out.size * a.shape[-1] // _MULTIPLY_ADDS_PER_WORK + out.size,
            tile=self.tile,
            is_packed=is_packed,
            sums_dtype=sums_dtype,
            epilogue=self.epilogue.function,
        )

    def _depth_block(self, is_wide: bool) -> int:
        if is_wide:
            return _SHALLOW_BLOCK if self.tile.rows > 2 else _SHALLOW_BLOCK // 2
        # One panel leaves room in the cache for longer stretches of `a`, which memory prefers.
        return _DEPTH_BLOCK * (3 if self.panels.shape[-3] == 1 and not self.masks else 1)


def plan_contraction(
    plan: Plan,
    out: Operand,
    a: Operand,
    b: Operand,
    bias: Operand | None,
    *,
    batch_rank: int,
    b_is_weight: bool,
    masks: Sequence[Operand] = (),
) -> None:
    """Plan `out` (*batch, *rows, column) from `a` (*batch, *rows, *depth) and `b`.

    `b` is (*batch, *depth, column), where batch sizes may be 1. Sums are taken in the dtype of `a`.
    A weight's packed panels are kept until it changes. Two `masks` (*rows) may say which taps of
    `a` exist, with a bit for each position on all depth axes but the last; the rest count as zeros.
    """
    batch, columns = out.shape[:batch_rank], out.shape[-1]
    rows, depth = prod(out.shape[batch_rank:-1]), prod(b.shape[batch_rank:-1])
    if plan.target.is_gpu:
        side = gpu.choose_side(plan.target, rows, columns, depth)
        tile = Tile(side, side, 1)
    else:
        tile = _choose_tile(plan.target, a.dtype, rows, columns)
    packed = (ceil_div(columns, tile.columns), depth, tile.columns)
    shape, pack = (*b.shape[:batch_rank], *packed), partial(pack_panels, batch_rank=batch_rank)
    longest_row = inf if rows <= FEW_ROWS and not b_is_weight else _LONGEST_UNPACKED_ROW
    as_it_lies = (
        None if plan.target.is_gpu else _panels_in_place(b, batch_rank, a.dtype, tile, longest_row)
    )
    whole = columns - columns % tile.columns
    if as_it_lies and whole == columns:
        panels = as_it_lies
    elif as_it_lies and whole >= _NARROWEST_BLOCK:  # only the ragged end is packed
        for part in (range(whole), range(whole, columns)):
            result, factor = (x.picked(len(x.shape) - 1, part) for x in (out, b))
            shift = bias.broadcast(out.shape).picked(len(out.shape) - 1, part) if bias else None
            plan_contraction(
                plan,
                result,
                a,
                factor,
                shift,
                batch_rank=batch_rank,
                b_is_weight=False,
                masks=masks,
            )
        return
    elif b_is_weight:
        panels = plan.derived(a.dtype, shape, pack, b)
    else:
        panels = plan.temporary(a.dtype, shape)
        pack(plan, panels, b)
    plan.add(
        Contraction(out, biased(bias, out), a, panels.broadcast((*batch, *packed)), masks, tile)
    )


def _choose_tile(target: Target, dtype: DType, rows: int, columns: int) -> Tile:
    """Return the usual tile, or a lower one where that wastes fewer rows."""
    tile = choose_tile(target, dtype, columns)
    lower = tile.rows - 1
    if rows < tile.rows or (lower >= 5 and -rows % lower + rows // 32 < -rows % tile.rows):
        return tile._replace(rows=min(rows, lower))
    return tile


def _choose_block(
    tile: Tile, dtype: DType, batches: int, rows: int, depth: int, columns: int, is_wide: bool
) -> tuple[int, int]:
    """Return a task's rows and columns: as large as fits, while threads have enough to share."""
    tiles, panels = ceil_div(rows, tile.rows), ceil_div(columns, tile.columns)
    if is_wide:  # the longer the stretch of each row of `b`, the faster memory delivers it
        across = max(
            ceil_div(columns, _WIDEST_BLOCK), min(columns // _NARROWEST_BLOCK, _ENOUGH_TASKS)
        )
        return tiles * tile.rows, ceil_div(panels, across + across % 2) * tile.columns
    most_columns = SUMS_BYTES // dtype.itemsize // MOST_ROWS
    down = ceil_div(tiles, MOST_ROWS // tile.rows)
    across = ceil_div(panels, max(most_columns // tile.columns, 1))
    while True:
        height, width = ceil_div(tiles, down) * tile.rows, ceil_div(panels, across) * tile.columns
        tasks, is_small = batches * down * across, height * width < 2 * _LEAST_BLOCK
        # A second thread gains more on a deep product than its smaller block loses.
        is_lonely = tasks == 1 and depth > _DEPTH_BLOCK and tiles * panels > 1
        if tasks >= _ENOUGH_TASKS or (is_small and not is_lonely):
            return height, width
        if across < panels and (width >= height or down >= tiles):
            across *= 2
        else:
            down *= 2


def _depth_runs(
    shape: Sequence[int], strides: Sequence[int], by_tap: bool, block: int
) -> tuple[NDArray, int, int]:
    """Return the table of `Run`s, the stride within a run, and how many runs make a block."""
    if not by_tap:
        shape, (strides,) = merge_axes(tuple(shape), tuple(strides))
    *outer, (length, step) = zip(shape or (1,), strides or (1,), strict=True)
    if abs(step) >= 32:  # long strides crowd `a` into a few of the cache's sets
        block = min(block, _DEPTH_BLOCK // 6)
    piece = ceil_div(length, ceil_div(length, block))
    starts = np.arange(0, length, piece)
    offsets = np.ravel(
        sum(np.ix_(*(np.arange(size) * stride for size, stride in outer), starts * step))
    )
    taps, pieces = np.divmod(np.arange(offsets.size), starts.size)
    lengths = np.minimum(piece, length - starts)[pieces]
    table = np.stack([offsets, np.cumsum(lengths) - lengths, lengths, 1 << taps], axis=1)
    return table, step, max(block // piece, 1)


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


def pack_panels(plan: Plan, panels: Operand, b: Operand, batch_rank: int) -> None:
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
