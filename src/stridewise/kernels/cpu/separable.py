"""A convolution that is summed straight into the ring of the depthwise one that follows it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.target import Target
from stridewise.ir.values import Value, as_index, greater, lesser
from stridewise.kernels.cpu import ring
from stridewise.kernels.cpu.microkernel import Sums
from stridewise.kernels.cpu.panels import PanelProduct, Tile
from stridewise.kernels.cpu.ring import RingWindows
from stridewise.kernels.cpu.ring_kernel import (
    Band,
    Filler,
    Style,
    Windows,
    slide_windows,
    vectors_of,
)
from stridewise.plans.launches import Memory
from stridewise.plans.maps import Function
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation, Plan

_DEEPEST = 384  # a deeper product is better cut into blocks, and dwarfs the depthwise work
_NARROWEST = 4  # pixels; a tile is no taller than a row, and a lower one waits on its own sums
_MOST_POINTERS = 8  # to a tile's rows, each of which takes a register
_USUAL_BAND = 7  # rows
_MULTIPLY_ADDS_PER_WORK = 8


class Product(NamedTuple, Generic[Memory]):
    """The first convolution."""

    patches: Memory  # (N, H, W, [run,] depth)
    panels: Memory  # (panel, depth, column)
    extras: Sequence[Memory]  # of its epilogue, each (C,)


@dataclass(frozen=True)
class Separable(Operation):
    """`second`, whose images are never stored: they are the `epilogue` of `first`."""

    first: Product[Operand]
    epilogue: Function
    tile: Tile
    second: RingWindows

    @cached_property
    def reads(self) -> list[Operand]:
        """All that the two read, but for those images."""
        patches, panels, extras = self.first
        return [patches, panels, *extras, self.second.weights, *self.second.epilogue.extras]


def joined(first: PanelProduct, second: RingWindows, target: Target) -> Separable | None:
    """Return the one operation that does both, if the second reads just what the first writes."""
    if not (is_plain(first, target) and is_same_view(first.out.at(0), second.images)):
        return None
    (_, _, width, _), a, panels = second.images.shape, first.a.at(0), first.panels
    depth, (steps,) = merge_axes(a.shape[3:], a.strides[3:])
    tile = tile_for(second.images, first.tile, _MOST_POINTERS, target)
    extras = [*map(ring.by_channel, first.epilogue.extras)]
    if not (
        (tile.dot or a.dtype == second.images.dtype)
        and tile.lanes == second.weights.shape[-1]
        and tile.columns % second.sliding.group == 0
        and panels.shape[-2] <= _DEEPEST
        and len(depth) in (1, 2)
        and width >= _NARROWEST
        and all(len(x.shape) == 1 for x in extras)
    ):
        return None
    patches = a.view((*a.shape[:3], *depth), (*a.strides[:3], *steps))
    product = Product(patches, panels.at(0), extras)
    return Separable(second.out, product, first.epilogue.function, tile, second)


def is_plain(op: PanelProduct, target: Target) -> bool:
    """Whether it has no masks, and one set of packed panels that vectors can multiply."""
    is_packed = op.panels.shape[:-3] == (1,) and op.panels.strides[-2] == op.tile.columns
    return is_packed and not op.masks and (op.tile.dot in target.dots or not op.tile.in_matrices)


def tile_for(images: Operand, tile: Tile, most_rows: int, target: Target) -> Tile:
    """Return the tile of vectors, with the same columns, that best covers a band of some images."""
    _, height, width, _ = images.shape
    pixels, sums = min(height, _USUAL_BAND) * width, target.vector_registers * 3 // 4
    heights = range(1, min(width, most_rows, sums // tile.vectors) + 1)
    # Loading a panel's vectors costs about as much as one more pixel.
    rows = min(heights, key=lambda n: ceil_div(pixels, n) * (n + 1))
    return Tile(rows, tile.vectors, tile.lanes, tile.dot)


def is_same_view(a: Operand, b: Operand) -> bool:
    """Whether they are equal, but for the strides of axes of size 1."""
    if a._replace(strides=b.strides) != b:
        return False
    return all(n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides, strict=True))


def separable(
    k: Builder,
    windows: Windows[Array, Value],
    first: Product[Array],
    places: Array,
    *,
    style: Style,
    tile: Tile,
    epilogue: Function,
) -> None:
    """Emit it."""
    slide_windows(k, windows, style, filler(k, windows, first, places, style, tile, epilogue))


def filler(
    k: Builder,
    windows: Windows[Array, Value],
    first: Product[Array],
    places: Array,
    style: Style,
    tile: Tile,
    epilogue: Function,
) -> Filler:
    """Return what sums the first convolution into the ring."""
    (_, _, width, *runs, length), (_, depth, panel_width) = first.patches.shape, first.panels.shape
    lanes = range(0, tile.columns, tile.lanes)

    def begin(band: Band) -> Callable[[Value], None]:
        patches, left = first.patches.at(band.image, band.top), band.first_channel
        panel = first.panels.at(left // panel_width).starting_at(0, left % panel_width)
        count, filled = band.rows * width, k.variable(0)
        # Each tile fetches its share of the next panel.
        share = block_count(panel_width * tile.rows, greater(count, 1))
        upcoming = first.panels.at(left // panel_width + 1).with_strides(share)
        extras = [
            [vector.load(x.starting_at(vector.first)) for x in first.extras]
            for vector in vectors_of(band, windows.out.shape[3], style)
        ]

        def sum_tile(pixel: Value) -> None:
            sums, offsets = (
                Sums(k, patches.dtype, tile),
                places.with_strides(2, 1).starting_at(pixel),
            )
            starts = [patches.advanced(offsets[i, 0]) for i in range(tile.rows)]
            with k.loop(runs[0]) if runs else nullcontext(as_index(0)) as run:
                sums.add_products(
                    [x.at(0, run) if runs else x.at(0) for x in starts],
                    panel.starting_at(run * length),
                    length,
                    upcoming.starting_at(pixel // tile.rows * depth + run * length),
                    is_near=True,
                )
            for i, totals in enumerate(sums.values):
                line = band.ring.advanced(offsets[i, 1]).at(0, 0)
                for lane, total, loaded in zip(lanes, totals, extras, strict=True):
                    line.store(lane, epilogue(total, *loaded))

        def fill(rows: Value) -> None:
            with k.loop(rows * width, start=filled.value, step=tile.rows) as pixel:
                sum_tile(lesser(pixel, count - tile.rows))  # the last steps back to fit
                filled.value = pixel + tile.rows

        return fill

    return begin


def launch_separable(plan: Plan, op: Separable) -> None:
    """Launch it."""
    windows, style = ring.arrange(plan.target, op.second, op.tile.columns, op.first.patches)
    plan.launch(
        separable,
        *(windows, op.first, plan.table(places_of(op, windows))),
        work=work_of(op),
        style=style,
        tile=op.tile,
        epilogue=op.epilogue,
    )


def places_of(op: Separable, windows: Windows[Operand, int]) -> NDArray:
    """Return two offsets for each pixel of a band: in its patches, and in its ring."""
    (_, height, width, _), sliding = op.second.images.shape, op.second.sliding
    rows = min((windows.band - 1) * sliding.row_stride + sliding.height, height)
    y, x = np.indices((rows, width))
    in_patches = y * op.first.patches.strides[1] + x * op.first.patches.strides[2]
    in_ring = y % sliding.ring_rows * windows.pitch + x * op.tile.columns
    return np.stack([in_patches, in_ring], axis=-1)


def work_of(op: Separable) -> int:
    """Return what its sums cost, in elements."""
    multiply_adds = op.first.patches.size * op.out.shape[3]
    return multiply_adds // _MULTIPLY_ADDS_PER_WORK + ring.work_of(op.second)
