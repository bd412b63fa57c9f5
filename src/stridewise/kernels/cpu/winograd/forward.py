"""The convolution itself. A task takes a block of tiles through all three stages, in cache."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stridewise.core.dtypes import float32
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.target import Target
from stridewise.ir.values import Value, as_index, lesser, select
from stridewise.kernels.convolution import Correlation
from stridewise.kernels.cpu.microkernel import Sums, choose_tile
from stridewise.kernels.cpu.panels import Tile
from stridewise.kernels.cpu.winograd import trust
from stridewise.kernels.cpu.winograd.costs import Blocks, choose_side, forward_blocks, tile_count
from stridewise.kernels.cpu.winograd.doubts import Doubts
from stridewise.kernels.cpu.winograd.matrices import SIDES, transforms
from stridewise.kernels.cpu.winograd.squares import (
    CHAIN,
    EXTRA_PLACES,
    Images,
    Tiling,
    most_columns,
    square_size,
    squares,
    transform,
)
from stridewise.kernels.cpu.winograd.weights import Weights, pack_weights
from stridewise.kernels.images import Padded
from stridewise.plans.maps import Function, WithEpilogue, biased
from stridewise.plans.plan import Plan


def winograd(
    k: Builder,
    out: Array,
    images: Images,
    shared: Array,
    panels: Array,
    filters: Array,
    extras: Sequence[Array],
    blocks: Blocks[Value],
    *,
    side: int,
    tile: Tile,
    epilogue: Function,
) -> None:
    """Emit `out` (N, OH, OW, O) from the two parts of `Weights`.

    A task that has all the columns transforms its own pixels. The others find theirs in `shared`.
    """
    columns, channels, matrices = out.shape[3], images.pixels.shape[3], transforms(side)
    tiling, (block_tiles, task_columns, block_columns) = Tiling(out.shape, side), blocks
    results = squares(workspace(k, float32), side, most_columns(tile))
    is_alone = task_columns >= columns

    grid = block_count(columns, task_columns), block_count(tiling.count, block_tiles)
    with k.parallel(*grid) as (task_column, block):
        first, count = block_range(block, block_tiles, tiling.count)
        memory = select(is_alone, results.at(block_tiles).pointer, shared.at(block).pointer)
        inputs = _by_chain(replace(shared, pointer=memory), side, block_tiles)
        with k.when(is_alone), k.loop(count) as t:
            _transform_tile(k, inputs.starting_at(0, t), images, tiling, first + t, side)

        start, length = block_range(task_column, task_columns, columns)
        with k.loop(start + length, start=start, step=block_columns) as left:
            outputs = lesser(start + length - left, block_columns)
            padded = block_count(outputs, tile.columns) * tile.columns  # by filters of zeros
            own_panels = panels.starting_at(0, left // tile.columns)
            _multiply_places(k, results, inputs, own_panels, count, outputs, side, tile)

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
                        for array in (out, *extras) if lanes > 1 else ():
                            array.prefetch((n, y + i, x + j + side, left + column))  # the next tile
                        out.store(at, epilogue(square.load((i, j, column), lanes), *loaded))


def transform_pixels(
    k: Builder,
    out: Array,
    images: Images,
    result_shape: Sequence[Value],
    block_tiles: Value,
    *,
    side: int,
) -> None:
    """Emit the squares of each block of tiles, once for all the tasks that share it."""
    tiling = Tiling(result_shape, side)
    with k.parallel(tiling.count) as (t,):
        inputs = _by_chain(out.at(t // block_tiles), side, block_tiles)
        _transform_tile(k, inputs.starting_at(0, t % block_tiles), images, tiling, t, side)


def _by_chain(memory: Array, side: int, tiles: Value) -> Array:
    """Return a block's transformed pixels as (chain, tile, row, column, channel)."""
    strides = squares(memory, side, CHAIN).strides
    return memory.with_strides(tiles * strides[0], *strides)


def _transform_tile(
    k: Builder, inputs: Array, images: Images, tiling: Tiling, tile: Value, side: int
) -> None:
    """Emit one tile's transformed and measured pixels, as the first tile of `inputs`."""
    corner, channels = tiling.corner(tile), images.pixels.shape[3]
    with k.loop(block_count(channels, CHAIN)) as chain:
        start, width = block_range(chain, CHAIN, channels)
        source, measures = images.square(corner, start), trust.PixelMeasures(k, side)

        def watch(column: Value, channel: Value, pixels: Sequence[Value]) -> None:
            measures.watch(column, channel, pixels)
            for row in range(len(pixels)):  # of the next tile
                source(row, column).advanced(side * images.pixels.strides[2]).prefetch(channel)

        transform(k, transforms(side).pixels, source, inputs.at(chain, 0), width, watch)
        measures.store(inputs.at(chain, 0), tiling.extent(corner), width)


def _multiply_places(
    k: Builder,
    results: Array,
    inputs: Array,
    panels: Array,
    tiles: Value,
    outputs: Value,
    side: int,
    tile: Tile,
) -> None:
    """Emit `results[:, place] = inputs[:, :, place] @ panels[place]` for each place of a square."""
    places, _, channels, _ = panels.shape
    inputs, results = (x.with_strides(*x.strides[:-3], *x.strides[-2:]) for x in (inputs, results))
    panels = panels.with_strides(*panels.strides[:2], tile.columns, 1)
    # Each tile of rows fetches its share of the next panel.
    share = block_count(as_index(tile.columns), block_count(tiles, tile.rows))
    with k.loop(places) as place, k.loop(outputs, step=tile.columns) as column:
        panel, wraps = column // tile.columns, column + tile.columns >= outputs
        following = panels.at(select(wraps, place + 1, place), select(wraps, 0, panel + 1))
        chains = block_count(channels, CHAIN)
        if side == min(SIDES):
            # Small tiles round little, so one chain of the bound on S is nearly always enough.
            chains = select(place.equals(places - EXTRA_PLACES), 1, chains)
        with k.loop(chains) as chain:
            start, depth = block_range(chain, CHAIN, channels)
            upcoming = following.starting_at(start).with_strides(share)
            for t, rows in k.strips(tiles, *range(tile.rows, 1, -2)):
                sums, lines = Sums(k, float32, tile._replace(rows=rows)), inputs.at(chain, t, place)
                sums.add_products(
                    [lines.advanced(row * inputs.strides[1]) for row in range(rows)],
                    panels.at(place, panel).starting_at(start),
                    depth,
                    upcoming.starting_at(t // tile.rows * depth),
                )
                block = results.starting_at(t, place, column).with_strides(results.strides[0], 1)
                sums.store(block, chain.equals(0))


@dataclass(frozen=True)
class Winograd(WithEpilogue):
    """A convolution whose weight is transformed already."""

    source: Padded
    weights: Weights
    side: int
    tile: Tile


def pays(op: Correlation, target: Target) -> bool:
    """Whether it is allowed, and cheaper than the direct sum."""
    return op.how.winograd and choose_side(op, target) is not None


def transform_weight(plan: Plan, op: Correlation) -> None:
    """Rewrite it on a transformed weight."""
    side = choose_side(op, plan.target)
    tile = choose_tile(plan.target, float32, op.out.shape[3])
    assert side is not None
    weights = pack_weights(plan, op.weight.at(0), side, tile)
    epilogue = biased(op.bias.at(0) if op.bias else None, op.out)
    plan.add(Winograd(op.out, epilogue, op.source, weights, side, tile))


def launch_winograd(plan: Plan, op: Winograd) -> None:
    """Launch it, after transforming the pixels apart if several tasks need the same."""
    (places, _, channels, _), outputs = op.weights.transformed.shape, op.out.shape[3]
    tiles, zeros = tile_count(op.out.shape, op.side), plan.table(np.zeros(channels), float32)
    blocks = forward_blocks(plan.target, op.tile, op.side, tiles, channels, outputs)
    images, shared = Images(op.source.pixels, op.source.bounds, zeros), zeros.split(0, 1, channels)
    if blocks.task_columns < outputs:
        size = blocks.tiles * ceil_div(channels, CHAIN) * square_size(op.side, CHAIN)
        shared = plan.temporary(float32, (ceil_div(tiles, blocks.tiles), size))
        given = shared, images, op.out.shape, blocks.tiles
        plan.launch(transform_pixels, *given, work=shared.size, side=op.side)
    plan.launch(
        winograd,
        *(op.out, images, shared, *op.weights, op.epilogue.extras, blocks),
        work=tiles * places * channels * outputs // 8,
        side=op.side,
        tile=op.tile,
        epilogue=op.epilogue.function,
    )
