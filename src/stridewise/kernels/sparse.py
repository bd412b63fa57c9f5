"""Products with a sparse matrix, whose entries are found through an index of its rows.

An index is three arrays. Row `r` has the entries from `starts[r]` up to `starts[r + 1]`, and entry
`e` lies in column `columns[e]` and has its value at `places[e]`. So one array of values serves both
a matrix and its transpose. A row is summed in order by one thread, however many there are.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from stridewise.core.dtypes import DType
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import value_type
from stridewise.ir.values import (
    F32,
    F64,
    I64,
    Value,
    as_index,
    constant,
    lesser,
    multiply_add,
    select,
)
from stridewise.kernels.elementwise import copied
from stridewise.kernels.plan import Operand, Plan

_VECTORS = 8  # of accumulators: enough to hide the latency of a multiply-add, on two ports
_PIECE = 512  # the entries and rows in one piece of parallel work
_RUN = 512  # the most terms that are added in float32; such runs are then added in float64


def sparse_matmul(
    k: Builder, out: Array, values: Array, dense: Array, index: Sequence[Array]
) -> None:
    """Emit `out = matrix @ dense`, holding a strip of one row of `out` in registers."""
    starts, columns, places = index
    rows, width = out.shape

    def strip(row: Value, left: Value, lanes: int) -> None:
        def run(first: Value, stop: Value) -> Value:
            total = k.variable(0, value_type(out.dtype).vector(lanes))
            with k.loop(stop, start=first) as entry:
                terms = dense.load((columns[entry].to(I64), left), lanes)
                total.value = multiply_add(values[places[entry].to(I64)], terms, total.value)
            return total.value

        out.store((row, left), _sum_of_runs(k, run, *_entries_of(starts, row)))

    if k.target.is_gpu:
        with k.parallel(rows, width) as (row, left):
            strip(row, left, 1)
        return
    widest = _VECTORS * k.target.lanes(out.dtype)
    with _balanced_rows(k, starts, columns.shape[0]) as row:
        for left, lanes in k.strips(width, *(1 << n for n in range(widest.bit_length()))):
            strip(row, left, lanes)


def sampled_matmul(k: Builder, out: Array, a: Array, b: Array, index: Sequence[Array]) -> None:
    """Emit the elements of `a @ b.T` that the index names, and no others."""
    starts, columns, places = index
    count, depth = columns.shape[0], a.shape[1]
    narrow = k.target.lanes(out.dtype)
    widths = (1,) if k.target.is_gpu else (4 * narrow, narrow, 1)

    def dot(x: Array, y: Array, first: Value, stop: Value) -> Value:
        zero = constant(0, value_type(out.dtype))
        sums = Accumulator(k, [zero], lambda old, new: [old[0] + new[0]], widths)
        for at, lanes in k.strips(stop, *widths, start=first):
            sums.add(x.load(at, lanes) * y.load(at, lanes))
        return sums.total()[0]

    def sample(row: Value, entry: Value) -> None:
        run = partial(dot, a.at(row), b.at(columns[entry].to(I64)))
        out[places[entry].to(I64)] = _sum_of_runs(k, run, as_index(0), depth)

    if k.target.is_gpu:
        with k.parallel(count) as (entry,):
            sample(_first_row(k, starts, lambda row: starts[row + 1].to(I64) > entry), entry)
        return
    with _balanced_rows(k, starts, count) as row:
        first, stop = _entries_of(starts, row)
        with k.loop(stop, start=first) as entry:
            sample(row, entry)


def _entries_of(starts: Array, row: Value) -> tuple[Value, Value]:
    return starts[row].to(I64), starts[row + 1].to(I64)


@contextmanager
def _balanced_rows(k: Builder, starts: Array, count: Value) -> Iterator[Value]:
    """Loop over the rows in parallel pieces of equal cost: one for a row, and one for an entry."""

    def beginning(piece: Value) -> Value:
        return _first_row(k, starts, lambda row: row + starts[row].to(I64) >= piece * _PIECE)

    with k.parallel(block_count(starts.shape[0] + count, _PIECE)) as (piece,):
        with k.loop(beginning(piece + 1), start=beginning(piece)) as row:
            yield row


def _first_row(k: Builder, starts: Array, is_reached: Callable[[Value], Value]) -> Value:
    """Emit a binary search for the first row that passes a test, or else the number of rows."""
    low, high = k.variable(0), k.variable(starts.shape[0] - 1)
    with k.forever():
        k.leave_if(low.value >= high.value)
        middle = (low.value + high.value) >> 1
        reached = is_reached(middle)
        low.value = select(reached, low.value, middle + 1)
        high.value = select(reached, middle, high.value)
    return low.value


def _sum_of_runs(
    k: Builder, run: Callable[[Value, Value], Value], first: Value, stop: Value
) -> Value:
    """Emit the sum of `run` over a range. Only a long range pays for staying accurate."""
    total = k.variable(run(first, lesser(first + _RUN, stop)))
    with k.when(first + _RUN < stop):
        real = total.value.type
        wide = F64 if real.vector(1) == F32 and k.target.has_float64 else real
        grand_total = k.variable(total.value.to(wide))
        with k.loop(stop, start=first + _RUN, step=_RUN) as start:
            grand_total.value += run(start, lesser(start + _RUN, stop)).to(wide)
        total.value = grand_total.value.to(real)
    return total.value


def plan_sparse_matmul(
    plan: Plan, out: Operand, values: Operand, dense: Operand, index: Sequence[Operand]
) -> None:
    """Plan `out = matrix @ dense`."""
    operands = (_in_rows(plan, x, out.dtype) for x in (values, dense))
    work = out.size if plan.target.is_gpu else out.size + values.size * (1 + out.shape[1] // 2)
    plan.launch(sparse_matmul, out, *operands, index, work=work)


def plan_sampled_matmul(
    plan: Plan, out: Operand, a: Operand, b: Operand, index: Sequence[Operand]
) -> None:
    """Plan the stored elements of `a @ b.T`."""
    operands = (_in_rows(plan, x, out.dtype) for x in (a, b))
    work = out.size if plan.target.is_gpu else out.size * (1 + a.shape[1] // 2)
    plan.launch(sampled_matmul, out, *operands, index, work=work)


def _in_rows(plan: Plan, x: Operand, dtype: DType) -> Operand:
    """Return `x` in a dtype, with the elements along its last axis side by side."""
    ready = x.dtype == dtype and (x.strides[-1] == 1 or x.shape[-1] == 1)
    return x if ready else copied(plan, x, dtype)
