"""Resampling on a GPU: one work-item to a result. A gradient gathers too, so nothing is atomic."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stridewise.core.taps import picking
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.target import Target
from stridewise.kernels.resampling import (
    Blending,
    ResamplePlanes,
    TapTables,
    Window,
    launch_by_pixels,
    pixel_sum,
)
from stridewise.plans.maps import Epilogue
from stridewise.plans.plan import Plan

_LANES = 4
_PASS_COST = 8  # of writing an element and reading it back, in taps that the cache serves


def resample(
    k: Builder,
    out: Array,
    x: Array,
    rows: TapTables[Array],
    columns: TapTables[Array],
    extras: Sequence[Array],
    *,
    how: Blending,
    lanes: int,
) -> None:
    """Emit a `ResamplePlanes`, whose channels are a multiple of `lanes`."""
    with k.parallel(*out.shape[:-1], out.shape[-1] // lanes) as (*plane, row, column, strip):
        at = *plane, row, column, strip * lanes
        windows = Window(k, rows, row, how.rows), Window(k, columns, column, how.columns)
        sums = pixel_sum(x.at(*plane), *windows, at[-1], lanes)
        out.store(at, how.finish(sums, extras, at).spread(lanes))


def launch_resample(plan: Plan, op: ResamplePlanes) -> None:
    """Launch it, with a vector of channels to a work-item where they lie side by side."""
    are_adjacent = op.x.strides[-1] == op.out.strides[-1] == 1
    lanes = _LANES if are_adjacent and op.out.shape[-1] % _LANES == 0 else 1
    launch_by_pixels(plan, op, resample, work=op.out.size // lanes, lanes=lanes)


def has_many_taps(op: ResamplePlanes, target: Target) -> bool:
    """Whether two passes read less than one, which sums a rectangle of taps for each result."""
    down, across = op.rows.most, op.columns.most
    between = op.out.size // op.out.shape[-2] * op.x.shape[-2]
    in_two = between * (down + _PASS_COST) + op.out.size * across
    return min(down, across) > 1 and in_two < op.out.size * down * across


def one_axis_at_a_time(plan: Plan, op: ResamplePlanes) -> None:
    """Rewrite it for the rows first, since that pass reads whole lines of memory."""
    *planes, _, width, channels = op.x.shape
    height, dtype = len(op.rows), op.sum_dtype(plan.target)
    between = plan.temporary(dtype, (*planes, height, width, channels), op.x.order)
    same_rows, same_columns = (picking(size, np.arange(size)) for size in (height, width))
    plan.add(ResamplePlanes(between, Epilogue(), op.x, op.rows, same_columns, dtype))
    plan.add(replace(op, x=between, rows=same_rows))
