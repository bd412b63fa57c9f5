"""Softmax and its logarithm along any axis, in three passes over data that stays in cache."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.strides import is_dense
from stridewise.ir import maths
from stridewise.ir.accumulator import Accumulator, State
from stridewise.ir.arrays import WORKSPACE_BYTES, Array, workspace
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import F64, Value, constant, greater, halves, select
from stridewise.plans.maps import copied
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import Softmax

# Loops over the axis, as `Builder.sweep` does.
Sweep: TypeAlias = Callable[[], Iterator[tuple[Value, int, Value | None]]]

_COLUMNS = 64
_COST = 4


def softmax_along(
    k: Builder, out: Array, x: Array, *, lanes: int, logarithm: bool, keeps_weights: bool
) -> None:
    """Emit the softmax of each row of (rows, length), where `length` is `lanes` at least."""
    rows, length = out.shape
    widths = (4 * lanes, lanes)
    weights = workspace(k, arithmetic_dtype(out.dtype)) if keeps_weights else None
    sweep = partial(k.sweep, length, *widths)
    with k.parallel(rows) as (row,):
        upcoming = x.at(row + 1), out.at(row + 1)
        _normalise(k, out.at(row), x.at(row), weights, sweep, widths, logarithm, upcoming)


def softmax_across(
    k: Builder, out: Array, x: Array, *, logarithm: bool, keeps_weights: bool
) -> None:
    """Emit the softmax down the middle axis of (outer, length, columns)."""
    outer, length, columns = out.shape
    with k.parallel(outer, block_count(columns, _COLUMNS)) as (i, block):
        left, width = block_range(block, _COLUMNS, columns)
        for column, lanes in k.strips(left + width, k.target.lanes(out.dtype), start=left):

            def sweep(lanes: int = lanes) -> Iterator[tuple[Value, int, None]]:
                with k.loop(length) as j:
                    yield j, lanes, None

            weights = workspace(k, arithmetic_dtype(out.dtype)).with_strides(lanes, 1)
            result, source = (array.at(i).starting_at(0, column) for array in (out, x))
            _normalise(
                k, result, source, weights if keeps_weights else None, sweep, [lanes], logarithm
            )


def _normalise(
    k: Builder,
    out: Array,
    x: Array,
    weights: Array | None,
    sweep: Sweep,
    widths: Sequence[int],
    logarithm: bool,
    upcoming: Sequence[Array] = (),
) -> None:
    """Emit the three passes. Without room for the `weights`, the last computes them again."""
    real, along = value_type(out.dtype), len(widths) > 1
    # Along a row, the lanes belong together, and end as one number.
    kept = [*widths, 1] if along else widths

    # A NaN may slip past `greater`, but it still reaches the sum, and so every result.
    largest = Accumulator(k, [constant(-math.inf, real)], lambda a, b: [greater(*a, *b)], kept)
    for at, lanes, _ in sweep():
        largest.add(x.load(at, lanes))
    (peak,) = largest.total()

    # A logarithm needs the digits that 1 + small would lose, so the peak's own 1 is kept apart.
    # Float64 has no wider type to add in, so what its total rounds away is summed beside it.
    lost = [constant(0, F64)] * (real == F64)
    merge = _add_keeping_loss if lost else _add
    sums = Accumulator(k, [constant(0, F64)] * (1 + logarithm) + lost, merge, kept[along:])
    for at, lanes, is_new in sweep():
        for array in upcoming:  # this pass has the time to wait for memory
            array.prefetch_lanes(at, lanes)
        shifted = x.load(at, lanes) - peak
        if logarithm:
            parts = [select(shifted.equals(0), 0, maths.exp(shifted)), shifted.equals(0).to(real)]
        else:
            parts = [maths.proportional_exp(shifted)]
        if weights:
            weights.store(at, parts[0])
        parts = [part if is_new is None else select(is_new, part, 0) for part in parts]
        terms = [_folded(part, widths[-1]).to(F64) for part in parts]
        sums.add(*terms, *(zero.spread(terms[0].lanes) for zero in lost))
    total, *peaks = sums.total()
    total = total + peaks.pop() if lost else total

    for at, lanes, _ in sweep():
        if weights:
            out.store(at, weights.load(at, lanes) * (1 / total).to(real))
        elif logarithm:
            others = (total + (peaks[0] - 1)).to(real)
            out.store(at, (x.load(at, lanes) - peak) - maths.log1p(others))
        else:
            out.store(at, maths.proportional_exp(x.load(at, lanes) - peak) * (1 / total).to(real))


def _folded(vector: Value, lanes: int) -> Value:
    while vector.lanes > lanes:
        low, high = halves(vector)
        vector = low + high
    return vector


def _add(a: State, b: State) -> State:
    return [x + y for x, y in zip(a, b, strict=True)]


def _add_keeping_loss(a: State, b: State) -> State:
    """Add two states, whose last part gathers the rounding of the first: Knuth's two-sum."""
    total, *others, lost = _add(a, b)
    share = total - a[0]
    return [total, *others, lost + ((a[0] - (total - share)) + (b[0] - share))]


def needs_copy(op: Softmax, target: Target) -> bool:
    """Whether the input does not lie as the result does."""
    return op.x.dtype != op.out.dtype or not is_dense(op.x.shape, op.x.strides, op.out.order)


def copy_input(plan: Plan, op: Softmax) -> None:
    """Rewrite it on an input that does."""
    plan.add(replace(op, x=copied(plan, op.x, op.out.dtype, op.out.order)))


def launch_softmax(plan: Plan, op: Softmax) -> None:
    """Launch it along rows, or across columns."""
    out, x, axis, logarithm = op.out, op.x, op.axis, op.logarithm
    length, lanes = out.shape[axis], plan.target.lanes(out.dtype)
    columns = out.strides[axis] if length > 1 else 1
    shape = (out.size // (length * columns), length, columns)
    strides = (length * columns, columns, 1)
    rank = 3 if columns > 1 else 2
    weight_bytes = length * plan.target.vector_bytes // (1 if columns > 1 else lanes)
    plan.launch(
        softmax_across if columns > 1 else softmax_along,
        *(operand.view(shape[:rank], strides[:rank]) for operand in (out, x)),
        work=_COST * out.size,
        logarithm=logarithm,
        keeps_weights=not logarithm and weight_bytes <= WORKSPACE_BYTES,
        **({} if columns > 1 else {"lanes": lanes if length >= lanes else 1}),
    )
