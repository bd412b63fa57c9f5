"""Reductions on a CPU, with vectors along a reduced axis or across a kept one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from stridewise.core.dtypes import float32, float64
from stridewise.core.strides import ceil_div
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range, unravel
from stridewise.ir.target import Target
from stridewise.ir.values import Value, greater, lane_numbers, lesser
from stridewise.kernels.cpu.selection import first_extreme
from stridewise.kernels.reductions import Cut, Pass, Reduced, launch_passes, position_of
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import PositionOfExtreme
from stridewise.plans.reductions import Reduce

_COLUMNS = 512  # kept elements to a task, when vectors run across them
_ROWS_IN_REGISTERS = 16
_FEW_LANES = 8
_ENOUGH_TASKS = 64
_LEAST_TASK = 1 << 14  # elements
_LONGEST_CHAIN = 4096  # additions into one lane, which bounds the rounding of float64 sums
_LONGEST_FLOAT64_CHAIN = 256  # of elements as wide as their sum, which then has no digits to spare


def reduce_along(k: Builder, given: Reduced[Array, Value], *, this: Pass) -> None:
    """Emit a reduction of (*kept, *reduced) into (pieces, *kept), vectors on the last axis."""
    outs, inputs, centres, position_strides, piece_length, counts = given
    pieces, *kept = outs[0].shape
    widths = (*_widths(k.target, this), 1)
    with k.parallel(*kept, pieces) as (*at, piece):
        centre = [x[at] for x in centres]
        total = Accumulator(k, this.reducer.empty(), this.reducer.merge, widths)
        with _runs(k, inputs[0].shape[len(kept) :], piece, piece_length) as (run, begin, end):
            for i, lanes in k.strips(end, *widths, start=begin):
                loaded = [x.load((*at, *run, i), lanes) for x in inputs]
                position = position_of((*run, i), position_strides)
                position += lane_numbers(lanes) * position_strides[-1]
                total.add(*this.lift(loaded, position, centre))
        this.write(outs, (piece, *at), total.total(), counts)


def locate_along(k: Builder, given: Reduced[Array, Value], *, this: Pass) -> None:
    """Emit what `reduce_along` does, for the position of an extreme among elements."""
    outs, inputs, _, position_strides, piece_length, counts = given
    (pieces, *kept), reducer = outs[0].shape, this.reducer
    assert isinstance(reducer, PositionOfExtreme)
    with k.parallel(*kept, pieces) as (*at, piece):
        total = Accumulator(k, reducer.empty(), reducer.merge, [1])
        with _runs(k, inputs[0].shape[len(kept) :], piece, piece_length) as (run, begin, end):

            def load(i: Value, lanes: int) -> Value:
                return this.function(*(x.load((*at, *run, i), lanes) for x in inputs)).spread(lanes)

            extreme, i = first_extreme(k, load, (begin, end), reducer.largest)
            total.add(extreme, position_of((*run, i), position_strides))
        this.write(outs, (piece, *at), total.total(), counts)


def reduce_across(k: Builder, given: Reduced[Array, Value], *, this: Pass) -> None:
    """Emit a reduction of (*kept, *reduced, columns) into (pieces, *kept, columns)."""
    outs, inputs, centres, position_strides, piece_length, counts = given
    pieces, *kept, columns = outs[0].shape
    widths = _widths(k.target, this)
    totals = [local_array(k, dtype, _COLUMNS) for dtype in this.reducer.state_dtypes]
    with k.parallel(*kept, pieces, block_count(columns, _COLUMNS)) as (*at, piece, block):
        left, width = block_range(block, _COLUMNS, columns)
        for column, lanes in k.strips(width, *widths[1:]):
            for total, part in zip(totals, this.reducer.empty(), strict=True):
                total.store(column, part.spread(lanes))

        with _runs(k, inputs[0].shape[len(kept) : -1], piece, piece_length) as (run, begin, end):
            with k.loop(end, start=begin, step=_ROWS_IN_REGISTERS) as top:
                for column, lanes in k.strips(width, *widths):
                    centre = [x.load((*at, left + column), lanes) for x in centres]
                    so_far = [total.load(column, lanes) for total in totals]
                    running = Accumulator(k, so_far, this.reducer.merge, [lanes])
                    with k.loop(lesser(top + _ROWS_IN_REGISTERS, end), start=top) as i:
                        loaded = [x.load((*at, *run, i, left + column), lanes) for x in inputs]
                        for x in inputs:  # processors do not foresee this zigzag
                            x.at(*at, *run, i + _ROWS_IN_REGISTERS).prefetch_lanes(
                                left + column, lanes
                            )
                        running.add(
                            *this.lift(loaded, position_of((*run, i), position_strides), centre)
                        )
                    for total, part in zip(totals, running.total(), strict=True):
                        total.store(column, part)

        for column, lanes in k.strips(width, *widths[1:]):
            state = [total.load(column, lanes) for total in totals]
            this.write(outs, (piece, *at, left + column), state, counts)


def _widths(target: Target, this: Pass) -> tuple[int, ...]:
    """Several registers at once hide the latency of a merge, and part of one takes a few bytes."""
    lanes = target.lanes(*this.reducer.state_dtypes)
    return 4 * lanes, lanes, *[_FEW_LANES] * (lanes > 2 * _FEW_LANES)


@contextmanager
def _runs(
    k: Builder, reduced: Sequence[Value], piece: Value, piece_length: Value
) -> Iterator[tuple[list[Value], Value, Value]]:
    """Walk one piece of the reduced axes, as a range of the last for each point of the others."""
    *outer, length = reduced
    first, count = block_range(piece, piece_length, prod(outer, start=length))
    with k.loop(block_count(first + count, length), start=first // length) as run:
        begin = first - run * length
        yield unravel(run, outer), greater(begin, 0), lesser(begin + count, length)


def launch_reduce(plan: Plan, op: Reduce) -> None:
    """Launch its passes."""
    launch_passes(plan, op, _cut)


def _cut(target: Target, this: Pass, out: Operand, count: int, across: bool) -> Cut:
    width, lanes = (min(out.shape[-1], _COLUMNS), 1) if across else (1, target.lanes(float32))
    pieces = min(ceil_div(_ENOUGH_TASKS * width, out.size), count * width // _LEAST_TASK)
    chain = _LONGEST_FLOAT64_CHAIN if this.reducer.dtype == float64 else _LONGEST_CHAIN
    pieces = 1 if this.reads_states else max(pieces, ceil_div(count, chain * lanes))
    locates = isinstance(this.reducer, PositionOfExtreme) and not this.reads_states
    generator = reduce_across if across else locate_along if locates else reduce_along
    return Cut(generator, across, ceil_div(count, pieces), work=out.size * count)
