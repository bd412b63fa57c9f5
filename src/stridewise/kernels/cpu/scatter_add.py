"""Adding at positions on a CPU: in 64 bits, and in the order of the indices on any thread count."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import cast, value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, lesser
from stridewise.kernels.cpu.indexing import Index, checked_position, nested_loops
from stridewise.kernels.indexing import Selection, failure_of, out_of_bounds
from stridewise.kernels.maps import merged
from stridewise.plans.indexing import Gather, Scatter
from stridewise.plans.maps import copied, plan_copy, plan_zero
from stridewise.plans.operands import POSITIONS, Operand
from stridewise.plans.plan import Plan

_LEAST_ROW = 16  # elements: sorting an index costs about as much as adding so many
_COLUMNS = 1024  # of totals to a task, which leave room in the first cache
_ROWS = 16  # to a task
_ROWS_AHEAD = 4  # they come in no order, so processors do not foresee them
_SPARSE = 16  # with so many elements to a value, it is cheaper to widen only those that are hit


def _total_dtype(dtype: DType) -> DType:
    return {"f": dtypes.float64, "b": dtypes.int64}.get(dtypes.kind(dtype), dtype)


def needs_copy(op: Scatter, target: Target) -> bool:
    """Whether it is not yet in place, or adds in too few bits."""
    return op.x != op.out or (op.adds and op.x.dtype != _total_dtype(op.x.dtype))


def work_on_copy(plan: Plan, op: Scatter) -> None:
    """Rewrite it on a copy of `x`, which is wider if it adds."""
    out, x, wide = op.out, op.x, _total_dtype(op.x.dtype)
    shape = Selection(x, op.indices).shape
    if not op.adds or wide == x.dtype:
        plan_copy(plan, out, x)
        plan.add(replace(op, x=out))
    elif op.values.broadcast(shape).size * _SPARSE > x.size:
        totals = copied(plan, x, wide, out.order)
        plan.add(replace(op, out=totals, x=totals))
        plan_copy(plan, out, totals)
    else:
        # The totals are numbered as the elements are, but only those that are hit are touched.
        totals = plan.temporary(wide, x.shape, out.order)
        _copy_selected(plan, totals, x, op.indices)
        plan.add(replace(op, out=totals, x=totals))
        plan_copy(plan, out, x)
        _copy_selected(plan, out, totals, op.indices)


def _copy_selected(plan: Plan, out: Operand, x: Operand, indices: Sequence[Operand]) -> None:
    selected = plan.temporary(x.dtype, Selection(x, indices).shape)
    plan.add(Gather(selected, x, indices))
    plan.add(Scatter(out, out, copied(plan, selected, out.dtype), indices, adds=False))


def group_rows(
    k: Builder, ends: Array, grouped: Array, index: Index[Array, Value], offsets: Array
) -> None:
    """Emit a counting sort of `offsets` by index. Row i has those from `ends[i]` to `ends[i + 1]`.

    The counts start two places on, and placing the offsets moves each back by one.
    """
    everything = [(0, size) for size in offsets.shape]
    with nested_loops(k, everything) as at:
        row = checked_position(k, index, at)
        ends[row + 2] += 1
    total = k.variable(0)
    with k.loop(ends.shape[0]) as row:
        total.value += ends[row]
        ends[row] = total.value
    with nested_loops(k, everything) as at:
        row = checked_position(k, index, at)
        grouped[ends[row + 1]] = offsets[at]
        ends[row + 1] += 1


def add_rows(k: Builder, out: Array, x: Array, values: Array, ends: Array, grouped: Array) -> None:
    """Emit `out[row] = x[row]` plus that row's values, which lie at its `grouped` offsets."""
    rows, *outer, columns = out.shape
    wide = _total_dtype(out.dtype)
    totals, vector = local_array(k, wide, _COLUMNS), k.target.lanes(dtypes.float32)
    grid = *outer, block_count(rows, _ROWS), block_count(columns, _COLUMNS)
    with k.parallel(*grid) as (*at, row_block, column_block):
        top, height = block_range(row_block, _ROWS, rows)
        left, width = block_range(column_block, _COLUMNS, columns)
        strips = partial(k.strips, width, 2 * vector, 4)
        with k.loop(top + height, start=top) as row:
            result, start = (a.at(row, *at).starting_at(left) for a in (out, x))
            first, stop = ends[row], ends[row + 1]
            with k.when(first.equals(stop)):
                for i, lanes in strips():
                    result.store(i, start.load(i, lanes))
            with k.when(first < stop):
                for i, lanes in strips():
                    totals.store(i, start.load(i, lanes))
                with k.loop(stop, start=first) as member:
                    later = lesser(member + _ROWS_AHEAD, grouped.shape[0] - 1)
                    terms, ahead = (
                        values.at(*at).starting_at(left).advanced(grouped[number])
                        for number in (member, later)
                    )
                    for i, lanes in strips():
                        ahead.prefetch_lanes(i, lanes)
                        term = cast(terms.load(i, lanes), value_type(wide))
                        totals.store(i, totals.load(i, lanes) + term)
                for i, lanes in strips():
                    result.store(i, totals.load(i, lanes))


def adds_long_rows(op: Scatter, target: Target) -> bool:
    """Whether one index picks slices that have long runs in memory."""
    out = op.out
    runs = (size for size, step in zip(out.shape[1:], out.strides[1:], strict=True) if step == 1)
    is_long = len(op.indices) == 1 and max(runs, default=0) >= _LEAST_ROW
    return op.adds and is_long and op.x != out


def launch_by_rows(plan: Plan, op: Scatter) -> None:
    """Launch a sort of the values by row, and then one pass in which a task owns its rows."""
    (index,), selection, size = op.indices, Selection(op.x, op.indices), op.x.shape[0]
    values, picked = op.values.broadcast(selection.shape), range(len(selection.picked))
    offsets = values.permuted(*picked)._replace(slot=POSITIONS, dtype=dtypes.int64, offset=0)
    index, offsets = merged([index.broadcast(selection.picked), offsets], 1)
    ends, grouped = (plan.temporary(dtypes.int64, (n,)) for n in (size + 2, index.size))
    plan_zero(plan, ends)
    failure = failure_of(plan, index, partial(out_of_bounds, size))
    plan.launch(group_rows, ends, grouped, Index(index, size, None, failure), offsets, work=0)

    slices = op.out.at(0), op.x.at(0), values.without(picked)
    out, x, values = merged([a.permuted(*slices[0].order) for a in slices], 2)
    out, x = (
        a.view((size, *a.shape), (whole.strides[0], *a.strides))
        for a, whole in [(out, op.out), (x, op.x)]
    )
    plan.launch(add_rows, out, x, values, ends, grouped, work=out.size + index.size * values.size)
