"""Finding the fewest faults whose undoing explains a difference.

Trials are ranked on samples. The winner is then measured in full, so that a cause is never named
on the strength of a part.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from stridewise.comparison.causes.activation import other_activation
from stridewise.comparison.causes.arrangement import byte_orders, channel_orders, flips, layouts
from stridewise.comparison.causes.border import border
from stridewise.comparison.causes.clamp import clamp
from stridewise.comparison.causes.nonfinite import count_nonfinite, nonfinite, stuck_codes
from stridewise.comparison.causes.parts import dead, stale
from stridewise.comparison.causes.reordering import reordered
from stridewise.comparison.causes.scale import (
    channel_gains,
    channel_offsets,
    is_by_many_channels,
    is_curved,
    saturation,
    scales,
)
from stridewise.comparison.causes.scores import scaled_scores
from stridewise.comparison.causes.shift import half_shift, other_grid, whole_shifts
from stridewise.comparison.causes.trial import UNRELATED, Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import PRECISIONS, Noise, Standard, float_noise
from stridewise.comparison.samples import FEW, mean_square

# Faults that can be undone, and may come together. Each step is offered the trials so far, of
# which only the best few go on where a number is given.
UNDOINGS: tuple[tuple[Callable[[Trial], Iterable[Trial]], int | None], ...] = (
    (channel_orders, None),
    (flips, 2),
    (whole_shifts, 3),
    (scales, None),
)
Sign: TypeAlias = Callable[[Trial, Measures, Standard], Finding | None]
# Faults that destroy values, and are known by the errors that they leave. The first found wins.
SIGNS: tuple[Sign, ...] = (
    nonfinite,
    stuck_codes,
    scaled_scores,
    reordered,
    other_grid,
    half_shift,
    saturation,
    clamp,
    border,
    dead,
    stale,
    channel_gains,
    channel_offsets,
    other_activation,
)
# Those that show by a pattern in many elements, even if they are no louder than one rounding.
FAINT_SIGNS: tuple[Sign, ...] = (scaled_scores, channel_offsets, other_activation)

# The share of the RMS error that a cause may leave: less, the less else speaks for it.
_LEFT_IF_PASSING, _LEFT_OF_NOISE, _LEFT_IF_FAILING, _LEFT_AMONG_FEW = 0.5, 0.3, 0.1, 0.01
_WORTH_A_SEARCH = 2  # times the harmless error; under it, only a border and faint signs are sought
_ROUNDINGS = 4  # added to each trial's error, so that none wins by fitting mere rounding
_COST_IN_RANKING = 1.1  # times the unlikeness for each unit of cost, so that the simpler wins a tie
_RELATED = 0.25  # unlikeness; beside a plain trial so good, unrelated ones are dropped
_UNITS_IN_A_VALUE = 100  # errors far under the median value over this all count as none
_STRAIGHT = 1e-3  # of the spread: a line that leaves so little is not tested for a bend


def explain(
    trial: Trial, measures: Measures | None, standard: Standard, *, rearranging: bool = True
) -> tuple[Finding, ...]:
    """Return the causes of a difference, if any explain it. `measures` is None if shapes differ.

    Without `rearranging`, layout and byte order are taken to be settled.
    """
    if trial.actual.size != trial.expected.size or not trial.actual.size:
        return ()
    findings = _undone(trial, measures, standard, rearranging)
    if findings or measures is None:
        return findings
    return _first_found(SIGNS, trial, measures, standard)


def explain_in_noise(
    trial: Trial, measures: Measures, noise: Noise, *, rearranging: bool
) -> tuple[Finding, ...]:
    """Return any causes that hide in a difference which is small enough to pass for noise."""
    harmless = noise.harmless(measures)
    if measures.rms_error > _WORTH_A_SEARCH * harmless:
        return explain(trial, measures, noise, rearranging=rearranging)
    signs: list[Sign] = [border] if measures.max_error > harmless else []
    if measures.rms_error and noise.fresh <= PRECISIONS["bfloat16"].fresh:
        signs += FAINT_SIGNS
    return _first_found(signs, trial, measures, noise)


def _first_found(
    signs: Iterable[Sign], trial: Trial, measures: Measures, standard: Standard
) -> tuple[Finding, ...]:
    findings = (sign(trial, measures, standard) for sign in signs)
    return next(((finding,) for finding in findings if finding is not None), ())


def _undone(
    trial: Trial, measures: Measures | None, standard: Standard, rearranging: bool
) -> tuple[Finding, ...]:
    best = _best_trial(trial, rearranging)
    if best is None or not best.findings or not _helps_most_elements(best, trial):
        return ()
    after = Measures(best.parts(forgiving=True), standard.tolerance)
    if not _explains(best, measures, after, standard):
        return ()
    return best.findings + ((count_nonfinite(after),) if after.nonfinite_mismatches else ())


def _best_trial(trial: Trial, rearranging: bool) -> Trial | None:
    trials = [trial]
    if rearranging:
        trials += byte_orders(trial)
        trials += [moved for base in trials for moved in layouts(base)]
    trials = [candidate for candidate in trials if candidate.is_aligned]
    for undo, kept in UNDOINGS:
        trials += [undone for base in trials for undone in undo(base)]
        if kept is not None:
            trials = _likeliest(trials, kept)
    noises = filter(None, (float_noise(x.dtype) for x in (trial.actual, trial.expected)))
    rounding = _ROUNDINGS * max((noise.relative for noise in noises), default=1e-16)

    def weight(candidate: Trial) -> float:
        expected = candidate.sample[1]
        error = candidate.error + rounding * np.sqrt(mean_square(expected)) + 1e-300
        weighted = float(np.nan_to_num(error * 2**candidate.cost, nan=np.inf))
        return weighted if expected.size else np.inf

    return min(trials, key=weight, default=None)


def _likeliest(trials: list[Trial], count: int) -> list[Trial]:
    """Return the first trial, so that the plainest explanation can still win, and a few others."""
    others = sorted(trials[1:], key=lambda t: (t.unlikeness + 1e-9) * _COST_IN_RANKING**t.cost)
    hopeless = UNRELATED if trials and trials[0].unlikeness < _RELATED else 1.0
    return trials[:1] + [trial for trial in others[:count] if trial.unlikeness <= hopeless]


def _helps_most_elements(undone: Trial, trial: Trial) -> bool:
    """Whether the gain is more than one large value's, at the expense of all the others."""
    if not trial.is_aligned or undone.sample[0].size > trial.sample[0].size:
        return True
    sizes = np.abs(trial.sample[1])
    unit = np.median(sizes[sizes > 0]) / _UNITS_IN_A_VALUE if sizes.any() else 1.0
    before, after = (
        np.log1p(np.abs(np.subtract(*t.sample)) / unit).mean() for t in (trial, undone)
    )
    return bool(after < before)


def _explains(undone: Trial, before: Measures | None, after: Measures, standard: Standard) -> bool:
    if not after.finite or (after.finite < after.nonfinite_mismatches and undone.gain is None):
        return False
    left = after.rms_error
    if before is None or after.nonfinite_mismatches < before.nonfinite_mismatches / 2:
        remaining = 0.0
    else:
        remaining = left / before.rms_error if before.rms_error else 1.0
    if before is not None and standard.accepts(before):
        # Rounded weights give each channel of a healthy layer a small scale and offset of its own.
        return remaining < _LEFT_OF_NOISE and not is_by_many_channels(undone)
    # Among few elements, something fits roughly by chance.
    few = after.count < FEW
    if standard.accepts(after) and (standard.tolerance is not None or not few):
        return remaining < _LEFT_IF_PASSING
    if undone.gain is not None and left > _STRAIGHT * after.deviation and is_curved(undone):
        return False
    share = _LEFT_AMONG_FEW if few else _LEFT_IF_FAILING
    return remaining < share and left <= share * (after.deviation or after.rms)
