"""Sampling at a vector of a grid's points, and its transpose. All channels share their taps."""

from functools import reduce
from math import prod
from operator import add

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range, unravel
from stridewise.ir.values import (
    I32,
    as_index,
    join,
    lane_numbers,
    lanes_of,
    lesser,
    select,
)
from stridewise.kernels.grid_sampling import Points, coordinates_first, weighted
from stridewise.plans.maps import plan_zero
from stridewise.plans.plan import Plan
from stridewise.plans.resampling import GridSample, GridSpread

_CHANNELS = 32  # to a task that spreads: enough to pay for working out the taps again


def grid_sample(k: Builder, out: Array, x: Array, grid: Array, *, points: Points) -> None:
    """Emit a `GridSample`."""
    (batch, channels, *outer, width), lanes = out.shape, points.lanes
    with k.parallel(batch, *outer, block_count(width, lanes)) as (n, *row, block):
        at = (*row, lesser(block * lanes, width - lanes))
        taps = points.taps(x, grid.at(n), at)
        with k.loop(channels) as c:
            plane = x.at(n, c).with_strides(1)
            terms = [weighted(tap, join([plane[i] for i in offsets])) for tap, offsets in taps]
            out.store((n, c, *at), reduce(add, terms))


def launch_sample(plan: Plan, op: GridSample) -> None:
    """Launch it."""
    points, work = Points.of(op, op.x, plan.target.vector_bytes), op.out.size * op.how.tap_count
    plan.launch(grid_sample, op.out, op.x, coordinates_first(op.grid), work=work, points=points)


def grid_spread(k: Builder, out: Array, values: Array, grid: Array, *, points: Points) -> None:
    """Emit a `GridSpread` in which a task owns whole planes, so that its sums never vary."""
    (batch, channels, *outer, width), lanes = values.shape, points.lanes
    with k.parallel(batch, block_count(channels, _CHANNELS)) as (n, block):
        first, count = block_range(block, _CHANNELS, channels)
        with k.loop(prod(outer, start=as_index(1))) as row, k.loop(width, step=lanes) as start:
            at = (*unravel(row, outer), lesser(start, width - lanes))
            is_new = lane_numbers(lanes).to(I32) >= (start - at[-1]).to(I32)
            taps = points.taps(out, grid.at(n), at)
            with k.loop(first + count, start=first) as c:
                plane = out.at(n, c).with_strides(1)
                given = select(is_new, values.load((n, c, *at), lanes), 0)
                for tap, offsets in taps:
                    for i, share in zip(offsets, lanes_of(weighted(tap, given)), strict=True):
                        plane[i] += share


def launch_spread(plan: Plan, op: GridSpread) -> None:
    """Launch it, after zeroing."""
    plan_zero(plan, op.out)
    points, work = (
        Points.of(op, op.out, plan.target.vector_bytes),
        op.values.size * op.how.tap_count,
    )
    plan.launch(
        grid_spread, op.out, op.values, coordinates_first(op.grid), work=work, points=points
    )
