"""The convolution itself. A task takes a block of tiles through all three stages, in cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stridewise.core.dtypes import float32
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import cast
from stridewise.ir.values import F32, Value, as_index, lesser, multiply_add, select
from stridewise.kernels.contraction import pack_panels
from stridewise.kernels.elementwise import Function
from stridewise.kernels.epilogue import WithEpilogue, biased
from stridewise.kernels.images import Padded
from stridewise.kernels.microkernel import Sums, Tile, choose_tile
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.winograd.costs import forward_blocks, tile_count
from stridewise.kernels.winograd.matrices import WINDOW, transforms
from stridewise.kernels.winograd.squares import (
    STAGGER,
    Images,
    Lines,
    Tiling,
    clear,
    is_spoilt,
    squares,
    transform,
)

_WEIGHTS_AT_ONCE = 128


def winograd(
    k: Builder,
    out: Array,
    pixels: Array,
    bounds: Sequence[Value],
    zeros: Array,
    panels: Array,
    weight: Array,
    extras: Sequence[Array],
    block_tiles: Value,
    task_columns: Value,
    block_columns: Value,
    *,
    side: int,
    tile: Tile,
    epilogue: Function,
) -> None:
    """Emit `out` (N, OH, OW, O) from `weight` (3, 3, C, O) and its (place, panel, C, column)."""
    _, height, width, columns = out.shape
    channels, span, matrices = pixels.shape[3], side + WINDOW - 1, transforms(side)
    images, tiling = Images(pixels, bounds, zeros), Tiling(out, side)
    inputs = squares(workspace(k, float32), span, channels)
    results = squares(inputs.at(block_tiles), span, block_columns)

    grid = block_count(columns, task_columns), block_count(tiling.count, block_tiles)
    with k.parallel(*grid) as (task_column, block):
        first, count = block_range(block, block_tiles, tiling.count)
        with k.loop(count) as t:
            source = images.square(tiling.corner(first + t))
            transform(k, matrices.pixels, source, inputs.at(t), channels)

        start, length = block_range(task_column, task_columns, columns)
        with k.loop(start + length, start=start, step=block_columns) as left:
            outputs = lesser(start + length - left, block_columns)
            _multiply_places(
                k,
                results,
                inputs,
                panels.starting_at(0, left // tile.columns),
                count,
                outputs,
                tile,
            )

            with k.loop(count) as t:
                (n, y, x), square = tiling.corner(first + t), results.at(t)
                transform(k, matrices.results, square.at, square, outputs)
                with k.when(is_spoilt(k, square, side, outputs)):
                    own_weight = weight.starting_at(0, 0, 0, left)
                    _convolve_directly(
                        k, square, images.square((n, y, x)), own_weight, side, outputs
                    )
                with k.loop(lesser(height - y, side)) as i, k.loop(lesser(width - x, side)) as j:
                    for column, lanes in k.strips(outputs, tile.lanes):
                        at = (n, y + i, x + j, left + column)
                        loaded = [extra.load(at, lanes) for extra in extras]
                        out.store(at, epilogue(square.load((i, j, column), lanes), *loaded))


def _multiply_places(
    k: Builder,
    results: Array,
    inputs: Array,
    panels: Array,
    tiles: Value,
    outputs: Value,
    tile: Tile,
) -> None:
    """Emit `results[:, place] = inputs[:, place] @ panels[place]` for each place of a square."""
    places, _, channels, _ = panels.shape
    inputs, results = (x.with_strides(x.strides[0], *x.strides[2:]) for x in (inputs, results))
    # Each tile of rows fetches its share of the next panel.
    share = block_count(as_index(tile.columns), block_count(tiles, tile.rows))
    with k.loop(places) as place, k.loop(outputs, step=tile.columns) as column:
        panel, wraps = column // tile.columns, column + tile.columns >= outputs
        following = panels.at(select(wraps, place + 1, place), select(wraps, 0, panel + 1))
        for t, rows in k.strips(tiles, *range(tile.rows, 1, -2)):
            sums = Sums(k, float32, tile._replace(rows=rows))
            sums.add_products(
                [inputs.at(t + row, place) for row in range(rows)],
                panels.at(place, panel),
                channels,
                following.advanced(t // tile.rows * channels * share).with_strides(share),
            )
            sums.store(results.starting_at(t, place, column).with_strides(results.strides[0], 1))


def _convolve_directly(
    k: Builder, square: Array, pixels: Lines, weight: Array, side: int, outputs: Value
) -> None:
    """Emit a tile by the plain sum, in which what is not finite reaches only its own windows."""
    clear(k, square, side, outputs)
    with k.loop(WINDOW) as down, k.loop(WINDOW) as across, k.loop(weight.shape[2]) as channel:
        for column, lanes in k.strips(outputs, k.target.lanes(float32)):
            factor = cast(weight.load((down, across, channel, column), lanes), F32)
            with k.loop(side) as i, k.loop(side) as j:
                pixel, at = pixels(i + down, j + across)[channel], (i, j, column)
                square.store(at, multiply_add(factor, pixel, square.load(at, lanes)))


def transform_weights(k: Builder, out: Array, windows: Array, *, side: int) -> None:
    """Emit (panel, row, column, elements) from windows (panel, 3, 3, elements)."""
    panels, _, _, elements = out.shape
    with k.parallel(panels, block_count(elements, _WEIGHTS_AT_ONCE)) as (panel, block):
        start, width = block_range(block, _WEIGHTS_AT_ONCE, elements)
        source, square = (x.at(panel).starting_at(0, 0, start) for x in (windows, out))
        transform(k, transforms(side).window, source.at, square, width)


@dataclass(frozen=True)
class Winograd(WithEpilogue):
    """A convolution whose weight is transformed already. `weight` serves what is not finite."""

    source: Padded
    panels: Operand
    weight: Operand
    side: int
    tile: Tile

    @property
    def reads(self) -> Sequence[Operand]:
        """The operands that it reads."""
        return self.source.pixels, self.panels, self.weight, *self.epilogue.extras

    def lower(self, plan: Plan) -> None:
        """Add the one launch."""
        (places, _, channels, _), outputs = self.panels.shape, self.out.shape[3]
        tiles = tile_count(self.out.shape, self.side)
        plan.launch(
            winograd,
            *(self.out, self.source.pixels, self.source.bounds),
            plan.table(np.zeros(channels), float32),
            *(self.panels, self.weight, self.epilogue.extras),
            *forward_blocks(self.tile, places, tiles, channels, outputs),
            work=tiles * places * channels * outputs // 8,
            side=self.side,
            tile=self.tile,
            epilogue=self.epilogue.function,
        )


def plan_winograd(
    plan: Plan, out: Operand, source: Padded, weight: Operand, bias: Operand | None, side: int
) -> None:
    """Plan `out` (N, OH, OW, O) with a weight (O, C, 3, 3), in tiles of `side` x `side`."""
    by_tap, (outputs, channels), span = (
        weight.permuted(2, 3, 1, 0),
        weight.shape[:2],
        side + WINDOW - 1,
    )
    tile = choose_tile(plan.target, float32, outputs)
    shape = (span * span, ceil_div(outputs, tile.columns), channels, tile.columns)
    panel = channels * tile.columns
    place = shape[1] * panel + _WEIGHTS_AT_ONCE + STAGGER

    def fill(plan: Plan, memory: Operand, by_tap: Operand) -> None:
        packed = plan.temporary(float32, (shape[1], WINDOW * WINDOW * channels, tile.columns))
        pack_panels(plan, packed, by_tap, batch_rank=0)
        plan.launch(
            transform_weights,
            memory.view((shape[1], span, span, panel), (panel, span * place, place, 1)),
            packed.view(
                (shape[1], WINDOW, WINDOW, panel), (WINDOW**2 * panel, WINDOW * panel, panel, 1)
            ),
            work=memory.size,
            side=side,
        )

    memory = plan.derived(float32, (span * span * place,), fill, by_tap)
    panels = memory.view(shape, (place, panel, tile.columns, 1))
    plan.add(Winograd(out, biased(bias, out), source, panels, by_tap, side, tile))
