"""A pooling window inside a kernel, on any device."""

from collections.abc import Iterator
from contextlib import contextmanager

from stridewise.core.windows import Reach
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.values import Value
from stridewise.kernels.reducers import Counts, Element, Reducer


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
