"""`Pattern`: which elements are stored. It lives on the host, whatever the values' device."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.shapes import Shape, ShapeLike, as_shape

T = TypeVar("T")


def keyed_shape(sizes: ShapeLike) -> Shape:
    """Return `sizes` as a shape whose elements can all be numbered by an int64."""
    shape = as_shape(sizes)
    if prod(max(size, 1) for size in shape) >= 1 << 63:
        raise ShapeError(f"shape {shape} is too large for 64-bit keys, which count to 2**63 - 1.")
    return shape


def runs(starts: NDArray, counts: NDArray) -> NDArray:
    """Return `range(start, start + count)` for each pair, laid end to end."""
    ends = np.cumsum(counts)
    return np.repeat(starts - (ends - counts), counts) + np.arange(counts.sum())


class Pattern:
    """A shape, and the distinct row-major positions of its stored elements, in ascending order.

    Kernels trust the indices made from a pattern, so it never changes and users never hold its
    keys. Tensors that differ only in their values share one, and all that was derived from it.
    """

    def __init__(self, shape: Shape, keys: NDArray) -> None:
        self.shape, self.keys = keyed_shape(shape), keys
        self._derived: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def derived(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """Return `make(self, *arguments)`, which is computed only once."""
        key = (make, *arguments)
        if key not in self._derived:
            self._derived[key] = make(self, *arguments)
        result: T = self._derived[key]
        return result

    def coordinate(self, axis: int) -> NDArray:
        """Return each entry's position along one axis."""
        return self.keys_over([axis])

    def keys_over(self, axes: Sequence[int]) -> NDArray:
        """Return each entry's row-major position in the grid that these axes span, in this order."""
        keys = np.zeros_like(self.keys)
        for axis in axes if len(self) else ():
            size, stride = self.shape[axis], prod(self.shape[axis + 1 :])
            # NumPy divides by a constant several times as fast as it takes a remainder.
            outer = self.keys // stride
            keys = keys * size + (outer - outer // size * size)
        return keys

    def keys_in(self, shape: Shape) -> NDArray:
        """Return the position that each entry reads in a shape that broadcasts to this one."""
        added = len(self.shape) - len(shape)
        return self.keys_over([axis for axis, size in enumerate(shape, added) if size != 1])

    def find(self, keys: NDArray) -> NDArray:
        """Return the place of each key among the entries, or their count for an absent one."""
        places = self.keys.searchsorted(keys)
        if not len(self):
            return places
        return np.where(self.keys.take(places, mode="clip") == keys, places, len(self))

    def union(self, keys: NDArray) -> Pattern:
        """Return the pattern that also stores `keys`: this one, if it does already."""
        # A stable sort merges runs that are in order in linear time.
        merged = np.sort(np.concatenate([self.keys, keys]), kind="stable")
        merged = merged[run_starts(merged)]
        return self if len(merged) == len(self) else Pattern(self.shape, merged)


def run_starts(ordered: NDArray) -> NDArray:
    """Return where each run of equal keys begins."""
    return np.flatnonzero(np.diff(ordered, prepend=-1))
