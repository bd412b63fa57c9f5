"""Pooling primitives, for (N, C, H, W)."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating
from stridewise.core.windows import Reach, Window, adaptive_reaches
from stridewise.kernels import reducers
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.pool import plan_pool
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.signatures import common_dtype


class Pool(Computation):
    """A reduction over windows: an average, unless a subclass says otherwise."""

    @abstractmethod
    def reaches(self, height: int, width: int) -> tuple[list[Reach], list[Reach]]:
        """Return what the windows cover of the rows, and of the columns."""

    def reducer(self, dtype: DType) -> reducers.Reducer:
        """Return the arithmetic for kernels."""
        return reducers.Mean(dtype)

    def result_dtype(self, dtype: DType) -> DType:
        """Return the result's dtype for the input's."""
        return floating(dtype)

    def reduce(self, window: NDArray, axis: int, reach: Reach) -> Any:
        """Reduce one window along one axis in NumPy."""
        return window.sum(axis, np.float64) / reach.divisor

    def result(self, x: Form) -> Form:
        if 0 in x.shape[2:]:
            raise ShapeError(f"the image is empty: {x.shape[2]} by {x.shape[3]}.")
        rows, columns = self.reaches(*x.shape[2:])
        dtype = self.result_dtype(common_dtype([x.dtype], "iuf"))
        return x.fresh((*x.shape[:2], len(rows), len(columns)), dtype)

    def reference(self, x: NDArray) -> Any:
        for axis, reaches in zip((2, 3), self.reaches(*x.shape[2:]), strict=True):
            x = np.stack([self.reduce(x.take(r.taps, axis), axis, r) for r in reaches], axis)
        return x

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan_pool(plan, self.reducer(x.dtype), out, x, *self.reaches(*x.shape[2:]))

    def work(self, result: Form, *inputs: Form) -> int:
        return 8 * super().work(result, *inputs)  # the reference loops in Python


@dataclass(frozen=True)
class MaxPool(Pool):
    """The largest element of each window, or NaN if it has one."""

    name = "max_pool2d"
    rows: Window
    columns: Window

    def reaches(self, height: int, width: int) -> tuple[list[Reach], list[Reach]]:
        return self.rows.reaches(height), self.columns.reaches(width)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Extreme(dtype, largest=True)

    def result_dtype(self, dtype: DType) -> DType:
        return dtype

    def reduce(self, window: NDArray, axis: int, reach: Reach) -> Any:
        lowest = -np.inf if window.dtype.kind == "f" else np.iinfo(window.dtype).min
        return window.max(axis, initial=lowest)


@dataclass(frozen=True)
class AveragePool(Pool):
    """The mean of each window."""

    name = "avg_pool2d"
    rows: Window
    columns: Window
    counts_padding: bool
    divisor: int | None

    def reaches(self, height: int, width: int) -> tuple[list[Reach], list[Reach]]:
        rows = self.rows.reaches(height, self.counts_padding)
        columns = self.columns.reaches(width, self.counts_padding)
        if self.divisor is not None:
            rows = [reach._replace(divisor=self.divisor) for reach in rows]
            columns = [reach._replace(divisor=1) for reach in columns]
        return rows, columns


@dataclass(frozen=True)
class AdaptiveAveragePool(Pool):
    """The means of as many windows as the result has pixels."""

    name = "adaptive_avg_pool2d"
    height: int
    width: int

    def reaches(self, height: int, width: int) -> tuple[list[Reach], list[Reach]]:
        return adaptive_reaches(height, self.height), adaptive_reaches(width, self.width)
