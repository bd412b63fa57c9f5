"""Resampling on a GPU: one work-item to a result. A gradient gathers too, so nothing is atomic."""

from collections.abc import Sequence

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.kernels.resampling import (
    Blending,
    ResamplePlanes,
    TapTables,
    Window,
    launch_by_pixels,
    pixel_sum,
)
from stridewise.plans.plan import Plan


def resample(
    k: Builder,
    out: Array,
    x: Array,
    rows: TapTables[Array],
    columns: TapTables[Array],
    extras: Sequence[Array],
    *,
    how: Blending,
) -> None:
    """Emit a `ResamplePlanes`."""
    with k.parallel(*out.shape) as at:
        *plane, row, column, channel = at
        windows = Window(k, rows, row, how.rows), Window(k, columns, column, how.columns)
        out[at] = how.finish(pixel_sum(x.at(*plane), *windows, channel, 1), extras, at)


def launch_resample(plan: Plan, op: ResamplePlanes) -> None:
    """Launch it."""
    launch_by_pixels(plan, op, resample, work=op.out.size)
