"""Non-maximum suppression: each box that stays strikes out later ones, a vector at a time."""

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import BOOL, Value, constant, greater, lesser
from stridewise.plans.boxes import Suppress
from stridewise.plans.plan import Plan

_NARROW = 4  # lanes, for the end of a row


def launch_suppress(plan: Plan, op: Suppress) -> None:
    """Launch it as one task, since each box waits for the verdicts on all before it."""
    plan.launch(suppress, op.out, op.sides, op.threshold, work=1)


def suppress(k: Builder, stays: Array, sides: Array, threshold: Array) -> None:
    """Emit it."""
    (count,), widths = stays.shape, (k.target.lanes(sides.dtype), _NARROW)
    with k.parallel(1):
        limit = threshold[()]
        for i, lanes in k.strips(count, widths[0]):
            stays.store(i, constant(1, BOOL.vector(lanes)))
        with k.loop(count) as i, k.when(stays[i]):
            box = [sides[side, i] for side in range(4)]
            for j, lanes in k.strips(count, *widths, start=i + 1):
                overlap = _overlap(box, [sides.load((side, j), lanes) for side in range(4)])
                stays.store(j, stays.load(j, lanes) & ~(overlap > limit))


def _overlap(a: list[Value], b: list[Value]) -> Value:
    width, height = (greater(0, lesser(a[i + 2], b[i + 2]) - greater(a[i], b[i])) for i in (0, 1))
    common = width * height
    return common / (_area(a) + _area(b) - common)


def _area(box: list[Value]) -> Value:
    return (box[2] - box[0]) * (box[3] - box[1])
