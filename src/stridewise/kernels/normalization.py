"""Normalisation over any axes, on any device: two reductions and two maps."""

from collections.abc import Sequence
from math import inf, prod
from typing import Any

from stridewise.core.dtypes import arithmetic_dtype, kind
from stridewise.ir.arithmetic import sqrt
from stridewise.ir.target import Target
from stridewise.ir.values import Value, select
from stridewise.plans.maps import Casting, Function, identity, plan_copy, plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Deviation, Mean, Norm, Reducer
from stridewise.plans.reductions import Moments, Normalize, plan_reduce

_COST = 4
_SHORT_GROUP = 256  # channels; longer groups are good runs for a reduction as they are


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


def has_adjacent_groups(op: Normalize, target: Target) -> bool:
    """Whether it is over short groups of channels, and pixels that lie outside those groups."""
    order = [axis for axis in op.x.order if op.x.shape[axis] > 1]
    return (
        len(order) > 2
        and [axis in op.axes for axis in order[-3:]] == [True, False, True]
        and op.x.shape[order[-1]] <= _SHORT_GROUP
        and kind(op.x.dtype) == "f"
    )


def by_channels(plan: Plan, op: Normalize) -> None:
    """Rewrite it with statistics for each channel, so that each pass has whole pixels as rows."""
    real, x = arithmetic_dtype(op.out.dtype), op.x
    channel = [axis for axis in x.order if x.shape[axis] > 1][-1]
    pixels = [axis for axis in op.axes if axis != channel]

    def statistic(axes: Sequence[int]) -> Operand:
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        return plan.temporary(real, shape, x.order)

    def of_groups(reducer: Reducer, function: Function, *inputs: Operand) -> Operand:
        of_channels, result = statistic(pixels), statistic(op.axes)
        terms = Casting(function, (real,) * len(inputs))
        plan_reduce(plan, reducer, of_channels.without(pixels), inputs, pixels, terms)
        plan_reduce(plan, reducer, result.without(op.axes), [of_channels], op.axes)
        return result

    mean, scale = statistic(pixels), statistic(pixels)
    plan_copy(plan, mean, of_groups(Mean(real), identity, x))
    share = plan.table(prod(x.shape[axis] for axis in op.axes) ** -0.5, real)
    deviation = of_groups(Norm(real), _share_of_deviation, x, mean, share)
    plan_map(
        plan, _inverse_deviation, scale, [deviation, plan.table(op.eps, real)], [real] * 2, _COST
    )
    plan_map(
        plan, normalized, op.out, [x, mean, scale, op.weight, op.bias], [op.out.dtype] * 5, _COST
    )


def _share_of_deviation(x: Value, mean: Value, share: Value) -> Value:
    return (x - mean) * share


def normalized(x: Any, mean: Any, scale: Any, weight: Any, bias: Any) -> Any:
    """Return the last step, for kernels' values or NumPy's arrays."""
    return (x - mean) * scale * weight + bias


def _inverse_deviation(deviation: Value, eps: Value) -> Value:
    variance = deviation * deviation
    return 1 / select(variance < inf, sqrt(variance + eps), deviation)
