"""Max pooling of long NCHW rows where they lie, for windows that overlap or are padded.

Away from the ends of a row, windows are alike and evenly spaced. One load and one shuffle then give
the same tap of a vector of them.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

from stridewise.core.windows import Reach
from stridewise.ir.arithmetic import maximum
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, as_index, shuffle
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Extreme
from stridewise.plans.windows import Pool

_LONGEST_STRIDE = 4  # beyond it, most of each load is thrown away
_MOST_ODD_SHARE = 0.125  # of a row's windows, since those are taken one at a time


def suits(op: Pool, target: Target) -> bool:
    """Whether a vector of windows, and nearly all of a row's, are alike."""
    planar = op.x.strides[3] == op.out.strides[3] == 1 and op.x.dtype == op.out.dtype
    if not (planar and op.x.dtype.kind == "f" and op.reducer == Extreme(op.x.dtype, largest=True)):
        return False
    stride, alike = _regular_run(op.columns, op.x.shape[3])
    least = max(target.lanes(op.x.dtype), (1 - _MOST_ODD_SHARE) * len(op.columns))
    return 0 < stride <= _LONGEST_STRIDE and len(alike) >= least


def _regular_run(columns: Sequence[Reach], width: int) -> tuple[int, range]:
    """Return the stride, and the windows around the middle that are shifts of each other by it."""
    middle = len(columns) // 2
    model = columns[middle]
    stride = model.start - columns[middle - 1].start

    def is_alike(i: int) -> bool:
        start, stop = (end + (i - middle) * stride for end in (model.start, model.stop))
        # A load reaches `stride - 1` beyond the tap of its last window.
        return columns[i][:3] == (start, stop, model.step) and stop + stride - 1 <= width

    first = next((i + 1 for i in range(middle, -1, -1) if not is_alike(i)), 0)
    stop = next((i for i in range(middle, len(columns)) if not is_alike(i)), len(columns))
    return stride, range(first, stop)


def launch_pool(plan: Plan, op: Pool) -> None:
    """Launch it."""
    stride, alike = _regular_run(op.columns, op.x.shape[3])
    operands = op.out, op.x, plan.table(op.rows), plan.table(op.columns)
    plan.launch(sliding_max_pool, *operands, alike.start, alike.stop, work=op.x.size, stride=stride)


def sliding_max_pool(
    k: Builder,
    out: Array,
    x: Array,
    rows: Array,
    columns: Array,
    first: Value,
    stop: Value,
    *,
    stride: int,
) -> None:
    """Emit the maximum of each window of (N, C, H, W). A line of either table is a `Reach`."""
    *planes, width = out.shape
    widest = k.target.lanes(x.dtype)
    with k.parallel(*planes) as (n, c, y):

        def store_peaks(column: Value, lanes: int) -> None:
            peak = k.variable(-math.inf, value_type(x.dtype).vector(lanes))
            with _over(k, rows.at(y)) as i, _over(k, columns.at(column)) as j:
                line = x.load((n, c, i, j), lanes * stride if lanes > 1 else 1)
                taps = shuffle([line], range(0, line.lanes, stride)) if lanes > 1 else line
                peak.value = maximum(peak.value, taps)
            out.store((n, c, y, column), peak.value)

        for offset, lanes, _ in k.sweep(stop - first, 2 * widest, widest):
            store_peaks(first + offset, lanes)
        for start, end in [(as_index(0), first), (stop, width)]:
            with k.loop(end, start=start) as column:
                store_peaks(column, 1)


def _over(k: Builder, reach: Array) -> AbstractContextManager[Value]:
    return k.loop(reach[1], start=reach[0], step=reach[2])
