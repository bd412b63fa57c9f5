"""Judging each tensor again, beside what entered it and what came of it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import NamedTuple

from stridewise.comparison.diff.calibration import with_wrong_factor
from stridewise.comparison.diff.neighbours import with_neighbours_cause
from stridewise.comparison.diff.verdicts import Verdict, judge
from stridewise.comparison.evidence import Evidence
from stridewise.comparison.judgement import Rules
from stridewise.comparison.noise import PRECISIONS, Context, Noise
from stridewise.comparison.objections import Objection, allowing_for, objection_to

_LAYERS = 100  # of a deep network, which the dumped tensors are taken to share evenly
_RECENT = 16  # noisy tensors, among which are a layer's inputs, or others as noisy
_EXACT = (
    15.0  # dB over one layer's noise: such a tensor, as a constant is, tells nothing of the others
)
_PASSED_ON = 2.0  # dB that a tensor may be under the worst of those just before it
_NO_TRACE = 3.0  # dB; later tensors that are no worse by so much have inherited nothing
_ARITHMETICS = ("float32", "float16", "bfloat16", "int8")  # that runtimes choose unasked
_EARLY = 0.1  # of the tensors, and at least two: embeddings and norms are often kept in float32
_THROUGHOUT = 0.8  # of the later tensors, which coarser arithmetic reaches
_ESTABLISHED = 3  # tensors that must pass as coarser arithmetic before a later one is blamed
_STEEP = 0.6  # of the most that a healthy layer loses, which few of them do
_NEAR = 4  # tensors, within which a fault grows into a failure
_RECOVERED, _NEARLY = 25.0, 3.0  # dB: a level at which a fault's wake has ended, and a margin on it
_LOCAL = (("border",), ("nonfinite",))


class Hindsight(NamedTuple):
    """The verdicts as the run as a whole shows them."""

    verdicts: list[Verdict]
    arithmetic: Noise | None = None  # a coarser one than the dumps' dtype, which the errors suggest
    is_only_arithmetic: bool = False  # whether all would pass as that


class _Place(NamedTuple):
    context: Context
    objection: Objection | None


def reconsider(verdicts: list[Verdict], rules: Rules) -> Hindsight:
    """Return what becomes of verdicts that were each reached alone. They are in order."""
    revised = _in_context(verdicts, rules)
    arithmetic, passing = _coarser_arithmetic(revised) if rules == Rules() else (None, 0)
    if arithmetic is not None and passing < len(verdicts):
        rules = Rules(noise=arithmetic)
        revised = _in_context([judge(verdict.pair, rules) for verdict in verdicts], rules)
    is_only_arithmetic = arithmetic is not None and passing == len(verdicts)
    if arithmetic is not None and all(verdict.ok for verdict in revised):  # no guess may pass a run
        return Hindsight(_in_context(verdicts, Rules()), arithmetic, is_only_arithmetic=True)
    if (first := _first_failure(revised)) < len(revised) and not is_only_arithmetic:
        revised[first] = with_neighbours_cause(revised, first)
    return Hindsight(_without_inherited_causes(revised), arithmetic, is_only_arithmetic)


def _in_context(verdicts: list[Verdict], rules: Rules) -> list[Verdict]:
    if rules.tolerance is not None:
        return verdicts
    if rules.min_sqnr is not None:
        return with_wrong_factor(verdicts, rules)
    places = list(_places(verdicts, rules.noise))
    revised = []
    for verdict, (context, objection) in zip(verdicts, places, strict=True):
        if (objection is None) != (verdict.objection is None):
            revised.append(judge(verdict.pair, rules, context))
        else:
            revised.append(replace(verdict, objection=objection))
    return _traced_back(with_wrong_factor(revised, rules), places)


def _places(verdicts: list[Verdict], given: Noise | None) -> Iterator[_Place]:
    """Yield what entered each tensor, and any objection to it there.

    Only tensors that pass hand on their noise, so a fault's wake fails too; and only to those of
    their own precision, so int8 weights do not excuse the float32 biases beside them.
    """
    handed: dict[float, deque[Evidence]] = defaultdict(lambda: deque(maxlen=_RECENT))
    worst_after = [-inf]
    for verdict in verdicts[:0:-1]:
        level = verdict.evidence.noise if verdict.evidence else -inf
        worst_after.append(level if len(worst_after) == 1 else min(worst_after[-1], level))
    for index, verdict in enumerate(verdicts):
        evidence, later = verdict.evidence, worst_after[-1 - index]
        if evidence is None:
            yield _Place(Context(), None)
            continue
        noise = given or evidence.rounding.noise
        entered = _entered(list(handed[noise.fresh]), noise)
        # The noise of layers that were not dumped would be in later tensors too.
        is_passing = later > min(entered, noise.fresh) - _NO_TRACE
        layers = 1 if is_passing else max(_LAYERS / len(verdicts), 1)
        context = Context(entered, layers, is_output=index == len(verdicts) - 1)
        objection = objection_to(evidence, noise, context)
        has_cause = verdict.objection is None and not verdict.ok
        if objection is None and not has_cause and evidence.noise < noise.fresh + _EXACT:
            handed[noise.fresh].append(evidence)
        yield _Place(context, objection)


def _entered(before: list[Evidence], noise: Noise) -> float:
    """Return the level of a tensor's inputs, from the noisy tensors before it.

    Most are as noisy as the lower quartile. A worse one may be passed on, but if it could be
    amplified too, a run could sink step by step.
    """
    if not before:
        return inf
    usual = sorted(evidence.noise for evidence in before)[len(before) // 4]
    worst = min(min(near.noise, near.rounded_to(noise.codes)) for near in before[-_NEAR:])
    return min(usual, worst - _PASSED_ON + noise.amplified)


def _coarser_arithmetic(verdicts: list[Verdict]) -> tuple[Noise | None, int]:
    """Return the precision that the errors look like, and how many tensors would pass at it.

    Such errors begin with the first product and reach everything after it. A fault does the same
    only if it lies in the first layer, and is as faint and as even as rounding.
    """
    start = _first_failure(verdicts)
    if start == len(verdicts) or verdicts[start].comparison.causes:
        return None, 0
    own = [verdict.evidence.rounding.noise if verdict.evidence else None for verdict in verdicts]
    if (onset := own[start]) is None:
        return None, 0
    is_handed = any(noise and noise.fresh < onset.fresh for noise in own[:start])
    alike = [v for v, noise in zip(verdicts[start:], own[start:], strict=True) if noise == onset]
    is_throughout = sum(not verdict.ok for verdict in alike) >= _THROUGHOUT * len(alike)
    if not (is_handed or (is_throughout and start <= max(_EARLY * len(verdicts), 2))):
        return None, 0

    def passing(noise: Noise) -> int:
        places = zip(verdicts, _places(verdicts, noise), strict=True)
        fails = (place.objection or not (v.ok or v.evidence) for v, place in places)
        return next((index for index, failed in enumerate(fails) if failed), len(verdicts))

    coarser = [PRECISIONS[name] for name in _ARITHMETICS if PRECISIONS[name].fresh < onset.fresh]
    counts = {noise: passing(noise) for noise in coarser}
    best = max(counts, key=counts.__getitem__, default=None)
    if best is None or counts[best] < min(start + _ESTABLISHED, len(verdicts)):
        return None, 0
    return best, counts[best]


def _traced_back(verdicts: list[Verdict], places: list[_Place]) -> list[Verdict]:
    """Blame a tensor that fell and passed, if its errors account for the failure that follows."""
    end = _first_failure(verdicts)
    if end == len(verdicts) or verdicts[end].comparison.causes:
        return verdicts
    failing, noise = verdicts[end].evidence, verdicts[end].standard
    if failing is None or not isinstance(noise, Noise):
        return verdicts
    falls = {}
    for index in reversed(range(max(end - _NEAR, 0), end)):
        evidence = verdicts[index].evidence
        if evidence is None or evidence.noise - failing.level > noise.amplified + _PASSED_ON:
            break
        entered = allowing_for(evidence, noise, places[index].context).entered
        falls[index] = min(entered, noise.fresh) - evidence.noise
    start = max(falls, key=falls.__getitem__, default=None)
    if start is None or falls[start] < _STEEP * noise.amplified:
        return verdicts
    hint = f"the fall that ends in the failure of {verdicts[end].name} begins here"
    return [*verdicts[:start], verdicts[start].blamed_for(hint), *verdicts[start + 1 :]]


def _first_failure(verdicts: list[Verdict]) -> int:
    return next((index for index, verdict in enumerate(verdicts) if not verdict.ok), len(verdicts))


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
