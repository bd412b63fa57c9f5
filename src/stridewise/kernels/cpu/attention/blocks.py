"""Blocks of attention's matrices in a thread's workspace, and the products between them.

Scores are held turned round, with a row for each key and a lane for each query. So a softmax needs
no sums across lanes, and keys and values are the microkernel's lines, which need no packing.
"""

import math
from collections.abc import Callable
from math import prod

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import LINE_BYTES, Array, workspace
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import (
    I32,
    Value,
    ValueLike,
    as_index,
    constant,
    greater,
    join,
    lane_numbers,
    lesser,
    select,
)
from stridewise.kernels.attention import Head, as_bias, biased
from stridewise.kernels.cpu.microkernel import Sums, choose_tile
from stridewise.kernels.cpu.panels import Tile
from stridewise.kernels.cpu.relayout import tile_side, transpose_groups
from stridewise.plans.attention import Heads
from stridewise.plans.operands import Operand

# Both are whole numbers of any tile. One panel's scores for a block of keys stay in the first-level
# cache, and so many queries make the copying of that block cheap.
KEYS, MOST_QUERIES = 96, 192
ENOUGH_TASKS = 8
_CACHE_SHARE = 2  # a block's queries leave the rest of the second-level cache to keys and scores


def choose_blocks(
    target: Target, heads: Heads[Operand], copies: int, tile: Tile | None = None
) -> tuple[Tile, int]:
    """Return a tile, and how many queries make a block if each has some `copies` in scratch."""
    real, (*batch, queries, depth) = arithmetic_dtype(heads.query.dtype), heads.query.shape
    tile = tile or choose_tile(target, real, max(queries, target.lanes(real)))
    query_bytes = copies * max(depth, heads.value.shape[-1]) * real.itemsize
    most = MOST_QUERIES * (tile.dot.group if tile.dot else 1)  # copying weighs more beside a dot
    most = min(target.caches.second // _CACHE_SHARE // query_bytes, most)
    panels = ceil_div(queries, tile.columns)
    blocks = ceil_div(panels, max(most // tile.columns, 1))
    blocks = max(blocks, ceil_div(ENOUGH_TASKS, prod(batch)))
    return tile, ceil_div(panels, blocks) * tile.columns


def rounded_up(size: ValueLike, unit: int) -> Value:
    """Return the next multiple of `unit`."""
    return block_count(as_index(size), unit) * unit


def _unchanged(row: Value, loaded: Value) -> Value:
    return loaded


class Scratch:
    """Divides the workspace into matrices, and moves and multiplies them."""

    def __init__(self, k: Builder, dtype: DType) -> None:
        self._k, self._free = k, workspace(k, dtype)
        self.dtype, self.real = dtype, value_type(dtype)

    def matrix(self, rows: ValueLike, columns: ValueLike, tile: Tile) -> Array:
        """Return room for whole tiles, and for the squares in which `turn` moves it."""
        line = LINE_BYTES // self.dtype.itemsize
        # Rows an odd number of lines apart spread over all the cache's sets.
        pitch = (block_count(rounded_up(columns, tile.columns), line) | 1) * line
        matrix = self._free.with_strides(pitch, 1)
        self._free = self._free.advanced((rows + tile.rows) * pitch)
        return matrix

    def map(
        self,
        out: Array,
        source: Array,
        rows: Value,
        columns: Value,
        function: Callable[[Value, Value], Value] = _unchanged,
        adds: bool = False,
    ) -> None:
        """Emit `out = function(row, source)`, or `+=`, for matrices of any dtypes and strides."""
        with self._k.loop(rows) as row:
            for column, lanes in self._k.strips(columns, self._k.target.lanes(self.dtype)):
                value = function(row, source.load((row, column), lanes))
                out.store((row, column), out.load((row, column), lanes) + value if adds else value)

    def clear(self, out: Array, rows: Value, columns: ValueLike) -> None:
        """Emit `out = 0`."""
        with self._k.loop(rows) as row:
            for column, lanes in self._k.strips(columns, self._k.target.lanes(self.dtype)):
                out.store((row, column), constant(0, self.real.vector(lanes)))

    def clear_panels(self, out: Array, rows: Value, columns: ValueLike, tile: Tile) -> None:
        """Emit `out = 0` for one of its own matrices, as far as the end of the last panel."""
        zeros = constant(0, self.real.vector(tile.lanes))
        with self._k.loop(rows) as row:
            with self._k.loop(rounded_up(columns, tile.columns), step=tile.lanes) as column:
                out.store((row, column), zeros)

    def turn(self, out: Array, source: Array, rows: Value, columns: Value, tile: Tile) -> None:
        """Emit `out = source.T`, given the size of `out`. Its last column fills the last panel."""
        k, side = self._k, tile_side(self.dtype)
        with k.loop(rounded_up(columns, tile.columns), step=tile.lanes) as left:
            lines = [source.at(lesser(left + j, columns - 1)) for j in range(tile.lanes)]
            with k.loop(rows, step=side) as top:
                pieces = [line.load(top, side) for line in lines]
                squares = transpose_groups([join(pieces[j::side]) for j in range(side)])
                for i, vector in enumerate(squares):
                    out.store((top + i, left), vector)

    def multiply(
        self,
        out: Array,
        a: Array,
        panel: Array,
        rows: Value,
        depth: Value,
        tile: Tile,
        is_first: Value | None = None,
    ) -> None:
        """Emit `out = a @ panel`; or `+=`, unless this `is_first`."""
        with self._k.loop(rows, step=tile.rows) as row:
            sums = Sums(self._k, self.dtype, tile)
            # Rows past the edge repeat the last one, and their sums are never read.
            lines = [a.at(lesser(row + i, rows - 1)) for i in range(tile.rows)]
            sums.add_products(lines, panel, depth)
            sums.store(out.starting_at(row), is_first)


def turned(matrix: Array) -> Array:
    """Return the transposed view."""
    return matrix.with_strides(*matrix.strides[::-1])


class Scorer:
    """The scores of one block of queries, against one block of keys after another."""

    def __init__(
        self, k: Builder, scratch: Scratch, head: Head, block: Value, tile: Tile, shares_mask: bool
    ) -> None:
        self._k, self._scratch, self._head, self._tile = k, scratch, head, tile
        self._depth, self._columns = head.query.shape[1], head.value.shape[1]
        self._shares_mask = shares_mask  # between all queries, as a mask of padding is
        self._panels = scratch.matrix(self._depth, block, tile)
        self._staged = scratch.matrix(block, KEYS, tile)
        self._bias = scratch.matrix(KEYS, block, tile)
        self.keys = scratch.matrix(KEYS, self._depth, tile)
        self.values = scratch.matrix(KEYS, self._columns, tile)

    def load_queries(self, rows: Array, top: Value, height: Value) -> None:
        """Emit the copying of some queries, times the scale, into `rows` and on into panels."""
        self._top, self._height = top, height
        self._copy_queries(rows, self._head.query.starting_at(top))

    def load_keys(self, first: Value) -> Value:
        """Emit the copying of a block's keys, values and mask. Return how many are seen."""
        scratch, head, height = self._scratch, self._head, self._height
        self._first, count = first, lesser(head.keys_seen(self._top + height) - first, KEYS)
        self._copy_keys(head.key.starting_at(first), head.value.starting_at(first), count)
        if head.mask and not self._shares_mask:
            mask = head.mask.starting_at(self._top, first)
            scratch.map(self._staged, mask, height, count, lambda row, x: as_bias(x, scratch.real))
            scratch.turn(self._bias, self._staged, count, height, self._tile)
        return count

    def keys_seen(self, left: Value) -> Value:
        """Return how many of the block's keys one panel of queries sees."""
        stop = self._top + lesser(left + self._tile.columns, self._height)
        return greater(lesser(self._head.keys_seen(stop) - self._first, KEYS), 0)

    def score(self, scores: Array, left: Value, count: Value) -> None:
        """Emit the scores of one panel, with -inf for the pairs that do not count."""
        k, head, tile, lanes = self._k, self._head, self._tile, self._tile.lanes
        self._scale_products(scores, self._panels.starting_at(0, left), count)
        if head.mask:
            with k.loop(count) as key:
                for lane in range(0, tile.columns, lanes):
                    if self._shares_mask:
                        bias = as_bias(head.mask[0, self._first + key], self._scratch.real)
                    else:
                        bias = self._bias.load((key, left + lane), lanes)
                    scores.store((key, lane), biased(scores.load((key, lane), lanes), bias))
        diagonal = self._top + left + head.lead - self._first  # the first query's last key
        with k.loop(count, start=greater(diagonal + 1, 0)) as key:
            for lane in range(0, tile.columns, lanes):
                sees = lane_numbers(lanes).to(I32) + lane >= (key - diagonal).to(I32)
                scores.store((key, lane), select(sees, scores.load((key, lane), lanes), -math.inf))

    def mix(self, sums: Array, weights: Array, count: Value, is_first: Value) -> None:
        """Emit `sums += values.T @ weights`, or `=` if this `is_first`."""
        values = turned(self.values)
        self._scratch.multiply(sums, values, weights, self._columns, count, self._tile, is_first)

    def _copy_queries(self, rows: Array, queries: Array) -> None:
        scratch, scale = self._scratch, self._head.scale
        scratch.map(rows, queries, self._height, self._depth, lambda row, x: x * scale)
        scratch.turn(self._panels, rows, self._depth, self._height, self._tile)

    def _copy_keys(self, keys: Array, values: Array, count: Value) -> None:
        self._scratch.map(self.keys, keys, count, self._depth)
        self._scratch.map(self.values, values, count, self._columns)

    def _scale_products(self, scores: Array, panel: Array, count: Value) -> None:
        self._scratch.multiply(scores, self.keys, panel, count, self._depth, self._tile)


def shares_mask(heads: Heads[Operand]) -> bool:
    """Whether all queries have the same mask."""
    return bool(heads.mask and heads.mask.strides[-2] == 0)
