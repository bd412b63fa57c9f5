"""Products and convolutions of codes, as those of wider numbers from which zero points are gone."""

from dataclasses import replace
from operator import sub

from stridewise.core.dtypes import DType, float32, int32
from stridewise.ir.target import Target
from stridewise.ir.values import I32, Value
from stridewise.kernels.convolution import (
    Correlation,
    by_group,
    depthwise_of,
    is_depthwise,
    padded_for,
)
from stridewise.kernels.images import write_channels_last
from stridewise.plans.integers import Codes, IntegerConvolution, IntegerProduct
from stridewise.plans.maps import Epilogue, plan_copy, plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import MatrixProduct
from stridewise.plans.windows import Convolution

# float32 holds every integer up to 2 ** 24, and a code is within 255 of its zero point.
_EXACT_TERMS = 2**24 // 255**2
_CHANNELS_LAST = (0, 2, 3, 1)


def widen_product(plan: Plan, op: IntegerProduct) -> None:
    """Rewrite it in int32."""
    a, b = (_centred(plan, x, int32) for x in (op.a, op.b))
    plan.add(MatrixProduct(op.out, a, b, None, int32, b_is_weight=False))


def widen_convolution(plan: Plan, op: IntegerConvolution) -> None:
    """Rewrite it in int32."""
    x, weight = (_centred(plan, x, int32) for x in (op.x, op.weight))
    plan.add(Convolution(op.out, x, weight, None, op.how))


def has_depthwise_weight(op: IntegerConvolution, target: Target) -> bool:
    """Whether each result reads one channel, so that a dot product would have nothing to group."""
    return is_depthwise(by_group(op.weight.values, op.how.groups))


def as_depthwise(plan: Plan, op: IntegerConvolution) -> None:
    """Rewrite it in float32, which multiplies faster than int32, if no sum is then rounded."""
    dtype = float32 if op.how.rows.size * op.how.columns.size <= _EXACT_TERMS else int32
    parts = [by_group(x.broadcast(op.weight.values.shape), op.how.groups) for x in op.weight if x]
    by_tap = [x.arranged("g m c i j -> m i j g") for x in parts]
    weights = plan.derived(dtype, by_tap[0].shape, _centre, *by_tap)
    x = _centred(plan, op.x, dtype, _CHANNELS_LAST)
    source = padded_for(plan, x, parts[0], dtype, op.how.padding, masks_depthwise=True)
    with write_channels_last(plan, op.out) as out:
        depthwise = depthwise_of(Correlation(out, source, parts[0], None, op.how), weights)
        plan.add(replace(depthwise, epilogue=Epilogue(_whole)))


def _centred(plan: Plan, x: Codes, dtype: DType, order: tuple[int, ...] | None = None) -> Operand:
    out = plan.temporary(dtype, x.values.shape, order)
    _centre(plan, out, *x)
    return out


def _centre(plan: Plan, out: Operand, codes: Operand, zero: Operand | None = None) -> None:
    if zero:
        plan_map(plan, sub, out, [codes, zero], [out.dtype] * 2)
    else:
        plan_copy(plan, out, codes)


def _whole(total: Value) -> Value:
    return total.narrowed(I32)
