"""Products with many rows and many columns: a work-group to each tile of the result."""

from math import prod

from stridewise.core.dtypes import DType, kind
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.target import Target
from stridewise.ir.values import Value, lanes_of
from stridewise.kernels.gpu.products.operands import (
    Factors,
    Prepared,
    Product,
    at_batch,
    runs_along_depth,
)
from stridewise.kernels.gpu.products.pieces import Results, Writer, launch_in_pieces
from stridewise.kernels.gpu.teams import ENOUGH_GROUPS
from stridewise.kernels.gpu.tiles import Side, Stream, Tile, staging, vector_lanes
from stridewise.plans.maps import Function
from stridewise.plans.plan import Plan

_LONGEST_CHAIN = 4096  # terms; a longer sum of floats is taken in two levels
_LEAST_PIECE = 128  # terms; with fewer, writing and adding the pieces costs more than summing them
_MOST_PADDING = 1.2  # about what a large tile gains over a small one


def tiled_product(
    k: Builder,
    results: Results[Array],
    factors: Factors[Array, Value],
    *,
    dtype: DType,
    epilogue: Function,
    sides: tuple[Side, Side],
    along_depth: tuple[bool, bool],
    is_deep: bool,
    stores_vectors: bool,
) -> None:
    """Emit a `Product`. It `stores_vectors` if none crosses the last column."""
    rank = len(factors.b.lines.shape)  # of the pieces and the batch
    *rows, columns = results.out.shape[rank:]
    height, width = (side.length(k.target) for side in sides)
    tiles = block_count(prod(rows[1:], start=rows[0]), height), block_count(columns, width)
    with k.groups(*results.out.shape[:rank], *tiles) as ((piece, *at, down, across), item):
        corner = top, left = down * height, across * width
        a, b = (
            Stream(at_batch(factor, at), first_line, along, staging(k, dtype, sides[0].lanes))
            for factor, first_line, along in zip(factors[:2], corner, along_depth, strict=True)
        )
        first, count = block_range(piece, factors.piece, factors.depth)
        tile = Tile(k, item, dtype, *sides)
        tile.add_product(a, b, first, first + count, is_deep)

        writer = Writer(results, (piece, *at), epilogue)
        for row, row_sums in zip(tile.rows, tile.sums, strict=True):
            for column, sums in zip(tile.columns, row_sums, strict=True):
                for lane, part in enumerate(
                    [sums.value] if stores_vectors else lanes_of(sums.value)
                ):
                    writer.write(top + row, left + column + lane, part)


def launch_tiled(plan: Plan, op: Product) -> None:
    """Launch it in large tiles if those fill the device, and else in small ones and in pieces."""
    target, (batch, rows, columns, depth) = plan.target, op.sizes
    small = Side(1, vector_lanes(target, op.sums))

    def tiles(down: Side, across: Side) -> int:
        return (
            batch * ceil_div(rows, down.length(target)) * ceil_div(columns, across.length(target))
        )

    down, across = _side_for(rows, small, target), _side_for(columns, small, target)
    filling = (x for x in [(down, across), (down, small)] if 2 * tiles(*x) >= ENOUGH_GROUPS)
    sides = next(filling, (small, small))
    pieces = max(ENOUGH_GROUPS // tiles(*sides), 1) if sides == (small, small) else 1
    piece = ceil_div(depth, pieces * _LEAST_PIECE) * _LEAST_PIECE
    prepared = Prepared(plan, op)
    launch_in_pieces(
        *(plan, op, prepared, tiled_product, piece),
        groups=tiles(*sides) * ceil_div(depth, piece),
        sides=sides,
        along_depth=(runs_along_depth(prepared.a), runs_along_depth(prepared.b)),
        is_deep=piece > _LONGEST_CHAIN and kind(op.sums) == "f",
        stores_vectors=columns % small.lanes == 0,
    )


def _side_for(extent: int, small: Side, target: Target) -> Side:
    """Return a side twice as long, unless too much of it would lie outside the result."""
    count = ceil_div(extent, small.length(target))
    return small._replace(vectors=2) if count + count % 2 <= count * _MOST_PADDING else small
