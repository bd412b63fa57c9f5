"""`Taps`: how the samples of a resized axis draw on the old ones. It depends on sizes alone."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stridewise.core.dtypes import NDArray


@dataclass(frozen=True, eq=False)
class Taps:
    """A banded matrix: sample i is `weights[i, :count[i]] @ old[first[i]:][:count[i]]`."""

    old_length: int
    first: NDArray
    count: NDArray
    weights: NDArray  # with zeros after each row's count

    def __len__(self) -> int:
        return len(self.first)

    @property
    def most(self) -> int:
        """The most taps that any sample has."""
        return int(self.weights.shape[1])

    @cached_property
    def only_picks(self) -> bool:
        """Whether each sample is a copy of an old one."""
        return self.most == 1 and bool((self.weights == 1).all())

    @cached_property
    def positions(self) -> NDArray:
        """Where each weight's old sample is. Those of the padding may lie beyond the end."""
        return self.first[:, None] + np.arange(self.most)

    @cached_property
    def transposed(self) -> Taps:
        """The taps that carry a gradient back."""
        samples, taps = np.nonzero(self.weights)
        entries = self.positions[samples, taps], samples, self.weights[samples, taps]
        return _banded((self.old_length, len(self)), *entries)


def picking(old_length: int, positions: NDArray) -> Taps:
    """Return the taps that copy the samples at whole positions, or else at the nearest end."""
    first = positions.clip(0, old_length - 1).astype(np.int64)
    return Taps(old_length, first, np.ones_like(first), np.ones((len(first), 1)))


def averaging(old_length: int, length: int) -> Taps:
    """Return the taps of the means of `length` windows that cover the axis, as in pooling."""
    edges = np.arange(length + 1) * old_length
    first = edges[:-1] // length
    count = -(-edges[1:] // length) - first
    inside = np.arange(count.max()) < count[:, None]
    return Taps(old_length, first, count, inside / count[:, None])


def filtering(
    old_length: int,
    centres: NDArray,
    cubic: float | None = None,
    stretch: float = 1.0,
    excludes_outside: bool = False,
) -> Taps:
    """Return the taps of a triangle, or of Keys's filter with the coefficient `cubic`.

    `stretch` widens the filter, to antialias. Taps beyond an end fall on it, unless excluded.
    """
    radius = math.ceil((1 if cubic is None else 2) * stretch)
    places = np.floor(centres).astype(np.int64)[:, None] + np.arange(1 - radius, 1 + radius)
    distances = np.abs(places - centres[:, None]) / stretch
    if cubic is None:
        weights = (1 - distances).clip(0)
    else:
        near = ((cubic + 2) * distances**2 - distances - 1) * (distances - 1)
        far = cubic * (distances - 1) * (distances - 2) ** 2
        weights = np.where(distances < 1, near, far * (distances < 2))
    if excludes_outside:
        weights *= (places >= 0) & (places < old_length)
    totals = weights.sum(1, keepdims=True)
    weights /= np.where(totals == 0, 1, totals)
    samples, taps = np.nonzero(weights)
    entries = samples, places[samples, taps].clip(0, old_length - 1), weights[samples, taps]
    return _banded((len(centres), old_length), *entries)


def _banded(shape: tuple[int, int], rows: NDArray, columns: NDArray, values: NDArray) -> Taps:
    """Return the matrix with some entries, which add up where they coincide."""
    length, old_length = shape
    first, stop = np.full(length, old_length), np.zeros(length, np.int64)
    np.minimum.at(first, rows, columns)
    np.maximum.at(stop, rows, columns + 1)
    count = (stop - first).clip(0)
    # A sample without taps starts where the one before it does, so that neighbours stay close.
    first = np.where(count, first, np.maximum.accumulate(np.where(count, first, 0)))
    weights = np.zeros((length, count.max(initial=1)))
    np.add.at(weights, (rows, columns - first[rows]), values)
    return Taps(old_length, first, count, weights)
