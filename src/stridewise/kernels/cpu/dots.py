"""A matrix times a vector: each row is read once, with vectors along it, and nothing is packed."""

from stridewise.core.dtypes import kind
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import constant, lesser
from stridewise.plans.plan import Plan
from stridewise.plans.products import MatrixProduct

_ROWS = 4  # that share each load of the vector, and stream from memory side by side
_SHORTEST = 32  # in a shorter row, adding up the lanes would cost more than the products
_LONGEST = 1 << 15  # which bounds the rounding in a lane's sum
_MULTIPLY_ADDS_PER_WORK = 2


def dots(k: Builder, out: Array, a: Array, b: Array) -> None:
    """Emit (*batch, row) from (*batch, row, depth) and (*batch, depth)."""
    *batch, rows, depth = a.shape
    narrow, zero = k.target.lanes(a.dtype), constant(0, value_type(a.dtype))
    widths = (2 * narrow, narrow, 1)
    with k.parallel(*batch, block_count(rows, _ROWS)) as (*at, block):
        chosen = [lesser(block * _ROWS + row, rows - 1) for row in range(_ROWS)]
        totals = Accumulator(
            k, [zero] * _ROWS, lambda x, y: [p + q for p, q in zip(x, y, strict=True)], widths
        )
        for i, lanes in k.strips(depth, *widths):
            factor = b.load((*at, i), lanes)
            totals.add(*(a.load((*at, row, i), lanes) * factor for row in chosen))
        for row, total in zip(chosen, totals.total(), strict=True):
            out[(*at, row)] = total


def suits(op: MatrixProduct, target: Target) -> bool:
    """Whether `b` is one column, and both have their terms side by side, in one kind of float."""
    a, b = op.a, op.b
    is_plain = a.dtype == b.dtype and kind(a.dtype) == "f" and not op.bias
    is_adjacent = a.strides[-1] == b.strides[-2] == 1 and _SHORTEST <= a.shape[-1] <= _LONGEST
    return is_plain and is_adjacent and b.shape[-1] == 1


def launch_dots(plan: Plan, op: MatrixProduct) -> None:
    """Launch it."""
    *batch, rows, _ = op.out.shape
    depth, last = op.a.shape[-1], [len(batch) + 1]
    a, b = op.a.broadcast((*batch, rows, depth)), op.b.broadcast((*batch, depth, 1))
    work = a.size // _MULTIPLY_ADDS_PER_WORK
    plan.launch(dots, op.out.without(last), a, b.without(last), work=work)
