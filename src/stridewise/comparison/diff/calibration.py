"""Wrong factors that a fitted scale absorbs, and that show beside the other tensors' scales."""

from dataclasses import replace
from math import log
from statistics import median

from stridewise.comparison.diff.places import NEAR, first_failure
from stridewise.comparison.diff.verdicts import Verdict, judge
from stridewise.comparison.judgement import Rules
from stridewise.comparison.measures import amplitude
from stridewise.comparison.quantisation import Quantisation

_AGREEING = 0.75  # of the tensors, for their fill to be the rule that calibration followed
_WITNESSES, _WITNESSES_OF_HARM = 6, 2  # tensors; fewer will do if a failure follows
_SAME_FILL, _OTHER_FILL = 0.06, 0.18  # logs of a ratio: within calibration's scatter; thrice that
_SAME_SCALE = 0.02  # the log of a ratio, as near as a fit comes to the true scale
_EXTREMES_MOVE, _SIGNAL_SHRINKS = 3, 1.5  # times the relative noise, by which it changes a fill
_FIXED_RANGES = (1, 2, 6, 255)  # of sigmoid and softmax, tanh, ReLU6 and pixels


def with_wrong_factor(verdicts: list[Verdict], rules: Rules) -> list[Verdict]:
    """Return the verdicts, with the first tensor failed whose range breaks the others' rule.

    If all ranges were calibrated on this input, the references fill them alike. One that does not
    shows by how much its values were multiplied.
    """
    end = first_failure(verdicts)
    # A wrong factor reaches the next layer too, where it is no longer so simple.
    is_open = end < len(verdicts) and verdicts[end].comparison.causes in ((), ("scale",))
    rule = _usual_fill(verdicts, _WITNESSES)
    for index in range(end + (is_open and not verdicts[end].comparison.causes)):
        harms = is_open and end - index <= NEAR
        usual = rule or (_usual_fill(verdicts[:index], _WITNESSES_OF_HARM) if harms else None)
        before = None if harms else verdicts[index - 1] if index else verdicts[index]
        if usual and (found := _rescaled(verdicts[index], usual, before, rules)):
            return [*verdicts[:index], found, *verdicts[index + 1 :]]
    return verdicts


def _rescaled(
    verdict: Verdict, usual: float, before: Verdict | None, rules: Rules
) -> Verdict | None:
    """Judge a tensor again with the usual fill. It may have inherited the range `before` it."""
    if verdict.fill is None or verdict.quantisation is None:
        return None
    factor, (scale, zero_point, _) = verdict.fill.share / usual, verdict.quantisation
    # Noise shrinks the signal of deep layers, and moves the extremes from which a device may find
    # its own ranges. It adds little to a spread.
    noise = amplitude(verdict.comparison.sqnr or 0)
    gain = _EXTREMES_MOVE if verdict.fill.is_touched else _SIGNAL_SHRINKS if factor < 1 else noise
    if abs(log(factor)) < max(_OTHER_FILL, gain * noise):
        return None
    if factor < 1 and before is not None and _is_inherited(scale, before, verdict):
        return None
    storage = replace(verdict.pair.storage, scale=scale * factor, zero_point=zero_point)
    again = judge(verdict.pair._replace(storage=storage), rules)
    # Undoing the factor is what fitting did, so it explains a tensor that passed that way.
    if not verdict.ok and again.comparison.causes != ("scale",):
        return None
    hint = (
        f"scaled by {factor:.3g}, if its range was calibrated as the other tensors' were: "
        "check the quantisation's scale"
    )
    quantisation = Quantisation(scale * factor, zero_point, fitted=True)
    return replace(again, quantisation=quantisation).blamed_for(hint, "scale")


def _usual_fill(verdicts: list[Verdict], fewest: int) -> float | None:
    """Return the fill on which enough of the tensors agree, if they do."""
    fills = [verdict.fill.share for verdict in verdicts if verdict.fill is not None]
    if len(fills) < fewest:
        return None
    middle = median(fills)
    agreeing = sum(abs(log(fill / middle)) < _SAME_FILL for fill in fills)
    return middle if agreeing >= _AGREEING * len(fills) else None


def _is_inherited(scale: float, before: Verdict, verdict: Verdict) -> bool:
    """Whether a scale is one that an operation fixes, or that pooling takes from its input."""
    usual = [size / 255 for size in _FIXED_RANGES]
    if before is not verdict and before.quantisation is not None:
        usual.append(before.quantisation.scale)
    return any(abs(log(abs(scale / other))) < _SAME_SCALE for other in usual)
