"""The gradient of the weight: the same transforms, transposed, and summed over the tiles."""

from collections.abc import Sequence

import numpy as np

from stridewise.core.dtypes import float32
from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.values import Value, lesser, multiply_add
from stridewise.kernels.images import Padded
from stridewise.kernels.microkernel import Sums, Tile, choose_tile
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.winograd.costs import gradient_blocks, tile_count
from stridewise.kernels.winograd.matrices import WINDOW, transforms, transposed
from stridewise.kernels.winograd.squares import Images, Tiling, clear, is_spoilt, squares, transform


def winograd_weight_gradient(
    k: Builder,
    out: Array,
    pixels: Array,
    bounds: Sequence[Value],
    zeros: Array,
    grad: Array,
    part_tiles: Value,
    block_tiles: Value,
    block_channels: Value,
    block_columns: Value,
    *,
    side: int,
    tile: Tile,
) -> None:
    """Emit `out` (part, 3, 3, C, O), where each part sums over some tiles of `grad`."""
    parts, _, _, all_channels, columns = out.shape
    span, matrices, tiling = side + WINDOW - 1, transforms(side), Tiling(grad, side)
    images = Images(pixels, bounds, zeros)
    grads = Images(grad, (0, grad.shape[1], 0, grad.shape[2]), zeros)
    inputs = squares(workspace(k, float32), span, block_channels)
    results = squares(inputs.at(block_tiles), span, block_columns)
    totals = squares(results.at(block_tiles), span, block_columns)  # a square to a channel

    grid = parts, block_count(all_channels, block_channels), block_count(columns, block_columns)
    with k.parallel(*grid) as (part, block_channel, block_column):
        start, length = block_range(part, part_tiles, tiling.count)
        top, channels = block_range(block_channel, block_channels, all_channels)
        left, outputs = block_range(block_column, block_columns, columns)

        with k.loop(length, step=block_tiles) as first:
            count = lesser(length - first, block_tiles)
            with k.loop(count) as t:
                corner = tiling.corner(start + first + t)
                transform(k, matrices.pixels, images.square(corner, top), inputs.at(t), channels)
                transform(
                    k,
                    transposed(matrices.results),
                    grads.square(corner, left),
                    results.at(t),
                    outputs,
                )
            with k.loop(span) as i, k.loop(span) as j:
                a, b, total = (
                    x.starting_at(0, i, j).with_strides(x.strides[0], 1)
                    for x in (inputs, results, totals)
                )
                for channel, rows in k.strips(channels, *range(tile.rows, 1, -2)):
                    lines = [
                        a.starting_at(0, channel).advanced(row).with_strides(a.strides[0])
                        for row in range(rows)
                    ]
                    with k.loop(outputs, step=tile.columns) as column:
                        sums = Sums(k, float32, tile._replace(rows=rows))
                        sums.add_products(lines, b.starting_at(0, column), count)
                        sums.store(total.starting_at(channel, column), first.equals(0))

        with k.loop(channels) as channel:
            square = totals.at(channel)
            transform(k, transposed(matrices.window), square.at, square, outputs)
            with k.when(is_spoilt(k, square, WINDOW, outputs)):
                clear(k, square, WINDOW, outputs)
                with k.loop(start + length, start=start) as t:
                    corner = tiling.corner(t)
                    _add_directly(
                        k,
                        square,
                        images,
                        grad.starting_at(0, 0, 0, left),
                        corner,
                        top + channel,
                        side,
                        outputs,
                    )
            with k.loop(WINDOW) as i, k.loop(WINDOW) as j:
                for column, lanes in k.strips(outputs, tile.lanes):
                    out.store(
                        (part, i, j, top + channel, left + column),
                        square.load((i, j, column), lanes),
                    )


def _add_directly(
    k: Builder,
    square: Array,
    images: Images,
    grad: Array,
    corner: Sequence[Value],
    channel: Value,
    side: int,
    outputs: Value,
) -> None:
    """Add one tile's products plainly, so that what is not finite reaches only its own taps."""
    (n, y, x), pixels = corner, images.square(corner, channel)
    with k.loop(lesser(grad.shape[1] - y, side)) as i, k.loop(lesser(grad.shape[2] - x, side)) as j:
        with k.loop(WINDOW) as down, k.loop(WINDOW) as across:
            pixel = pixels(i + down, j + across)[0]
            for column, lanes in k.strips(outputs, k.target.lanes(float32)):
                at, factor = (down, across, column), grad.load((n, y + i, x + j, column), lanes)
                square.store(at, multiply_add(factor, pixel, square.load(at, lanes)))


def plan_partial_sums(plan: Plan, source: Padded, grad: Operand, side: int) -> Operand:
    """Return (part, 3, 3, C, O), whose sum is the gradient for `grad` (N, OH, OW, O)."""
    channels, outputs, tiles = source.pixels.shape[3], grad.shape[3], tile_count(grad.shape, side)
    tile, places = choose_tile(plan.target, float32, outputs), (side + WINDOW - 1) ** 2
    parts, *blocks = gradient_blocks(tile, tiles, channels, outputs)
    partial_sums = plan.temporary(float32, (parts, WINDOW, WINDOW, channels, outputs))
    plan.launch(
        winograd_weight_gradient,
        *(partial_sums, source.pixels, source.bounds),
        plan.table(np.zeros(max(channels, outputs)), float32),
        grad,
        *blocks,
        work=tiles * places * channels * outputs // 8,
        side=side,
        tile=tile,
    )
    return partial_sums
