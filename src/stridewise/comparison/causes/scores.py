"""`scale` in scores: values from 0 to 1 that are all too low, or all too high.

A sigmoid magnifies 8-bit noise until halved scores are no worse than healthy ones by their level.
But noise moves some up and some down, and a wrong factor moves all one way.
"""

from collections.abc import Iterator

import numpy as np

from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Noise, Standard
from stridewise.core.dtypes import NDArray

_FEWEST, _SHARE = 5, 0.1  # scores, and their share of the tensor; one beside four corners is 0.2
_LOW, _HIGH = 0.02, 0.25  # most anchors score under the first; a detection, over the second
_RESOLVED = 4  # codes; the ratio of smaller values is mostly rounding
_FACTOR = 1.4  # half way to a doubling
_ONE_WAY = 0.75  # of the scores, where noise moves half
_RELATED = 0.7  # a correlation, under which more of the variance is chance than not
_ALIKE = 2  # times, between the logs of the typical score's factor and the highest ones'


def scaled_scores(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find a factor that the high and the low scores share, though any boxes are right."""
    if not isinstance(standard, Noise):
        return None
    actual, expected = trial.reals(trial.sampled, forgiving=True)
    is_resolved = actual + expected > 2 * _RESOLVED * standard.step
    for are_scores in _likely_scores(trial, expected):
        found, wanted = (x[are_scores & is_resolved] for x in (actual, expected))
        if are_scores.mean() < _SHARE or wanted.size < _FEWEST or wanted.max() < _HIGH:
            continue
        logs = np.log(found.clip(0) / wanted)
        typical, highest = np.median(logs), np.log(np.square(found).sum() / (wanted**2).sum()) / 2
        is_far = min(abs(typical), abs(highest)) > np.log(_FACTOR)
        is_shared = 1 / _ALIKE < typical / highest < _ALIKE
        is_one_way = np.mean(logs * typical > 0) > _ONE_WAY
        if is_far and is_shared and is_one_way and np.corrcoef(found, wanted)[0, 1] > _RELATED:
            said = f"the values from 0 to 1 are scaled by {np.exp(highest):.2g}"
            return Finding("scale", f"{said}: check the scores' scale and activation")
    return None


def _likely_scores(trial: Trial, expected: NDArray) -> Iterator[NDArray]:
    """Yield the slices that lie from 0 to 1; then the sparse ones, as boxes may lie there too."""
    is_outside = ~((expected >= 0) & (expected <= 1))
    if not is_outside.any():
        yield ~is_outside
    for at, size in zip(trial.sampled, trial.expected.shape, strict=True):
        if not 1 < size <= expected.size // _FEWEST:
            continue
        if (is_inside := np.bincount(at, is_outside, size) == 0).any():
            is_sparse = np.bincount(at, np.sign(expected - _LOW), size) < 0
            blocks = (_longest_run(x) for x in (is_inside, is_inside & is_sparse))
            yield from (block[at] for block in blocks if not block.all())


def _longest_run(chosen: NDArray) -> NDArray:
    """Keep the most that lie together, as scores do, and a hidden layer's weak channels do not."""
    runs = np.cumsum(~chosen)
    return np.asarray(chosen & (runs == np.bincount(runs, chosen).argmax()))
