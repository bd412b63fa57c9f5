"""Layer normalisation: two passes over each row, of which only the first waits for memory."""

from stridewise.core.dtypes import float32, float64
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arithmetic import sqrt
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import F32, F64, multiply_add, select
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.reducers import Counts, Element, Variance

_COST = 3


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


def plan_layer_norm(
    plan: Plan, out: Operand, x: Operand, weight: Operand, bias: Operand, eps: float
) -> None:
    """Plan it for (rows, length) of floats no wider than float32."""
    plan.launch(layer_norm, out, x, weight, bias, plan.table([eps], float64), work=_COST * out.size)
