"""Matrix products as contractions, on any device."""

from collections.abc import Sequence

from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import Contraction, MatrixProduct

ROW_AXES = 3  # the most that a contraction's rows may have


def contract_as_given(plan: Plan, op: MatrixProduct) -> None:
    """Rewrite it, with its operands as they lie."""
    a = op.a.broadcast((*op.out.shape[:-1], op.a.shape[-1]))
    b = op.b.broadcast((1,) * (len(op.out.shape) - len(op.b.shape)) + op.b.shape)
    (out, a), (b,) = batches_as_rows([op.out, a], [b])
    rank = len(b.shape) - 2
    plan.add(Contraction(out, a, b, op.bias, op.sums, rank, op.b_is_weight, b_zero=op.b_zero))


def batches_as_rows(
    lefts: Sequence[Operand], rights: Sequence[Operand]
) -> tuple[list[Operand], list[Operand]]:
    """Make more rows of the batch axes along which all `rights` repeat, to fill tiles better."""
    rank = len(lefts[0].shape)
    repeats = [
        axis
        for axis in range(rank - 2)
        if all(x.shape[axis] == 1 or x.strides[axis] == 0 for x in rights)
    ]
    rows = [*repeats[1 - ROW_AXES :], rank - 2]
    batch = [axis for axis in range(rank - 2) if axis not in rows]
    for axis in repeats:
        rights = [x.sliced(axis, 0, 1) for x in rights]
    return (
        [x.permuted(*batch, *rows, rank - 1) for x in lefts],
        [x.permuted(*batch, rank - 2, rank - 1) for x in rights],
    )
