"""Reductions on a GPU: a tree within each work-group, or one work-item to each result."""

from math import prod

from stridewise.core.strides import ceil_div
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_range
from stridewise.ir.target import Target
from stridewise.ir.values import Value
from stridewise.kernels.gpu.teams import Team, Teams
from stridewise.kernels.reductions import Cut, Pass, Reduced, launch_passes, position_of
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import Reduce

_ENOUGH_ITEMS = 1 << 18
_SHORTEST_CHAIN, _LONGEST_CHAIN = 32, 256  # elements to a work-item; the longer bounds rounding


def reduce_by_group(k: Builder, given: Reduced[Array, Value], *, this: Pass) -> None:
    """Emit a reduction of (*kept, *reduced) into (pieces, *kept), coalesced on the last axis."""
    outs, inputs, centres, position_strides, piece_length, counts = given
    pieces, *kept = outs[0].shape
    reduced, size = inputs[0].shape[len(kept) :], k.target.group_size
    with k.groups(*kept, pieces) as ((*at, piece), item):
        first, count = block_range(piece, piece_length, prod(reduced[1:], start=reduced[0]))
        total = Accumulator(k, this.reducer.empty(), this.reducer.merge, [1])
        centre = [x[at] for x in centres]
        with k.loop(first + count, start=first + item, step=size) as i:
            where = k.unravel(i, reduced)
            total.add(
                *this.lift(
                    [x[(*at, *where)] for x in inputs], position_of(where, position_strides), centre
                )
            )
        team = Team(k, Teams(size), item, this.reducer.state_dtypes)
        state = team.merged(total.total(), this.reducer.merge)
        with k.when(item.equals(0)):
            this.write(outs, (piece, *at), state, counts)


def reduce_by_item(k: Builder, given: Reduced[Array, Value], *, this: Pass) -> None:
    """Emit a reduction of (*kept, *reduced, columns), coalesced along the columns."""
    outs, inputs, centres, position_strides, piece_length, counts = given
    reduced = inputs[0].shape[len(outs[0].shape) - 2 : -1]
    with k.parallel(*outs[0].shape) as (piece, *at, column):
        first, count = block_range(piece, piece_length, prod(reduced[1:], start=reduced[0]))
        total = Accumulator(k, this.reducer.empty(), this.reducer.merge, [1])
        centre = [x[(*at, column)] for x in centres]
        with k.loop(first + count, start=first) as i:
            where = k.unravel(i, reduced)
            loaded = [x[(*at, *where, column)] for x in inputs]
            total.add(*this.lift(loaded, position_of(where, position_strides), centre))
        this.write(outs, (piece, *at, column), total.total(), counts)


def launch_reduce(plan: Plan, op: Reduce) -> None:
    """Launch its passes."""
    launch_passes(plan, op, _cut)


def _cut(target: Target, this: Pass, out: Operand, count: int, across: bool) -> Cut:
    across = across or count < target.group_size // 4
    items = 1 if across else target.group_size  # to a piece
    chain = min(max(ceil_div(out.size * count, _ENOUGH_ITEMS), _SHORTEST_CHAIN), _LONGEST_CHAIN)
    length = min(count, chain * items)
    generator = reduce_by_item if across else reduce_by_group
    return Cut(generator, across, length, work=ceil_div(count, length) * out.size * items)
