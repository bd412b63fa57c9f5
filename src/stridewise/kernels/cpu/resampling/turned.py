"""The first pass over bytes whose overshoot is clipped. It goes across, with a row in each lane.

A strip of rows is turned into vectors that each hold two neighbours of one channel. No lanes are
then wasted on a window's ends, and no sum has to be gathered from several lanes.
"""

from collections.abc import Sequence

import numpy as np

from stridewise.core import dtypes
from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.target import Target
from stridewise.ir.values import I32, U16, Value, greater, join, lesser, shuffle
from stridewise.kernels.cpu.relayout import transpose_groups
from stridewise.kernels.cpu.resampling import fixed_point
from stridewise.kernels.cpu.resampling.fixed_point import GROUP, dot_pairs, recast
from stridewise.kernels.cpu.resampling.lines import ResampleLines
from stridewise.kernels.resampling import Clipping
from stridewise.plans.plan import Plan

_LOAD_BYTES = 4 * GROUP


def suits(op: ResampleLines, target: Target) -> bool:
    """Whether it is such a pass, with rows enough for a vector."""
    is_such = op.epilogue.function == Clipping(dtypes.uint8) and op.rows.only_picks
    (*_, height, _, channels), (*_, step, channel_step) = op.out.shape, op.out.strides
    is_dense = step == channels and abs(channel_step) <= 1
    # Windows that are short enough for float32 are also short enough for the workspace.
    fits = height >= target.lanes(dtypes.int32) and op.sum_dtype(target) == dtypes.float32
    return is_such and is_dense and fits and fixed_point.shift_for(op.columns) > 0


def launch_turned(plan: Plan, op: ResampleLines) -> None:
    """Launch it on tiles of columns, whose turned pixels take half of the first cache."""
    taps, (*_, old_width, channels) = op.columns, op.x.shape
    width, shift = len(taps), fixed_point.shift_for(taps)
    starts, is_odd = np.divmod(taps.first, 2)
    pairs = int((is_odd + taps.count).max() + 1) // 2
    room = plan.target.caches.first // 2 // (channels * plan.target.vector_bytes)
    tile = min(max((room - pairs) * 2 * width // old_width // GROUP, 1) * GROUP, width)
    lefts = np.arange(0, width, tile).clip(max=width - tile)
    covered = starts[lefts[:, None] + np.arange(tile)]
    plan.launch(
        resample_turned,
        *(op.out, op.x),
        plan.table(np.stack([lefts, covered.min(1), covered.max(1) + pairs], 1)),
        plan.table(starts),
        plan.table(fixed_point.in_pairs(taps.weights, shift, is_odd, pairs), dtypes.int32),
        *(tile, shift),
        work=op.out.size * pairs,
        channels=range(channels)[:: op.out.strides[-1] or 1],
    )


def resample_turned(
    k: Builder,
    out: Array,
    x: Array,
    tiles: Array,
    starts: Array,
    weights: Array,
    tile: Value,
    shift: Value,
    *,
    channels: range,
) -> None:
    """Emit (..., H, W, C), whose `channels` are in the order of memory.

    A line of `tiles` is the first new column, and the range of the pairs of old ones that it reads.
    """
    (*grid, height, _, _), lanes, count = out.shape, k.target.lanes(dtypes.int32), len(channels)
    turned = workspace(k, dtypes.int32).with_strides(count * lanes, lanes, 1)
    with k.parallel(*grid, block_count(height, lanes), tiles.shape[0]) as (*plane, strip, number):
        top = lesser(strip * lanes, height - lanes)
        left, first, stop = (tiles[number, field] for field in range(3))
        _turn(k, turned, x.at(*plane).starting_at(top), first, stop, count)
        with k.loop(tile, step=GROUP) as start:
            column = left + lesser(start, tile - GROUP)
            windows = [turned.starting_at(starts[column + i] - first) for i in range(GROUP)]
            totals = [[k.variable(0, I32.vector(lanes)) for _ in channels] for _ in windows]
            with k.loop(weights.shape[1]) as pair:
                for i, (window, pixel) in enumerate(zip(windows, totals, strict=True)):
                    factors = weights.at(column + i)[pair].spread(lanes)
                    for c, total in zip(channels, pixel, strict=True):
                        total.value += dot_pairs(window.at(pair).load((c, 0), lanes), factors)
            sums = [fixed_point.unscaled(total.value, shift) for pixel in totals for total in pixel]
            rows = out.at(*plane).starting_at(top, column, channels[0])
            _store_turned(rows.with_strides(rows.strides[0], 1), [*map(Clipping(x.dtype), sums)])


def _turn(k: Builder, turned: Array, old: Array, first: Value, stop: Value, channels: int) -> None:
    """Emit the copy of some pairs of pixels from (lanes, W, C) to (pairs, C, lanes)."""
    lanes, width, quads = k.target.lanes(dtypes.int32), old.shape[1], GROUP // channels
    rows = [old.at(row).with_strides(1) for row in range(lanes)]
    # Four pixels of a channel share a lane, with the first pair in the low bytes of its halves.
    picks = [
        (4 * q + i) * channels + c
        for q in range(quads)
        for c in range(channels)
        for i in (0, 2, 1, 3)
    ]
    picks += picks[: _LOAD_BYTES - len(picks)]
    readable = lesser(stop, (width * channels - _LOAD_BYTES) // (2 * channels))
    loads = block_count(greater(readable - first, 0), 2 * quads)
    with k.loop(loads) as load:
        at = (first + load * (2 * quads)) * (2 * channels)
        mixed = [join([row.load(at, _LOAD_BYTES) for row in rows[i::GROUP]]) for i in range(GROUP)]
        order = [start + pick for start in range(0, 4 * lanes, _LOAD_BYTES) for pick in picks]
        vectors = transpose_groups([recast(shuffle([x], order), I32) for x in mixed])
        near = turned.starting_at(load * (2 * quads))
        for i, vector in enumerate(vectors[: quads * channels]):
            (quad, c), words = divmod(i, channels), recast(vector, U16)
            near.store((2 * quad, c, 0), recast(words & 255, I32))
            near.store((2 * quad + 1, c, 0), recast(words >> 8, I32))
    # Near the end of a row, a whole load would overrun it.
    with k.loop(stop, start=first + loads * (2 * quads)) as pair, k.loop(lanes) as row:
        for c in range(channels):
            low, high = (old[row, lesser(2 * pair + i, width - 1), c].to(I32) for i in range(2))
            turned[pair - first, c, row] = low | high << 16


def _store_turned(rows: Array, columns: Sequence[Value]) -> None:
    """Emit the stores of adjacent columns, each of which has a row in each lane."""
    for start in range(0, len(columns), GROUP):
        for i, vector in enumerate(transpose_groups(list(columns[start : start + GROUP]))):
            for row in range(0, vector.lanes, GROUP):
                rows.store((row + i, start), shuffle([vector], range(row, row + GROUP)))
