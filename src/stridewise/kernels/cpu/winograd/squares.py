"""What the kernels do to a square: some rows and columns of pixels, each a line of channels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple, TypeAlias

from stridewise.core.dtypes import float32
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, unravel
from stridewise.ir.values import Value, ValueLike, lesser, multiply_add, select
from stridewise.kernels.cpu.panels import Tile
from stridewise.kernels.cpu.winograd.matrices import WINDOW, Matrix

Lines: TypeAlias = Callable[[ValueLike, ValueLike], Array]
Watcher: TypeAlias = Callable[[Value, Value, Sequence[Value]], None]

# Floats after each square, so that the same place in several falls into different cache sets.
STAGGER = 16
EXTRA_PLACES = 2  # lines after a square's last row, for what `trust` measures
# Channels that are transformed and summed apart. Their square stays in the first-level cache, its
# strides are constants, and a short chain of additions rounds less.
CHAIN = 64
BLOCK_COLUMNS = 64  # results that are finished at a time, likewise


class Images(NamedTuple):
    """Pixels (N, H, W, C), of which all outside `bounds` are zeros that need not be in memory."""

    pixels: Any
    bounds: Sequence[Any]  # top, bottom, left and right
    zeros: Any

    def square(self, corner: Sequence[Value], channel: ValueLike = 0) -> Lines:
        """Return the lines below and to the right of the pixel (n, y, x), from a channel on."""
        n, y, x = corner
        top, bottom, left, right = self.bounds

        def line(i: ValueLike, j: ValueLike) -> Array:
            inside = (y + i >= top) & (y + i < bottom) & (x + j >= left) & (x + j < right)
            pixel: Array = self.pixels.at(n, y + i, x + j).starting_at(channel)
            return replace(pixel, pointer=select(inside, pixel.pointer, self.zeros.pointer))

        return line


class Tiling:
    """The tiles that cover results (N, H, W, C), in row-major order."""

    def __init__(self, results: Sequence[Value], side: int) -> None:
        batch, height, width, _ = results
        self._side, self._grid = side, (batch, block_count(height, side), block_count(width, side))
        self._size = height, width
        self.count = batch * self._grid[1] * self._grid[2]

    def corner(self, tile: Value) -> tuple[Value, Value, Value]:
        """Return a tile's first pixel."""
        n, row, column = unravel(tile, self._grid)
        return n, row * self._side, column * self._side

    def extent(self, corner: Sequence[Value]) -> list[Value]:
        """Return how many of a tile's rows and columns are results."""
        return [
            lesser(size - at, self._side) for size, at in zip(self._size, corner[1:], strict=True)
        ]


def most_columns(tile: Tile) -> int:
    """Return the width of a square of results, in whole panels."""
    return ceil_div(BLOCK_COLUMNS, tile.columns) * tile.columns


def square_size(side: int, width: int) -> int:
    """Return how many floats a tile's square takes."""
    return ((side + WINDOW - 1) ** 2 + EXTRA_PLACES) * width + STAGGER


def squares(memory: Array, side: int, width: int) -> Array:
    """Return scratch memory as (tile, row, column, channel)."""
    return memory.with_strides(square_size(side, width), (side + WINDOW - 1) * width, width, 1)


def transform(
    k: Builder,
    matrix: Matrix,
    source: Lines,
    square: Array,
    width: Value,
    watch: Watcher | None = None,
) -> None:
    """Emit `square = matrix @ source @ matrix.T`, which may overwrite its source.

    `watch(column, channel, values)` is shown each column of the source as it is read.
    """
    inputs, lanes = range(len(matrix[0])), k.target.lanes(float32)
    with k.loop(len(inputs)) as j:
        for channel, count in k.strips(width, lanes):
            values = [source(i, j).load(channel, count) for i in inputs]
            for i, factors in enumerate(matrix):
                square.at(i, j).store(channel, _combination(factors, values))
            if watch:
                watch(j, channel, values)
    with k.loop(len(matrix)) as row:
        for channel, count in k.strips(width, lanes):
            values = [square.at(row, j).load(channel, count) for j in inputs]
            for column, factors in enumerate(matrix):
                square.at(row, column).store(channel, _combination(factors, values))


def _combination(factors: Sequence[float], values: Sequence[Value]) -> Value:
    """Return a sum of multiples. Rows for opposite points share the even and the odd terms."""
    halves = []
    for parity in (0, 1):
        terms = [(f, x) for f, x in zip(factors[parity::2], values[parity::2], strict=True) if f]
        if terms:
            terms.sort(key=lambda term: abs(term[0]) != 1)
            (first, total), *rest = terms
            total = total if abs(first) == 1 else total * abs(first)
            for factor, value in rest:
                total = multiply_add(value, factor if first > 0 else -factor, total)
            halves.append(total if first > 0 else -total)
    return reduce(add, halves)
