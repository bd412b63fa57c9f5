"""Faults that a tensor hides by itself, and that show beside the other tensors of its run."""

from dataclasses import replace
from math import log
from statistics import median

from stridewise.report.diff.verdicts import Rules, Verdict, judge
from stridewise.report.measures import decibels
from stridewise.report.noise import Noise

_STEEP_FALL = 12.0  # dB
_SAME_FILL, _OTHER_FILL = 0.06, 0.18  # as logarithms of a ratio
_FIXED_RANGES = (1, 2, 6, 255)  # of sigmoid and softmax, tanh, ReLU6 and pixels


def reconsider(verdicts: list[Verdict], rules: Rules) -> list[Verdict]:
    """Return the verdicts, with an earlier first failure if the run as a whole shows one."""
    end = next((i for i, verdict in enumerate(verdicts) if not verdict.comparison), len(verdicts))
    unexplained = end < len(verdicts) and not verdicts[end].comparison.causes
    for index in range(end + unexplained):
        if rescaled := _rescaled(verdicts, index, unexplained, rules):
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
    if verdict.fill is None or verdict.quantisation is None or verdict.measures is None:
        return None
    earlier = [other.fill for other in verdicts[:index] if other.fill]
    rest = earlier + [other.fill for other in verdicts[index + 1 :] if other.fill]
    usual = _usual(rest, 6, 0.75)
    if usual is None and (fails or _worsens(verdicts, index)):
        usual = _usual(earlier, 2 if fails else 6, 1.0)
    if usual is None or abs(log(verdict.fill / usual)) < _OTHER_FILL:
        return None
    scale, zero_point, _ = verdict.quantisation
    if verdict.fill < usual and _is_inherited(scale, verdicts[:index]):
        return None
    if not _usual(rest, 6, 0.75) and abs(log(verdict.fill / usual)) < _scatter(verdict):
        return None
    storage = replace(
        verdict.pair.storage, scale=scale * verdict.fill / usual, zero_point=zero_point
    )
    again = judge(verdict.pair._replace(storage=storage), rules)
    if again.comparison.causes != ("scale",):
        return None
    remark = "this takes its range to be calibrated to the reference, as the other tensors' are"
    return _failed(again, remark)


def _usual(fills: list[float], fewest: int, share: float) -> float | None:
    if len(fills) < fewest:
        return None
    middle = median(fills)
    agreeing = sum(abs(log(fill / middle)) < _SAME_FILL for fill in fills)
    return middle if agreeing >= share * len(fills) else None


def _scatter(verdict: Verdict) -> float:
    """Return how far noise can move the extremes of a device that finds its own ranges."""
    return 3 * 10 ** (-(verdict.comparison.sqnr or 0) / 20)


def _worsens(verdicts: list[Verdict], index: int) -> bool:
    """Whether the tensors that follow are markedly worse than all before."""
    before, after = (
        min((verdict.comparison.sqnr or 0 for verdict in some), default=0)
        for some in (verdicts[:index], verdicts[index : index + 4])
    )
    return after < before - 4


def _is_inherited(scale: float, earlier: list[Verdict]) -> bool:
    """Whether a scale is one that an operation fixes, or that pooling takes from its input."""
    usual = [size / 255 for size in _FIXED_RANGES]
    usual += [verdict.quantisation.scale for verdict in earlier[-1:] if verdict.quantisation]
    return any(abs(log(scale / abs(other))) < 0.02 for other in usual)


def _fallen(verdicts: list[Verdict], index: int, end: int) -> Verdict | None:
    """Blame a tensor that passed, if the failure at `end` is the foot of a cliff that it began."""
    verdict = verdicts[index]
    if verdict.measures is None or not isinstance(verdict.standard, Noise):
        return None
    stored = decibels(verdict.measures.rms, verdict.standard.rounding(verdict.measures))
    level = min(stored, *(other.comparison.sqnr or 0 for other in verdicts[:index]))
    since = [other.comparison.sqnr or 0 for other in verdicts[index : end + 1]]
    if since[0] > level - _STEEP_FALL or max(since) > level - _STEEP_FALL / 2:
        return None
    # What ends far lower still has a cliff of its own.
    if min(since[:-1]) - since[-1] > level - since[0]:
        return None
    failing = verdicts[end].pair.reference.name
    return _failed(verdict, f"the fall that ends in the failure of {failing} begins here")


def _failed(verdict: Verdict, remark: str) -> Verdict:
    hints = (*verdict.comparison.hints, remark)
    return replace(verdict, comparison=replace(verdict.comparison, ok=False, hints=hints))
