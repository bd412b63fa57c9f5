"""`order`: the right values, in an order that no layout or flip gives."""

from dataclasses import replace

import numpy as np

from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Standard
from stridewise.comparison.samples import FEW, scattered
from stridewise.core.dtypes import NDArray

_LARGEST = 1 << 23  # elements, which are copied
_MOST_SLICES = 4096  # each is compared with every other
_FINGERPRINT, _FEWEST_IN_A_SLICE = 128, 8  # elements by which a slice is recognised
_RELIEF = 4  # times by which the new order must cut the RMS error
_DISTINCT = 0.9  # of the slices must find one of their own; dead ones are all alike
_SHUFFLED = 0.2  # of the spread: the error when one value in fifty has moved
_NEARER_THAN_CHANCE = 10  # times nearer than two samples of one distribution are, once sorted


def reordered(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find slices that have changed places along one axis; or else the same values anywhere."""
    if not FEW <= measures.finite == measures.count <= _LARGEST:
        return None
    if standard.accepts(measures):  # noise can move a massive value to another token
        return None

    def matches(rest: Measures) -> bool:
        return standard.accepts(rest) and rest.rms_error < measures.rms_error / _RELIEF

    for axis, size in enumerate(trial.expected.shape):
        if not 1 < size <= min(_MOST_SLICES, measures.count // _FEWEST_IN_A_SLICE):
            continue
        sources = _nearest_slices(trial, axis)
        moved = np.flatnonzero(sources != np.arange(size))
        undone = replace(trial, expected=trial.expected.take(sources, axis))
        if moved.size and matches(Measures(undone.parts(), standard.tolerance)):
            held = (
                f"along {trial.axes.name(axis)}, {moved[0]} holds what {sources[moved[0]]} should"
            )
            if np.unique(sources).size < _DISTINCT * size:
                return Finding("stale", f"some slices repeat others: {held}")
            return Finding("order", f"{moved.size} of {size} slices have changed places: {held}")
    if measures.rms_error < _SHUFFLED * measures.deviation:  # sorting also hides a few wild values
        return None
    actual, expected = (np.sort(x, axis=None) for x in trial.reals((...,)))
    rest = Measures([(actual, expected)], standard.tolerance)
    chance = measures.deviation / np.sqrt(measures.count)
    if matches(rest) and rest.rms_error < chance / _NEARER_THAN_CHANCE:
        return Finding("order", "the values are the same, in another order: check the indexing")
    return None


def _nearest_slices(trial: Trial, axis: int) -> NDArray:
    """Return for each actual slice the expected one that is most like it: its own, in a tie."""
    shape = trial.expected.shape
    at = list(scattered((*shape[:axis], 1, *shape[axis + 1 :]), _FINGERPRINT))
    at[axis] = np.arange(shape[axis])[:, None]
    actual, expected = (x.astype(np.float32) for x in trial.reals(tuple(at)))
    distances = np.square(expected).sum(1) - 2 * (actual @ expected.T)
    nearest, own = distances.argmin(1), np.arange(shape[axis])
    gained = np.square(actual - expected[nearest]).sum(1) < np.square(actual - expected).sum(1) / 2
    return np.where(
        gained & (np.ptp(actual, 1) > 0), nearest, own
    )  # a dead slice is like any quiet one
