"""Pooling. Tables say which rows and columns each window covers, so one kernel serves all."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.windows import Reach
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arithmetic import is_nan, maximum
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.values import F64, Value, constant, select
from stridewise.kernels.images import read_channels_last, write_channels_last
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.reducers import Counts, Element, Reducer

_CHANNELS = 64


def pool(
    k: Builder, out: Array, x: Array, rows: Array, columns: Array, *, reducer: Reducer
) -> None:
    """Emit the reduction of each window of (N, H, W, C). A line of either table is a `Reach`."""
    batch, height, width, channels = out.shape
    narrow = k.target.lanes(*reducer.state_dtypes)
    with k.parallel(batch, height) as (n, out_y), k.loop(width) as out_x:
        window = _Window(k, rows, out_y, columns, out_x)
        for channel, lanes in k.strips(channels, 4 * narrow, narrow):
            total = Accumulator(k, reducer.empty(), reducer.merge, [lanes])
            with window.taps() as (i, j):
                value, position = x.load((n, i, j, channel), lanes), i * x.shape[2] + j
                total.add(*reducer.lift(Element(value, position.spread(lanes), constant(0, F64))))
            result = reducer.finish(total.total(), Counts(window.divisor, window.divisor))
            out.store((n, out_y, out_x, channel), result)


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
            window = _Window(k, rows, out_y, columns, out_x)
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


class _Window:
    """One window, read from the tables of reaches."""

    def __init__(self, k: Builder, rows: Array, y: Value, columns: Array, x: Value) -> None:
        fields = range(len(Reach._fields))
        self._k, self._reaches = k, [[rows[y, i] for i in fields], [columns[x, i] for i in fields]]
        self.divisor = (self._reaches[0][3] * self._reaches[1][3]).to(F64)

    @contextmanager
    def taps(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the input's pixels in the window, in row-major order."""
        (top, bottom, row_step, _), (left, right, column_step, _) = self._reaches
        with self._k.loop(bottom, start=top, step=row_step) as i:
            with self._k.loop(right, start=left, step=column_step) as j:
                yield i, j


def plan_pool(
    plan: Plan,
    reducer: Reducer,
    out: Operand,
    x: Operand,
    rows: Sequence[Reach],
    columns: Sequence[Reach],
) -> None:
    """Plan the pooling of (N, C, H, W) in any layout, given the reach of every window."""
    pixels = read_channels_last(plan, x, x.dtype)
    with write_channels_last(plan, out) as result:
        tables, work = (plan.table(rows), plan.table(columns)), out.size * _taps(rows, columns)
        plan.launch(pool, result, pixels, *tables, work=work, reducer=reducer)


def plan_unpool(
    plan: Plan,
    out: Operand,
    grad: Operand,
    x: Operand | None,
    rows: Sequence[Reach],
    columns: Sequence[Reach],
) -> None:
    """Plan the gradient of max pooling of `x`, or without `x` that of average pooling."""
    sources = [read_channels_last(plan, a, a.dtype) if a else None for a in (grad, x)]
    with write_channels_last(plan, out, arithmetic_dtype(out.dtype)) as result:
        tables, work = (plan.table(rows), plan.table(columns)), grad.size * _taps(rows, columns)
        plan.launch(unpool, result, *sources, *tables, work=out.size + work)


def _taps(rows: Sequence[Reach], columns: Sequence[Reach]) -> int:
    return len(rows[len(rows) // 2].taps) * len(columns[len(columns) // 2].taps)
