"""Locating draws among running sums by bisection, on any device."""

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import I64, Value, select
from stridewise.plans.plan import Plan
from stridewise.plans.sampling import Locate


def launch_locate(plan: Plan, op: Locate) -> None:
    """Launch it."""
    steps = (op.sums.shape[-1] - 1).bit_length()
    plan.launch(locate, op.out, op.sums, op.chances, steps, work=op.out.size)


def locate(k: Builder, out: Array, sums: Array, chances: Array, steps: Value) -> None:
    """Emit it. Nothing branches on the values, so the searches of neighbours overlap."""
    count = sums.shape[-1]
    with k.parallel(*out.shape) as at:
        line = sums.at(*at)
        total = line[count - 1]
        level = chances[at] * total  # which is below the total, even after rounding
        first, left = k.variable(0), k.variable(count)
        with k.loop(steps):
            start, half = first.value, left.value >> 1
            first.value = start + half * (line[start + half - 1] <= level).to(I64)
            left.value -= half
        out[at] = select(total > 0, first.value, count)
