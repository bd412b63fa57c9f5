"""What both passes do with a square of pairs.

A work-group *owns* some queries or some keys, a lane to each, and walks over the other kind. So
what it keeps for each of its own is one vector, and no sum runs across lanes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.target import Target
from stridewise.ir.values import Value, as_index, join, lanes_of, lesser, select
from stridewise.kernels.attention import Head, as_bias, biased
from stridewise.kernels.gpu.factors import along
from stridewise.kernels.gpu.tiles import (
    Side,
    Stream,
    Tile,
    items_per_side,
    staging,
    vector_lanes,
)
from stridewise.plans.operands import Operand


class Shape(NamedTuple):
    """The sides of a work-group's tiles."""

    dtype: DType
    own: Side
    others: Side
    columns: Side  # of the result

    @classmethod
    def of(cls, target: Target, dtype: DType, out: Operand) -> "Shape":
        """Return those for a result whose rows are owned. A few rows take one lane each."""
        real, (*_, rows, columns) = arithmetic_dtype(dtype), out.shape
        vector = Side(1, vector_lanes(target, real))
        own = Side(1, 1) if rows <= items_per_side(target) else vector
        return cls(
            real, own, vector, vector._replace(vectors=1 + (columns > vector.length(target)))
        )

    def groups(self, target: Target, out: Operand) -> int:
        """Return how many work-groups cover a result."""
        *batch, rows, columns = out.shape
        down = ceil_div(rows, self.own.length(target))
        return math.prod(batch) * down * ceil_div(columns, self.columns.length(target))

    def grid(self, out: Array) -> tuple[Value, ...]:
        """Return their extents."""
        target, (*batch, rows, columns) = out.k.target, out.shape
        down = block_count(rows, self.own.length(target))
        return *batch, down, block_count(columns, self.columns.length(target))


class Squares:
    """A work-item's part in the squares of one block of a result, at `down` and `across`."""

    def __init__(self, k: Builder, shape: Shape, item: Value, down: Value, across: Value) -> None:
        self._k, self._shape, self._item = k, shape, item
        self.step = shape.others.length(k.target)
        self.top = down * shape.own.length(k.target)
        self._left = across * shape.columns.length(k.target)
        self._rows_memory = staging(k, shape.dtype, shape.others.lanes)
        # This holds the owned factor's slabs, and then the square's weights.
        self._own_memory = staging(k, shape.dtype, shape.own.lanes, self.step)
        self._result = Tile(k, item, shape.dtype, shape.columns, shape.own)
        (self._lane,) = self._result.columns
        self.own = [self.top + self._lane + lane for lane in range(shape.own.lanes)]
        self._rows = self._square().rows

    def others(self, first: Value) -> list[Value]:
        """Return its own rows of the square that starts at `first`."""
        return [first + row for row in self._rows]

    def products(self, others: Array, own: Array, first: Value) -> list[Value]:
        """Return for each of those rows its dot products with the owned rows of another matrix."""
        square = self._square()
        a = Stream(along(others, 0), first, others.strides[1] == 1, self._rows_memory)
        b = Stream(along(own, 0), self.top, own.strides[1] == 1, self._own_memory)
        square.add_product(a, b, as_index(0), own.shape[1])
        return [total.value for (total,) in square.sums]

    def scale_result(self, factors: Value) -> None:
        """Multiply each owned row of the result."""
        for (total,) in self._result.sums:
            total.value *= factors

    def mix(self, weights: Sequence[Value], matrix: Array, first: Value, stop: Value) -> None:
        """Add to the result the weighted rows of a matrix, in the square from `first` on."""
        for row, vector in zip(self._rows, weights, strict=True):
            self._own_memory.store((row, self._lane), vector)
        rows = Stream(along(matrix, 1), self._left, matrix.strides[1] != 1, self._rows_memory)
        self._result.add_product(rows, self._own_memory, first, lesser(first + self.step, stop))

    def result(self) -> list[Value]:
        """Return a vector for each of its columns."""
        return [total.value for (total,) in self._result.sums]

    def write(self, out: Array, vectors: Sequence[Value]) -> None:
        """Store such vectors in a matrix."""
        for column, vector in zip(self._result.rows, vectors, strict=True):
            for row, value in zip(self.own, lanes_of(vector), strict=True):
                with self._k.when((row < out.shape[0]) & (self._left + column < out.shape[1])):
                    out[row, self._left + column] = value

    def _square(self) -> Tile:
        return Tile(self._k, self._item, self._shape.dtype, self._shape.others, self._shape.own)


def scored(head: Head, products: Value, pairs: Sequence[tuple[Value, Value]]) -> Value:
    """Return the scores for a query and a key in each lane, or -inf where a pair does not count."""
    queries, scores = head.query.shape[0], []
    for product, (query, key) in zip(lanes_of(products), pairs, strict=True):
        score = product * head.scale
        if head.mask:
            inside = lesser(query, queries - 1), lesser(key, head.key.shape[0] - 1)
            score = biased(score, as_bias(head.mask[inside], score.type))
        counts = (query < queries) & (key < head.keys_seen(query + 1))
        scores.append(select(counts, score, -math.inf))
    return join(scores)
