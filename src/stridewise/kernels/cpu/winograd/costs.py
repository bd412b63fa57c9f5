"""Whether Winograd's convolution pays, with which tiles, and in what blocks."""

from typing import Generic, NamedTuple

from stridewise.core.dtypes import float32
from stridewise.core.shapes import Shape
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import WORKSPACE_BYTES
from stridewise.ir.target import Target
from stridewise.kernels.convolution import Correlation
from stridewise.kernels.cpu.panels import Tile
from stridewise.kernels.cpu.winograd.matrices import SIDES, WINDOW
from stridewise.kernels.cpu.winograd.squares import BLOCK_COLUMNS, CHAIN, most_columns, square_size
from stridewise.plans.launches import Size

# Costs are in multiply-adds.
_TRANSFORM_COST = 14  # of one channel in one place of a square
_FETCH_COST = 2  # of one weight, for each lane: fewer uses than that wait for memory
_LEAST_GAIN = 1.25  # less is not worth the rounding
_LEAST_CHANNELS, _MOST_CHANNELS = 16, 2048  # beyond which one tile of rows outgrows the workspace

_ENOUGH_TASKS = 8


def tile_count(results: Shape, side: int) -> int:
    """Return how many tiles cover results of shape (N, H, W, C)."""
    return results[0] * ceil_div(results[1], side) * ceil_div(results[2], side)


def choose_side(op: Correlation, target: Target) -> int | None:
    """Return the side of the cheapest tiles, or None for the direct sum."""
    results, windows, channels = op.out.shape, (op.how.rows, op.how.columns), op.weight.shape[2]
    batch, height, width, outputs = results
    if (
        op.how.groups > 1
        or op.source.pixels.dtype != float32
        or any((w.size, w.stride, w.dilation) != (WINDOW, 1, 1) for w in windows)
        or min(channels, outputs) < _LEAST_CHANNELS
        or channels > _MOST_CHANNELS
    ):
        return None

    fetch = _FETCH_COST * target.lanes(float32)

    def cost(side: int) -> int:
        tiles, places = tile_count(results, side), (side + WINDOW - 1) ** 2
        products = max(tiles, fetch) * channels * outputs
        return places * (products + tiles * (channels + outputs) * _TRANSFORM_COST)

    direct = WINDOW**2 * max(batch * height * width, fetch) * channels * outputs
    best = min(SIDES, key=cost)
    return best if cost(best) * _LEAST_GAIN <= direct else None


class Blocks(NamedTuple, Generic[Size]):
    """How the results are cut up."""

    tiles: Size  # of a task
    task_columns: Size
    columns: Size  # that a task finishes at a time


def forward_blocks(
    target: Target, tile: Tile, side: int, tiles: int, channels: int, outputs: int
) -> Blocks[int]:
    """Return blocks that stay in cache, and leave threads enough to share."""
    columns = _even_block(outputs, BLOCK_COLUMNS, tile.columns)
    floats = ceil_div(channels, CHAIN) * square_size(side, CHAIN) + square_size(
        side, most_columns(tile)
    )
    # Weights that no cache holds are worth reading for more tiles at once.
    cached = target.caches.second * 3 // 4 // 4  # floats, beside the weights passing through
    wanted = max(cached // floats, min(channels * outputs // 1024, 64), 12)
    most = WORKSPACE_BYTES // 4 // floats // tile.rows * tile.rows
    count = min(_even_block(tiles, wanted, tile.rows), most, tiles)
    # Shared tiles take a trip through memory, so columns are shared out only for want of tasks.
    sharers = ceil_div(_ENOUGH_TASKS, ceil_div(tiles, count))
    return Blocks(count, ceil_div(ceil_div(outputs, columns), sharers) * columns, columns)


def _even_block(extent: int, most: int, unit: int) -> int:
    """Return a multiple of `unit` that cuts `extent` into the fewest blocks of about `most`."""
    return ceil_div(ceil_div(extent, ceil_div(extent, most)), unit) * unit
