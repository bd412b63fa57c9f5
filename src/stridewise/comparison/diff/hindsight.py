"""Faults that a tensor hides by itself, and that show beside the other tensors of its run."""

from dataclasses import replace
from math import log
from statistics import median
from typing import NamedTuple

from stridewise.comparison.diff.verdicts import Rules, Verdict, judge
from stridewise.comparison.measures import amplitude, decibels
from stridewise.comparison.noise import Noise
from stridewise.comparison.quantisation import Quantisation


class _Quorum(NamedTuple):
    """How many tensors it takes to show the fill that calibration gave to all."""

    fewest: int
    share: float  # of them, that must agree


# The less a tensor is under suspicion, the more of those before it must speak against it.
_WHOLE_RUN = _Quorum(fewest=6, share=0.75)
_BEFORE_FAILURE = _Quorum(fewest=2, share=0.85)
_BEFORE_HARM = _Quorum(fewest=6, share=0.85)
_BEFORE_NO_HARM = _Quorum(fewest=10, share=0.85)

_STEEP_FALL = 12.0  # dB, or four times the noise: more than one healthy layer adds
_WORSE = 4.0  # dB under all earlier tensors, which is more than they wander
_RECOVERED, _NEARLY = 25.0, 3.0  # dB: a level at which a fault's wake has ended, and a margin on it
_NEAR = 4  # tensors, within which a fault is expected to do its harm
_SAME_FILL, _OTHER_FILL = 0.06, 0.18  # logs of a ratio: within calibration's scatter; thrice that
_SAME_SCALE = 0.02  # the log of a ratio, as near as a fit comes to the true scale
_EXTREMES_MOVE, _SIGNAL_SHRINKS = 3, 1.5  # times the relative noise, by which it changes a fill
_LOCAL = (("border",), ("nonfinite",))
_FIXED_RANGES = (1, 2, 6, 255)  # of sigmoid and softmax, tanh, ReLU6 and pixels


def reconsider(verdicts: list[Verdict], rules: Rules) -> list[Verdict]:
    """Return the verdicts as the run as a whole shows them."""
    return _without_inherited_causes(_with_earlier_failure(verdicts, rules))


def _with_earlier_failure(verdicts: list[Verdict], rules: Rules) -> list[Verdict]:
    end = next((i for i, verdict in enumerate(verdicts) if not verdict.comparison), len(verdicts))
    unexplained = end < len(verdicts) and not verdicts[end].comparison.causes
    # A wrong scale reaches the next layer too, where it is no longer so simple.
    fails = unexplained or (end < len(verdicts) and verdicts[end].comparison.causes == ("scale",))
    for index in range(end + unexplained):
        if rescaled := _rescaled(verdicts, index, fails and end - index <= _NEAR, rules):
            return [*verdicts[:index], rescaled, *verdicts[index + 1 :]]
    for index in range(1, end) if unexplained else ():
        if fallen := _fallen(verdicts, index, end):
            return [*verdicts[:index], fallen, *verdicts[index + 1 :]]
    return verdicts


def _rescaled(verdicts: list[Verdict], index: int, fails: bool, rules: Rules) -> Verdict | None:
    """Judge again a tensor whose fitted scale breaks the rule that the others' scales follow.

    A fitted scale absorbs a wrong one. But if the other tensors' ranges were all calibrated to
    their references, a range that is not shows by how much its values were multiplied.
    """
    verdict = verdicts[index]
    if verdict.fill is None or verdict.quantisation is None:
        return None
    earlier, later = verdicts[:index], verdicts[index + 1 :]
    harms = fails or _worsens(verdicts, index)
    quorum = _BEFORE_FAILURE if fails else _BEFORE_HARM if harms else _BEFORE_NO_HARM
    usual = _usual_fill(earlier + later, _WHOLE_RUN) or _usual_fill(earlier, quorum)
    if usual is None:
        return None
    factor, (scale, zero_point, _) = verdict.fill.share / usual, verdict.quantisation
    # Noise shrinks the signal of deep layers, and moves the extremes from which a device may find
    # its own ranges. It adds little to a spread.
    noise = amplitude(verdict.comparison.sqnr or 0)
    gain = _EXTREMES_MOVE if verdict.fill.is_touched else _SIGNAL_SHRINKS if factor < 1 else noise
    if abs(log(factor)) < max(_OTHER_FILL, gain * noise):
        return None
    if factor < 1 and not harms and _is_inherited(scale, earlier):
        return None
    storage = replace(verdict.pair.storage, scale=scale * factor, zero_point=zero_point)
    again = judge(verdict.pair._replace(storage=storage), rules)
    # Undoing the factor is what fitting did, so it explains a tensor that passed that way.
    if not verdict.comparison and again.comparison.causes != ("scale",):
        return None
    hint = (
        f"scaled by {factor:.3g}, if its range was calibrated as the other tensors' were: "
        "check the quantisation's scale"
    )
    found = replace(again.comparison, ok=False, causes=("scale",), hints=(hint,))
    quantisation = Quantisation(scale * factor, zero_point, fitted=True)
    return replace(again, comparison=found, quantisation=quantisation)


def _usual_fill(verdicts: list[Verdict], quorum: _Quorum) -> float | None:
    """Return the fill on which enough of the tensors agree, if they do."""
    fills = [verdict.fill.share for verdict in verdicts if verdict.fill is not None]
    if len(fills) < quorum.fewest:
        return None
    middle = median(fills)
    agreeing = sum(abs(log(fill / middle)) < _SAME_FILL for fill in fills)
    return middle if agreeing >= quorum.share * len(fills) else None


def _worsens(verdicts: list[Verdict], index: int) -> bool:
    """Whether the tensors that follow are markedly worse than all before."""
    before, after = (
        min((verdict.comparison.sqnr or 0 for verdict in some), default=0)
        for some in (verdicts[:index], verdicts[index : index + _NEAR])
    )
    return after < before - _WORSE


def _is_inherited(scale: float, earlier: list[Verdict]) -> bool:
    """Whether a scale is one that an operation fixes, or that pooling takes from its input."""
    usual = [size / 255 for size in _FIXED_RANGES]
    usual += [verdict.quantisation.scale for verdict in earlier[-1:] if verdict.quantisation]
    return any(abs(log(scale / abs(other))) < _SAME_SCALE for other in usual)


def _fallen(verdicts: list[Verdict], index: int, end: int) -> Verdict | None:
    """Blame a tensor that passed, if the failure at `end` is the foot of a cliff that it began."""
    verdict = verdicts[index]
    if verdict.measures is None or not isinstance(verdict.standard, Noise):
        return None
    if verdicts[end].measures is None or verdicts[end].standard.tolerance is not None:
        return None
    stored = decibels(verdict.measures.rms, verdict.standard.rounding(verdict.measures))
    level = min(stored, *(other.comparison.sqnr or 0 for other in verdicts[:index]))
    since = [other.comparison.sqnr or 0 for other in verdicts[index : end + 1]]
    if since[0] >= level - _STEEP_FALL or max(since) > level - _STEEP_FALL / 2:
        return None
    # What ends far lower still has a cliff of its own.
    if min(since[:-1]) - since[-1] > level - since[0]:
        return None
    failing = verdicts[end].pair.reference.name
    hints = (f"the fall that ends in the failure of {failing} begins here",)
    return replace(verdict, comparison=replace(verdict.comparison, ok=False, hints=hints))


def _without_inherited_causes(verdicts: list[Verdict]) -> list[Verdict]:
    """Take back local causes in the wake of a fault, where wrong values pass for 8-bit noise."""
    revised, level, in_wake = [], _RECOVERED, False
    for verdict in verdicts:
        found = verdict.comparison
        if in_wake and found.causes in _LOCAL and verdict.quantisation is not None:
            verdict = replace(verdict, comparison=replace(found, causes=(), hints=()))
        revised.append(verdict)
        sqnr = found.sqnr or 0
        in_wake = not found or (in_wake and sqnr < level - _NEARLY)
        level = level if in_wake else min(sqnr, _RECOVERED)
    return revised
