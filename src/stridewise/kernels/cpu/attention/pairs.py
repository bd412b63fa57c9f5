"""Attention's two products on pairs of bfloat16, in vectors or in matrix registers.

Scores and their softmax are float32. Each weight is rounded to bfloat16 before it meets its value.
"""

from dataclasses import replace

from stridewise.core.dtypes import float32, uint16
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.dots import BFLOAT16_PAIRS
from stridewise.ir.matrices import SIDE, matrices
from stridewise.ir.target import Target
from stridewise.ir.values import U32, Value, constant, lesser, select
from stridewise.kernels.attention import Head
from stridewise.kernels.cpu.attention.blocks import KEYS, Scorer, Scratch, rounded_up, turned
from stridewise.kernels.cpu.matrix import planning as matrix
from stridewise.kernels.cpu.matrix.microkernel import multiply
from stridewise.kernels.cpu.microkernel import choose_tile_of_dots
from stridewise.kernels.cpu.panels import Tile
from stridewise.plans.attention import Heads
from stridewise.plans.operands import Operand

_HALF = 1 << 15  # of a bfloat16's last place, in the bits of a float32
_UPPER = 0xFFFF0000


def choose_tile(target: Target, heads: Heads[Operand]) -> Tile | None:
    """Return a tile of dot products, if the heads are bfloat16 and the processor has one."""
    *_, queries, depth = heads.query.shape
    if any(x.dtype.name != "bfloat16" for x in (heads.query, heads.key, heads.value)):
        return None
    if BFLOAT16_PAIRS in target.dots:
        return choose_tile_of_dots(target, BFLOAT16_PAIRS, queries)
    return matrix.choose_tile(target, BFLOAT16_PAIRS, ceil_div(depth, 2), queries)


class PairScorer(Scorer):
    """A `Scorer` whose queries, keys, values and weights are words, with zeros to a whole step."""

    def __init__(
        self, k: Builder, scratch: Scratch, head: Head, block: Value, tile: Tile, shares_mask: bool
    ) -> None:
        super().__init__(k, scratch, head, block, tile, shares_mask)
        self._step = SIDE if tile.in_matrices else 1
        self._words = self._whole_steps(self._depth)
        self._weights = scratch.matrix(KEYS // 2, tile.columns, tile).as_bits()
        self._value_lines = turned(self.values)
        if tile.in_matrices:  # which cannot read down a column
            self._value_lines = scratch.matrix(self._columns, KEYS // 2, tile)
            self._unit = matrices(k, BFLOAT16_PAIRS)
            self._unit.claim()

    def mix(self, sums: Array, weights: Array, count: Value, is_first: Value) -> None:
        """Emit `sums += values.T @ weights`, or `=` if this `is_first`."""
        tile, pairs = self._tile, self._whole_steps(count)
        with self._k.loop(pairs) as pair:
            for lane in range(0, tile.columns, tile.lanes):
                # A NaN may not outlast this rounding, but it has reached the weights' total.
                low, high = self._pair(weights.as_bits(), pair, count, lane, tile.lanes)
                self._weights.store((pair, lane), low + _HALF >> 16 | high + _HALF & _UPPER)
        self._multiply(sums, self._value_lines, self._weights, self._columns, pairs, is_first)

    def _copy_queries(self, rows: Array, queries: Array) -> None:
        self._copy_words(rows, queries, self._height)
        self._scratch.turn(self._panels, rows, self._words, self._height, self._tile)

    def _copy_keys(self, keys: Array, values: Array, count: Value) -> None:
        self._copy_words(self.keys, keys, count)
        pairs = self._whole_steps(count)
        with self._k.loop(pairs) as pair:
            for column, lanes in self._k.strips(self._columns, self._tile.lanes):
                low, high = self._pair(values.as_bits(), pair, count, column, lanes)
                self.values.as_bits().store((pair, column), low | high << 16)
        if self._tile.in_matrices:
            self._scratch.turn(self._value_lines, self.values, self._columns, pairs, self._tile)

    def _scale_products(self, scores: Array, panel: Array, count: Value) -> None:
        self._multiply(scores, self.keys, panel, count, self._words)
        with self._k.loop(count) as key:
            for lane in range(0, self._tile.columns, self._tile.lanes):
                products = scores.load((key, lane), self._tile.lanes)
                scores.store((key, lane), products * self._head.scale)

    def _whole_steps(self, members: Value) -> Value:
        return rounded_up(block_count(members, 2), self._step)

    def _pair(
        self, bits: Array, pair: Value, count: Value, column: Value | int, lanes: int
    ) -> list[Value]:
        """Return parts of two rows, or zeros for those past the `count`."""
        return [
            select(row < count, bits.load((lesser(row, count - 1), column), lanes).to(U32), 0)
            for row in (2 * pair, 2 * pair + 1)
        ]

    def _copy_words(self, out: Array, source: Array, rows: Value) -> None:
        with self._k.loop(rows) as row:
            words = out.as_bits().at(row)
            words.store(self._words - self._step, constant(0, U32.vector(self._step)))
            members, lanes = replace(words, dtype=uint16), self._k.target.lanes(float32)
            for i, width in self._k.strips(self._depth, 2 * lanes, lanes // 2):
                members.store(i, source.as_bits().load((row, i), width))

    def _multiply(
        self,
        out: Array,
        a: Array,
        panel: Array,
        rows: Value,
        depth: Value,
        is_first: Value | None = None,
    ) -> None:
        if self._tile.in_matrices:
            multiply(self._k, self._unit, out, a, panel, rows, depth, is_first)
        else:
            words = a.as_bits(), panel.as_bits()
            self._scratch.multiply(out, *words, rows, depth, self._tile, is_first)
