"""The convolution itself. A task takes a block of tiles through all three stages, in cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stridewise.core.dtypes import float32
from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.values import Value, as_index, lesser, select
from stridewise.kernels.elementwise import Function
from stridewise.kernels.epilogue import WithEpilogue, biased
from stridewise.kernels.images import Padded
from stridewise.kernels.microkernel import Sums, Tile, choose_tile
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.winograd import trust
from stridewise.kernels.winograd.costs import forward_blocks, tile_count
from stridewise.kernels.winograd.doubts import Doubts
from stridewise.kernels.winograd.matrices import WINDOW, transforms
from stridewise.kernels.winograd.squares import (
    Images,
    Tiling,
    squares,
    transform,
)
from stridewise.kernels.winograd.trust import CHAIN
from stridewise.kernels.winograd.weights import Weights, pack_weights


def winograd(
    k: Builder,
    out: Array,
    pixels: Array,
    bounds: Sequence[Value],
    zeros: Array,
    panels: Array,
    filters: Array,
    extras: Sequence[Array],
    block_tiles: Value,
    task_columns: Value,
    block_columns: Value,
    *,
    side: int,
    tile: Tile,
    channel_lanes: int,
    epilogue: Function,
) -> None:
    """Emit `out` (N, OH, OW, O) from the two parts of `Weights`."""
    columns = out.shape[3]
    channels, span, matrices = pixels.shape[3], side + WINDOW - 1, transforms(side)
    images, tiling = Images(pixels, bounds, zeros), Tiling(out, side)
    inputs = squares(workspace(k, float32), span, channels)
    results = squares(inputs.at(block_tiles), span, block_columns)

    grid = block_count(columns, task_columns), block_count(tiling.count, block_tiles)
    with k.parallel(*grid) as (task_column, block):
        first, count = block_range(block, block_tiles, tiling.count)
        with k.loop(count) as t:
            corner, square = tiling.corner(first + t), inputs.at(t)
            source = images.square(corner)
            transform(k, matrices.pixels, source, square, channels)
            trust.measure_pixels(
                k, source, square, side, tiling.extent(corner), channels, channel_lanes
            )

        start, length = block_range(task_column, task_columns, columns)
        with k.loop(start + length, start=start, step=block_columns) as left:
            outputs = lesser(start + length - left, block_columns)
            padded = block_count(outputs, tile.columns) * tile.columns  # by filters of zeros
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
                corner, square = tiling.corner(first + t), results.at(t)
                (n, y, x), extent = corner, tiling.extent(corner)
                trust.set_thresholds(k, square, side, channels, padded, tile.lanes)
                transform(k, matrices.results, square.at, square, padded)
                with k.loop(outputs, step=tile.columns) as column:
                    own = square.starting_at(0, 0, column)
                    panel = filters.at((left + column) // tile.columns)
                    Doubts(k, own, images.square(corner), panel, side, tile).settle(extent)
                with k.loop(extent[0]) as i, k.loop(extent[1]) as j:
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
        with k.loop(channels, step=CHAIN) as start:
            for t, rows in k.strips(tiles, *range(tile.rows, 1, -2)):
                sums = Sums(k, float32, tile._replace(rows=rows))
                ahead = start * tile.columns + t // tile.rows * CHAIN * share
                sums.add_products(
                    [inputs.at(t + row, place).starting_at(start) for row in range(rows)],
                    panels.at(place, panel).starting_at(start),
                    lesser(channels - start, CHAIN),
                    following.advanced(ahead).with_strides(share),
                )
                block = results.starting_at(t, place, column).with_strides(results.strides[0], 1)
                sums.store(block, start.equals(0))


@dataclass(frozen=True)
class Winograd(WithEpilogue):
    """A convolution whose weight is transformed already."""

    source: Padded
    weights: Weights
    side: int
    tile: Tile

    @property
    def reads(self) -> Sequence[Operand]:
        """The operands that it reads."""
        return self.source.pixels, *self.weights, *self.epilogue.extras

    def lower(self, plan: Plan) -> None:
        """Add the one launch."""
        (places, _, channels, _), outputs = self.weights.transformed.shape, self.out.shape[3]
        tiles = tile_count(self.out.shape, self.side)
        plan.launch(
            winograd,
            *(self.out, self.source.pixels, self.source.bounds),
            plan.table(np.zeros(channels), float32),
            *(*self.weights, self.epilogue.extras),
            *forward_blocks(self.tile, places, tiles, channels, outputs),
            work=tiles * places * channels * outputs // 8,
            side=self.side,
            tile=self.tile,
            channel_lanes=min(plan.target.lanes(float32), 1 << channels.bit_length() - 1),
            epilogue=self.epilogue.function,
        )


def plan_winograd(
    plan: Plan, out: Operand, source: Padded, weight: Operand, bias: Operand | None, side: int
) -> None:
    """Plan `out` (N, OH, OW, O) with a weight (O, C, 3, 3), in tiles of `side` x `side`."""
    tile = choose_tile(plan.target, float32, weight.shape[0])
    weights = pack_weights(plan, weight, side, tile)
    plan.add(Winograd(out, biased(bias, out), source, weights, side, tile))
