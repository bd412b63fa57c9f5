"""Products with a sparse matrix, on any device. One thread sums a row, in order."""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple

from stridewise.core.dtypes import DType
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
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
from stridewise.plans.launches import Memory
from stridewise.plans.maps import copied
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import SparseProduct

_RUN = 512  # the most terms that are added in float32; such runs are then added in float64


class Indexed(NamedTuple, Generic[Memory]):
    """What either kernel is given, as in `SparseProduct`."""

    out: Memory
    a: Memory
    b: Memory
    starts: Memory
    columns: Memory
    places: Memory


def sum_strip(k: Builder, given: Indexed[Array], row: Value, left: Value, lanes: int) -> None:
    """Emit some columns of one row of `matrix @ b`, held in registers."""
    out, values, dense, starts, columns, places = given

    def run(first: Value, stop: Value) -> Value:
        total = k.variable(0, value_type(out.dtype).vector(lanes))
        with k.loop(stop, start=first) as entry:
            terms = dense.load((columns[entry].to(I64), left), lanes)
            total.value = multiply_add(values[places[entry].to(I64)], terms, total.value)
        return total.value

    out.store((row, left), _sum_of_runs(k, run, starts[row].to(I64), starts[row + 1].to(I64)))


def sample(k: Builder, given: Indexed[Array], row: Value, entry: Value, *widths: int) -> None:
    """Emit one entry of `a @ b.T`, in vectors of some widths."""
    x, y = given.a.at(row), given.b.at(given.columns[entry].to(I64))

    def run(first: Value, stop: Value) -> Value:
        zero = constant(0, value_type(given.out.dtype))
        sums = Accumulator(k, [zero], lambda old, new: [old[0] + new[0]], widths)
        for at, lanes in k.strips(stop, *widths, start=first):
            sums.add(x.load(at, lanes) * y.load(at, lanes))
        return sums.total()[0]

    given.out[given.places[entry].to(I64)] = _sum_of_runs(k, run, as_index(0), given.a.shape[1])


def first_row(k: Builder, starts: Array, is_reached: Callable[[Value], Value]) -> Value:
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


def needs_copies(op: SparseProduct, target: Target) -> bool:
    """Whether a factor has another dtype than the result, or gaps along its last axis."""
    return not all(_is_in_rows(x, op.out.dtype) for x in (op.a, op.b))


def copy_factors(plan: Plan, op: SparseProduct) -> None:
    """Rewrite it on factors that have neither."""
    dtype = op.out.dtype
    a, b = (x if _is_in_rows(x, dtype) else copied(plan, x, dtype) for x in (op.a, op.b))
    plan.add(replace(op, a=a, b=b))


def _is_in_rows(x: Operand, dtype: DType) -> bool:
    return x.dtype == dtype and (x.strides[-1] == 1 or x.shape[-1] == 1)
