"""Resampling with vectors along the channels. It takes any strides and sizes."""

from collections.abc import Sequence
from dataclasses import replace

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import lesser
from stridewise.kernels.resampling import (
    Blending,
    ResamplePlanes,
    TapTables,
    Window,
    launch_by_pixels,
    pixel_sum,
)
from stridewise.plans.plan import Plan

_MOST_VECTORS = 4  # that share one reading of the taps


def resample_pixels(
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
    """Emit a `ResamplePlanes`. The last vector of a pixel steps back to fit."""
    *grid, width, channels = out.shape
    with k.parallel(*grid) as (*plane, row):
        down = Window(k, rows, row, how.rows)
        with k.loop(width) as column:
            across = Window(k, columns, column, how.columns)
            with k.loop(channels, step=lanes) as start:
                channel = lesser(start, channels - lanes)
                at = (*plane, row, column, channel)
                total = pixel_sum(x.at(*plane), down, across, channel, lanes)
                out.store(at, how.finish(total, extras, at))


def launch_pixels(plan: Plan, op: ResamplePlanes) -> None:
    """Launch it with the widest vectors that waste little."""
    narrow = plan.target.lanes(op.sum_dtype(plan.target))
    lanes = _MOST_VECTORS * narrow
    if op.out.shape[-1] == 1:
        op, lanes = _planes_as_channels(op), narrow
    channels = op.out.shape[-1]
    overlap = 0 if updates_in_place(op) else max(channels // 4, narrow - 1)
    while lanes > channels or -channels % lanes > overlap:
        lanes //= 2
    work = op.out.size * op.rows.most * op.columns.most
    launch_by_pixels(plan, op, resample_pixels, work=work, lanes=lanes)


def _planes_as_channels(op: ResamplePlanes) -> ResamplePlanes:
    """Return it with a plane in each lane. Those are read one by one, but share their taps."""
    *outer, planes, rows, columns, channel = range(len(op.out.shape))
    out, x, *extras = (
        operand.permuted(*outer, channel, rows, columns, planes)
        for operand in (op.out, op.x, *op.epilogue.extras)
    )
    return replace(op, out=out, x=x, epilogue=op.epilogue._replace(extras=tuple(extras)))


def updates_in_place(op: ResamplePlanes) -> bool:
    """Whether the epilogue reads what it overwrites, so that no result may be computed twice."""
    return any(extra.slot == op.out.slot for extra in op.epilogue.extras)
