"""`Pattern`: which elements are stored. It lives on the host, whatever the values' device."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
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
    positions: NDArray = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    positions += np.arange(len(positions))
    return positions


def run_starts(ordered: NDArray) -> NDArray:
    """Return where each run of equal keys begins."""
    return np.flatnonzero(np.diff(ordered, prepend=-1) != 0)


class Pattern:
    """A shape, and the distinct row-major positions of its stored elements, in ascending order.

    Kernels trust the indices made from a pattern, so it never changes and users never hold its
    keys. Tensors that differ only in their values share one, and all that was derived from it.
    """

    _never_changes = True  # so `compile` need not look inside

    def __init__(self, shape: Shape, keys: NDArray, *, is_rearranged: bool = False) -> None:
        self.shape, self.keys = keyed_shape(shape), keys
        self._is_rearranged = is_rearranged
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

    def reshaped(self, shape: Shape) -> Pattern:
        """Return the same keys under a shape of as many elements."""
        return self._rearranged(_reshaped, shape)

    def permuted(self, axes: tuple[int, ...]) -> tuple[Pattern, NDArray]:
        """Return the pattern whose axis i is `axes[i]`, and where in this one its entries are."""
        return self._rearranged(_permuted, axes)

    def _rearranged(self, make: Callable[..., T], how: Hashable) -> T:
        # Keeping `x.T` makes it cheap in a loop. Keeping `x.T.T` too would start an endless chain.
        return make(self, how) if self._is_rearranged else self.derived(make, how)

    def coordinate(self, axis: int, places: NDArray | slice = slice(None)) -> NDArray:
        """Return the position along one axis of each entry, or of those at some places."""
        # NumPy divides by a constant several times as fast as it takes a remainder.
        outer, size = self.keys[places] // prod(self.shape[axis + 1 :]), self.shape[axis]
        positions: NDArray = outer - outer // size * size
        return positions

    def keys_over(self, axes: Iterable[int]) -> NDArray:
        """Return each entry's row-major position in the grid of some axes, in the order given."""
        keys = np.zeros_like(self.keys)
        for axis in axes:
            keys = keys * self.shape[axis] + self.coordinate(axis)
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

    def union(self, other: Pattern) -> tuple[Pattern, NDArray, NDArray]:
        """Return the keys of either, and what `find` would give for them in each of the two."""
        keys = np.concatenate([self.keys, other.keys])
        order = np.argsort(keys, kind="stable")  # which merges two sorted runs in linear time
        keys = keys[order]
        starts = run_starts(keys)
        first, last = order[starts], order[np.append(starts, len(keys))[1:] - 1] - len(self)
        ours, theirs = np.minimum(first, len(self)), np.where(last < 0, len(other), last)
        return Pattern(self.shape, keys[starts]), ours, theirs


def _reshaped(pattern: Pattern, shape: Shape) -> Pattern:
    return Pattern(shape, pattern.keys, is_rearranged=True)


def _permuted(pattern: Pattern, axes: tuple[int, ...]) -> tuple[Pattern, NDArray]:
    shape, keys = tuple(pattern.shape[axis] for axis in axes), pattern.keys_over(axes)
    order = np.argsort(keys)
    return Pattern(shape, keys[order], is_rearranged=True), order
