"""Pooling. Tables say which rows and columns each window covers, so one kernel serves all."""

from collections.abc import Sequence

from stridewise.core.windows import Reach
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import F64, Value, constant
from stridewise.kernels.images import read_channels_last, write_channels_last
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.reducers import Counts, Element, Reducer


def pool(
    k: Builder, out: Array, x: Array, rows: Array, columns: Array, *, reducer: Reducer
) -> None:
    """Emit the reduction of each window of (N, H, W, C). A line of either table is a `Reach`."""
    batch, height, width, channels = out.shape
    narrow = k.target.lanes(*reducer.state_dtypes)
    with k.parallel(batch, height) as (n, out_y):
        top, bottom, row_step, row_divisor = _reach(rows, out_y)
        with k.loop(width) as out_x:
            left, right, column_step, column_divisor = _reach(columns, out_x)
            divisor = (row_divisor * column_divisor).to(F64)
            for channel, lanes in k.strips(channels, 4 * narrow, narrow):
                total = Accumulator(k, reducer.empty(), reducer.merge, [lanes])
                with k.loop(bottom, start=top, step=row_step) as i:
                    with k.loop(right, start=left, step=column_step) as j:
                        value = x.load((n, i, j, channel), lanes)
                        position = (i * x.shape[2] + j).spread(lanes)
                        total.add(*reducer.lift(Element(value, position, constant(0, F64))))
                result = reducer.finish(total.total(), Counts(divisor, divisor))
                out.store((n, out_y, out_x, channel), result)


def _reach(table: Array, index: Value) -> list[Value]:
    return [table[index, field] for field in range(len(Reach._fields))]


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
    work = out.size * len(rows[len(rows) // 2].taps) * len(columns[len(columns) // 2].taps)
    with write_channels_last(plan, out) as result:
        tables = plan.table(rows), plan.table(columns)
        plan.launch(pool, result, pixels, *tables, work=work, reducer=reducer)
