"""The reasons for which a tensor fails. Each is one property that healthy noise has."""

from collections.abc import Callable, Iterator
from math import hypot, log10
from typing import NamedTuple

from stridewise.comparison.evidence import Evidence, Part, Slicing
from stridewise.comparison.measures import amplitude, decibels
from stridewise.comparison.noise import UNRECOGNISABLE, Context, Noise

# In dB under the prevailing noise, besides what a layer may amplify. Healthy ports stay 2 within.
_UNEVEN, _SPIKE = 20.0, 12.0  # for one slice; and for one element, on the scale of the peak
_BEYOND_A_CAP = 10.0  # dB; errors go with the peak before a ReLU6, which may be thrice its own
_DEAD = 16.0  # dB under the median slice's noise; a ReLU's weakest channels were seen at 11
# Softmax turns the absolute errors of its scores into relative ones, until they saturate.
_EXPONENTIAL, _SATURATED = 0.4, 16.0  # the share that it may lose of the dB above this level
# A gate that lets only the highest values through keeps their errors, and little of their size.
_GATED, _UNGATED = 3.0, 0.5  # dB lost for each factor of ten under this density
_OWN_GRID = 2.0  # dB; a grid's noise is the layer's own, and so is amplified a little less
_FEWEST_CODES = 10  # leave normal deviates 13 dB, which healthy 8-bit networks end with
_FINE_FOR_ONE = 0.01  # a step that spreads about 7 bits over the range of a probability
_WIPED_OUT = 12.0  # dB, or about as many codes
_COARSE = 25.0  # dB; values that few codes hold better than this were few to begin with
_MOST_CLIPPED = 0.005  # of the values; calibration by percentile gives up 0.001 or fewer
_FEWEST_CLIPPED = 8  # values; one logit beyond its range is a large share of ten
_DOMINATES = 5.0  # dB that clipping or rounding must cost, or it is lost among the other errors
_QUIET_INSIDE, _QUIET_IN_AN_OUTPUT = 0.5, 0.1  # of the slices; one score beside four corners is 0.2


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

    def stands_out(self, part: Part, slicing: Slicing) -> bool:
        """Whether some slices are far worse than the noise that prevails around them."""
        return min(self.explained, slicing.typical) - part.level > _UNEVEN + self.noise.amplified

    def dead_in(self, slicing: Slicing) -> Part | None:
        """Return the slices that hold one value, unless the prevailing noise hides the others."""
        dead, prevailing = slicing.dead, min(slicing.typical, slicing.moving, self.noise.fresh)
        return dead if dead and prevailing - dead.level > _DEAD else None


def objection_to(evidence: Evidence, noise: Noise, context: Context) -> Objection | None:
    """Return the plainest reason why a healthy port would not have given this, if there is one."""
    case = _Case(evidence, noise, allowing_for(evidence, noise, context))
    found = (Objection(reason, said) for reason, check in _CHECKS.items() for said in check(case))
    return next(found, None)


def allowing_for(evidence: Evidence, noise: Noise, context: Context) -> Context:
    """Return a context that allows for what a tensor's own values say of the way it was made."""
    # Its massive values were in its inputs too, where they left few codes for the others.
    grid = evidence.rounded_to(noise.codes) + _OWN_GRID
    entered = decibels(1, hypot(amplitude(context.entered), amplitude(grid)))
    gated = _GATED * log10(max(_UNGATED / evidence.density, 1))
    if evidence.is_probability:
        entered = min(entered, noise.fresh)
        gated = max(gated, _EXPONENTIAL * (entered - _SATURATED))
    entered -= gated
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
    if evidence.is_probability and step <= _FINE_FOR_ONE and evidence.unclipped > UNRECOGNISABLE:
        return
    if evidence.span < (_FEWEST_CODES - 1) * step and evidence.unclipped < _COARSE:
        codes = round(evidence.span / step) + 1
        yield f"the values span only {codes} codes, {step:.3g} apart: check the range or the scale"


def _clipped(case: _Case) -> Iterator[str]:
    evidence = case.evidence
    is_many = evidence.clipped > max(_MOST_CLIPPED, _FEWEST_CLIPPED / max(evidence.size, 1))
    is_ruinous = evidence.noise < case.noise.lowest(case.context)
    if (is_many or is_ruinous) and evidence.unclipped - evidence.noise > _DOMINATES:
        low, high = evidence.rounding.ends
        yield (
            f"{evidence.clipped:.1%} of the values lie beyond the codes' {low:.4g} to {high:.4g}: "
            "check the quantisation's range"
        )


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
        if dead := case.dead_in(slicing):
            yield f"one value fills {_counted(dead, slicing)}"


def _uneven_slices(case: _Case) -> Iterator[str]:
    for slicing in case.evidence.slicings:
        if case.stands_out(worst := slicing.worst, slicing):
            yield f"the errors keep to {_counted(worst, slicing)}, at {worst.level:.1f} dB"


def _quiet_slices(case: _Case) -> Iterator[str]:
    """Judge slices of another unit. If a few matter inside a network, later tensors show it."""
    fewest = _QUIET_IN_AN_OUTPUT if case.context.is_output else _QUIET_INSIDE
    for slicing in () if case.evidence.is_probability else case.evidence.slicings:
        if slicing.quiet is None or slicing.quiet.part.size < fewest * slicing.size:
            continue
        quiet, sqnr, among = slicing.quiet
        said = f"{_counted(quiet, slicing)}, are far smaller than the others, and "
        is_wiped_out = sqnr < min(_WIPED_OUT, quiet.level - _DOMINATES) or sqnr < UNRECOGNISABLE
        if dead := case.dead_in(among):
            yield f"{said}one value fills {dead.place}"
        elif is_wiped_out or case.stands_out(quiet, slicing):
            yield f"{said}have {sqnr:.1f} dB on their own scale"
        elif case.stands_out(among.worst, among):
            yield f"{said}{among.worst.place} has {among.worst.level:.1f} dB on their scale"


def _spike(case: _Case) -> Iterator[str]:
    hidden = _BEYOND_A_CAP if case.evidence.is_capped and not case.context.is_output else 0
    prevailing = min(case.explained - hidden, case.evidence.noise)
    if prevailing - case.evidence.spike > _SPIKE + case.noise.amplified:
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
