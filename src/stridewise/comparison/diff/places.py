"""What entered each tensor of a run, judging by the tensors before and after it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from math import inf
from statistics import median
from typing import NamedTuple

from stridewise.comparison.diff.verdicts import Verdict
from stridewise.comparison.evidence import Evidence
from stridewise.comparison.noise import Context, Noise
from stridewise.comparison.objections import Objection, objection_to

NEAR = 4  # tensors, among which are most of a layer's inputs
CLIFF = 2  # times what a healthy layer may amplify: a fall that only a fault makes
_LAYERS = 100  # of a deep network, which the dumped tensors are taken to share evenly
_RECENT = 16  # noisy tensors, which cover a block or two
_EXACT = 15.0  # dB over one layer's noise: such a tensor, a constant perhaps, tells nothing
_PASSED_ON = 2.0  # dB that a tensor may be under the worst of those just before it
_NO_TRACE = 3.0  # dB; later tensors that are no worse by so much have inherited nothing


class Place(NamedTuple):
    """Where a tensor lies, and any objection to it there."""

    context: Context
    objection: Objection | None


def places_of(verdicts: list[Verdict], given: Noise | None) -> Iterator[Place]:
    """Yield what entered each tensor, and any objection to it there.

    A failure and its wake hand on no noise, so what follows fails too. Others hand it only to those
    of their own precision, so int8 weights do not excuse the float32 biases beside them.
    """
    handed: dict[float, deque[Evidence]] = defaultdict(lambda: deque(maxlen=_RECENT))
    wake, worst_after = -1, [-inf]
    for verdict in verdicts[:0:-1]:
        level = verdict.evidence.noise if verdict.evidence else -inf
        worst_after.append(level if len(worst_after) == 1 else min(worst_after[-1], level))
    for index, verdict in enumerate(verdicts):
        evidence, later = verdict.evidence, worst_after[-1 - index]
        if evidence is None:
            yield Place(Context(), None)
            continue
        noise = given or evidence.rounding.noise
        entered = _entered(list(handed[noise.fresh]), noise)
        # The noise of layers that were not dumped would be in later tensors too.
        is_passing = later > min(entered, noise.fresh) - _NO_TRACE
        layers = 1 if is_passing else max(_LAYERS / len(verdicts), 1)
        context = Context(entered, layers, is_output=index == len(verdicts) - 1)
        objection = objection_to(evidence, noise, context)
        if objection is not None or (verdict.objection is None and not verdict.ok):
            wake = index + NEAR
        if index > wake and evidence.noise < noise.fresh + _EXACT:
            handed[noise.fresh].append(evidence)
        yield Place(context, objection)


def _entered(before: list[Evidence], noise: Noise) -> float:
    """Return the level of a tensor's inputs, from the noisy tensors before it.

    Most are as noisy as the lower quartile or, where noise is growing, as the last few. A worse one
    may be passed on, but if it could be amplified too, a run could sink step by step.
    """
    if not before:
        return inf
    levels = [evidence.noise for evidence in before]
    usual = min(sorted(levels)[len(levels) // 4], median(levels[-NEAR:]))
    worst = min(min(near.noise, near.rounded_to(noise.codes)) for near in before[-NEAR:])
    return min(usual, worst - _PASSED_ON + noise.amplified)


def first_failure(verdicts: list[Verdict]) -> int:
    """Return the index of the first verdict that fails, or their number."""
    return next((index for index, verdict in enumerate(verdicts) if not verdict.ok), len(verdicts))
