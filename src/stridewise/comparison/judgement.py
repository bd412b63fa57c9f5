"""Judging one pair of arrays against the noise of a precision."""

from dataclasses import dataclass, replace
from typing import Self

from stridewise.comparison.causes.search import explain, explain_in_noise
from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.compare import Comparison, compare_misshapen, conclude
from stridewise.comparison.evidence import Evidence, gather
from stridewise.comparison.masks import find_mask
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Context, Noise, Standard, WithinTolerance
from stridewise.comparison.objections import Objection, allowing_for, objection_to
from stridewise.comparison.rounding import Rounding, declared_rounding, hidden_rounding
from stridewise.comparison.tolerance import Tolerance
from stridewise.core.dtypes import NDArray

ALONE = Context()
_CAUSES = {"mask": "mask", "codes": "coarse", "clipped": "clamp"}  # by the reasons that show them


@dataclass(frozen=True)
class Rules:
    """What a user asks of a match, in place of the noise that each file's precision suggests."""

    tolerance: Tolerance | None = None
    noise: Noise | None = None
    min_sqnr: float | None = None
    explains: bool = True  # whether the causes of a failure are sought

    def standard(self, rounding: Rounding | None) -> Standard:
        """Return the standard for a tensor that is stored so. Plain integers have no rounding."""
        if self.tolerance is not None:
            return WithinTolerance(self.tolerance)
        noise = self.noise or (rounding.noise if rounding else None)
        if self.min_sqnr is not None:
            name, relative = f"{self.min_sqnr:g} dB of", noise.relative if noise else 0.0
            noise = Noise(name, fresh=self.min_sqnr, floor=self.min_sqnr, relative=relative)
        if noise is None:
            return WithinTolerance(Tolerance())
        return replace(noise, step=rounding.step if rounding else 0.0)


@dataclass(frozen=True, eq=False)
class Judgement:
    """Whether a pair matches, by what standard, and why not."""

    comparison: Comparison
    standard: Standard
    measures: Measures | None = None  # None if the shapes differ
    evidence: Evidence | None = None  # None too if each element was judged
    objection: Objection | None = None  # None too if only a cause gave the fault away

    @property
    def ok(self) -> bool:
        """Whether the pair matches."""
        return self.comparison.ok

    def without_cause(self, cause: str) -> Self:
        """Return this, less a cause that has been ruled out."""
        found = self.comparison
        if cause not in found.causes:
            return self
        at = found.causes.index(cause)
        causes, hints = (said[:at] + said[at + 1 :] for said in (found.causes, found.hints))
        return replace(self, comparison=replace(found, causes=causes, hints=hints))


def judge_trial(
    trial: Trial,
    rules: Rules,
    context: Context = ALONE,
    *,
    printed: Rounding | None = None,
    rearranging: bool = True,
) -> Judgement:
    """Judge a trial, whose values may have been `printed`. Call it with NumPy's warnings off."""
    rounding = _rounding(trial, rules, printed)
    if rounding is None and rules.noise and _are_indices(trial.expected):
        rules = Rules(explains=rules.explains)
    standard, shape = rules.standard(rounding), trial.expected.shape
    if not trial.is_aligned:
        return Judgement(compare_misshapen(trial.actual, trial.expected, standard, trial), standard)
    whole = measures = Measures(trial.parts(), standard.tolerance)
    evidence = objection = None
    if isinstance(standard, Noise):
        rounding = rounding or Rounding(standard)
        if whole.count and (
            mask := find_mask(trial.expected, rounding.ends[0] + rounding.step / 2)
        ):
            trial = replace(trial, mask=mask)
            measures = Measures(trial.parts())
        evidence = gather(trial, measures, rounding)
        objection = objection_to(evidence, standard, context)
        if rules.min_sqnr is not None:
            objection = _under_own_level(objection, measures, rules.min_sqnr)
        lowest = standard.lowest(allowing_for(evidence, standard, context))
        standard = replace(standard, floor=lowest)
    ok = standard.accepts(measures) if evidence is None else objection is None
    if not ok and rules.explains:
        findings = explain(trial, measures, standard, rearranging=rearranging)
    elif ok and isinstance(standard, Noise):
        findings = explain_in_noise(trial, measures, standard, rearranging=rearranging)
    else:
        findings = ()
    if objection and evidence and isinstance(standard, Noise) and not findings:
        findings = _as_cause(objection, is_alone=evidence.level >= standard.floor)
    comparison = conclude(ok and not findings, whole, shape, standard, findings)
    return Judgement(comparison, standard, whole, evidence, objection)


def _are_indices(x: NDArray) -> bool:
    """Whether integers are wider than pixels or samples, as labels are: near is no better then."""
    return x.dtype.kind in "iu" and x.itemsize > 2


def _as_cause(objection: Objection, *, is_alone: bool) -> tuple[Finding, ...]:
    """Return the cause that a reason amounts to. A loud fault clips too, so that must be alone."""
    cause = _CAUSES.get(objection.reason)
    return (Finding(cause, objection.detail),) if cause and (is_alone or cause == "mask") else ()


def _rounding(trial: Trial, rules: Rules, printed: Rounding | None) -> Rounding | None:
    rounding = declared_rounding(trial)
    if rounding is None or not trial.actual.size * trial.expected.size:
        return rounding
    hidden = hidden_rounding(trial)
    # Decimal places are a grid too, and a user who names a precision rules out coarser ones.
    if hidden and printed and hidden.noise.codes and hidden.step < 2 * printed.step:
        hidden = None
    if hidden and rules.noise and hidden.noise.fresh < rules.noise.fresh:
        hidden = None
    for other in filter(None, (hidden, printed)):
        rounding |= other
    return rounding


def _under_own_level(found: Objection | None, measures: Measures, level: float) -> Objection | None:
    """Hold a tensor to the user's SQNR, which rounding does not excuse, and coarseness may meet."""
    if measures.sqnr < level:
        return Objection("level", f"{measures.sqnr:.1f} dB is under the {level:g} asked for")
    return None if found and found.reason in ("codes", "clipped") else found
