"""`activation`: one smooth gate in place of another, such as hard-swish for SiLU.

They differ by less than 8-bit noise does, but by a curve that is known. A gate's lowest value tells
which one the reference used. Its positive results then give back its inputs, and with them the
error that each other gate would have left.
"""

from functools import cache
from math import erf, sqrt

import numpy as np

from stridewise.comparison.causes.scale import channel_axes
from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Noise, Standard
from stridewise.core.dtypes import NDArray

_REACH, _POINTS = 6, 1201  # inputs are tabulated so far from 0; beyond it, all gates agree
_AT_THE_DIP = 0.002  # from a gate's lowest value, which some of so many results come close to
_FEWEST = 256  # positive results
_LOUDEST = 12.0  # dB; louder errors bend the values by themselves
_COARSEST = 0.5  # between codes; the curves' own bends are a few times as wide
_MISFIT = 0.3  # of a curve's height, by which the one in the errors may differ from it
_DEVIATIONS = 6  # standard errors that it must be above none
_GROUPS = 32  # of channels, whose errors are independent as one channel's are not


def other_activation(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find errors that follow the difference between the reference's gate and another."""
    if not isinstance(standard, Noise) or standard.step > _COARSEST or measures.sqnr < _LOUDEST:
        return None
    lowest = trial.sample[1].min(initial=0)
    ours = next((name for name, y in _gates().items() if abs(y.min() - lowest) < _AT_THE_DIP), None)
    if ours is None:
        return None
    actual, expected = trial.reals(trial.sampled, forgiving=True)
    usable = (expected > 0) & (expected < _REACH) & np.isfinite(actual)
    if usable.sum() < _FEWEST:
        return None
    groups = np.sum([trial.sampled[axis] for axis in channel_axes(trial) or [0]], 0) % _GROUPS
    errors, expected, groups = (x[usable] for x in (actual - expected, expected, groups))
    rising = _gates()[ours] > 0
    fits = {}
    for theirs in _gates().keys() - {ours}:
        curve = np.interp(expected, _gates()[ours][rising], _gates()[theirs][rising]) - expected
        # A fitted scale, and noise that shrinks the values, add a straight line to any curve.
        curve, bent = (_without_line(y, expected) for y in (curve, errors))
        height = (curve * bent).sum() / np.square(curve).sum()
        pulls = np.bincount(groups, curve * (bent - height * curve))
        doubt = sqrt(np.square(pulls).sum()) / np.square(curve).sum()
        if abs(height - 1) < _MISFIT and height > _DEVIATIONS * doubt:
            fits[theirs] = np.square(bent - curve).sum()
    if not fits:
        return None
    said = f"the values follow {min(fits, key=fits.__getitem__)}, and the reference's {ours}"
    return Finding("activation", f"{said}: check the activation")


def _without_line(y: NDArray, x: NDArray) -> NDArray:
    x, y = x - x.mean(), y - y.mean()
    return np.asarray(y - x * (x * y).sum() / np.square(x).sum())


@cache
def _gates() -> dict[str, NDArray]:
    """Return each gate's results for the same rising inputs."""
    x = np.linspace(-_REACH, 2 * _REACH, _POINTS)
    return {
        "SiLU": x / (1 + np.exp(-x)),
        "hard-swish": x * (x / 6 + 0.5).clip(0, 1),
        "GELU": x * (1 + np.vectorize(erf)(x / sqrt(2))) / 2,
        "Mish": x * np.tanh(np.log1p(np.exp(x))),
    }
