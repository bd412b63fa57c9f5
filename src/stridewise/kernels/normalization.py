"""Normalisation over any axes, on any device: two reductions and two maps."""

from math import inf
from typing import Any

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.ir.arithmetic import sqrt
from stridewise.ir.values import Value, select
from stridewise.plans.maps import plan_map
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Deviation, Mean
from stridewise.plans.reductions import Moments, Normalize, plan_reduce

_COST = 4


def spell_out_moments(plan: Plan, op: Moments) -> None:
    """Rewrite them. The deviation is in range where its square is not."""
    real = op.out.dtype
    deviation = plan.temporary(real, op.out.shape, op.out.order)
    for reducer, out in [(Mean(real), op.out), (Deviation(real), deviation)]:
        plan_reduce(plan, reducer, out.without(op.axes), [op.x], op.axes)
    inputs = [deviation, plan.table(op.eps, real)]
    plan_map(plan, _inverse_deviation, op.scale, inputs, [real] * 2, _COST)


def spell_out_normalize(plan: Plan, op: Normalize) -> None:
    """Rewrite it."""
    real = arithmetic_dtype(op.out.dtype)
    shape = tuple(1 if axis in op.axes else size for axis, size in enumerate(op.x.shape))
    mean, scale = (plan.temporary(real, shape, op.out.order) for _ in range(2))
    plan.add(Moments(mean, scale, op.x, op.axes, op.eps))
    plan_map(
        plan, normalized, op.out, [op.x, mean, scale, op.weight, op.bias], [op.out.dtype] * 5, _COST
    )


def normalized(x: Any, mean: Any, scale: Any, weight: Any, bias: Any) -> Any:
    """Return the last step, for kernels' values or NumPy's arrays."""
    return (x - mean) * scale * weight + bias


def _inverse_deviation(deviation: Value, eps: Value) -> Value:
    variance = deviation * deviation
    return 1 / select(variance < inf, sqrt(variance + eps), deviation)
