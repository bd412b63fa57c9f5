"""Depthwise convolution and pooling on a GPU: one work-item to a result, coalesced by channel."""

from collections.abc import Sequence
from dataclasses import replace

from stridewise.core.dtypes import int64
from stridewise.core.layout import Layout
from stridewise.core.windows import Reach
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import multiply_add, select
from stridewise.kernels.convolution import Depthwise
from stridewise.kernels.pooling import PoolWindow, arguments
from stridewise.plans.maps import Function
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import PositionOfExtreme, Reducer, widened_for
from stridewise.plans.windows import Pool, Unpool


def depthwise(
    k: Builder,
    out: Array,
    patches: Array,
    weights: Array,
    extras: Sequence[Array],
    *,
    epilogue: Function,
) -> None:
    """Emit a `Depthwise` whose taps are all in memory."""
    with k.parallel(*out.shape) as at:
        n, y, x, m, group = at
        total = k.variable(0, value_type(patches.dtype))
        with k.loop(weights.shape[1]) as i, k.loop(weights.shape[2]) as j:
            total.value = multiply_add(
                patches[n, y, x, i, j, group], weights[m, i, j, group], total.value
            )
        out[at] = epilogue(total.value, *(extra[at] for extra in extras))


def pool(
    k: Builder, out: Array, x: Array, rows: Array, columns: Array, *, reducer: Reducer
) -> None:
    """Emit the reduction of each window of (N, H, W, C)."""
    with k.parallel(*out.shape) as (n, out_y, out_x, channel):
        out[n, out_y, out_x, channel] = PoolWindow(k, rows, out_y, columns, out_x).reduce(
            reducer, x.at(n), channel, 1
        )


def unpool(
    k: Builder,
    out: Array,
    grad: Array,
    maxima: Array | None,
    rows: Array,
    columns: Array,
    covers: Sequence[Array],
) -> None:
    """Emit the gradient of pooling. Each pixel collects from its windows, so nothing is atomic.

    `maxima` has the position of each window's maximum; without it, the pooling was an average.
    """
    real = value_type(out.dtype)
    with k.parallel(*out.shape) as (n, i, j, channel):
        total = k.variable(0, real)
        with (
            k.loop(covers[0][i, 1], start=covers[0][i, 0]) as y,
            k.loop(covers[1][j, 1], start=covers[1][j, 0]) as x,
        ):
            share = grad[n, y, x, channel].to(real)
            if maxima is None:
                total.value += share / PoolWindow(k, rows, y, columns, x).divisor.to(real)
            else:
                total.value += select(
                    maxima[n, y, x, channel].equals(i * out.shape[2] + j), share, 0
                )
        out[n, i, j, channel] = total.value


def launch_depthwise(plan: Plan, op: Depthwise) -> None:
    """Launch it."""
    operands = op.out, op.patches, op.weights, op.epilogue.extras
    plan.launch(depthwise, *operands, work=op.out.size, epilogue=op.epilogue.function)


def launch_pool(plan: Plan, op: Pool) -> None:
    """Launch it."""
    reducer = widened_for(op.reducer, plan.target)
    plan.launch(pool, *arguments(plan, op), work=op.out.size, reducer=reducer)


def needs_maxima(op: Unpool, target: Target) -> bool:
    """Whether it has the input of max pooling, where the kernel takes positions."""
    return op.x is not None and op.x.dtype != int64


def find_maxima(plan: Plan, op: Unpool) -> None:
    """Rewrite it on the positions."""
    assert op.x is not None
    maxima = plan.temporary(int64, op.grad.shape, Layout("NHWC").order)
    plan.add(Pool(maxima, op.x, PositionOfExtreme(op.x.dtype, largest=True), op.rows, op.columns))
    plan.add(replace(op, x=maxima))


def launch_unpool(plan: Plan, op: Unpool) -> None:
    """Launch it."""
    covers = [*map(plan.table, map(_covering, (op.rows, op.columns), op.out.shape[2:]))]
    plan.launch(unpool, *arguments(plan, op), covers, work=op.out.size)


def _covering(reaches: Sequence[Reach], length: int) -> list[tuple[int, int]]:
    """Return, for each position on an axis, the range of the windows that may cover it."""
    ranges = [(0, 0)] * length
    for index, reach in enumerate(reaches):
        for position in reach.taps:
            first, stop = ranges[position]
            ranges[position] = first if stop else index, index + 1
    return ranges
