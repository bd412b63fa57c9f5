"""Max pooling of NCHW images where they lie, with vectors along the rows.

It serves windows that tile a row, with no padding or overlap from column to column. One load then
covers a vector of windows, and shuffles part their taps.
"""

import math
from contextlib import AbstractContextManager
from functools import reduce

from stridewise.ir.arithmetic import is_nan, maximum
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, join, select, shuffle
from stridewise.plans.maps import plan_zero
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Extreme
from stridewise.plans.windows import Pool, Unpool

_WIDEST_WINDOW = 4


def suits(op: Pool | Unpool, target: Target) -> bool:
    """Whether these kernels can do it."""
    width, taps = len(op.columns[0].taps), [tap for reach in op.rows for tap in reach.taps]
    tiles = all(x.taps == range(i * width, (i + 1) * width) for i, x in enumerate(op.columns))
    planar = all(x.strides[3] == 1 and x.dtype == op.out.dtype for x in (op.out, *op.reads))
    is_max = op.reducer == Extreme(op.x.dtype, largest=True) if isinstance(op, Pool) else op.x
    suit = 0 < width <= _WIDEST_WINDOW and len(op.columns) > 1 and len(set(taps)) == len(taps)
    return bool(is_max) and op.out.dtype.kind == "f" and tiles and planar and suit


def launch_pool(plan: Plan, op: Pool) -> None:
    """Launch it."""
    width = len(op.columns[0].taps)
    plan.launch(planar_max_pool, op.out, op.x, plan.table(op.rows), work=op.x.size, width=width)


def launch_unpool(plan: Plan, op: Unpool) -> None:
    """Launch it, after zeroing if the windows leave some pixels out."""
    out, width = op.out, len(op.columns[0].taps)
    if (sum(len(reach.taps) for reach in op.rows), width * len(op.columns)) != out.shape[2:]:
        plan_zero(plan, out)
    operands = out, op.grad, op.x, plan.table(op.rows)
    plan.launch(planar_max_unpool, *operands, work=out.size, width=width)


def planar_max_pool(k: Builder, out: Array, x: Array, rows: Array, *, width: int) -> None:
    """Emit the maximum of each window of (N, C, H, W). A line of `rows` is a `Reach`."""
    batch, channels, height, columns = out.shape
    widest = k.target.lanes(x.dtype)
    with k.parallel(batch, channels) as (n, c), k.loop(height) as y:
        for column, lanes in k.strips(columns, widest, widest // 2):
            out.store(
                (n, c, y, column), _Windows(k, x.at(n, c), rows.at(y), column, lanes, width).peak()
            )


def planar_max_unpool(
    k: Builder, out: Array, grad: Array, x: Array, rows: Array, *, width: int
) -> None:
    """Emit the gradient under the windows: each one's goes to its first maximum."""
    batch, channels, height, columns = grad.shape
    widest = k.target.lanes(x.dtype)
    with k.parallel(batch, channels) as (n, c), k.loop(height) as y:
        for column, lanes in k.strips(columns, widest, widest // 2):
            windows = _Windows(k, x.at(n, c), rows.at(y), column, lanes, width)
            peak, unclaimed = windows.peak(), k.variable(grad.load((n, c, y, column), lanes))
            with windows.rows() as i:
                shares = []
                for tap in windows.taps(i):
                    claims, share = tap.equals(peak) | is_nan(tap), unclaimed.value
                    shares.append(select(claims, share, 0))
                    unclaimed.value = select(claims, 0, share)
                in_turn = [j * lanes + lane for lane in range(lanes) for j in range(width)]
                out.store((n, c, i, column * width), shuffle([join(shares)], in_turn))


class _Windows:
    """A vector of neighbouring windows in one plane."""

    def __init__(
        self, k: Builder, plane: Array, reach: Array, column: Value, lanes: int, width: int
    ) -> None:
        self._k, self._plane, self._lanes, self._width = k, plane, lanes, width
        self._left, self._reach = column * width, [reach[field] for field in range(3)]

    def rows(self) -> AbstractContextManager[Value]:
        top, bottom, step = self._reach
        return self._k.loop(bottom, start=top, step=step)

    def taps(self, row: Value) -> list[Value]:
        line = self._plane.load((row, self._left), self._lanes * self._width)
        return [shuffle([line], range(j, line.lanes, self._width)) for j in range(self._width)]

    def peak(self) -> Value:
        peak = self._k.variable(-math.inf, value_type(self._plane.dtype).vector(self._lanes))
        with self.rows() as row:
            peak.value = reduce(maximum, self.taps(row), peak.value)
        return peak.value
