"""The statistics of a difference, gathered in one pass over parts of two tensors."""

import math
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from stridewise.comparison.samples import widen
from stridewise.comparison.tolerance import Tolerance
from stridewise.core.dtypes import NDArray

# Consecutive parts of the actual and the expected tensor, in row-major order.
Parts: TypeAlias = Iterable[tuple[NDArray, NDArray]]
_TINY, _HUGE = 1e-280, 1e280  # sums of products between these are safe within float64's range


class Measures:
    """How two tensors differ. Errors and norms cover the elements that are finite in both.

    Make it with NumPy's floating-point warnings off.
    """

    def __init__(self, parts: Parts, tolerance: Tolerance | None = None) -> None:
        self.count = 0
        self.nonfinite_matches = 0  # NaN in both, or the same infinity
        self.nonfinite_mismatches = 0
        self.outside = 0  # finite elements beyond the tolerance
        self.max_error = 0.0
        self.worst_at: int | None = None  # a row-major position; None if nothing differs
        self.worst_values: tuple[complex, complex] | None = None
        self.peak = 0.0  # the largest expected magnitude
        self._rank = (False, False, 0.0)
        self._error = self._actual = self._expected = 0.0  # Euclidean norms, which never overflow
        self._cosine = 0.0
        self._sum: complex = 0.0
        for actual, expected in parts:
            self._add(actual.reshape(-1), expected.reshape(-1), tolerance)
            self.count += actual.size

    @property
    def mismatches(self) -> int:
        """How many elements are beyond the tolerance, or not finite in the same way."""
        return self.outside + self.nonfinite_mismatches

    @property
    def finite(self) -> int:
        """How many elements are finite in both."""
        return self.count - self.nonfinite_matches - self.nonfinite_mismatches

    @property
    def rms_error(self) -> float:
        """The root of the mean squared error."""
        return self._error / math.sqrt(max(self.finite, 1))

    @property
    def rms(self) -> float:
        """The root of the mean square of the expected values."""
        return self._expected / math.sqrt(max(self.finite, 1))

    @property
    def deviation(self) -> float:
        """The standard deviation of the expected values."""
        steady = min(abs(self._sum) / self.finite / self.rms, 1.0) if self.rms else 1.0
        return self.rms * math.sqrt(1 - steady**2)

    @property
    def sqnr(self) -> float:
        """The ratio of the expected values to their errors, in decibels."""
        if self.count and self.nonfinite_mismatches and not self.finite:
            return -math.inf
        return decibels(self._expected, self._error)

    @property
    def cosine(self) -> float:
        """The cosine of the angle between the two: 1 if both are zero, and 0 if one is."""
        return 1.0 if self.sqnr == math.inf else max(-1.0, min(self._cosine, 1.0))

    def _add(self, stored: NDArray, wanted: NDArray, tolerance: Tolerance | None) -> None:
        actual, expected = widen(stored), widen(wanted)
        wrong = None
        norms = _norm(actual), _norm(expected)
        if not math.isfinite(sum(norms)):
            finite = np.isfinite(actual) & np.isfinite(expected)
            alike = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
            wrong = ~finite & ~alike
            self.nonfinite_mismatches += int(np.count_nonzero(wrong))
            self.nonfinite_matches += int(np.count_nonzero(~finite & alike))
            actual, expected = np.where(finite, actual, 0), np.where(finite, expected, 0)
            norms = _norm(actual), _norm(expected)
        difference = actual - expected
        if wrong is None and (_is_long(stored) or _is_long(wanted)):
            (high, low), (wanted_high, wanted_low) = _halves(stored), _halves(wanted)
            difference = (high - wanted_high) + (low - wanted_low)
        errors = np.abs(difference)
        at = int(errors.argmax())
        self.max_error = max(self.max_error, float(errors[at]))
        self.peak = max(self.peak, float(np.abs(expected).max()))
        self._sum += expected.sum().item()
        self._error = math.hypot(self._error, _norm(errors))
        self._add_angle(actual, expected, *norms)

        # The worst element is one that fails, if any does, and one that is not finite comes first.
        outside = 0
        if tolerance is not None and errors[at] > tolerance.atol:
            beyond = errors > tolerance.allowance(actual, expected)
            outside = int(np.count_nonzero(beyond))
            self.outside += outside
            at = int((errors * beyond).argmax()) if outside else at
        rank = (False, outside > 0, float(errors[at]))
        if wrong is not None and wrong.any():
            at, rank = int(wrong.argmax()), (True, True, 0.0)
        if rank > self._rank:
            self._rank, self.worst_at = rank, self.count + at
            self.worst_values = stored[at].item(), wanted[at].item()

    def _add_angle(self, actual: NDArray, expected: NDArray, length: float, wanted: float) -> None:
        """Update the norms, and the cosine, which is kept in place of a product that overflows."""
        total, total_wanted = math.hypot(self._actual, length), math.hypot(self._expected, wanted)
        if total and total_wanted:
            self._cosine *= (self._actual / total) * (self._expected / total_wanted)
            if _TINY < length * wanted < _HUGE:
                self._cosine += _dot(actual, expected) / total / total_wanted
            elif length and wanted:
                self._cosine += _dot(actual / total, expected / total_wanted)
        self._actual, self._expected = total, total_wanted


def decibels(signal: float, noise: float) -> float:
    """Return the ratio of two amplitudes: infinite if there is no noise."""
    if not (signal and noise):
        return -math.inf if noise else math.inf
    return 20 * (math.log10(signal) - math.log10(noise))


def amplitude(sqnr: float) -> float:
    """Return the noise, as a share of the signal, that so many decibels stand for."""
    return 10 ** (-sqnr / 20)


def _dot(x: NDArray, y: NDArray) -> float:
    # `np.dot` would wake the BLAS's threads.
    return float(np.einsum("i,i", x, y.conj() if y.dtype.kind == "c" else y).real)


def _norm(x: NDArray) -> float:
    squares = _dot(x, x)
    if _TINY < squares < math.inf:
        return math.sqrt(squares)
    peak = float(np.abs(x).max())
    return peak * math.sqrt(_dot(x / peak, x / peak)) if 0 < peak < math.inf else peak


def _is_long(x: NDArray) -> bool:
    return x.dtype.kind in "iu" and x.itemsize == 8


def _halves(x: NDArray) -> tuple[NDArray, NDArray | float]:
    """Return two floats whose sum is exactly `x`: one float64 would round a 64-bit integer."""
    if not _is_long(x):
        return widen(x), 0.0
    low = x & 0xFFFFFFFF
    return widen(x - low), widen(low)
