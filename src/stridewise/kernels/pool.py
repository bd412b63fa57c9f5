"""Pooling. Tables say which rows and columns each window covers, so one kernel serves all."""

import math
from collections.abc import Sequence

from stridewise.core.dtypes import arithmetic_dtype, int64
from stridewise.core.windows import Reach
from stridewise.ir.arithmetic import is_nan, maximum
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.values import constant, select
from stridewise.kernels.elementwise import plan_zero
from stridewise.kernels.gpu import windows as gpu
from stridewise.kernels.images import read_channels_last, write_channels_last
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.planar_pool import planar_max_pool, planar_max_unpool, tiling_width
from stridewise.kernels.reaches import PoolWindow
from stridewise.kernels.reducers import Extreme, PositionOfExtreme, Reducer, widened_for

_CHANNELS = 64


def pool(
    k: Builder, out: Array, x: Array, rows: Array, columns: Array, *, reducer: Reducer
) -> None:
    """Emit the reduction of each window of (N, H, W, C). A line of either table is a `Reach`."""
    batch, height, width, channels = out.shape
    narrow = k.target.lanes(*reducer.state_dtypes)
    with k.parallel(batch, height) as (n, out_y), k.loop(width) as out_x:
        window = PoolWindow(k, rows, out_y, columns, out_x)
        for channel, lanes in k.strips(channels, 4 * narrow, narrow):
            out.store((n, out_y, out_x, channel), window.reduce(reducer, x.at(n), channel, lanes))


def unpool(
    k: Builder, out: Array, grad: Array, x: Array | None, rows: Array, columns: Array
) -> None:
    """Emit the gradient of pooling: each window's goes to its first maximum in `x`, or else to all.

    Windows may overlap, so a task takes whole images of some channels.
    """
    batch, height, width, channels = grad.shape
    real, narrow = value_type(out.dtype), k.target.lanes(out.dtype)
    with k.parallel(batch, block_count(channels, _CHANNELS)) as (n, block):
        first, count = block_range(block, _CHANNELS, channels)
        with k.loop(out.shape[1]) as i, k.loop(out.shape[2]) as j:
            for channel, lanes in k.strips(first + count, narrow, start=first):
                out.store((n, i, j, channel), constant(0, real.vector(lanes)))

        with k.loop(height) as out_y, k.loop(width) as out_x:
            window = PoolWindow(k, rows, out_y, columns, out_x)
            for channel, lanes in k.strips(first + count, 2 * narrow, narrow, start=first):
                unclaimed = k.variable(grad.load((n, out_y, out_x, channel), lanes).to(real))
                if x is not None:
                    peak = k.variable(-math.inf, real.vector(lanes))
                    with window.taps() as (i, j):
                        peak.value = maximum(peak.value, x.load((n, i, j, channel), lanes).to(real))
                with window.taps() as (i, j):
                    at, share = (n, i, j, channel), unclaimed.value
                    if x is None:
                        share /= window.divisor.to(real)
                    else:
                        value = x.load(at, lanes).to(real)
                        claims = value.equals(peak.value) | is_nan(value)
                        unclaimed.value, share = select(claims, 0, share), select(claims, share, 0)
                    out.store(at, out.load(at, lanes) + share)


def plan_pool(
    plan: Plan,
    reducer: Reducer,
    out: Operand,
    x: Operand,
    rows: Sequence[Reach],
    columns: Sequence[Reach],
) -> None:
    """Plan the pooling of (N, C, H, W) in any layout, given the reach of every window."""
    is_max = reducer == Extreme(x.dtype, largest=True)
    if is_max and (width := tiling_width(plan, rows, columns, out, x)):
        plan.launch(planar_max_pool, out, x, plan.table(rows), work=x.size, width=width)
        return
    pixels = read_channels_last(plan, x, x.dtype)
    with write_channels_last(plan, out) as result:
        tables, work = (plan.table(rows), plan.table(columns)), out.size * _taps(rows, columns)
        generator, work = (gpu.pool, out.size) if plan.target.is_gpu else (pool, work)
        plan.launch(
            generator, result, pixels, *tables, work=work, reducer=widened_for(reducer, plan.target)
        )


def plan_unpool(
    plan: Plan,
    out: Operand,
    grad: Operand,
    x: Operand | None,
    rows: Sequence[Reach],
    columns: Sequence[Reach],
) -> None:
    """Plan the gradient of max pooling of `x`, or without `x` that of average pooling."""
    if x and (width := tiling_width(plan, rows, columns, out, grad, x)):
        if (sum(len(reach.taps) for reach in rows), width * len(columns)) != out.shape[2:]:
            plan_zero(plan, out)
        plan.launch(planar_max_unpool, out, grad, x, plan.table(rows), work=x.size, width=width)
        return
    if plan.target.is_gpu and x:  # its kernel takes the positions of the maxima
        maxima = plan.temporary(int64, grad.shape, (0, 2, 3, 1))
        plan_pool(plan, PositionOfExtreme(x.dtype, largest=True), maxima, x, rows, columns)
        x = maxima
    sources = [read_channels_last(plan, a, a.dtype) if a else None for a in (grad, x)]
    with write_channels_last(plan, out, arithmetic_dtype(out.dtype)) as result:
        tables, work = (plan.table(rows), plan.table(columns)), grad.size * _taps(rows, columns)
        if plan.target.is_gpu:
            covers = [*map(plan.table, map(gpu.covering, (rows, columns), out.shape[2:]))]
            plan.launch(gpu.unpool, result, *sources, *tables, covers, work=out.size)
        else:
            plan.launch(unpool, result, *sources, *tables, work=out.size + work)


def _taps(rows: Sequence[Reach], columns: Sequence[Reach]) -> int:
    return len(rows[len(rows) // 2].taps) * len(columns[len(columns) // 2].taps)
