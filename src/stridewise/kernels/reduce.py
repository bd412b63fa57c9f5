"""Reductions along any axes, with vectors along a reduced axis or across a kept one.

A long reduction is cut into pieces, whose states a second launch merges. Shape alone decides the
cuts, so the result has the same bits on any number of threads.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod

from stridewise.core import dtypes
from stridewise.core.shapes import broadcast_shapes
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range, unravel
from stridewise.ir.values import Value, greater, lane_numbers, lesser
from stridewise.kernels.elementwise import Function, identity
from stridewise.kernels.gpu import reduce as gpu
from stridewise.kernels.plan import Operand, Operation, Plan, positions
from stridewise.kernels.reducers import (
    Mean,
    PositionOfExtreme,
    Reducer,
    Variance,
    widened_for,
)
from stridewise.kernels.stages import Stage, position_of

_COLUMNS = 512  # kept elements to a task, when vectors run across them
_ROWS_IN_REGISTERS = 16
_ENOUGH_TASKS = 64
_LEAST_TASK = 1 << 14  # elements
_LONGEST_CHAIN = 4096  # additions into one lane, which bounds the rounding of float64 sums


def reduce_along(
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
    """Emit a reduction of (*kept, *reduced) into (pieces, *kept), vectors on the last axis."""
    pieces, *kept = outs[0].shape
    narrow = k.target.lanes(*stage.reducer.state_dtypes)
    widths = (4 * narrow, narrow, 1)  # several registers at once hide the latency of a merge
    with k.parallel(*kept, pieces) as (*at, piece):
        centre = [x[at] for x in centres]
        total = Accumulator(k, stage.reducer.empty(), stage.reducer.merge, widths)
        with _runs(k, inputs[0].shape[len(kept) :], piece, piece_length) as (run, begin, end):
            for i, lanes in k.strips(end, *widths, start=begin):
                loaded = [x.load((*at, *run, i), lanes) for x in inputs]
                position = position_of((*run, i), position_strides)
                position += lane_numbers(lanes) * position_strides[-1]
                total.add(*stage.lift(loaded, position, centre))
        stage.write(outs, (piece, *at), total.total(), counts)


def reduce_across(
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
    """Emit a reduction of (*kept, *reduced, columns) into (pieces, *kept, columns)."""
    pieces, *kept, columns = outs[0].shape
    narrow = k.target.lanes(*stage.reducer.state_dtypes)
    widths = (4 * narrow, narrow)
    totals = [local_array(k, dtype, _COLUMNS) for dtype in stage.reducer.state_dtypes]
    with k.parallel(*kept, pieces, block_count(columns, _COLUMNS)) as (*at, piece, block):
        left, width = block_range(block, _COLUMNS, columns)
        for column, lanes in k.strips(width, narrow):
            for total, part in zip(totals, stage.reducer.empty(), strict=True):
                total.store(column, part.spread(lanes))

        with _runs(k, inputs[0].shape[len(kept) : -1], piece, piece_length) as (run, begin, end):
            with k.loop(end, start=begin, step=_ROWS_IN_REGISTERS) as top:
                for column, lanes in k.strips(width, *widths):
                    centre = [x.load((*at, left + column), lanes) for x in centres]
                    so_far = [total.load(column, lanes) for total in totals]
                    running = Accumulator(k, so_far, stage.reducer.merge, [lanes])
                    with k.loop(lesser(top + _ROWS_IN_REGISTERS, end), start=top) as i:
                        loaded = [x.load((*at, *run, i, left + column), lanes) for x in inputs]
                        for x in inputs:  # processors do not foresee this zigzag
                            x.at(*at, *run, i + _ROWS_IN_REGISTERS).prefetch_lanes(
                                left + column, lanes
                            )
                        running.add(
                            *stage.lift(loaded, position_of((*run, i), position_strides), centre)
                        )
                    for total, part in zip(totals, running.total(), strict=True):
                        total.store(column, part)

        for column, lanes in k.strips(width, narrow):
            state = [total.load(column, lanes) for total in totals]
            stage.write(outs, (piece, *at, left + column), state, counts)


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


@dataclass(frozen=True)
class Reduce(Operation):
    """The reduction of `function(*inputs)` over `axes`, which `out` lacks."""

    out: Operand
    inputs: Sequence[Operand]
    function: Function
    reducer: Reducer
    axes: Sequence[int]
    correction: float

    @property
    def reads(self) -> Sequence[Operand]:
        """The operands that it reads."""
        return self.inputs

    def lower(self, plan: Plan) -> None:
        """Add one launch, or two if the reduction is cut into pieces."""
        shape, reducer = self.inputs[0].shape, widened_for(self.reducer, plan.target)
        kept = [axis for axis in range(len(shape)) if axis not in self.axes]
        count = prod(shape[axis] for axis in self.axes)
        counts = plan.table([count, max(count - self.correction, 0)], reducer.wide)
        stage, centres = Stage(reducer, self.function), [x.permuted(*kept) for x in self.inputs]
        if isinstance(reducer, Variance) and (
            reducer.dtype.itemsize == 8 or reducer.wide.itemsize < 8
        ):
            # Only float64 sums of narrower data have digits to spare; this needs the true mean.
            means = plan.temporary(reducer.wide, self.out.shape, _memory_order(centres[0]))
            replace(self, out=means, reducer=Mean(reducer.dtype)).lower(plan)
            stage, centres = stage._replace(knows_means=True), [means]
        inputs = [x.permuted(*kept, *self.axes) for x in self.inputs]
        _plan_stage(plan, stage, self.out, inputs, centres, counts)


def plan_reduce(
    plan: Plan,
    reducer: Reducer,
    out: Operand,
    inputs: Sequence[Operand],
    axes: Sequence[int],
    function: Function = identity,
    correction: float = 0.0,
) -> None:
    """Plan a `Reduce` of inputs that broadcast together. `correction` is a variance's."""
    shape = broadcast_shapes(*(x.shape for x in inputs))
    plan.add(Reduce(out, [x.broadcast(shape) for x in inputs], function, reducer, axes, correction))


def _plan_stage(
    plan: Plan,
    stage: Stage,
    out: Operand,
    inputs: Sequence[Operand],
    centres: Sequence[Operand],
    counts: Operand,
) -> None:
    """Plan the reduction of the axes that `inputs` have after those of `out`."""
    rank, number = len(out.shape), len(inputs)
    lead = max(range(number), key=lambda i: sum(stride != 0 for stride in inputs[i].strides))
    kept = _merged(lead, *(x.view(x.shape[:rank], x.strides[:rank]) for x in inputs), out, *centres)
    kept, out, centres = kept[:number], kept[number], kept[number + 1 :]
    reduced = [x.view(x.shape[rank:], x.strides[rank:]) for x in inputs]
    # Positions that go unused must not keep axes from merging.
    counted = isinstance(stage.reducer, PositionOfExtreme)
    *reduced, numbering = _merged(
        lead, *reduced, positions(reduced[0].shape) if counted else reduced[0]
    )

    lanes, count = plan.target.lanes(dtypes.float32), reduced[0].size
    across = _vectors_go_across(kept[lead], reduced[lead], lanes)
    if plan.target.is_gpu:
        across = across or count < plan.target.group_size // 4
        piece_length = gpu.piece_length(plan.target, out.size, count, across)
    else:
        piece_length = count if stage.reads_states else _piece_length(out, count, across, lanes)
    pieces = ceil_div(count, piece_length)

    outs = [out.broadcast((1, *out.shape))]
    if pieces > 1:
        outs = [plan.temporary(dtype, (pieces, *out.shape)) for dtype in stage.reducer.state_dtypes]
    inputs = [
        a.view(a.shape + b.shape, a.strides + b.strides) for a, b in zip(kept, reduced, strict=True)
    ]
    rank = len(out.shape)
    if across:
        inputs = [
            x.permuted(*range(rank - 1), *range(rank, len(x.shape)), rank - 1) for x in inputs
        ]
    generator, work = reduce_across if across else reduce_along, inputs[0].size
    if plan.target.is_gpu:
        generator = gpu.reduce_by_item if across else gpu.reduce_by_group
        work = pieces * out.size * (1 if across else plan.target.group_size)
    plan.launch(
        generator,
        *(outs, inputs, centres, numbering.strides, piece_length, counts),
        work=work,
        stage=stage._replace(writes_states=pieces > 1),
    )
    if pieces > 1:
        states = [part.permuted(*range(1, rank + 1), 0) for part in outs]
        _plan_stage(
            plan, Stage(stage.reducer, identity, reads_states=True), out, states, [], counts
        )


def _piece_length(out: Operand, count: int, across: bool, lanes: int) -> int:
    task_width = min(out.shape[-1], _COLUMNS) if across else 1
    pieces = min(ceil_div(_ENOUGH_TASKS * task_width, out.size), count * task_width // _LEAST_TASK)
    return ceil_div(count, max(pieces, ceil_div(count, _LONGEST_CHAIN * (1 if across else lanes))))


def _memory_order(x: Operand) -> list[int]:
    return sorted(range(len(x.shape)), key=lambda axis: -abs(x.strides[axis]))


def _merged(lead: int, *operands: Operand) -> list[Operand]:
    """Return the operands in the memory order of number `lead`, on few axes, but one at least."""
    ordered = [x.permuted(*_memory_order(operands[lead])) for x in operands]
    shape, strides = merge_axes(ordered[0].shape, *(x.strides for x in ordered))
    return [
        x.view(shape or (1,), steps or (0,)) for x, steps in zip(operands, strides, strict=True)
    ]


def _vectors_go_across(kept: Operand, reduced: Operand, lanes: int) -> bool:
    """Prefer the axis with the smaller stride, unless it is too short to fill a vector."""
    if min(kept.shape[-1], reduced.shape[-1]) < lanes:
        return kept.shape[-1] > reduced.shape[-1]
    return abs(kept.strides[-1]) < abs(reduced.strides[-1])
