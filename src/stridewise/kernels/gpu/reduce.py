"""Reductions on a GPU: a tree within each work-group, or one work-item to each result."""

from collections.abc import Sequence
from math import prod

from stridewise.core.strides import ceil_div
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array, shared_array
from stridewise.ir.builder import Builder, block_range, unravel
from stridewise.ir.target import Target
from stridewise.ir.values import Value
from stridewise.kernels.stages import Stage, position_of

_ENOUGH_ITEMS = 1 << 18
_SHORTEST_CHAIN, _LONGEST_CHAIN = 32, 256  # elements to a work-item; the longer bounds rounding


def piece_length(target: Target, results: int, count: int, across: bool) -> int:
    """Return how many of `count` elements one work-item (`across`) or one work-group reduces."""
    chain = min(max(ceil_div(results * count, _ENOUGH_ITEMS), _SHORTEST_CHAIN), _LONGEST_CHAIN)
    return min(count, chain if across else chain * target.group_size)


def reduce_by_group(
    k: Builder,
    outs: Sequence[Array],
    inputs: Sequence[Array],
    centres: Sequence[Array],
    position_strides: Sequence[Value],
    piece_length: Value,
    counts: Array,
    *,
    stage: Stage,
) -> None:
    """Emit a reduction of (*kept, *reduced) into (pieces, *kept), coalesced on the last axis."""
    pieces, *kept = outs[0].shape
    reduced, size = inputs[0].shape[len(kept) :], k.target.group_size
    trees = [shared_array(k, dtype, size) for dtype in stage.reducer.state_dtypes]
    with k.groups(*kept, pieces) as ((*at, piece), item):
        first, count = block_range(piece, piece_length, prod(reduced[1:], start=reduced[0]))
        total, centre = (
            Accumulator(k, stage.reducer.empty(), stage.reducer.merge, [1]),
            [x[at] for x in centres],
        )
        with k.loop(first + count, start=first + item, step=size) as i:
            where = unravel(i, reduced)
            total.add(
                *stage.lift(
                    [x[(*at, *where)] for x in inputs], position_of(where, position_strides), centre
                )
            )
        for tree, part in zip(trees, total.total(), strict=True):
            tree[item] = part
        for half in (size >> level for level in range(1, size.bit_length())):
            k.barrier()
            with k.when(item < half):
                pair = ([tree[i] for tree in trees] for i in (item, item + half))
                for tree, part in zip(trees, stage.reducer.merge(*pair), strict=True):
                    tree[item] = part
        with k.when(item.equals(0)):
            stage.write(outs, (piece, *at), [tree[0] for tree in trees], counts)
        k.barrier()


def reduce_by_item(
    k: Builder,
    outs: Sequence[Array],
    inputs: Sequence[Array],
    centres: Sequence[Array],
    position_strides: Sequence[Value],
    piece_length: Value,
    counts: Array,
    *,
    stage: Stage,
) -> None:
    """Emit a reduction of (*kept, *reduced, columns), coalesced along the columns."""
    reduced = inputs[0].shape[len(outs[0].shape) - 2 : -1]
    with k.parallel(*outs[0].shape) as (piece, *at, column):
        first, count = block_range(piece, piece_length, prod(reduced[1:], start=reduced[0]))
        total = Accumulator(k, stage.reducer.empty(), stage.reducer.merge, [1])
        centre = [x[(*at, column)] for x in centres]
        with k.loop(first + count, start=first) as i:
            where = unravel(i, reduced)
            loaded = [x[(*at, *where, column)] for x in inputs]
            total.add(*stage.lift(loaded, position_of(where, position_strides), centre))
        stage.write(outs, (piece, *at, column), total.total(), counts)
