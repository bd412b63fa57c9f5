"""`Trial`: two tensors as they are once some supposed faults have been undone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stridewise.comparison.axes import Axes, guess_axes
from stridewise.comparison.masks import Mask
from stridewise.comparison.quantisation import Quantisation
from stridewise.comparison.samples import Index, mean_square, scattered, widen
from stridewise.core.dtypes import NDArray, bits_dtype
from stridewise.core.shapes import slabs

GLANCE = 1 << 10  # elements, enough to rank many trials
_SAMPLE = 1 << 15  # elements, enough to fit and to judge by
UNRELATED = 0.5  # the `unlikeness` above which more of the variance is chance than not


class Finding(NamedTuple):
    """A cause by its public name, and a line that says what was seen and what to check."""

    cause: str
    detail: str


@dataclass(frozen=True, eq=False)
class Trial:
    """Faults are undone by views and by arithmetic on the part that is read, never by a copy."""

    actual: NDArray  # as stored, with at least one axis
    expected: NDArray
    axes: Axes  # of `expected`
    quantisation: Quantisation | None = None
    mask: Mask | None = None  # where both sides are masked, both read as 0
    swapped: bool = False
    gain: NDArray | None = None  # values are multiplied by this, and then `offset` is added
    offset: NDArray | None = None
    findings: tuple[Finding, ...] = ()
    cost: float = 0  # how much has been supposed; each unit must halve the error

    @classmethod
    def of(
        cls, actual: NDArray, expected: NDArray, quantisation: Quantisation | None = None
    ) -> Trial:
        """Return the trial that undoes nothing."""
        actual, expected = np.atleast_1d(actual, expected)
        return cls(actual, expected, guess_axes(expected), quantisation)

    def undoing(self, cause: str, detail: str, cost: float = 1, **changes: Any) -> Trial:
        """Return a trial with one more fault undone, by `changes` to these fields."""
        findings = (*self.findings, Finding(cause, detail))
        return replace(self, findings=findings, cost=self.cost + cost, **changes)

    @property
    def is_aligned(self) -> bool:
        """Whether the shapes agree. Nothing that compares values may be asked until they do."""
        return bool(self.actual.shape == self.expected.shape)

    @property
    def is_fitted(self) -> bool:
        """Whether the quantisation was chosen to suit, so that it can hide a scale or an offset."""
        return self.quantisation is not None and self.quantisation.fitted

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest code of integers."""
        info = np.iinfo(self.actual.dtype)
        return int(info.min), int(info.max)

    def stored(self, index: Index) -> NDArray:
        """Return some actual elements in their own dtype."""
        part: NDArray = self.actual[index]
        return (
            part.view(bits_dtype(part.dtype)).byteswap().view(part.dtype) if self.swapped else part
        )

    def values(self, index: Index, *, forgiving: bool = False) -> tuple[NDArray, NDArray]:
        """Return some actual and expected values.

        If `forgiving`, a saturated code is right wherever the expected value lies beyond it.
        """
        actual = codes = self.stored(index)
        expected = self.expected[index]
        if self.quantisation is not None:
            actual = (widen(codes) - self.quantisation.zero_point) * self.quantisation.scale
        masked = None if self.mask is None else self.mask.agrees(widen(actual), widen(expected))
        if self.gain is not None and self.offset is not None:
            actual = widen(actual) * self.gain[index] + self.offset[index]
        if masked is not None:
            actual, expected = (np.where(masked, 0, widen(x)) for x in (actual, expected))
        if forgiving and self.quantisation is not None:
            (low, high), wanted = self.limits, widen(expected)
            beyond = np.where(wanted > actual, codes == high, codes == low)
            if self.gain is not None:
                beyond &= self.gain[index] > 0
            actual = np.where(beyond & np.isfinite(wanted), wanted, actual)
        return actual, expected

    def parts(self, *, forgiving: bool = False) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield all the values, a slab at a time."""
        return (self.values(index, forgiving=forgiving) for index in slabs(self.expected.shape))

    def within(self, region: Index) -> Trial:
        """Return the trial of a region, before any gain is applied."""
        return replace(self, actual=self.actual[region], expected=self.expected[region])

    def reals(self, index: Index, *, forgiving: bool = False) -> tuple[NDArray, NDArray]:
        """Return some values as float64, which is all that a search needs."""
        actual, expected = self.values(index, forgiving=forgiving)
        return widen(actual).real, widen(expected).real

    @property
    def sampled(self) -> tuple[NDArray, ...]:
        """The coordinates of enough elements to fit and to judge by."""
        return scattered(self.expected.shape, _SAMPLE)

    @cached_property
    def sample(self) -> tuple[NDArray, NDArray]:
        """The sampled values that are finite in both."""
        return _finite(*self.reals(self.sampled, forgiving=True))

    @cached_property
    def error(self) -> float:
        """The root of the sample's mean squared error."""
        return float(np.sqrt(mean_square(np.subtract(*self.sample))))

    @cached_property
    def unlikeness(self) -> float:
        """The share of the variance that no scale and offset accounts for, in a few elements."""
        actual, expected = _finite(*self.reals(scattered(self.expected.shape, GLANCE)))
        if actual.size < 2:
            return 1.0
        actual, expected = actual - actual.mean(), expected - expected.mean()
        shared = np.square((actual * expected).mean())
        share = float(1 - shared / mean_square(actual) / mean_square(expected))
        return max(share, 0.0) if np.isfinite(share) else 1.0


def _finite(actual: NDArray, expected: NDArray) -> tuple[NDArray, NDArray]:
    finite = np.isfinite(actual) & np.isfinite(expected)
    return (actual, expected) if finite.all() else (actual[finite], expected[finite])
