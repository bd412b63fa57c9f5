"""`dead` and `stale`: a part that was never written, or not for this input, in a sound tensor."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Standard
from stridewise.comparison.samples import FEW
from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import coordinates_of

_LARGEST = 1 << 23  # elements, which are looked at whole
_FEWEST_IN_A_SLICE = 8  # elements; fewer are alike by chance
_WRONG = 9  # times the other slices' squared error
_RELIEF = 2  # times by which leaving a part out must cut the RMS error, if that is too large
_NEGLIGIBLE = 0.1  # of the whole error: a rest so good is not at fault, whatever the standard
_STANDS_OUT = 3  # times the RMS error of the rest, which noise seldom reaches
_FEWEST_WRONG, _WRONG_SHARE = 24, 0.25  # of a part's elements must stand out, if it is not
_SHORTEST_RUN = 1 / 64  # of the elements, for a stretch of memory
_UNRELATED = 0.5  # of a part's variance: an error that no small fault leaves
_MOSTLY = 0.8  # of the elements; where more are wrong, the rest may be right by chance
_SAME_SIZE = 2  # times; another input's values are about as large as this one's


class _Region(NamedTuple):
    elements: NDArray  # True where it lies
    said: str
    along: tuple[int, ...] | None = None  # the axes within each of its slices, if it has slices


def dead(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find slices or a stretch of memory that hold one value, where all the rest matches."""
    if (values := _whole(trial, measures)) is None:
        return None
    actual, expected = values
    if not np.ptp(actual) and np.ptp(expected) and actual.size >= _FEWEST_IN_A_SLICE:
        return Finding("dead", f"every value is {actual.flat[0] + 0.0:.4g}: was it ever written?")
    for region in (*_flat_slices(actual, expected), *_flat_run(actual)):
        if _is_all_that_differs(region, values, measures, standard):
            filling = np.unique(actual[region.elements])
            held = f"{filling[0] + 0.0:.4g}" if filling.size == 1 else "one value"
            advice = "check the bounds of a loop, and the weights"
            return Finding("dead", f"only {held} is in {region.said}: {advice}")
    return None


def stale(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find the start or the end of a tensor filled with plausible values that are not its own."""
    if (values := _whole(trial, measures)) is None or measures.count < FEW / _SHORTEST_RUN / 8:
        return None
    actual, expected = values
    region = _louder_end(np.square(actual - expected))
    if region.elements.mean() > _MOSTLY:
        return None
    found, wanted = actual[region.elements], expected[region.elements]
    is_unrelated = np.square(found - wanted).mean() > _UNRELATED * wanted.var()
    is_plausible = 1 / _SAME_SIZE < found.std() / wanted.std() < _SAME_SIZE
    if is_unrelated and is_plausible and _is_all_that_differs(region, values, measures, standard):
        said = (
            f"{region.said} hold other values of the same kind: are they left from an earlier run?"
        )
        return Finding("stale", said)
    return None


def _whole(trial: Trial, measures: Measures) -> tuple[NDArray, NDArray] | None:
    fits = measures.finite == measures.count <= _LARGEST
    return trial.reals((...,)) if fits else None


def _flat_slices(actual: NDArray, expected: NDArray) -> Iterator[_Region]:
    """Yield, for each way of slicing, the slices that hold one value and are far from right."""
    shape, errors = actual.shape, np.square(actual - expected)
    long = [axis for axis, size in enumerate(shape) if size > 1]
    cuts = [*([axis] for axis in long), *(long[:count] for count in range(2, len(long)))]
    cuts += [[axis for axis in long if axis != along] for along in long[:-1] if len(long) > 2]
    for cut in cuts:
        others = tuple(axis for axis in range(len(shape)) if axis not in cut)
        if prod(shape[axis] for axis in others) < _FEWEST_IN_A_SLICE:
            continue
        error = errors.mean(others, keepdims=True)
        is_flat = np.ptp(actual, others, keepdims=True) == 0
        if (
            is_flat.all()
            or not (chosen := is_flat & (error > _WRONG * error[~is_flat].mean())).any()
        ):
            continue
        first = coordinates_of(int(chosen.argmax()), chosen.shape)
        index = ", ".join(str(i) if axis in cut else ":" for axis, i in enumerate(first))
        more = f" and {chosen.sum() - 1:,} more such slices" * bool(chosen.sum() > 1)
        yield _Region(np.broadcast_to(chosen, shape), f"[{index}]{more}", others)


def _flat_run(actual: NDArray) -> Iterator[_Region]:
    """Yield the longest stretch of equal values, in row-major order."""
    edges = np.flatnonzero(np.diff(actual.reshape(-1), prepend=np.nan, append=np.nan))
    longest = int(np.diff(edges).argmax())
    start, stop = edges[longest : longest + 2]
    if stop - start >= max(_SHORTEST_RUN * actual.size, FEW):
        yield _stretch(actual, start, stop)


def _louder_end(errors: NDArray) -> _Region:
    """Return the start or the end, cut where two levels of error are likeliest to meet."""
    logs = np.log(errors.reshape(-1) + errors.mean() * 1e-12)
    counts = np.arange(1, logs.size)
    sums = np.cumsum(logs - logs.mean())[:-1]
    contrast = sums**2 / (counts * (logs.size - counts))
    shortest = max(int(_SHORTEST_RUN * logs.size), FEW)
    at = shortest + int(contrast[shortest - 1 : -shortest].argmax())
    return _stretch(errors, 0, at) if sums[at - 1] > 0 else _stretch(errors, at, errors.size)


def _stretch(like: NDArray, start: int, stop: int) -> _Region:
    elements = np.zeros(like.shape, bool)
    elements.reshape(-1)[start:stop] = True
    return _Region(elements, f"elements {start:,} to {stop - 1:,} of {like.size:,}")


def _is_all_that_differs(
    region: _Region, values: tuple[NDArray, NDArray], measures: Measures, standard: Standard
) -> bool:
    (actual, expected), inside = values, region.elements
    if inside.all():
        return False
    rest = Measures([(actual[~inside], expected[~inside])], standard.tolerance)
    if not (standard.accepts(rest) or rest.rms_error < _NEGLIGIBLE * measures.rms_error):
        return False
    if not standard.accepts(measures) and rest.rms_error < measures.rms_error / _RELIEF:
        return True
    # Noise alone silences a ReLU's weakest slices, but only those that hardly vary or seldom fire.
    lost, bar = expected[inside], _STANDS_OUT * rest.rms_error
    usual = np.median(expected, region.along, keepdims=True) if region.along else np.median(lost)
    varying = np.abs(expected - usual)[inside] > bar
    wrong = np.count_nonzero(varying & (np.abs(actual[inside] - lost) > bar))
    return bool(wrong >= max(_FEWEST_WRONG, _WRONG_SHARE * lost.size))
