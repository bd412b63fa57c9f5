"""Pooling, on any device. Tables say what each window covers, so one kernel serves all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.windows import Reach
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value
from stridewise.kernels.images import (
    channels_are_adjacent,
    channels_last,
    read_channels_last,
    write_channels_last,
)
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Counts, Element, Reducer
from stridewise.plans.windows import Pool, Unpool

_BACK = "n y x c -> n c y x"


class PoolWindow:
    """One window, read from the tables of reaches."""

    def __init__(self, k: Builder, rows: Array, y: Value, columns: Array, x: Value) -> None:
        fields = range(len(Reach._fields))
        self._k, self._reaches = k, [[rows[y, i] for i in fields], [columns[x, i] for i in fields]]
        self.divisor = self._reaches[0][3] * self._reaches[1][3]

    @contextmanager
    def taps(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the input's pixels in the window, in row-major order."""
        (top, bottom, row_step, _), (left, right, column_step, _) = self._reaches
        with self._k.loop(bottom, start=top, step=row_step) as i:
            with self._k.loop(right, start=left, step=column_step) as j:
                yield i, j

    def reduce(self, reducer: Reducer, image: Array, channel: Value, lanes: int) -> Value:
        """Return the reduction of some channels of an (H, W, C) image over the window."""
        total = Accumulator(self._k, reducer.empty(), reducer.merge, [lanes])
        with self.taps() as (i, j):
            value, position = image.load((i, j, channel), lanes), i * image.shape[1] + j
            total.add(*reducer.lift(Element(value, position.spread(lanes), centre=value)))
        divisor = self.divisor.to(value_type(reducer.wide))
        return reducer.finish(total.total(), Counts(divisor, divisor))


def needs_copies(op: Pool | Unpool, target: Target) -> bool:
    """Whether an image is not channels-last, or a gradient would add up in 16 bits."""
    return _sums(op) != op.out.dtype or not all(map(channels_are_adjacent, (op.out, *op.reads)))


def copy_images(plan: Plan, op: Pool | Unpool) -> None:
    """Rewrite it on images that are ready."""

    def ready(x: Operand) -> Operand:
        return read_channels_last(plan, x, x.dtype).arranged(_BACK)

    if isinstance(op, Unpool):
        op = replace(op, grad=ready(op.grad))
    op = replace(op, x=ready(op.x)) if op.x else op
    with write_channels_last(plan, op.out, _sums(op)) as out:
        plan.add(replace(op, out=out.arranged(_BACK)))


def _sums(op: Pool | Unpool) -> DType:
    return arithmetic_dtype(op.out.dtype) if isinstance(op, Unpool) else op.out.dtype


def arguments(plan: Plan, op: Pool | Unpool) -> list[Operand | None]:
    """Return the images as (N, H, W, C), and then the tables of the rows and of the columns."""
    images = (op.out, op.x) if isinstance(op, Pool) else (op.out, op.grad, op.x)
    return [*(x and channels_last(x) for x in images), plan.table(op.rows), plan.table(op.columns)]
