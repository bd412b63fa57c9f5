"""Running sums and products on a GPU. Each work-item walks one line, in the widest arithmetic."""

from stridewise.core.dtypes import DType, kind, uint64
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import cast, value_type
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Sum, widened_for
from stridewise.plans.reductions import Scan


def scan(k: Builder, out: Array, x: Array, *, wide: DType, multiplies: bool) -> None:
    """Emit the running total along the last axis."""
    *lines, length = out.shape
    with k.parallel(*lines) as line:
        total = k.variable(int(multiplies), value_type(wide))
        with k.loop(length) as i:
            term = cast(x[*line, i], value_type(wide))
            total.value = total.value * term if multiplies else total.value + term
            out[*line, i] = total.value


def launch_scan(plan: Plan, op: Scan) -> None:
    """Launch it. Neighbouring work-items take neighbouring lines."""
    out, wide = op.out, widened_for(Sum(op.x.dtype), plan.target).total_dtype
    others = sorted(set(range(len(out.shape))) - {op.axis}, key=lambda i: -out.strides[i])
    operands = (x.permuted(*others, op.axis) for x in (out, op.x))
    lines, wide = out.size // out.shape[op.axis], uint64 if kind(op.x.dtype) == "u" else wide
    plan.launch(scan, *operands, work=lines, wide=wide, multiplies=op.multiplies)
