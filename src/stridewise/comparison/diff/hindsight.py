"""Judging each tensor again, beside what entered it and what came of it."""

from dataclasses import replace
from typing import NamedTuple

from stridewise.comparison.diff.arithmetic import coarser_arithmetic
from stridewise.comparison.diff.calibration import with_wrong_factor
from stridewise.comparison.diff.neighbours import with_neighbours_cause
from stridewise.comparison.diff.places import CLIFF, NEAR, Place, first_failure, places_of
from stridewise.comparison.diff.verdicts import Verdict, after_failures, judge, judge_each
from stridewise.comparison.judgement import Rules
from stridewise.comparison.noise import Context, Noise
from stridewise.comparison.objections import allowing_for

_STEEP = 0.6  # of what a healthy layer may amplify, which few of them do
_QUIETER = 1.0  # dB, by which a tensor's noise is clearly under that of the noisier ones before it
_GROWN = 1.3  # times the same, by which a fault's errors may grow over a few tensors
_RECOVERED, _NEARLY = 25.0, 3.0  # dB: a level at which a fault's wake has ended, and a margin on it
_LOCAL = (("border",), ("nonfinite",))


class Hindsight(NamedTuple):
    """The verdicts as the run as a whole shows them."""

    verdicts: list[Verdict]
    arithmetic: Noise | None = None  # a coarser one than the dumps' dtype, which the errors suggest
    is_only_arithmetic: bool = False  # whether all would pass as that


def reconsider(verdicts: list[Verdict], rules: Rules) -> Hindsight:
    """Return what becomes of verdicts that were each reached alone. They are in order."""
    revised = _in_context(verdicts, rules)
    guess = coarser_arithmetic(revised) if rules == Rules() else None
    if guess is not None and guess.explains_all:
        return Hindsight(revised, guess.noise, is_only_arithmetic=True)
    if guess is not None and guess.ends_at_a_cliff:
        rules = Rules(noise=guess.noise)
        assumed = _in_context(list(judge_each((x.pair for x in verdicts), rules)), rules)
        revised = revised if all(verdict.ok for verdict in assumed) else assumed  # no guess passes
    if (first := first_failure(revised)) < len(revised):
        revised[first] = with_neighbours_cause(revised, first)
    return Hindsight(_without_inherited_causes(revised), guess and guess.noise)


def _in_context(verdicts: list[Verdict], rules: Rules) -> list[Verdict]:
    if rules.tolerance is not None:
        return verdicts
    if rules.min_sqnr is not None:
        return with_wrong_factor(verdicts, rules)
    places = list(places_of(verdicts, rules.noise))
    revised, failures = [], 0
    for verdict, (context, objection) in zip(verdicts, places, strict=True):
        # The first failure may have come after too many, when each was judged alone.
        is_unexplained = objection is not None and not (failures or verdict.comparison.causes)
        if (objection is None) != (verdict.objection is None) or is_unexplained:
            revised.append(judge(verdict.pair, after_failures(rules, failures), context))
        elif objection is None and _is_inherited_border(verdict, context):
            passed = replace(verdict.comparison, ok=True, causes=(), hints=())
            revised.append(replace(verdict, comparison=passed))
        else:
            revised.append(replace(verdict, objection=objection))
        failures += not revised[-1].ok
    return _traced_back(with_wrong_factor(revised, rules), places)


def _is_inherited_border(verdict: Verdict, context: Context) -> bool:
    """Whether uneven noise is all there is: a wrong padding adds to what entered."""
    evidence = verdict.evidence
    is_border = verdict.comparison.causes == ("border",)
    return is_border and evidence is not None and evidence.noise > context.entered + _QUIETER


def _traced_back(verdicts: list[Verdict], places: list[Place]) -> list[Verdict]:
    """Blame a tensor that fell and passed, if its errors account for the failure that follows."""
    end = first_failure(verdicts)
    if end == len(verdicts) or verdicts[end].comparison.causes:
        return verdicts
    failing, noise = verdicts[end].evidence, verdicts[end].standard
    if failing is None or not isinstance(noise, Noise):
        return verdicts
    falls = {}
    for index in reversed(range(max(end - NEAR, 0), end)):
        evidence = verdicts[index].evidence
        if evidence is None or getattr(verdicts[index].standard, "fresh", None) != noise.fresh:
            break
        reach = (CLIFF if index == end - 1 else _GROWN) * noise.amplified
        if evidence.noise - failing.level > reach:
            break
        entered = allowing_for(evidence, noise, places[index].context).entered
        falls[index] = min(entered, noise.fresh) - evidence.noise
    start = max(falls, key=falls.__getitem__, default=None)
    if start is None or falls[start] < _STEEP * noise.amplified:
        return verdicts
    hint = f"the fall that ends in the failure of {verdicts[end].name} begins here"
    return [*verdicts[:start], verdicts[start].blamed_for(hint), *verdicts[start + 1 :]]


def _without_inherited_causes(verdicts: list[Verdict]) -> list[Verdict]:
    """Take back local causes in the wake of a fault, where wrong values pass for 8-bit noise."""
    revised, level, in_wake = [], _RECOVERED, False
    for verdict in verdicts:
        found = verdict.comparison
        if in_wake and found.causes in _LOCAL and verdict.quantisation is not None:
            verdict = verdict.without_cause(found.causes[0])
        revised.append(verdict)
        sqnr = found.sqnr or 0
        in_wake = not found or (in_wake and sqnr < level - _NEARLY)
        level = level if in_wake else min(sqnr, _RECOVERED)
    return revised
