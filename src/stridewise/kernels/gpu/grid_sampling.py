"""Sampling at the points of a grid on a GPU, and its transpose: a work-item to each sample."""

from functools import reduce
from operator import add

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.kernels.gpu.atomics import add_atomically
from stridewise.kernels.grid_sampling import Points, coordinates_first, weighted
from stridewise.plans.maps import plan_zero
from stridewise.plans.plan import Plan
from stridewise.plans.resampling import GridSample, GridSpread


def grid_sample(k: Builder, out: Array, x: Array, grid: Array, *, points: Points) -> None:
    """Emit a `GridSample`."""
    with k.parallel(*out.shape) as (n, c, *at):
        plane, taps = x.at(n, c).with_strides(1), points.taps(x, grid.at(n), at)
        out[n, c, *at] = reduce(add, [weighted(tap, plane[offset]) for tap, (offset,) in taps])


def launch_sample(plan: Plan, op: GridSample) -> None:
    """Launch it."""
    operands = op.out, op.x, coordinates_first(op.grid)
    plan.launch(grid_sample, *operands, work=op.out.size, points=Points.of(op, op.x))


def grid_spread(k: Builder, out: Array, values: Array, grid: Array, *, points: Points) -> None:
    """Emit a `GridSpread`, whose sums are atomic and in no set order."""
    with k.parallel(*values.shape) as (n, c, *at):
        plane, given = out.at(n, c).with_strides(1), values[n, c, *at]
        for tap, (offset,) in points.taps(out, grid.at(n), at):
            add_atomically(plane, offset, weighted(tap, given))


def launch_spread(plan: Plan, op: GridSpread) -> None:
    """Launch it, after zeroing."""
    plan_zero(plan, op.out)
    operands = op.out, op.values, coordinates_first(op.grid)
    plan.launch(grid_spread, *operands, work=op.values.size, points=Points.of(op, op.out))
