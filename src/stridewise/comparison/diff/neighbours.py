"""Causes that only another tensor of the run can show: `names`, `stale` and `overflow`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stridewise.comparison.diff.verdicts import Verdict, read_values
from stridewise.comparison.samples import FEW, mean_square, scattered, widen
from stridewise.core.dtypes import NDArray

_MOST_TRIED = 64  # tensors of the same shape, the nearest first
_SAMPLE = 4096  # elements
_RELIEF = 4  # times nearer that values must be to another reference than to their own
_WRONG = 0.25  # of the RMS error: the elements that make most of it are beyond this
_VAGUE = ((), ("stale",), ("border",))  # causes that say only where the errors are
_LARGEST_FLOAT16 = 65504.0
_RECENT = 3  # tensors of one shape, among which is a normalisation's input
_ROW_IS_WRONG = 0.1  # of the row's power, where a variance of infinity leaves only the bias


def with_neighbours_cause(verdicts: Sequence[Verdict], index: int) -> Verdict:
    """Return a failed verdict, with any cause that the tensors of the same shape show."""
    verdict = verdicts[index]
    if verdict.evidence is None or verdict.measures is None or verdict.measures.count < FEW:
        return verdict
    shape = verdict.pair.reference.described.shape
    places = [
        at
        for at, other in enumerate(verdicts)
        if other.evidence and at != index and other.pair.reference.described.shape == shape
    ]
    if not places:
        return verdict
    earlier = [verdicts[at] for at in places if at < index]
    if hint := _overflow(verdict, earlier[-_RECENT:]):
        return verdict.blamed_for(hint, "overflow")
    own = _Sampled.of(verdict)
    for at in sorted(places, key=lambda at: abs(at - index))[:_MOST_TRIED]:
        other = verdicts[at]
        if not own.holds(_sample(np.asarray(other.pair.reference.values()))):
            continue
        if not other.ok and _Sampled.of(other).holds(own.expected):
            hint = f"it holds the values of {other.name}, which holds its: the names are exchanged"
            return verdict.blamed_for(hint, "names")
        if verdict.comparison.causes not in _VAGUE:  # a missing ReLU leaves the earlier values too
            continue
        if at > index:
            return verdict.blamed_for(f"it holds the values of {other.name}, a later one", "names")
        advice = "was a layer skipped, or a buffer used again?"
        return verdict.blamed_for(f"its wrong values are those of {other.name}: {advice}", "stale")
    return verdict


class _Sampled(NamedTuple):
    actual: NDArray
    expected: NDArray
    is_fitted: bool

    @classmethod
    def of(cls, verdict: Verdict) -> "_Sampled":
        actual, expected = map(_sample, read_values(verdict))
        return cls(actual, expected, bool(verdict.quantisation and verdict.quantisation.fitted))

    def holds(self, theirs: NDArray) -> bool:
        """Whether the wrong values are much nearer to another reference's than to their own."""
        actual, errors = self.actual, np.abs(self.actual - self.expected)
        wrong = errors > _WRONG * np.sqrt(mean_square(errors))
        if wrong.sum() < FEW:
            return False
        if self.is_fitted:
            actual = (actual - actual.mean()) / actual.std() * theirs.std() + theirs.mean()
        bar = min(mean_square(errors[wrong]), theirs[wrong].var()) / _RELIEF**2
        return bool(mean_square(np.abs(actual - theirs)[wrong]) < bar)


def _overflow(verdict: Verdict, earlier: Sequence[Verdict]) -> str | None:
    """Find wrong rows that are just those whose squares, or their sum, float16 could not hold."""
    if getattr(verdict.standard, "name", None) != "float16" or not earlier:
        return None
    actual, expected = map(widen, np.atleast_2d(*read_values(verdict)))
    is_wrong = ~(
        np.square(actual - expected).sum(-1) <= _ROW_IS_WRONG * np.square(expected).sum(-1)
    )
    for other in reversed(earlier) if is_wrong.any() else ():
        squares = np.square(widen(np.atleast_2d(np.asarray(other.pair.reference.values()))))
        if any(
            ((x > _LARGEST_FLOAT16) == is_wrong).all() for x in (squares.max(-1), squares.sum(-1))
        ):
            return (
                f"the {is_wrong.sum():,} wrong rows are those whose squares overflow float16 in "
                f"{other.name}: keep the normalisation in float32"
            )
    return None


def _sample(x: NDArray) -> NDArray:
    return widen(x[scattered(x.shape, _SAMPLE)])
