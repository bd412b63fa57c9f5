"""`Entries`: a pattern with its values, on which all sparse operations are written.

Structure is worked out in NumPy. Values only pass through tensor operations, so they stay on their
device and carry their gradients.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

import numpy as np

import stridewise as sw
from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError
from stridewise.core.shapes import Shape
from stridewise.core.strides import dense_strides
from stridewise.sparse.pattern import Pattern, keyed_shape, run_starts
from stridewise.tensors.dispatch import apply
from stridewise.tensors.modes import modes
from stridewise.tensors.primitives.gathering import Scatter
from stridewise.tensors.tensor import Tensor


class Entries(NamedTuple):
    """The stored elements of a sparse tensor: one value for each of the pattern's keys."""

    pattern: Pattern
    values: Tensor

    @property
    def shape(self) -> Shape:
        """The shape of the whole tensor."""
        return self.pattern.shape

    def __str__(self) -> str:
        return f"sparse {self.values.dtype} {self.shape}"

    def holding(self, values: Tensor) -> Entries:
        """Return the same pattern with other values."""
        return Entries(self.pattern, values)

    def at(self, keys: NDArray) -> Tensor:
        """Return the elements at some row-major positions, with zero for the absent ones."""
        return self.values if keys is self.pattern.keys else self.found(self.pattern.find(keys))

    def found(self, places: NDArray) -> Tensor:
        """Return the values at places that `Pattern.find` gave."""
        zero = sw.zeros(1, dtype=self.values.dtype, device=self.values.device)
        return sw.take(sw.concat([self.values, zero]), places, 0)

    def selected(self, places: NDArray) -> Entries:
        """Return only the entries at some places, which are in ascending order."""
        pattern = Pattern(self.shape, self.pattern.keys[places])
        return Entries(pattern, sw.take(self.values, places, 0))

    def reshaped(self, shape: Shape) -> Entries:
        """Return the same keys and values under a shape of as many elements."""
        return Entries(self.pattern.reshaped(shape), self.values)

    def permuted(self, axes: tuple[int, ...]) -> Entries:
        """Return the entries of the tensor whose axis i is `axes[i]`."""
        pattern, order = self.pattern.permuted(axes)
        return Entries(pattern, sw.take(self.values, order, 0))

    def broadcast(self, shape: Shape) -> Entries:
        """Return the entries repeated to fill `shape`."""
        if shape == self.shape:
            return self
        keys, added = np.zeros((len(self.pattern), 1), np.int64), len(shape) - len(self.shape)
        for axis, size, stride in zip(
            range(-added, len(self.shape)), shape, dense_strides(keyed_shape(shape)), strict=True
        ):
            if axis >= 0 and self.shape[axis] == size:
                keys += stride * self.pattern.coordinate(axis)[:, None]
            elif keys.size:
                keys = (keys[..., None] + stride * np.arange(size)).reshape(len(keys), -1)
        return summed(shape, keys.ravel(), sw.broadcast_to(self.values[:, None], keys.shape))

    def to_dense(self) -> Tensor:
        """Return all the elements, row-major."""
        values = self.values
        blank = sw.zeros(prod(self.shape), dtype=values.dtype, device=values.device)
        keys = sw.asarray(self.pattern.keys, device=values.device)
        return apply(Scatter(), blank, values, keys, out=blank).reshape(self.shape)


def summed(shape: Shape, keys: NDArray, values: Tensor) -> Entries:
    """Return entries in new memory, from valid keys in any order. Duplicates are summed."""
    order = np.argsort(keys, kind="stable")
    keys, values = keys[order], sw.take(values, order)
    firsts = run_starts(keys)
    if len(firsts) < len(keys):
        owners = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(keys)))
        totals = sw.zeros(len(firsts), dtype=values.dtype, device=values.device)
        values = sw.scatter_add(totals, owners, values)
    return Entries(Pattern(shape, keys[firsts]), values)


def sampled(dense: Tensor, pattern: Pattern) -> Tensor:
    """Return a tensor's elements at the entries of a pattern, to whose shape it broadcasts."""
    if dense.ndim == 0:
        return sw.broadcast_to(dense, (len(pattern),))
    added = len(pattern.shape) - dense.ndim
    coordinates = (
        pattern.keys_over([] if size == 1 else [axis])
        for axis, size in enumerate(dense.shape, added)
    )
    return dense[tuple(sw.asarray(positions, device=dense.device) for positions in coordinates)]


@contextmanager
def lasting() -> Iterator[None]:
    """Make tensors that are kept for later calls: outside any trace, and any pool of the user's."""
    interceptor, modes.interceptor = modes.interceptor, None
    try:
        with choosing(DEFAULT_POOLS):
            yield
    finally:
        modes.interceptor = interceptor


def densifying(operation: str, x: Entries) -> ArgumentError:
    """Return the error for an operation whose result would not be sparse."""
    return ArgumentError(
        f"{operation} would make the absent elements of {x} non-zero.\n"
        "Use x.to_dense(), or change the stored values alone with x.with_values(...)."
    )
