"""`clamp`: values that stop at a limit on one side only, as a missing or an extra ReLU's do."""

import numpy as np

from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Noise, Standard
from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import slabs

_FEWEST_AT_A_LIMIT = 3  # elements; any tensor has one at each extreme
_MORE_THAN_OUTLIERS = 0.05  # of the elements; calibration gives up a hundredth at most, on purpose
_FEWEST_INSIDE = 8  # elements between the limits, to show that the rest is right
_RELIEF = 2  # times by which clamping both sides must cut the RMS error
_BEYOND = 3  # times the RMS error that is left, by which values must pass a limit to show it


def clamp(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find a limit that one side has, such that the other matches once it has it too."""
    if measures.finite < measures.count or trial.expected.dtype.kind == "c":
        return None
    parts = [[(x.min(), x.max()) for x in trial.reals(i)] for i in slabs(trial.expected.shape)]
    lows, highs = np.min(parts, 0)[:, 0], np.max(parts, 0)[:, 1]
    low, high = lows.max(), highs.min()
    if not low < high:
        return None
    clamped = (trial.reals(index) for index in slabs(trial.expected.shape))
    pairs = ((actual.clip(low, high), expected.clip(low, high)) for actual, expected in clamped)
    rest = Measures(pairs, standard.tolerance)
    is_explained = standard.accepts(rest) and rest.rms_error < measures.rms_error / _RELIEF
    sample = trial.reals(trial.sampled)
    if (
        not is_explained
        or np.count_nonzero((low < sample[1]) & (sample[1] < high)) < _FEWEST_INSIDE
    ):
        return None
    margin, fewest = _BEYOND * rest.rms_error, _FEWEST_AT_A_LIMIT
    if isinstance(standard, Noise) and standard.codes and standard.accepts(measures):
        fewest = max(fewest, int(_MORE_THAN_OUTLIERS * sample[0].size))
    for side, (own, other) in enumerate((sample, sample[::-1])):
        ends = [
            f"{limit + 0.0:.4g}"
            for limit, sign in ((lows[side], -1), (highs[side], 1))
            if _stopped(sign * limit, sign * own, sign * other, margin) >= fewest
        ]
        if ends and side:
            said = f"only the reference stops at {' and '.join(ends)}: is an activation missing?"
            return Finding("clamp", said)
        if ends:
            advice = "check the activation, or the quantisation's range"
            return Finding("clamp", f"the values stop at {' and '.join(ends)}: {advice}")
    return None


def _stopped(limit: float, own: NDArray, other: NDArray, margin: float) -> int:
    return int(np.count_nonzero((own == limit) & (other > limit + margin)))
