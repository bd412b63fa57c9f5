"""Softmax on a GPU: two reductions and a map, which then suit any axis and any length."""

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.ir import maths
from stridewise.ir.values import Value, select
from stridewise.plans import reducers
from stridewise.plans.maps import Casting, identity, plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import Softmax, plan_reduce


def spell_out(plan: Plan, op: Softmax) -> None:
    """Rewrite it as those."""
    x, axis, real = op.x, op.axis, arithmetic_dtype(op.out.dtype)

    def reduced(reducer: reducers.Reducer, function: Casting, *inputs: Operand) -> Operand:
        result = plan.temporary(real, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        plan_reduce(plan, reducer, result.without([axis]), inputs, [axis], function)
        return result

    peak = reduced(reducers.Extreme(real, largest=True), Casting(identity, (real,)), x)
    terms = (_weight_below_peak, _is_peak) if op.logarithm else (_weight,)
    sums = [reduced(reducers.Sum(real), Casting(term, (real, real)), x, peak) for term in terms]
    finish = _log_probability if op.logarithm else _probability
    plan_map(plan, finish, op.out, [x, peak, *sums], [real] * (2 + len(sums)))


def _weight(x: Value, peak: Value) -> Value:
    return maths.exp(x - peak)


def _probability(x: Value, peak: Value, total: Value) -> Value:
    return _weight(x, peak) / total


# A logarithm needs the digits that 1 + small would lose, so the peak's own 1 is kept apart.


def _is_peak(x: Value, peak: Value) -> Value:
    return (x - peak).equals(0).to(x.type)


def _weight_below_peak(x: Value, peak: Value) -> Value:
    return select((x - peak).equals(0), 0, _weight(x, peak))


def _log_probability(x: Value, peak: Value, below: Value, peaks: Value) -> Value:
    return (x - peak) - maths.log1p(below + (peaks - 1))
