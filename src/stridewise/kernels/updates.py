"""An optimiser's step on any device. A launch takes several tensors, and each task picks one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.values import Value, as_index, select
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.updates import CountSteps, Function, Member, Update

# With these many, a launch's arguments fit the 1,024 bytes that OpenCL promises.
_STEPS_PER_LAUNCH = 48
_MEMBERS_PER_LAUNCH = 12
_BLOCK = 4096  # elements: so many that picking their tensor costs little
_COST = 4  # of an element on a CPU, with an addition as 1


def _pick(options: Sequence[Value], reached: Sequence[Value]) -> Value:
    """Return the last option whose condition holds. The first needs none."""
    picked = options[0]
    for option, condition in zip(options[1:], reached[1:], strict=True):
        picked = select(condition, option, picked)
    return picked


def _pick_array(options: Sequence[Array], reached: Sequence[Value]) -> Array:
    return replace(options[0], pointer=_pick([x.pointer for x in options], reached))


def count_steps(
    k: Builder, out: Array, steps: Sequence[Array], settings: Sequence[Array], *, function: Function
) -> None:
    """Emit a `CountSteps`. There may be more steps than rows, and those are left alone."""
    with k.parallel(out.shape[0]) as (row,):
        step = _pick_array(steps, [row >= number for number in range(len(steps))])
        step[()] = count = step[()] + 1
        for column, value in enumerate(function(count, *(x[()] for x in settings))):
            out[row, column] = value


def launch_count(plan: Plan, op: CountSteps) -> None:
    """Launch it, with spare places filled so that one kernel serves any number of steps."""
    for first in range(0, len(op.steps), _STEPS_PER_LAUNCH):
        steps = [*op.steps[first : first + _STEPS_PER_LAUNCH]]
        out = op.out.sliced(0, first, first + len(steps))
        steps += steps[:1] * (_STEPS_PER_LAUNCH - len(steps))
        plan.launch(count_steps, out, steps, op.settings, work=out.shape[0], function=op.function)


def update(
    k: Builder,
    members: Sequence[Member[Array]],
    coefficients: Array,
    *,
    function: Function,
    columns: int,
) -> None:
    """Emit an `Update`. A block is one thread's on a CPU, and a work-group's on a GPU."""
    sizes = [member.x.shape[0] for member in members]
    *starts, total = accumulate((block_count(size, _BLOCK) for size in sizes), initial=as_index(0))
    items = k.target.group_size or 1
    lanes = k.target.lanes(members[0].x.dtype, *(x.dtype for x in members[0].averages))
    with k.parallel(total, items) as (block, item):
        reached = [block >= start for start in starts]
        tensors = zip(*((x, grad, *averages) for x, grad, averages in members), strict=True)
        x, grad, *averages = (_pick_array(options, reached) for options in tensors)
        row = _pick([*map(as_index, range(len(members)))], reached)
        numbers = [coefficients[row, column] for column in range(columns)]
        first, length = block_range(block - _pick(starts, reached), _BLOCK, _pick(sizes, reached))
        stop = first + length
        whole = stop - length % lanes
        for start, end, width in ((first, whole, lanes), (whole, stop, 1)):
            with k.loop(end, start=start + item * width, step=items * width) as i:
                loaded = [each.load(i, width) for each in (x, grad, *averages)]
                results = function([number.spread(width) for number in numbers], *loaded)
                for each, result in zip((x, *averages), results, strict=True):
                    each.store(i, result)


def launch_update(plan: Plan, op: Update) -> None:
    """Launch it, with spare places filled by empty members."""
    for first in range(0, len(op.members), _MEMBERS_PER_LAUNCH):
        members = [*op.members[first : first + _MEMBERS_PER_LAUNCH]]
        sizes = [member.x.size for member in members]
        blocks = sum(ceil_div(size, _BLOCK) for size in sizes)
        rows = op.coefficients.sliced(0, first, first + len(members))
        members += [_emptied(members[0])] * (_MEMBERS_PER_LAUNCH - len(members))
        work = blocks * plan.target.group_size if plan.target.is_gpu else _COST * sum(sizes)
        plan.launch(update, members, rows, work=work, function=op.function, columns=rows.shape[1])


def _emptied(member: Member[Operand]) -> Member[Operand]:
    return member._replace(x=member.x.sliced(0, 0, 0))
