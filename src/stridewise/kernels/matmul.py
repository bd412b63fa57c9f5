"""Batched matrix products, as contractions."""

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.kernels.blocking import ROW_AXES
from stridewise.kernels.contraction import FEW_ROWS, plan_contraction
from stridewise.kernels.elementwise import copied
from stridewise.kernels.plan import Operand, Plan


def plan_matmul(
    plan: Plan, out: Operand, a: Operand, b: Operand, bias: Operand | None, b_is_weight: bool
) -> None:
    """Plan `out = a @ b + bias`. Operands have two axes or more, and their batches broadcast."""
    dtype, rank = arithmetic_dtype(out.dtype), len(out.shape)
    is_transposed = b.dtype == dtype and b.strides[-2] == 1 and not b_is_weight
    if is_transposed and a.shape[-2] <= FEW_ROWS < b.shape[-1] and not bias:
        # Turned round, the large operand is read where it lies, and the small one is packed.
        out, a, b = (x.permuted(*range(len(x.shape) - 2), -1, -2) for x in (out, b, a))
    if a.dtype != dtype or (a.shape[-1] > 1 and a.strides[-1] != 1):
        a = copied(plan, a, dtype)
    a = a.broadcast((*out.shape[:-1], a.shape[-1]))
    b = b.broadcast((1,) * (rank - len(b.shape)) + b.shape)

    # Batch axes along which `b` repeats are only more rows, which fill tiles better.
    repeats = [axis for axis in range(rank - 2) if b.shape[axis] == 1 or b.strides[axis] == 0]
    rows = [*repeats[1 - ROW_AXES :], rank - 2]
    batch = [axis for axis in range(rank - 2) if axis not in rows]
    for axis in repeats:
        b = b.sliced(axis, 0, 1)
    plan_contraction(
        plan,
        out.permuted(*batch, *rows, rank - 1),
        a.permuted(*batch, *rows, rank - 1),
        b.permuted(*batch, rank - 2, rank - 1),
        bias,
        batch_rank=len(batch),
        b_is_weight=b_is_weight,
    )
