"""`nonfinite`: NaN or infinity on one side only, or what is left of infinity in integer codes."""

import numpy as np

from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Standard
from stridewise.comparison.samples import Index, mean_square
from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import slabs

_ADVICE = "look for an overflow, or a division by zero"
_UNRELATED = 0.2  # of a value's size plus the spread: an error that no rounding makes
_MOST_UNRELATED = 0.25  # of the elements; beyond it, the overflow follows from another fault
_NEAR_OVERFLOW = 10  # times the expected peak: such a value is part of the overflow
_FAR = 5  # times the other codes' RMS error, which noise does not reach
_SATURATED_PER_STUCK = 3  # codes; where more are rightly at the top, it is plain saturation


def nonfinite(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find values that are not finite, unless most of the others are wrong in some other way."""
    if not measures.nonfinite_mismatches:
        return None
    actual, expected = trial.reals(trial.sampled)
    # Beside an infinity there are usually values that only just stayed finite.
    unrelated = np.abs(actual - expected) > _UNRELATED * (np.abs(expected) + measures.deviation)
    unrelated &= np.abs(actual) < _NEAR_OVERFLOW * measures.peak
    if unrelated.mean() > _MOST_UNRELATED:
        return None
    return count_nonfinite(measures)


def count_nonfinite(measures: Measures) -> Finding:
    """Return the finding for measures that have values which are not finite."""
    counted = f"{measures.nonfinite_mismatches:,} of {measures.count:,}"
    return Finding("nonfinite", f"NaN or infinite on one side only, in {counted}: {_ADVICE}")


def stuck_codes(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find codes at their highest value, where an infinity saturates, among others that match."""
    if trial.quantisation is None:
        return None
    highest = trial.limits[1]
    actual, expected = trial.reals(trial.sampled)
    errors = (actual - expected)[(trial.stored(trial.sampled) != highest) & np.isfinite(expected)]
    top = (highest - trial.quantisation.zero_point) * trial.quantisation.scale
    far = max((top - trial.sample[1].mean()) / 2, _FAR * np.sqrt(mean_square(errors)))
    if measures.max_error <= far or not errors.size:
        return None
    saturated = stuck = 0

    def mended(index: Index) -> tuple[NDArray, NDArray]:
        nonlocal saturated, stuck
        actual, expected = trial.reals(index)
        at_top = trial.stored(index) == highest
        saturated += int(at_top.sum())
        stuck += int((at_top & (actual - expected > far)).sum())
        return np.where(at_top & (actual > expected), expected, actual), expected

    rest = Measures(map(mended, slabs(trial.expected.shape)), standard.tolerance)
    fewest = max(2 if standard.accepts(measures) else 1, saturated / _SATURATED_PER_STUCK)
    if stuck < fewest or not standard.accepts(rest):
        return None
    counted = f"{stuck:,} of {measures.count:,}"
    return Finding("nonfinite", f"{counted} are stuck at {highest}, as infinity is: {_ADVICE}")
