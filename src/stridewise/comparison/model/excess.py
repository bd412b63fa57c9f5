"""By how much a tensor's own errors exceed the noise that rehearsals have shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from stridewise.comparison.evidence import place
from stridewise.comparison.masks import find_mask
from stridewise.comparison.measures import decibels
from stridewise.comparison.quantisation import Quantisation, fit_quantisation
from stridewise.comparison.samples import scattered, widen
from stridewise.core.dtypes import NDArray, kind

_SAMPLE = 4096  # elements, to fit a scale by
_MASSIVE, _BULK = 8, 0.99  # times the magnitude that this share of the nonzero values are under
_FEWEST_IN_A_SLICE = 16  # elements
_UNEVEN = 9.0  # dB by which chance puts the worst of many slices or elements over its due
_CHANCE = 4  # over the root of a count: by how much more the power of so few errors may stray
_TINY = 1e-150  # a power whose square float64 still holds
_RELU6 = 6.0  # codes that end just here were calibrated on values that stop here


@dataclass(frozen=True)
class Observed:
    """A port's tensor as reals, and what storing it has done."""

    values: NDArray
    step: float = 0.0
    relative: float = 0.0
    ends: tuple[float, float] = (-inf, inf)
    fitted: Quantisation | None = None  # if the codes' scale was only chosen to suit
    may_saturate: bool = True

    def suited_to(self, expected: NDArray) -> Observed:
        """Return this with any fitted scale fitted anew."""
        if self.fitted is None or expected.shape != self.values.shape:
            return self
        scale, zero_point, _ = self.fitted
        low, high = (round(end / scale + zero_point) for end in self.ends)
        at = scattered(expected.shape, _SAMPLE)
        codes = np.rint(widen(self.values[at]) / scale + zero_point)
        if (new := fit_quantisation(codes, widen(expected[at]), (low, high))) is None:
            return self
        values = (self.values / scale + (zero_point - new.zero_point)) * new.scale
        ends = (low - new.zero_point) * new.scale, (high - new.zero_point) * new.scale
        return replace(self, values=values, step=new.scale, ends=ends, fitted=new)


class Excess(NamedTuple):
    """Errors over noise, in dB."""

    worst: float  # in the whole, a slice or an element, less what chance allows each
    whole: float
    noise: float  # the level of the expected values over the noise
    where: str = ""  # if the worst is not the whole


class Errors:
    """The squared errors of a tensor. Masks and saturated codes have none, and NaN's is infinite.

    A massive value's is relative, so that it hides no others.
    """

    def __init__(self, observed: Observed, expected: NDArray) -> None:
        self.observed = observed = observed.suited_to(expected)
        self._is_exact = kind(expected.dtype) not in "fc"
        actual, self._expected = np.atleast_1d(widen(observed.values), widen(expected))
        expected, (low, high) = self._expected, observed.ends
        self._counted = np.isfinite(expected)
        if mask := find_mask(expected, low + observed.step / 2):
            self._counted &= expected > mask.expected
        sizes = np.where(self._counted, np.abs(expected), 0)
        sizes = np.ones(sizes.shape) if self._is_exact else sizes
        some = sizes[scattered(sizes.shape, _SAMPLE)]
        bulk = np.quantile(some[some > 0], _BULK) if some.any() else sizes.max(initial=0) or 1
        self._weights = np.maximum(sizes / (_MASSIVE * bulk), 1) ** -2
        self._sizes, self.signal = sizes, float((sizes**2 * self._weights).sum())
        is_right = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        if mask:
            is_right |= mask.agrees(actual, expected)
        if observed.step and observed.may_saturate:
            top = inf if abs(high - _RELU6) < observed.step / 2 else high
            is_right |= (actual > top - observed.step / 2) & (expected > actual)
            is_right |= (actual < low + observed.step / 2) & (expected < actual)
        squares = np.nan_to_num(self._squares(actual), nan=inf, posinf=inf)
        self.squares = np.where(is_right, 0, squares)
        self.total = float(self.squares.sum())

    @property
    def misfit(self) -> float:
        """What to rank results by. A fitted scale shrinks the errors along with the values."""
        return self.total / max(self.signal, _TINY) if self.observed.fitted else self.total

    @property
    def level(self) -> float:
        """The signal over the errors, in dB."""
        return decibels(sqrt(self.signal), sqrt(self.total)) if self.total < inf else -inf

    def _squares(self, other: NDArray) -> NDArray:
        if self._is_exact:  # an index is right or wrong
            return np.asarray(other != self._expected, float)
        return np.asarray(np.abs(other - self._expected) ** 2 * self._weights)

    def noise_in(self, rehearsed: Sequence[NDArray], relative: float) -> NDArray:
        """Return the squared errors that rehearsals and storing give each element, on average."""
        noise = np.zeros(self.squares.shape)
        alike = [x for x in map(np.atleast_1d, rehearsed) if x.shape == noise.shape]
        for values in alike:
            noise += np.nan_to_num(self._squares(widen(values)), posinf=0) / len(alike)
        if not self._is_exact:
            rounding = np.minimum(self.observed.step**2 / 12, self._sizes**2)
            relative = max(relative, self.observed.relative)
            noise += (rounding + (relative * self._sizes) ** 2 / 3) * self._weights
        return np.asarray(noise * self._counted)

    def within(self, worst: NDArray) -> NDArray:
        """Return as much of each squared error as some worse result would have had."""
        if np.shape(worst) != self.squares.shape:
            return np.zeros(self.squares.shape)
        return np.asarray(np.minimum(self.squares, 2 * np.nan_to_num(self._squares(widen(worst)))))

    def over(self, noise: NDArray) -> Excess:
        """Return the excess over some noise."""
        errors, usual = self.squares, float(noise.sum())
        level = decibels(sqrt(self.signal), sqrt(usual))
        if not (self.total and usual and self.total < inf):
            excess = inf if self.total else -inf
            return Excess(excess, excess, level)
        whole = _db(self.total / usual)
        count = usual**2 / float(np.square(noise).sum()) if usual > _TINY else 1
        worst, where = whole - _db(1 + _CHANCE / sqrt(count)), ""
        if (spike := _db(errors.max() / noise.max()) - _UNEVEN) > worst:
            worst, where = spike, place(errors.shape, (*range(errors.ndim),), int(errors.argmax()))
        long = tuple(axis for axis, size in enumerate(errors.shape) if size > 1)
        for kept in (*((axis,) for axis in long), *(long[:n] for n in range(2, len(long)))):
            others = tuple(axis for axis in range(errors.ndim) if axis not in kept)
            dues = noise.sum(others)
            if errors.size >= _FEWEST_IN_A_SLICE * dues.size:
                ratios = errors.sum(others) / np.maximum(dues, dues.mean())
                if (found := _db(ratios.max()) - _UNEVEN) > worst:
                    worst, where = found, place(errors.shape, kept, int(ratios.argmax()))
        return Excess(worst, whole, level, where)


def _db(ratio: float) -> float:
    return float(10 * np.log10(ratio))
