"""Running sums and products on a GPU, in the widest arithmetic.

A team walks a piece of a line. If there are several pieces, a reduction and a scan of their totals
first tell each where to start.
"""

from collections.abc import Sequence
from itertools import accumulate
from operator import add, mul

from stridewise.core.dtypes import DType, kind
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import cast, value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, constant, join, lanes_of
from stridewise.kernels.gpu.teams import ENOUGH_GROUPS, WARP, Teams, in_teams
from stridewise.kernels.maps import in_lines
from stridewise.plans import reducers
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import Scan, plan_reduce

_LANES = 4  # the neighbours that a work-item takes at each step
_LEAST_STEPS = 8  # in a piece; fewer would not repay the further launches
_GROUPS = 4 * ENOUGH_GROUPS  # each waits at many barriers, so several share a multiprocessor


def scan(
    k: Builder,
    out: Array,
    x: Array,
    carries: Array | None,
    piece_length: Value,
    *,
    teams: Teams,
    wide: DType,
    multiplies: bool,
) -> None:
    """Emit the running total along the last axis. `carries` has it at the end of each piece."""
    (*lines, length), step = out.shape, mul if multiplies else add
    neutral = constant(1 if multiplies else -0.0, value_type(wide))
    grid = block_count(length, piece_length), *lines
    with in_teams(k, teams, [wide], *grid) as ((piece, *at), team, may_write):
        carried = k.variable(neutral)
        if carries:
            with k.when(piece > 0):
                carried.value = carries[*at, piece - 1]
        with k.loop(piece_length, step=teams.size * _LANES) as done:
            first = piece * piece_length + done + team.member * _LANES
            own = [*accumulate(_read(x.at(*at), first, neutral), step)]
            before, carried.value = team.running(own[-1], step, carried.value)
            with k.when(may_write):
                _write(out.at(*at), first, [step(before, total) for total in own])


def scan_in_order(k: Builder, out: Array, x: Array, *, wide: DType, multiplies: bool) -> None:
    """Emit the same, with a work-item to each line."""
    *lines, length = out.shape
    with k.parallel(*lines) as at:
        total = k.variable(1 if multiplies else -0.0, value_type(wide))
        with k.loop(length) as i:
            term = cast(x[*at, i], value_type(wide))
            total.value = total.value * term if multiplies else total.value + term
            out[*at, i] = total.value


def _read(line: Array, first: Value, padding: Value) -> list[Value]:
    k, (length,) = line.k, line.shape
    terms, is_whole = [k.variable(padding) for _ in range(_LANES)], first + _LANES <= length
    with k.when(is_whole):
        for term, loaded in zip(terms, lanes_of(line.load(first, _LANES)), strict=True):
            term.value = cast(loaded, padding.type)
    for i, term in enumerate(terms[:-1]):
        with k.when(~is_whole & (first + i < length)):
            term.value = cast(line[first + i], padding.type)
    return [term.value for term in terms]


def _write(line: Array, first: Value, totals: Sequence[Value]) -> None:
    k, (length,) = line.k, line.shape
    with k.when(is_whole := first + _LANES <= length):
        line.store(first, join(totals))
    for i, total in enumerate(totals[:-1]):
        with k.when(~is_whole & (first + i < length)):
            line[first + i] = total


def launch_scan(plan: Plan, op: Scan) -> None:
    """Launch it."""
    target, (out, x) = plan.target, in_lines(op.axis, op.out, op.x)
    wide = reducers.widened_for(reducers.Sum(x.dtype), target).total_dtype
    length, lines = x.shape[-1], x.size // x.shape[-1]
    if _needs_order(op, target):
        plan.launch(scan_in_order, out, x, work=lines, wide=wide, multiplies=op.multiplies)
        return

    teams = _teams(target, out)
    stride = teams.size * _LANES
    pieces = max(_GROUPS // teams.groups(target, lines), 1)
    piece = min(max(ceil_div(length, pieces * stride), _LEAST_STEPS) * stride, length)
    pieces, carries = ceil_div(length, piece), None
    if pieces > 1:
        totals, carries = (plan.temporary(wide, (*x.shape[:-1], pieces - 1), x.order) for _ in "ab")
        last, reducer = len(x.shape) - 1, reducers.Product if op.multiplies else reducers.Sum
        whole = x.split(last, pieces - 1, piece)
        plan_reduce(plan, reducer(x.dtype), totals, [whole], [last + 1])
        plan.add(Scan(carries, totals, last, op.multiplies))
    given, work = (out, x, carries, piece), lines * pieces * teams.size
    plan.launch(scan, *given, work=work, teams=teams, wide=wide, multiplies=op.multiplies)


def _needs_order(op: Scan, target: Target) -> bool:
    """Whether another order of the terms would change more than the last bits."""
    if kind(op.x.dtype) != "f":
        return False
    # A part of a product may overflow, though a zero or a tiny factor comes before it.
    return op.multiplies or (op.is_searched and not target.has_float64)


def _teams(target: Target, x: Operand) -> Teams:
    """Return teams in which each warp reads neighbouring memory."""
    length, warp = x.shape[-1], min(WARP, target.group_size)
    lines_are_adjacent = x.shape[-2] > 1 and abs(x.strides[-2]) < abs(x.strides[-1])
    if lines_are_adjacent or length < warp:
        return Teams(1)
    return Teams(warp if length < _LANES * target.group_size else target.group_size)
