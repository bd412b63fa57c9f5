"""A convolution and the depthwise one that follows it, with the images between kept in cache.

A task is a few channels of a band of rows. It sums the first convolution's pixels into a ring of
padded rows, just ahead of the windows that read them.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np

from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, as_index, constant, greater, lesser, select
from stridewise.kernels.convolution import Depthwise
from stridewise.kernels.cpu.depthwise import WIDEST_UNROLLED, slide
from stridewise.kernels.cpu.microkernel import Sums
from stridewise.kernels.products import PanelProduct, Tile
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import Epilogue, Function
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation, Plan

_PIXELS = range(4, 9)  # summed side by side: fewer wait on each other, and more spill
_DEEPEST = 384  # a deeper product is better cut into blocks, and dwarfs the depthwise work
_CACHE_SHARE = 2  # a band of the input, and the ring, each get this part of the second level
_ENOUGH_TASKS = 16
_HALO_SHARE = 16  # bands are made for more tasks while this part of their rows is summed twice
_MULTIPLY_ADDS_PER_WORK = 8


class Stage(NamedTuple, Generic[Memory]):
    """What one of the two convolutions needs, besides its images."""

    weights: Memory  # (panel, depth, column) for the first, and (KH, KW, C) for the second
    extras: Sequence[Memory]  # of its epilogue, each (C,)


class Sliding(NamedTuple):
    """The depthwise windows."""

    height: int
    width: int
    row_stride: int
    column_stride: int

    @property
    def ring_rows(self) -> int:
        """A window's rows, and one for a tile that runs over. A row of zeros follows them."""
        return self.height + 1


class Bands(NamedTuple, Generic[Size]):
    """How the images between the two convolutions are held."""

    rows: Size  # of the result, in a band
    top: Size  # of padding
    pitch: Size  # the elements in a row of the ring


@dataclass(frozen=True)
class Separable(Operation):
    """`out` (N, OH, OW, C) from `patches` (N, H, W, [run,] depth), by way of (N, H, W, C)."""

    patches: Operand
    stages: tuple[Stage[Operand], Stage[Operand]]
    epilogues: tuple[Function, Function]
    corner: tuple[int, int]  # the padding above, and to the left
    sliding: Sliding
    tile: Tile


def joined(first: PanelProduct, second: Depthwise, target: Target) -> Separable | None:
    """Return the one operation that does both, if the second reads just what the first writes."""
    if not second.sliding or first.masks or len(first.out.shape) != 5 or first.out.shape[0] != 1:
        return None
    (source, (rows, columns, _, _)), between = second.sliding, first.out.at(0)
    top, bottom, left, right = source.bounds
    depth, (steps,) = merge_axes(first.a.shape[4:], first.a.strides[4:])
    (_, _, width, channels), real = between.shape, between.dtype
    # Half a wide tile keeps the ring small, and leaves registers for the epilogue.
    vectors = first.tile.vectors // 2 if first.tile.vectors > 3 else first.tile.vectors
    tile = first.tile._replace(rows=min(first.tile.rows, width), vectors=vectors)
    ring = (rows.size + 2) * source.pixels.shape[2] * tile.columns * real.itemsize
    extras = [_by_channel(x.epilogue) for x in (first, second)]
    if not (
        source.pixels.sliced(1, top, bottom).sliced(2, left, right) == between
        and first.a.dtype == first.panels.dtype == real
        and real.kind == "f"
        and first.panels.shape[:-3] == (1,)
        and first.panels.strides[-2] == first.tile.columns
        and first.panels.shape[-2] <= _DEEPEST
        and len(depth) in (1, 2)
        and channels % tile.lanes == 0
        and second.out.shape[3] == rows.dilation == columns.dilation == 1
        and max(rows.size, columns.size) <= WIDEST_UNROLLED
        and min(width, second.out.shape[2]) >= _PIXELS.start
        and ring <= target.caches.second // _CACHE_SHARE
        and [*map(len, extras)] == [len(x.epilogue.extras) for x in (first, second)]
    ):
        return None
    a = first.a.at(0)
    return Separable(
        out=second.out.without([3]),
        patches=a.view((*a.shape[:3], *depth), (*a.strides[:3], *steps)),
        stages=(Stage(first.panels.at(0), extras[0]), Stage(second.weights.at(0), extras[1])),
        epilogues=(first.epilogue.function, second.epilogue.function),
        corner=(top, left),
        sliding=Sliding(rows.size, columns.size, rows.stride, columns.stride),
        tile=tile,
    )


def _by_channel(epilogue: Epilogue) -> list[Operand]:
    """Return those extras that are the same for all pixels."""
    return [x.permuted(-1) for x in epilogue.extras if x.footprint == x.permuted(-1).footprint]


def separable(
    k: Builder,
    out: Array,
    patches: Array,
    stages: tuple[Stage[Array], Stage[Array]],
    places: Array,
    bands: Bands[Value],
    *,
    tile: Tile,
    pixels: int,
    sliding: Sliding,
    epilogues: tuple[Function, Function],
) -> None:
    """Emit it. `places` has two offsets for each pixel of a band: in `patches`, and in the ring."""
    (batch, out_height, out_width, channels), (_, height, width, *_) = out.shape, patches.shape
    (first, second), lanes = stages, tile.lanes
    ring = workspace(k, patches.dtype).with_strides(bands.pitch, tile.columns, 1)
    grid = batch, block_count(out_height, bands.rows), block_count(channels, tile.columns)

    def top_of(y: Value) -> Value:
        return y * sliding.row_stride - bands.top

    def pixels_for(y: Value) -> Value:
        return (lesser(top_of(y) + sliding.height, height) - first_row) * width

    with k.parallel(*grid) as (n, band, part):
        top, rows = block_range(band, bands.rows, out_height)
        left, columns = block_range(part, tile.columns, channels)
        first_row = greater(top_of(top), 0)
        count, summed = pixels_for(top + rows - 1), k.variable(0)
        product = _Product(k, patches.at(n).starting_at(first_row), first, left, count, tile)
        with k.loop((sliding.ring_rows + 1) * bands.pitch, step=lanes) as i:
            ring.store((0, 0, i), constant(0, value_type(ring.dtype).vector(lanes)))

        with k.loop(top + rows, start=top) as y:
            with k.loop(out_width) as x:
                out.at(n, y, x).prefetch_lanes(left, tile.columns)
            with k.loop(pixels_for(y), start=summed.value, step=tile.rows) as pixel:
                # The last tile steps back to fit.
                product.store(ring, places, lesser(pixel, count - tile.rows), epilogues[0])
                summed.value = pixel + tile.rows

            lines = []
            for row in (top_of(y) + i for i in range(sliding.height)):
                is_real, held = (row >= 0) & (row < height), (row - first_row) % sliding.ring_rows
                lines.append(ring.at(select(is_real, held, sliding.ring_rows)))
            with k.loop(columns, step=lanes) as lane, k.loop(out_width, step=pixels) as x:
                x, channel = lesser(x, out_width - pixels), left + lane
                totals = [
                    k.variable(0, value_type(ring.dtype).vector(lanes)) for _ in range(pixels)
                ]
                for tap, line in enumerate(lines):
                    line = line.starting_at(x * sliding.column_stride, lane)
                    factors = second.weights.at(tap).starting_at(0, channel)
                    slide(totals, line, factors, lanes, sliding.width, sliding.column_stride)
                loaded = [extra.load(channel, lanes) for extra in second.extras]
                for step, total in enumerate(totals):
                    out.store((n, y, x + step, channel), epilogues[1](total.value, *loaded))


class _Product:
    """The first convolution, for a task's channels from `left` on, and its `count` pixels."""

    def __init__(
        self, k: Builder, patches: Array, stage: Stage[Array], left: Value, count: Value, tile: Tile
    ) -> None:
        self._k, self._patches, self._tile = k, patches, tile
        panels, self._lanes = stage.weights, range(0, tile.columns, tile.lanes)
        (_, self._depth, width), index = panels.shape, left // panels.shape[2]
        self._panel = panels.at(index).starting_at(0, left % width)
        # Each tile fetches its share of the next panel.
        self._upcoming = panels.at(index + 1).with_strides(block_count(width * tile.rows, count))
        # Vectors past the last channel repeat the last one's extras, and are never read.
        self._extras = [
            [x.load(lesser(left + lane, x.shape[0] - tile.lanes), tile.lanes) for x in stage.extras]
            for lane in self._lanes
        ]

    def store(self, ring: Array, places: Array, pixel: Value, epilogue: Function) -> None:
        """Emit the tile that starts at a pixel."""
        k, patches, tile = self._k, self._patches, self._tile
        sums, (*runs, length) = Sums(k, patches.dtype, tile), patches.shape[2:]
        places = places.with_strides(2, 1).starting_at(pixel)
        starts = [patches.advanced(places[i, 0]) for i in range(tile.rows)]
        with k.loop(runs[0]) if runs else nullcontext(as_index(0)) as run:
            sums.add_products(
                [x.at(0, 0, *[run] * len(runs)) for x in starts],
                self._panel.starting_at(run * length),
                length,
                self._upcoming.starting_at(pixel // tile.rows * self._depth + run * length),
            )
        for i, totals in enumerate(sums.values):
            line = ring.advanced(places[i, 1]).at(0, 0)
            for lane, total, extras in zip(self._lanes, totals, self._extras, strict=True):
                line.store(lane, epilogue(total, *extras))


def launch_separable(plan: Plan, op: Separable) -> None:
    """Launch it."""
    (_, height, width, *_), out_width = op.patches.shape, op.out.shape[2]
    (top, left), sliding, rows = op.corner, op.sliding, _choose_band(plan.target, op)
    padded = max(left + width, (out_width - 1) * sliding.column_stride + sliding.width)
    y, x = np.indices((min((rows - 1) * sliding.row_stride + sliding.height, height), width))
    in_patches = y * op.patches.strides[1] + x * op.patches.strides[2]
    in_ring = (y % sliding.ring_rows * padded + left + x) * op.tile.columns
    multiply_adds = op.patches.size * op.out.shape[3] + op.out.size * sliding.height * sliding.width
    plan.launch(
        separable,
        *(op.out, op.patches, op.stages),
        plan.table(np.stack([in_patches, in_ring], axis=-1)),
        Bands(rows, top, padded * op.tile.columns),
        work=multiply_adds // _MULTIPLY_ADDS_PER_WORK,
        tile=op.tile,
        # Each group of pixels costs about one more, to load its weights and its edge.
        pixels=min(
            (n for n in _PIXELS if n <= out_width), key=lambda n: ceil_div(out_width, n) * (n + 1)
        ),
        sliding=sliding,
        epilogues=op.epilogues,
    )


def _choose_band(target: Target, op: Separable) -> int:
    """Return how many rows of the result make a band, whose input all its tasks find in cache."""
    (batch, height, _, channels), sliding = op.out.shape, op.sliding
    row_bytes = abs(op.patches.strides[1]) * op.patches.dtype.itemsize * sliding.row_stride
    for_cache = ceil_div(height * row_bytes, target.caches.second // _CACHE_SHARE)
    for_threads = ceil_div(_ENOUGH_TASKS, batch * ceil_div(channels, op.tile.columns))
    halo = max(sliding.height - sliding.row_stride, 1)
    affordable = 1 + height * sliding.row_stride // (halo * _HALO_SHARE)
    return ceil_div(height, min(max(for_cache, for_threads), affordable))
