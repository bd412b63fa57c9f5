"""A product's results. Where they are too few to fill the device, the depth is cut into pieces.

Another kernel adds the pieces' sums, in an order that shape alone decides.
"""

from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Generic, NamedTuple

from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.values import Value
from stridewise.kernels.gpu.products.operands import Factors, Prepared, Product
from stridewise.kernels.gpu.teams import Teams, added, in_teams
from stridewise.kernels.gpu.tiles import items_per_side
from stridewise.plans.launches import Memory
from stridewise.plans.maps import Function, identity
from stridewise.plans.plan import Plan

_PIECES_PER_ITEM = 16  # beyond that many, a team adds them


class Results(NamedTuple, Generic[Memory]):
    """What the kernel of a product writes, and what its epilogue reads."""

    out: Memory  # (piece, *batch, *rows, column)
    extras: Sequence[Memory]  # the same, without the pieces


class Writer:
    """Writes one piece's sums for one matrix. `at` is that piece, and the place in the batch."""

    def __init__(self, results: Results[Array], at: Sequence[Value], epilogue: Function) -> None:
        self._out, self._epilogue = results.out.at(*at), epilogue
        self._extras = [extra.at(*at[1:]) for extra in results.extras]

    def write(self, row: Value, column: Value, sums: Value) -> None:
        """Emit the epilogue and the store of a vector, unless it starts outside the matrix."""
        k, (*rows, columns) = self._out.k, self._out.shape
        with k.when((row < prod(rows[1:], start=rows[0])) & (column < columns)):
            place = k.unravel(row, rows)
            extras = [extra.at(*place).load(column, sums.lanes) for extra in self._extras]
            self._out.at(*place).store(column, self._epilogue(sums, *extras).spread(sums.lanes))


def add_pieces(
    k: Builder,
    out: Array,
    sums: Array,
    extras: Sequence[Array],
    *,
    teams: Teams,
    epilogue: Function,
) -> None:
    """Emit the total over the first axis of `sums`, and its epilogue."""
    with in_teams(k, teams, [sums.dtype], *out.shape) as (at, team, may_write):
        own = k.variable(0, value_type(sums.dtype))
        with k.loop(sums.shape[0], start=team.member, step=teams.size) as piece:
            own.value += sums[piece, *at]
        (total,) = team.merged([own.value], added)
        with k.when(may_write & team.member.equals(0)):
            out[at] = epilogue(total, *(extra[at] for extra in extras))


def launch_in_pieces(
    plan: Plan,
    op: Product,
    prepared: Prepared,
    generator: Callable[..., None],
    piece: int,
    groups: int,
    **options: Hashable,
) -> None:
    """Launch a kernel that sums each `piece` of the depth, and then add those if need be."""
    target, out, depth, epilogue = plan.target, prepared.out, op.sizes[-1], op.epilogue.function
    pieces = ceil_div(depth, piece)
    if pieces == 1:
        results = Results(out.broadcast((1, *out.shape)), prepared.extras)
    else:
        results = Results(plan.temporary(op.sums, (pieces, *out.shape)), ())
    plan.launch(
        generator,
        results,
        Factors(prepared.a, prepared.b, depth, piece),
        work=groups * target.group_size,
        dtype=op.sums,
        epilogue=epilogue if pieces == 1 else identity,
        **options,
    )
    if pieces > 1:
        sizes = (size for size in (1, items_per_side(target)) if pieces <= size * _PIECES_PER_ITEM)
        teams = Teams(next(sizes, target.group_size), interleave=True)
        given, work = (out, results.out, prepared.extras), out.size * teams.size
        plan.launch(add_pieces, *given, work=work, teams=teams, epilogue=epilogue)
