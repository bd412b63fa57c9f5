"""The reasons for which a tensor fails. Each is one property that healthy noise has."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from stridewise.comparison.evidence import Evidence, Part, Slicing
from stridewise.comparison.noise import UNRECOGNISABLE, Context, Noise

# In dB under the prevailing noise. The second figure is the most seen in a healthy port.
_UNEVEN = 28.0  # for one slice; 20
_SPIKE = 18.0  # for one element, on the scale of the peak; 11
_DEAD = 16.0  # for a slice that holds one value, as a ReLU's weakest channels do by chance; 11
# Softmax turns the absolute errors of its scores into relative ones, until they saturate.
_EXPONENTIAL, _SATURATED = 0.3, 14.0  # the share that it may lose of the dB above this level
_COARSER_INPUTS = 2.0  # dB; a grid's noise is the layer's own, and so is amplified a little less
_FEWEST_CODES = 10  # leave normal deviates 13 dB, which healthy 8-bit networks end with
_WIPED_OUT = 12.0  # dB, or about as many codes
_COARSE = 25.0  # dB; values that few codes hold better than this were few to begin with
_MOST_CLIPPED = 0.005  # of the values; calibration by percentile gives up 0.001 or fewer
_CLIPPING_DOMINATES = 6.0  # dB that clipping must cost, or it is lost among the other errors


class Objection(NamedTuple):
    """A reason by its public name, and a line that gives the figures."""

    reason: str
    detail: str


class _Case(NamedTuple):
    evidence: Evidence
    noise: Noise
    context: Context

    @property
    def explained(self) -> float:
        """The level of what entered, or of one layer's own noise if that is lower."""
        return min(self.context.entered, self.noise.fresh)

    def under(self, part: Part, slicing: Slicing) -> float:
        """Return by how much some slices are worse than the noise that prevails around them."""
        return min(self.explained, slicing.typical) - part.level


def objection_to(evidence: Evidence, noise: Noise, context: Context) -> Objection | None:
    """Return the plainest reason why a healthy port would not have given this, if there is one."""
    case = _Case(evidence, noise, allowing_for(evidence, noise, context))
    found = (Objection(reason, said) for reason, check in _CHECKS.items() for said in check(case))
    return next(found, None)


def allowing_for(evidence: Evidence, noise: Noise, context: Context) -> Context:
    """Return a context that allows for what a tensor's own values say of the way it was made."""
    # Its massive values were in its inputs too, where they left few codes for the others.
    entered = min(context.entered, evidence.rounded_to(noise.codes) + _COARSER_INPUTS)
    if evidence.is_probability:
        entered = min(entered, noise.fresh)
        entered -= _EXPONENTIAL * max(entered - _SATURATED, 0)
    return context._replace(entered=entered)


def _not_finite(case: _Case) -> Iterator[str]:
    if count := case.evidence.nonfinite:
        yield f"{count:,} values are NaN or infinite on one side only"


def _unmasked(case: _Case) -> Iterator[str]:
    if count := case.evidence.lost_masks:
        yield f"{count:,} values are masked in the reference only: check the attention's mask"


def _few_codes(case: _Case) -> Iterator[str]:
    evidence, step = case.evidence, case.evidence.rounding.step
    # Softmax and sigmoid have a fixed range, however little of it one input uses.
    if evidence.is_probability and _FEWEST_CODES * step < 1 and not evidence.is_fitted:
        return
    if evidence.span < (_FEWEST_CODES - 1) * step and evidence.unclipped < _COARSE:
        codes = round(evidence.span / step) + 1
        yield f"the values span only {codes} codes, {step:.3g} apart: check the range or the scale"


def _clipped(case: _Case) -> Iterator[str]:
    evidence = case.evidence
    if (
        evidence.clipped > _MOST_CLIPPED
        and evidence.unclipped - evidence.noise > _CLIPPING_DOMINATES
    ):
        low, high = evidence.rounding.ends
        yield f"{evidence.clipped:.1%} of the values lie beyond the codes' {low:.4g} to {high:.4g}"


def _too_loud(case: _Case) -> Iterator[str]:
    level, lowest = case.evidence.level, case.noise.lowest(case.context)
    if level < lowest:
        handed = f" after {case.context.entered:.1f} dB" * (case.context.entered < case.noise.fresh)
        yield (
            f"{level:.1f} dB beyond its own rounding, "
            f"where {case.noise.name} noise{handed} stays above {lowest:.1f}"
        )


def _blurred(case: _Case) -> Iterator[str]:
    evidence = case.evidence
    # A fitted zero point makes any mean right.
    is_loud = evidence.level < case.explained or evidence.is_fitted
    if evidence.variation < UNRECOGNISABLE and is_loud:
        yield "the errors are as large as the values' variation about their mean"


def _dead_slices(case: _Case) -> Iterator[str]:
    for slicing in case.evidence.slicings:
        prevailing = min(slicing.typical, case.noise.fresh)
        if slicing.dead is not None and prevailing - slicing.dead.level > _DEAD:
            yield f"one value fills {_counted(slicing.dead, slicing)}"


def _uneven_slices(case: _Case) -> Iterator[str]:
    for slicing in case.evidence.slicings:
        if case.under(worst := slicing.worst, slicing) > _UNEVEN:
            yield f"the errors keep to {_counted(worst, slicing)}, at {worst.level:.1f} dB"


def _quiet_slices(case: _Case) -> Iterator[str]:
    """Judge slices of another unit. If a few matter inside a network, later tensors show it."""
    for slicing in () if case.evidence.is_probability else case.evidence.slicings:
        quiet = slicing.quiet
        if quiet is None or not (case.context.is_output or 2 * quiet.size > slicing.size):
            continue
        if slicing.quiet_sqnr < _WIPED_OUT or case.under(quiet, slicing) > _UNEVEN:
            yield (
                f"{_counted(quiet, slicing)}, are far smaller than the others, "
                f"and have {slicing.quiet_sqnr:.1f} dB on their own scale"
            )


def _spike(case: _Case) -> Iterator[str]:
    if min(case.explained, case.evidence.noise) - case.evidence.spike > _SPIKE:
        yield "a few elements are far worse than all the others"


def _counted(part: Part, slicing: Slicing) -> str:
    if part.size == 1:
        return f"1 of {slicing.size:,} slices, {part.place}"
    return f"{part.size:,} of {slicing.size:,} slices, such as {part.place}"


# The first that objects gives the reason, so those that say more come first.
_CHECKS: dict[str, Callable[[_Case], Iterator[str]]] = {
    "nonfinite": _not_finite,
    "mask": _unmasked,
    "codes": _few_codes,
    "clipped": _clipped,
    "dead": _dead_slices,
    "slices": _uneven_slices,
    "level": _too_loud,
    "variation": _blurred,
    "quiet": _quiet_slices,
    "spike": _spike,
}
