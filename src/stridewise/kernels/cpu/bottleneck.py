"""A separable block together with the pointwise convolution that follows it.

A task takes a band of rows through all three. So the wide images between them stay in one thread's
cache, and only narrow ones pass from core to core.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple

from stridewise.core.dtypes import DType
from stridewise.core.strides import dense_strides
from stridewise.ir.arrays import WORKSPACE_BYTES, Array, local_array, workspace
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, as_index, lesser
from stridewise.kernels.cpu import ring, separable
from stridewise.kernels.cpu.blocking import Results
from stridewise.kernels.cpu.microkernel import Sums
from stridewise.kernels.cpu.panels import PanelProduct, Tile
from stridewise.kernels.cpu.ring_kernel import (
    Style,
    Windows,
    padded_ring,
    slide_down,
)
from stridewise.kernels.cpu.separable import Product, Separable
from stridewise.plans.launches import Memory
from stridewise.plans.maps import Function
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation, Plan

_BAND_START = WORKSPACE_BYTES // 2  # the ring lies before it
_DEEPEST = 1024  # in one chain of additions
_MOST_PRODUCTS = 256  # for each wide value; more hide its traffic, and make repeated rows dear
_TALLEST = 12  # pixels in a tile
_CACHE_SHARE = 2  # of the second level, for a band's wide images


class Last(NamedTuple, Generic[Memory]):
    """The last convolution."""

    panels: Memory  # (panel, depth, column)
    extras: Sequence[Memory]  # of its epilogue, each (O,) or (N, H, W, O)


class Projecting(NamedTuple):
    """What is compiled into it."""

    channels: int  # of the images that it reads, which makes all their offsets constants
    stored: DType  # those images'
    words: DType  # as which it reads them
    tile: Tile
    epilogue: Function


@dataclass(frozen=True)
class Bottleneck(Operation):
    """`out` (N, H, W, O) from the result of `block`, which is never stored."""

    block: Separable
    last: Last[Operand]
    how: Projecting

    @cached_property
    def reads(self) -> list[Operand]:
        """All that the three read, but for the images between them."""
        return [*self.block.reads, self.last.panels, *self.last.extras]


def joined(block: Separable, last: PanelProduct, target: Target) -> Bottleneck | None:
    """Return the one operation that does both, if `last` is pointwise on just that result."""
    if not (separable.is_plain(last, target) and _reads_pixels(last.a.at(0), block.out)):
        return None
    (_, height, width, channels), out = block.out.shape, last.out.at(0)
    extras = [ring.by_channel(x.at(0)) for x in last.epilogue.extras]
    by_pixel = [x for x in (out, *extras) if len(x.shape) > 1]
    if not (
        last.panels.shape[-2] <= _DEEPEST
        and _most_rows(block, target) > 0
        and all(height == 1 or x.strides[1] == width * x.strides[2] for x in by_pixel)
        # Every thread reads all the weights, so there should be fewer of them than of the images.
        and block.first.panels.shape[-2] + out.shape[3] <= min(height * width, _MOST_PRODUCTS)
    ):
        return None
    tile = separable.tile_for(block.out, last.tile, _TALLEST, target)
    how = Projecting(channels, block.out.dtype, last.a.dtype, tile, last.epilogue.function)
    return Bottleneck(out, block, Last(last.panels.at(0), extras), how)


def _reads_pixels(a: Operand, images: Operand) -> bool:
    """Whether each row of `a`, which may be of words, is one pixel of some dense images."""
    group = a.dtype.itemsize // images.dtype.itemsize
    if len(a.shape) != 6 or a.shape[3:5] != (1, 1) or a.shape[5] * group != images.shape[3]:
        return False
    strides = (*(stride * group for stride in a.strides[:3]), a.strides[5])
    pixels = a.view((*a.shape[:3], images.shape[3]), strides)._replace(dtype=images.dtype)
    dense = images.view(images.shape, dense_strides(images.shape))
    return all(separable.is_same_view(x, dense) for x in (pixels, images))


def _most_rows(block: Separable, target: Target) -> int:
    _, _, width, channels = block.out.shape
    return target.caches.second // _CACHE_SHARE // (width * channels * block.out.dtype.itemsize)


def bottleneck(
    k: Builder,
    windows: Windows[Array, Value],
    first: Product[Array],
    places: Array,
    last: Last[Array],
    *,
    style: Style,
    tile: Tile,
    epilogue: Function,
    how: Projecting,
) -> None:
    """Emit it, into the `out` of `windows`. Their `band` is the most rows at a time."""
    out, (batch, height, width, _) = windows.out, windows.out.shape
    band = workspace(k, how.stored).advanced(_BAND_START // how.stored.itemsize)
    shape = batch, height, width, as_index(how.channels)
    band = replace(band, shape=shape, strides=(0, width * how.channels, how.channels, 1))
    padded = padded_ring(k, windows, style)
    with k.shares(batch * height) as (start, stop):
        row = k.variable(start)
        with k.forever():
            k.leave_if(row.value >= stop)
            n, top = row.value // height, row.value % height
            left = lesser(stop - row.value, height - top)
            count = block_count(left, block_count(left, windows.band))
            inner = windows._replace(out=band.starting_at(0, -top))
            fill = separable.filler(k, inner, first, places, style, tile, epilogue)
            with k.loop(how.channels, step=style.channels) as channel:
                slide_down(k, inner, style, fill, padded, (n, top, count, channel))
            _project(k, _Pixels(n, top), out, band, count * width, last, how)
            row.value += count


class _Pixels(NamedTuple):
    """A band's pixels, which are evenly spaced in every array."""

    image: Value
    top: Value

    def line(self, array: Array, row: Value) -> Array:
        return array.at(self.image, self.top, row) if len(array.shape) > 1 else array


def _project(
    k: Builder,
    pixels: _Pixels,
    out: Array,
    band: Array,
    count: Value,
    last: Last[Array],
    how: Projecting,
) -> None:
    """Emit the last convolution of a band that has so many pixels."""
    tile, depth = how.tile, how.channels * how.stored.itemsize // how.words.itemsize
    words, total = replace(band, dtype=how.words), tile.dot.sums if tile.dot else how.words
    scratch = local_array(k, total, tile.rows, tile.columns)
    results = Results(k, pixels, out, last.extras, tile, value_type(total), how.epilogue)
    with k.loop(count, step=tile.rows) as new, k.loop(out.shape[3], step=tile.columns) as column:
        first = lesser(new, count - tile.rows)  # the last tile steps back to fit
        lines = words.with_strides(depth, 1).starting_at(first)
        with k.loop(tile.rows) as i:
            for x in (out, *last.extras):
                if len(x.shape) > 1:
                    pixels.line(x, first + i).prefetch_lanes(column, tile.columns)
        sums, panel = Sums(k, how.words, tile), last.panels.at(column // tile.columns)
        sums.add_products([lines.at(i) for i in range(tile.rows)], panel, as_index(depth))
        sums.store(scratch)
        results.store(scratch, first, as_index(tile.rows), column)


def launch_bottleneck(plan: Plan, op: Bottleneck) -> None:
    """Launch it."""
    block, batch = op.block, op.out.shape[0]
    windows, style = ring.arrange(
        plan.target, block.second, block.tile.columns, block.first.patches
    )
    windows = windows._replace(out=op.out, band=_most_rows(block, plan.target))
    plan.launch(
        bottleneck,
        *(windows, block.first, plan.table(separable.places_of(block, windows)), op.last),
        work=separable.work_of(block),
        style=style,
        tile=block.tile,
        epilogue=block.epilogue,
        how=op.how,
    )
    plan.limit_chunks(batch * (1 + ring.cheap_cuts(block.second)))
