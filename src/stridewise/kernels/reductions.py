"""The passes of a reduction, on any device.

A long reduction is cut into pieces, whose states another pass merges. Shape alone decides the cuts,
so the result has the same bits on any number of threads.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Generic, NamedTuple, TypeAlias

from stridewise.core.dtypes import float32
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.accumulator import State
from stridewise.ir.arrays import Array, Coordinates
from stridewise.ir.target import Target
from stridewise.ir.values import Value, as_index
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import Function, identity
from stridewise.plans.operands import Operand, positions
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import (
    Counts,
    Element,
    Mean,
    PositionOfExtreme,
    Reducer,
    Variance,
    widened_for,
)
from stridewise.plans.reductions import Reduce


class Pass(NamedTuple):
    """One launch's part in a reduction: it reads elements or states, and writes either."""

    reducer: Reducer
    function: Function  # from the inputs' elements to the one that is reduced
    reads_states: bool = False
    writes_states: bool = False
    knows_means: bool = False  # else the centre of a reduction is its first element

    def lift(self, loaded: State, position: Value, centre: State) -> State:
        """Return what was loaded as a state."""
        if self.reads_states:
            return loaded
        value = self.function(*loaded).spread(loaded[0].lanes)
        middle = centre[0] if self.knows_means else self.function(*centre)
        return self.reducer.lift(Element(value, position.spread(value.lanes), middle))

    def write(self, outs: Sequence[Array], at: Coordinates, state: State, counts: Array) -> None:
        """Store a state, or the result that it gives."""
        if not self.writes_states:
            state = [self.reducer.finish(state, Counts(counts[0], counts[1]))]
        for out, part in zip(outs, state, strict=True):
            out.store(at, part)


def position_of(coordinates: Sequence[Value], strides: Sequence[Value]) -> Value:
    """Return an element's row-major position among the reduced axes."""
    return sum((i * stride for i, stride in zip(coordinates, strides, strict=True)), as_index(0))


class Reduced(NamedTuple, Generic[Memory, Size]):
    """What the kernel of a pass is given."""

    outs: Sequence[Memory]  # (pieces, *kept), for the result or for each part of the state
    inputs: Sequence[Memory]
    centres: Sequence[Memory]
    position_strides: Sequence[Size]
    piece_length: Size
    counts: Memory


class Cut(NamedTuple):
    """A device's choices for one pass. Going `across`, neighbours in a kept axis run together."""

    generator: Callable[..., None]
    across: bool
    piece_length: int
    work: int


Cutter: TypeAlias = Callable[[Target, Pass, Operand, int, bool], Cut]


def launch_passes(plan: Plan, op: Reduce, cutter: Cutter) -> None:
    """Launch a reduction, cut as `cutter(target, pass, result, count, across)` says."""
    shape, reducer = op.inputs[0].shape, widened_for(op.reducer, plan.target)
    kept = [axis for axis in range(len(shape)) if axis not in op.axes]
    count = prod(shape[axis] for axis in op.axes)
    counts = plan.table([count, max(count - op.correction, 0)], reducer.wide)
    first, centres = Pass(reducer, op.function), [x.permuted(*kept) for x in op.inputs]
    if isinstance(reducer, Variance) and (reducer.dtype.itemsize == 8 or reducer.wide.itemsize < 8):
        # Only float64 sums of narrower data have digits to spare; this needs the true mean.
        means = plan.temporary(reducer.wide, op.out.shape, centres[0].order)
        plan.add(replace(op, out=means, reducer=Mean(reducer.dtype)))
        first, centres = first._replace(knows_means=True), [means]

    def launch(this: Pass, out: Operand, inputs: list[Operand], centres: list[Operand]) -> None:
        """Reduce the axes that `inputs` have after those of `out`."""
        rank, number = len(out.shape), len(inputs)
        lead = max(range(number), key=lambda i: sum(stride != 0 for stride in inputs[i].strides))
        kept = _merged(lead, *(x.permuted(*range(rank)) for x in inputs), out, *centres)
        kept, out, centres = kept[:number], kept[number], kept[number + 1 :]
        reduced = [x.without(range(rank)) for x in inputs]
        # Positions that go unused must not keep axes from merging.
        numbering = positions(reduced[0].shape) if isinstance(reducer, PositionOfExtreme) else None
        *reduced, numbering = _merged(lead, *reduced, numbering or reduced[0])

        across = _vectors_go_across(kept[lead], reduced[lead], plan.target.lanes(float32))
        cut = cutter(plan.target, this, out, reduced[0].size, across)
        pieces, rank = ceil_div(reduced[0].size, cut.piece_length), len(out.shape)
        outs = [out.broadcast((1, *out.shape))]
        if pieces > 1:
            outs = [plan.temporary(dtype, (pieces, *out.shape)) for dtype in reducer.state_dtypes]
        pairs = zip(kept, reduced, strict=True)
        inputs = [a.view(a.shape + b.shape, a.strides + b.strides) for a, b in pairs]
        if cut.across:
            order = *range(rank - 1), *range(rank, len(inputs[0].shape)), rank - 1
            inputs = [x.permuted(*order) for x in inputs]
        given = Reduced(outs, inputs, centres, numbering.strides, cut.piece_length, counts)
        plan.launch(
            cut.generator, given, work=cut.work, this=this._replace(writes_states=pieces > 1)
        )
        if pieces > 1:
            states = [part.permuted(*range(1, rank + 1), 0) for part in outs]
            launch(Pass(reducer, identity, reads_states=True), out, states, [])

    launch(first, op.out, [x.permuted(*kept, *op.axes) for x in op.inputs], centres)


def _merged(lead: int, *operands: Operand) -> list[Operand]:
    """Return the operands in the memory order of number `lead`, on few axes, but one at least."""
    ordered = [x.permuted(*operands[lead].order) for x in operands]
    shape, strides = merge_axes(ordered[0].shape, *(x.strides for x in ordered))
    return [
        x.view(shape or (1,), steps or (0,)) for x, steps in zip(operands, strides, strict=True)
    ]


def _vectors_go_across(kept: Operand, reduced: Operand, lanes: int) -> bool:
    """Prefer the axis with the smaller stride, unless it is too short to fill a vector."""
    if min(kept.shape[-1], reduced.shape[-1]) < lanes:
        return kept.shape[-1] > reduced.shape[-1]
    return abs(kept.strides[-1]) < abs(reduced.strides[-1])
