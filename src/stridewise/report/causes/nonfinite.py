"""`nonfinite`: NaN or infinity on one side only, or what is left of infinity in integer codes."""

import numpy as np

from stridewise.report.causes.trial import Finding, Trial
from stridewise.report.measures import Measures
from stridewise.report.noise import Standard
from stridewise.report.pieces import slabs

_ADVICE = "look for an overflow, or a division by zero"


def nonfinite(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find values that are not finite, unless most of the others are wrong in some other way."""
    if not measures.nonfinite_mismatches:
        return None
    actual, expected = trial.reals(trial.sampled)
    # Beside an infinity there are usually values that only just stayed finite.
    unrelated = np.abs(actual - expected) > 0.2 * (np.abs(expected) + measures.deviation)
    unrelated &= np.abs(actual) < 10 * measures.peak
    if unrelated.mean() > 0.25:
        return None
    return count_nonfinite(measures)


def count_nonfinite(measures: Measures) -> Finding:
    """Return the finding for measures that have values which are not finite."""
    counted = f"{measures.nonfinite_mismatches:,} of {measures.count:,}"
    return Finding("nonfinite", f"NaN or infinite on one side only, in {counted}: {_ADVICE}")


def stuck_codes(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find codes at their highest value, where an infinity saturates, among others that match."""
    if trial.quantisation is None or standard.accepts(measures):
        return None
    highest = trial.limits[1]

    def mended(index: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
        actual, expected = trial.reals(index)
        stuck = (trial.stored(index) == highest) & (actual > expected)
        return np.where(stuck, expected, actual), expected

    rest = Measures(map(mended, slabs(trial.expected.shape)), standard.tolerance)
    halved = rest.max_error < measures.max_error / 2 or rest.rms_error < measures.rms_error / 2
    if halved and standard.accepts(rest):
        return Finding(
            "nonfinite", f"values are stuck at {highest}, as infinity would be: {_ADVICE}"
        )
    return None
