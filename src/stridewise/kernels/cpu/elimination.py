"""Inverses and determinants of small matrices, one in each lane, where LAPACK's calls cost most."""

from stridewise.core.dtypes import float64
from stridewise.ir.arrays import Array
from stridewise.ir.bits import lane_bits
from stridewise.ir.builder import Builder
from stridewise.ir.values import F64, Value, as_index, constant, select
from stridewise.kernels.cpu.lines import each_vector, problems_last
from stridewise.plans.algebra import Elimination
from stridewise.plans.plan import Plan

_COST = 8
_ROUNDING = 2.0**-48  # of an element, after the few steps that a small matrix takes


def _less(x: Value, y: Value) -> Value:
    """Return `x - y`, but 0 for what is only rounding, or a singular matrix might seem regular."""
    return select(abs(x - y) < abs(x) * _ROUNDING, 0, x - y)


def _triangulate(rows: list[list[Value]]) -> Value:
    """Eliminate below the diagonal, with partial pivoting. Return the sign of the permutation."""
    sign = constant(1, rows[0][0].type)
    for i in range(len(rows)):
        for j in range(i + 1, len(rows)):
            swaps, pairs = abs(rows[j][i]) > abs(rows[i][i]), [*zip(rows[i], rows[j], strict=True)]
            rows[i] = [select(swaps, lower, upper) for upper, lower in pairs]
            rows[j] = [select(swaps, upper, lower) for upper, lower in pairs]
            sign = select(swaps, -sign, sign)
        pivot = select(rows[i][i].equals(0), 1, rows[i][i])
        for j in range(i + 1, len(rows)):
            factor = rows[j][i] / pivot
            rows[j] = [_less(x, factor * upper) for x, upper in zip(rows[j], rows[i], strict=True)]
    return sign


def eliminate(
    k: Builder, out: Array, x: Array, failure: Array | None, *, size: int, lanes: int
) -> None:
    """Emit an `Elimination` of (*outer, row, column, matrix), in float64."""
    indices, real = range(size), F64.vector(lanes)
    with each_vector(k, [x, out], 2, lanes) as (matrix, result):
        rows = [[matrix.load((i, j, 0), lanes).to(F64) for j in indices] for i in indices]
        if failure is None:
            product = _triangulate(rows)
            for i in indices:
                product *= rows[i][i]
            result.store(0, product + 0)  # which leaves no sign on a zero
            return
        rows = [row + [constant(i == j, real) for j in indices] for i, row in enumerate(rows)]
        _triangulate(rows)
        inverse: dict[int, list[Value]] = {}
        for i in reversed(indices):
            with k.when(lane_bits(rows[i][i].equals(0)).differs(0)):
                failure[0] = as_index(1)
            row = rows[i][size:]
            for j, known in inverse.items():
                row = [a - rows[i][j] * b for a, b in zip(row, known, strict=True)]
            inverse[i] = [a / rows[i][i] for a in row]
            for j in indices:
                result.store((i, j, 0), inverse[i][j])


def launch_elimination(plan: Plan, op: Elimination) -> None:
    """Launch it."""
    (out, x), lanes = problems_last([op.out, op.x], len(op.x.shape) - 2, plan.target.lanes(float64))
    failure = plan.check(op.singular) if op.singular else None
    plan.launch(eliminate, out, x, failure, work=_COST * x.size, size=op.x.shape[-1], lanes=lanes)
