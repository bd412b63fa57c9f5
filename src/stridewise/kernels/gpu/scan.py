"""Running sums and products on a GPU. Each work-item walks one line, in the widest arithmetic."""

from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import cast, value_type
from stridewise.kernels.plan import Operand, Plan


def scan(k: Builder, out: Array, x: Array, *, wide: DType, multiplies: bool) -> None:
    """Emit the running total along the last axis."""
    *lines, length = out.shape
    with k.parallel(*lines) as line:
        total = k.variable(int(multiplies), value_type(wide))
        with k.loop(length) as i:
            term = cast(x[*line, i], value_type(wide))
            total.value = total.value * term if multiplies else total.value + term
            out[*line, i] = total.value


def plan_scan(
    plan: Plan, out: Operand, x: Operand, axis: int, wide: DType, multiplies: bool
) -> None:
    """Plan the running total along `axis`. Neighbouring work-items take neighbouring lines."""
    others = sorted(set(range(len(out.shape))) - {axis}, key=lambda i: -out.strides[i])
    operands = (operand.permuted(*others, axis) for operand in (out, x))
    plan.launch(scan, *operands, work=out.size // out.shape[axis], wide=wide, multiplies=multiplies)
