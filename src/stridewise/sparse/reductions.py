"""Reductions that count the absent zeros, at a cost that follows the stored entries."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import DType, kind, real_dtype
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import Axes, as_axes
from stridewise.sparse.entries import Entries, densifying
from stridewise.sparse.pattern import Pattern, run_starts
from stridewise.tensors.devices import widest_float
from stridewise.tensors.tensor import Tensor


class _Groups:
    """A pattern's entries, grouped by the element of the result that each belongs to.

    Groups of like size are padded into the rows of a matrix, so the dense reductions do the work,
    with their accuracy and their gradients. Widths are powers of two: there are few matrices, and
    they are at least half full.
    """

    def __init__(self, source: Pattern, axes: tuple[int, ...], keepdims: bool) -> None:
        kept = [axis for axis in range(len(source.shape)) if axis not in axes]
        sizes = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
        shape = tuple(sizes if keepdims else (sizes[axis] for axis in kept))
        keys = source.keys_over(kept)
        order = np.argsort(keys, kind="stable")
        # A reduction of every axis has its one group, even if that is empty.
        starts = run_starts(keys[order]) if kept else np.zeros(1, np.int64)
        self.pattern = Pattern(shape, keys[order[starts]] if kept else starts)
        self.extent = math.prod(source.shape[axis] for axis in axes)
        self.owners = self.pattern.keys.searchsorted(keys)
        counts = np.diff(starts, append=len(keys))
        self.absent = self.extent - counts

        # `reduce` puts these two after the values. One zero stands for a group's absent elements.
        padding, zero = len(keys), len(keys) + 1
        order, levels = np.append(order, padding), np.frexp(counts)[1]
        self._matrices = []
        for level in np.unique(levels).tolist() or [0]:
            rows, steps = np.flatnonzero(levels == level)[:, None], np.arange(2**level - 1)
            entries = order[np.where(steps < counts[rows], starts[rows] + steps, -1)]
            first = np.where(self.absent[rows] > 0, zero, padding)
            self._matrices.append(np.hstack([first, entries]))
        self._rows = np.argsort(np.argsort(levels, kind="stable"))

    def reduce(self, function: Callable[..., Tensor], values: Tensor, neutral: float) -> Tensor:
        """Return a dense reduction of each group. `neutral` is a number that does not affect it."""
        table = sw.concat([values, sw.asarray([neutral, 0], values.dtype, device=values.device)])
        parts = [function(sw.take(table, matrix, 0), 1) for matrix in self._matrices]
        return sw.take(sw.concat(parts), self._rows, 0)


class Reduction:
    """The reductions of a tensor along some axes. A result without axes is dense."""

    def __init__(self, x: Entries, axis: Axes, keepdims: bool) -> None:
        self._x, self._axes = x, tuple(sorted(as_axes(axis, len(x.shape))))
        self._groups = x.pattern.derived(_Groups, self._axes, bool(keepdims))

    def fold(self, function: Callable[..., Tensor], neutral: float) -> Entries | Tensor:
        """Return the counterpart of a dense reduction, which gives `neutral` for no elements."""
        if neutral:
            self._need_more_than(0, function.__name__)
        return self._result(self._groups.reduce(function, self._x.values, neutral))

    def extreme(self, *, largest: bool) -> Entries | Tensor:
        """Return the largest element or the smallest."""
        if not self._groups.extent:
            raise ShapeError(f"{self._x} has no elements along axes {self._axes}.")
        lowest, highest = _range_of(self._x.values.dtype)
        return self.fold(sw.max, lowest) if largest else self.fold(sw.min, highest)

    def mean(self) -> Entries | Tensor:
        """Return the mean."""
        self._need_more_than(0, "mean")
        return self._result(self._mean(self._widened()).to(dtype=floating(self._x.values.dtype)))

    def spread(self, correction: float, *, root: bool) -> Entries | Tensor:
        """Return the variance, or its root."""
        self._need_more_than(correction, "std" if root else "var")
        groups, values = self._groups, self._widened()
        mean = self._mean(values)
        squares = groups.reduce(sw.sum, abs(values - sw.take(mean, groups.owners, 0)) ** 2, 0)
        absent = sw.asarray(groups.absent, squares.dtype, device=squares.device)
        result = (squares + absent * abs(mean) ** 2) / float(max(groups.extent - correction, 0))
        if root:  # where all elements are equal the gradient is zero, as for a dense tensor
            result = sw.where(result == 0, 0, sw.sqrt(sw.where(result == 0, 1, result)))
        return self._result(result.to(dtype=real_dtype(floating(self._x.values.dtype))))

    def _widened(self) -> Tensor:
        values = self._x.values
        return values.to(dtype=promote(values.dtype, widest_float(values.device)))

    def _mean(self, values: Tensor) -> Tensor:
        return self._groups.reduce(sw.sum, values, 0) / float(self._groups.extent)

    def _need_more_than(self, count: float, name: str) -> None:
        """Refuse a reduction of too few elements, which gives 1 or NaN where nothing is stored."""
        groups = self._groups
        if groups.extent <= count and len(groups.pattern) < math.prod(groups.pattern.shape):
            raise densifying(f"{name} of {groups.extent} elements", self._x)

    def _result(self, values: Tensor) -> Entries | Tensor:
        pattern = self._groups.pattern
        return Entries(pattern, values) if pattern.shape else values.reshape(())


def _range_of(dtype: DType) -> tuple[float, float]:
    if kind(dtype) in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (0, 1) if kind(dtype) == "b" else (-math.inf, math.inf)
