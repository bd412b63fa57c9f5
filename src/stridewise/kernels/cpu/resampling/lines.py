"""Resampling of few channels, with vectors along the rows.

Old rows are blended into lines in the cache, and each line is then resampled across. That parts the
channels, so the result may have either layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np

from stridewise.core import dtypes
from stridewise.ir.arrays import WORKSPACE_BYTES, Array, workspace
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, constant, join, lesser, shuffle
from stridewise.kernels.cpu.resampling import across, fixed_point
from stridewise.kernels.cpu.resampling.pixels import launch_pixels, updates_in_place
from stridewise.kernels.maps import FEW_CHANNELS
from stridewise.kernels.resampling import (
    Blending,
    ResamplePlanes,
    TapTables,
    Window,
    tap_tables,
    widened,
)
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import copied
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan

_LEAST_LANES = FEW_CHANNELS  # a vector must hold a whole pixel
_MOST_UNUSED = 16  # old pixels for each tap; with more, blending whole rows is mostly waste
_VECTORS_AT_ONCE = 4  # to hide the latency of a loop over taps


@dataclass(frozen=True)
class ResampleLines(ResamplePlanes):
    """One whose old rows are each dense in memory."""

    reorders = True


class Lines(NamedTuple, Generic[Size]):
    """The lines in a task's workspace: how many, their elements, and how far apart they are."""

    number: Size
    length: Size
    pitch: Size
    shift: Size  # the bits after the point of weights that are integers


class Blocks(NamedTuple, Generic[Memory]):
    """For each vector of new pixels, where they start in a line, and their weights."""

    starts: Memory
    weights: Memory


def suits(op: ResamplePlanes, target: Target) -> bool:
    """Whether the channels are few, and a line is worth making and fits the workspace."""
    (*_, old_width, channels), width, taps = op.x.shape, len(op.columns), op.columns.most
    line_bytes = (old_width + taps) * channels * op.sum_dtype(target).itemsize
    is_used = width >= _LEAST_LANES and old_width <= _MOST_UNUSED * width * taps
    return channels <= FEW_CHANNELS and is_used and line_bytes <= WORKSPACE_BYTES // 2


def as_lines(plan: Plan, op: ResamplePlanes) -> None:
    """Rewrite it with dense rows. Reversed channels, as of a BGR frame, need no copy."""
    out, x = op.out, op.x
    *_, old_width, channels = x.shape
    if channels > 1 and x.strides[-1] == -1:
        out, x = _channels_reversed(out), _channels_reversed(x)
    if (channels > 1 and x.strides[-1] != 1) or (old_width > 1 and x.strides[-2] != channels):
        x = copied(plan, x, x.dtype)
    plan.add(ResampleLines(out, op.epilogue, x, op.rows, op.columns, op.dtype))


def _channels_reversed(x: Operand) -> Operand:
    return x.sliced(len(x.shape) - 1, x.shape[-1] - 1, -1, -1)


def launch_lines(plan: Plan, op: ResampleLines) -> None:
    """Launch it. The last vector of a row steps back to fit."""
    if updates_in_place(op):
        launch_pixels(plan, op)
        return
    (*outer, old_width, channels), width = op.x.shape, len(op.columns)
    dtype, length, step = op.sum_dtype(plan.target), old_width * channels, op.out.strides[-1]
    widest = max(plan.target.lanes(dtype), _LEAST_LANES)
    lanes = min(widest, _power_of_two_within(width))
    pixels = across.Pixels(lanes, channels, op.columns.only_picks, dtypes.kind(op.x.dtype) == "f")
    columns = np.arange(0, width, lanes).clip(max=width - lanes)[:, None] + np.arange(lanes)
    starts = op.columns.first[columns] * channels
    way = across.choose(pixels, op.columns, starts)
    starts, weights = way.tables(starts, op.columns.weights[columns])
    rows, run, shift = _blending_of_rows(plan, op, length)
    pitch = length + -length % widest + across.margin(pixels, op.columns)
    # Half of the first cache is for the lines, and the rest for the tables and for old rows.
    number = max(plan.target.caches.first // 2 // (pitch * dtype.itemsize), 1)
    plan.launch(
        resample_lines,
        _pixels_last(op.out),
        op.x.view((*outer, length), (*op.x.strides[:-2], 1)),
        [*map(_pixels_last, op.epilogue.extras)],
        rows,
        Blocks(plan.table(starts, dtypes.int32), plan.table(weights, dtype)),
        Lines(number, length, pitch, shift),
        work=op.out.size // width * (old_width * op.rows.most + width * op.columns.most) // 2,
        how=Blending.of(op),
        way=way,
        run=run,
        channel_step=step if abs(step) == 1 and op.out.strides[-2] == channels > 1 else 0,
    )


def _blending_of_rows(
    plan: Plan, op: ResampleLines, length: int
) -> tuple[TapTables[Operand], int, int]:
    """Return the tables, the elements to blend at a time, and the shift of whole weights or 0."""
    dtype, run = op.sum_dtype(plan.target), fixed_point.ROW_VECTORS * plan.target.vector_bytes
    has_bytes = (op.x.dtype, dtype) == (dtypes.uint8, dtypes.float32) and length >= run
    if has_bytes and (shift := fixed_point.shift_for(op.rows)):
        return fixed_point.row_tables(plan, op.rows, shift), run, shift
    run = _VECTORS_AT_ONCE * plan.target.lanes(dtype)
    return tap_tables(plan, op.rows, dtype), min(run, _power_of_two_within(length)), 0


def _pixels_last(x: Operand) -> Operand:
    *outer, pixels, channels = range(len(x.shape))
    return x.permuted(*outer, channels, pixels)


def _power_of_two_within(number: int) -> int:
    return 1 << number.bit_length() - 1


def resample_lines(
    k: Builder,
    out: Array,
    x: Array,
    extras: Sequence[Array],
    rows: TapTables[Array],
    blocks: Blocks[Array],
    lines: Lines[Value],
    *,
    how: Blending,
    way: across.Permuting | across.Folding,
    run: int,
    channel_step: int,
) -> None:
    """Emit (..., H, C, W) from (..., H, W * C), making lines `run` elements at a time.

    `channel_step` is 1 or -1 if the result's channels are interleaved.
    """
    (*grid, height, _, width), lanes = out.shape, way.pixels.lanes
    scratch = workspace(k, blocks.weights.dtype).with_strides(lines.pitch, 1)
    with k.parallel(*grid, block_count(height, lines.number)) as (*plane, band):
        top, count = block_range(band, lines.number, height)
        with k.loop(count) as i:
            if not (way.pixels.may_be_infinite or way.pixels.only_picks):
                _clear_margin(k, scratch.at(i), lines, lanes)
            _blend_rows(
                k, scratch.at(i), x.at(*plane), Window(k, rows, top + i, how.rows), lines, run
            )

        with k.loop(count) as i, k.loop(blocks.starts.shape[0]) as block:
            row, column = (*plane, top + i), lesser(block * lanes, width - lanes)
            sums = way.sums(k, scratch.at(i), blocks.starts.at(block), blocks.weights.at(block))
            results = [how.finish(x, extras, (*row, c, column)) for c, x in enumerate(sums)]
            _store(out.at(*row).starting_at(0, column), results, channel_step)


def _clear_margin(k: Builder, line: Array, lines: Lines[Value], lanes: int) -> None:
    zeros = constant(0, value_type(line.dtype).vector(lanes))
    with k.loop(lines.pitch, start=lines.length, step=lanes) as start:
        line.store(lesser(start, lines.pitch - lanes), zeros)


def _blend_rows(
    k: Builder, line: Array, old: Array, down: Window, lines: Lines[Value], run: int
) -> None:
    with k.loop(lines.length, step=run) as start:
        first = lesser(start, lines.length - run)
        part = old.starting_at(0, first)
        if down.weights.dtype != line.dtype:
            total = fixed_point.blend_rows(k, part, down, lines.shift, run)
        else:
            total = down.sum(lambda i: part.at(i).load(0, run), run)
        line.store(first, widened(total, value_type(line.dtype)))


def _store(out: Array, channels: Sequence[Value], channel_step: int) -> None:
    """Emit the stores of a vector for each channel, to (C, W)."""
    if not channel_step:
        for c, channel in enumerate(channels):
            out.store((c, 0), channel)
        return
    count, lanes = len(channels), channels[0].lanes
    in_turn = [c * lanes + lane for lane in range(lanes) for c in range(count)[::channel_step]]
    lowest = out.advanced(0 if channel_step == 1 else 1 - count).with_strides(1)
    lowest.store(0, shuffle([join(channels)], in_turn))
