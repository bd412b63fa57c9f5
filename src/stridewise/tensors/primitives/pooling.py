"""Pooling primitives, for (N, C, H, W)."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating
from stridewise.core.windows import Reach, Shares, Window, adaptive_reaches
from stridewise.plans import reducers, windows
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.signatures import common_dtype

_WORK_PER_TURN = 5 << 10  # of the reference's loops in Python, over rows and over columns


class Pool(Computation):
    """A reduction over windows: an average, unless a subclass says otherwise."""

    prefers_channels_last = is_composite = True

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
        plan.add(windows.Pool(out, x, self.reducer(x.dtype), *self.reaches(*x.shape[2:])))

    def work(self, result: Form, *inputs: Form) -> float:
        return 8 * super().work(result, *inputs) + _WORK_PER_TURN * sum(result.shape[2:])

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: apply(AverageUnpool(self, x.fresh()), grad)]


@dataclass(frozen=True)
class MaxPool(Pool):
    """The largest element of each window, or NaN if it has one."""

    name = "max_pool2d"
    rows: Window | Shares
    columns: Window | Shares

    def reaches(self, height: int, width: int) -> tuple[list[Reach], list[Reach]]:
        return self.rows.reaches(height), self.columns.reaches(width)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Extreme(dtype, largest=True)

    def result_dtype(self, dtype: DType) -> DType:
        return dtype

    def reduce(self, window: NDArray, axis: int, reach: Reach) -> Any:
        lowest = -np.inf if window.dtype.kind == "f" else np.iinfo(window.dtype).min
        return window.max(axis, initial=lowest)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad, x: apply(MaxUnpool(self), grad, x)]


class MaxPoolPositions(MaxPool):
    """Where in its image, row-major, the first maximum of each window is."""

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.PositionOfExtreme(dtype, largest=True)

    def result_dtype(self, dtype: DType) -> DType:
        return dtypes.int64

    def operand_dtypes(self, result: Form, *inputs: Form) -> list[DType]:
        return [inputs[0].dtype]

    def result(self, x: Form) -> Form:
        if not all(reach.taps for reaches in self.reaches(*x.shape[2:]) for reach in reaches):
            raise ShapeError("a dilated window covers only padding, so it has no maximum.")
        return super().result(x)

    def reference(self, x: NDArray) -> Any:
        rows, columns = self.reaches(*x.shape[2:])
        flat = x.reshape(*x.shape[:2], x.shape[2] * x.shape[3])
        found = np.empty((*x.shape[:2], len(rows), len(columns)), np.int64)
        for i, j in np.ndindex(found.shape[2:]):
            taps = np.add.outer(np.array(rows[i].taps) * x.shape[3], columns[j].taps).ravel()
            found[:, :, i, j] = taps[flat[:, :, taps].argmax(2)]
        return found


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


@dataclass(frozen=True)
class MaxUnpool(Computation):
    """The gradient of max pooling. As in PyTorch, the first of tied maxima takes it all."""

    name = "the gradient of max_pool2d"
    is_composite = True
    prefers_channels_last = True
    pool: MaxPool

    def result(self, y: Form, x: Form) -> Form:
        return x.fresh()

    def reference(self, y: NDArray, x: NDArray) -> Any:
        rows, columns = self.pool.reaches(*x.shape[2:])
        total = np.zeros(x.shape)
        for i, j in np.ndindex(y.shape[2:]):
            window = np.s_[:, :, slice(*rows[i][:3]), slice(*columns[j][:3])]
            if x[window].size:
                first = x[window].reshape(*x.shape[:2], -1).argmax(2)
                at = (*np.indices(first.shape), *np.unravel_index(first, x[window].shape[2:]))
                total[window][at] += y[:, :, i, j]
        return total

    def plan(self, plan: Plan, out: Operand, y: Operand, x: Operand) -> None:
        plan.add(windows.Unpool(out, y, x, *self.pool.reaches(*x.shape[2:])))

    def work(self, result: Form, *inputs: Form) -> int:
        return 32 * result.size + _WORK_PER_TURN * prod(inputs[0].shape[2:])

    def gradients(self, y: Form, x: Form) -> Gradients:
        def at_maxima(grad: sw.Tensor, x: sw.Tensor) -> sw.Tensor:
            positions = apply(MaxPoolPositions(self.pool.rows, self.pool.columns), x)
            chosen = sw.take_along_axis(sw.flatten(grad, 2), sw.flatten(positions, 2), axis=2)
            return chosen.reshape(y.shape)

        return [at_maxima, None]


@dataclass(frozen=True)
class AverageUnpool(Computation):
    """The gradient of average pooling of an input like `image`."""

    name = "the gradient of avg_pool2d"
    is_composite = True
    prefers_channels_last = True
    pool: Pool
    image: Form

    def result(self, y: Form) -> Form:
        return self.image

    def reference(self, y: NDArray) -> Any:
        for axis, reaches in zip((2, 3), self.pool.reaches(*self.image.shape[2:]), strict=True):
            total = np.zeros((*y.shape[:axis], self.image.shape[axis], *y.shape[axis + 1 :]))
            for reach, share in zip(reaches, np.moveaxis(y, axis, 0), strict=True):
                np.moveaxis(total, axis, 0)[slice(*reach[:3])] += share / reach.divisor
            y = total
        return y

    def plan(self, plan: Plan, out: Operand, y: Operand) -> None:
        plan.add(windows.Unpool(out, y, None, *self.pool.reaches(*out.shape[2:])))

    def work(self, result: Form, *inputs: Form) -> int:
        return 8 * result.size + _WORK_PER_TURN * sum(inputs[0].shape[2:])

    def gradients(self, y: Form) -> Gradients:
        return [lambda grad: apply(self.pool, grad)]
