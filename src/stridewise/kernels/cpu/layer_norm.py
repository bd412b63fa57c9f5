"""Layer normalisation: two passes over each row, of which only the first waits for memory."""

from collections.abc import Sequence
from math import prod

from stridewise.core.dtypes import arithmetic_dtype, float32, float64
from stridewise.core.strides import is_dense, merge_axes
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arithmetic import sqrt
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.target import Target
from stridewise.ir.values import F32, F64, multiply_add, select
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Counts, Element, Variance
from stridewise.plans.reductions import Normalize

_COST = 3
_SHORTEST_ROW = 16  # the lanes of the widest vectors


def layer_norm(k: Builder, out: Array, x: Array, weight: Array, bias: Array, eps: Array) -> None:
    """Emit the normalisation of each row of (rows, length), where a row fills a vector at least."""
    rows, length = out.shape
    narrow, reducer, count = k.target.lanes(float32), Variance(float32), length.to(F64)
    with k.parallel(rows) as (row,):
        line, result = x.at(row), out.at(row)
        centre = line[0]
        sums = Accumulator(k, reducer.empty(), reducer.merge, [2 * narrow, narrow, 1])
        for i, lanes, is_new in k.sweep(length, 2 * narrow, narrow):
            for upcoming in (x, out):
                upcoming.at(row + 1).prefetch_lanes(i, lanes)
            value = line.load(i, lanes)
            value = value if is_new is None else select(is_new, value, centre)
            sums.add(*reducer.lift(Element(value, i, centre)))
        state = sums.total()
        mean = (centre.to(F64) + state[0] / count).to(F32)
        scale = 1 / sqrt(reducer.finish(state, Counts(count, count)) + eps[0]).to(F32)
        for i, lanes, _ in k.sweep(length, 2 * narrow, narrow):
            standard = (line.load(i, lanes) - mean) * scale
            result.store(i, multiply_add(standard, weight.load(i, lanes), bias.load(i, lanes)))


def has_rows(op: Normalize, target: Target) -> bool:
    """Whether it is of adjacent rows that fill a vector, in floats of 16 or 32 bits."""
    operands, length = (op.out, op.x, op.weight, op.bias), _as_rows(op, op.x).shape[1]
    return (
        all(arithmetic_dtype(x.dtype) == float32 and x.dtype.itemsize > 1 for x in operands)
        and tuple(op.axes) == tuple(range(len(op.x.shape)))[-len(op.axes) :]
        and all(is_dense(x.shape, x.strides, range(len(x.shape))) for x in (op.out, op.x))
        and all(_is_one_line(x, length, op.axes) for x in (op.weight, op.bias))
        and length >= _SHORTEST_ROW
    )


def _is_one_line(x: Operand, length: int, axes: Sequence[int]) -> bool:
    return x.size == prod(x.shape[axis] for axis in axes) == length and len(_line(x).shape) == 1


def _line(x: Operand) -> Operand:
    shape, (strides,) = merge_axes(x.shape, x.strides)
    return x.view(shape, strides)


def _as_rows(op: Normalize, x: Operand) -> Operand:
    length = prod(x.shape[axis] for axis in op.axes)
    return x.view((x.size // length, length), (length, 1))


def launch_layer_norm(plan: Plan, op: Normalize) -> None:
    """Launch it."""
    rows, lines = (_as_rows(op, x) for x in (op.out, op.x)), map(_line, (op.weight, op.bias))
    plan.launch(layer_norm, *rows, *lines, plan.table([op.eps], float64), work=_COST * op.out.size)
