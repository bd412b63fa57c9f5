"""Products with few rows or few columns, whose time goes in reading the other factor once.

A team takes one line of that factor, or a piece of one, and multiplies it by all of the few.
"""

from itertools import product
from math import prod

from stridewise.core.dtypes import DType
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, multiply_add
from stridewise.kernels.gpu.factors import Reader
from stridewise.kernels.gpu.products.operands import (
    Factors,
    Prepared,
    Product,
    at_batch,
    runs_along_depth,
)
from stridewise.kernels.gpu.products.pieces import Results, Writer, launch_in_pieces
from stridewise.kernels.gpu.teams import ENOUGH_GROUPS, WARP, Teams, added, in_teams
from stridewise.plans.maps import Function
from stridewise.plans.plan import Plan

_FEW = (1, 4, 8)  # the numbers of rows or columns that there are kernels for
_IN_FLIGHT = 4  # loads that a work-item starts before it waits for any
_SHORTEST_CHAIN, _LONGEST_CHAIN = 16, 1024  # terms to a work-item; the longer bounds rounding
_GROUPS = 2 * ENOUGH_GROUPS  # these need few registers, so more of them run at once


def thin_product(
    k: Builder,
    results: Results[Array],
    factors: Factors[Array, Value],
    *,
    dtype: DType,
    epilogue: Function,
    block: tuple[int, int],
    teams: Teams,
) -> None:
    """Emit a `Product`, with a team to each `block` of rows and columns."""
    rank = len(factors.b.lines.shape)  # of the pieces and the batch
    (*rows, columns), (height, width) = results.out.shape[rank:], block
    blocks = block_count(prod(rows[1:], start=rows[0]), height), block_count(columns, width)
    grid = *results.out.shape[:rank], *blocks
    with in_teams(k, teams, [dtype] * height * width, *grid) as (point, team, may_write):
        piece, *at, down, across = point
        own_rows = [down * height + i for i in range(height)]
        own_columns = [across * width + i for i in range(width)]
        a = Reader(at_batch(factors.a, at), own_rows)
        b = Reader(at_batch(factors.b, at), own_columns)
        first, count = block_range(piece, factors.piece, factors.depth)

        def terms(reader: Reader, position: Value) -> list[Value]:
            reader.seek(position, first + count)
            return reader.decode(reader.fetch(), dtype)

        sums = [k.variable(0, value_type(dtype)) for _ in range(height * width)]
        with k.loop(
            first + count, start=first + team.member, step=_IN_FLIGHT * teams.size
        ) as start:
            positions = [start + i * teams.size for i in range(_IN_FLIGHT)]
            for pairs in [product(terms(a, i), terms(b, i)) for i in positions]:
                for total, (x, y) in zip(sums, pairs, strict=True):
                    total.value = multiply_add(x, y, total.value)

        totals = team.merged([total.value for total in sums], added)
        with k.when(may_write & team.member.equals(0)):
            writer = Writer(results, (piece, *at), epilogue)
            for (row, column), result in zip(product(own_rows, own_columns), totals, strict=True):
                writer.write(row, column, result)


def suits(op: Product, target: Target) -> bool:
    """Whether most of a tile would be empty."""
    return min(op.sizes[1:3]) <= _FEW[-1]


def launch_thin(plan: Plan, op: Product) -> None:
    """Launch it."""
    target, prepared, (batch, rows, columns, depth) = plan.target, Prepared(plan, op), op.sizes
    few, lines = next(n for n in _FEW if n >= min(rows, columns)), batch * max(rows, columns)
    large, block = (prepared.b, (few, 1)) if rows < columns else (prepared.a, (1, few))
    teams = _teams(target, lines, depth, runs_along_depth(large))

    least = _SHORTEST_CHAIN * teams.size
    pieces = max(_GROUPS // teams.groups(target, lines), 1)
    piece = min(ceil_div(depth, pieces * least) * least, _LONGEST_CHAIN * teams.size)
    groups = teams.groups(target, lines * ceil_div(depth, piece))
    launch_in_pieces(plan, op, prepared, thin_product, piece, groups, block=block, teams=teams)


def _teams(target: Target, lines: int, depth: int, along_depth: bool) -> Teams:
    """Return teams in which each warp reads neighbouring memory."""
    if depth <= _SHORTEST_CHAIN:
        return Teams(1)
    if not along_depth:
        return Teams(max(target.group_size // WARP, 1), interleave=True)
    warps, whole = Teams(min(WARP, target.group_size)), Teams(target.group_size)
    is_long = depth >= _IN_FLIGHT * whole.size
    return whole if is_long and warps.groups(target, lines) < _GROUPS else warps
