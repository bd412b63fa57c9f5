"""Pooling on a CPU, with vectors along the channels."""

import math
from math import prod

from stridewise.ir.arithmetic import is_nan, maximum
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.values import constant, select
from stridewise.kernels.pooling import PoolWindow, arguments
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Reducer
from stridewise.plans.windows import Pool, Unpool

_CHANNELS = 64
_ROWS_AHEAD = 2  # to the next row of windows, at the usual stride


def pool(
    k: Builder, out: Array, x: Array, rows: Array, columns: Array, *, reducer: Reducer
) -> None:
    """Emit the reduction of each window of (N, H, W, C). A line of either table is a `Reach`."""
    batch, height, width, channels = out.shape
    narrow = k.target.lanes(*reducer.state_dtypes)
    # A vector holds more bytes than many images have channels, so shorter ones follow.
    widths = 4 * narrow, narrow, narrow // 4 or 1, narrow // 16 or 1
    with k.parallel(batch, height) as (n, out_y), k.loop(width) as out_x:
        window = PoolWindow(k, rows, out_y, columns, out_x)
        for channel, lanes in k.strips(channels, *widths):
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
                        x.prefetch((n, i + _ROWS_AHEAD, j, channel))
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


def launch_pool(plan: Plan, op: Pool) -> None:
    """Launch it."""
    plan.launch(pool, *arguments(plan, op), work=op.out.size * _taps(op), reducer=op.reducer)


def launch_unpool(plan: Plan, op: Unpool) -> None:
    """Launch it."""
    plan.launch(unpool, *arguments(plan, op), work=op.out.size + op.grad.size * _taps(op))


def _taps(op: Pool | Unpool) -> int:
    return prod(len(reaches[len(reaches) // 2].taps) for reaches in (op.rows, op.columns))
