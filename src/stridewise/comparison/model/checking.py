"""Judging each dumped tensor by what the model makes of the port's own tensors before it."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf, log10
from statistics import median
from typing import NamedTuple

import numpy as np

from stridewise.comparison.causes.parts import dead
from stridewise.comparison.causes.search import explain
from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.diff.pairing import Pair
from stridewise.comparison.diff.verdicts import Verdict, judge, read_values
from stridewise.comparison.judgement import Rules
from stridewise.comparison.measures import Measures
from stridewise.comparison.model.excess import Errors, Excess, Observed
from stridewise.comparison.model.explaining import Search, Suspicion
from stridewise.comparison.model.network import Run, operands
from stridewise.comparison.model.references import References
from stridewise.comparison.model.rehearsal import SCHEMES, Rehearsal, Scheme, with_mishaps
from stridewise.comparison.model.site import UNFIT
from stridewise.comparison.noise import PRECISIONS, UNRECOGNISABLE, Context, Noise
from stridewise.comparison.objections import Objection
from stridewise.core.dtypes import NDArray
from stridewise.onnx.graph import Node

# In dB over the rehearsed noise.
_SUSPECT = 2.0  # a tensor fails if a cause explains it
_FAULTY = 9.0  # it fails in any case
_UNUSUAL, _QUIETEST_HABIT = 6.0, -12.0  # it is suspect so far over the port's median, too
_RELIEF, _DECISIVE = 3.0, 20.0  # dB that a mistake must gain: if it leaves only noise, and if not
_RUINED = 3.0  # dB, which clipping alone does not bring a tensor down to
_REHEARSALS = 4  # for a tensor that the first does not clear
_TELLING = 4.0  # dB between two schemes' noise, for a tensor to show which the port follows
_FEWEST_VOTES, _SHARE_OF_VOTES = 2, 1 / 3  # of those tensors; one alone may be a fault
_FEWEST_TO_VOTE = 4  # tensors; a port that dumps fewer may follow any scheme
# What no rehearsal excuses, since the port's way of storing the tensor is itself the fault.
_CAUSE_OF_LOSS = {"codes": "coarse", "clipped": "clamp", "quiet": "coarse", "mask": "mask"}


class Check(NamedTuple):
    """What was found of one tensor. `verdict` compares it with the result of its stretch."""

    verdict: Verdict
    nodes: list[Node]
    inputs: list[str]  # the dumped tensors that the nodes read
    level: float | None  # of its own error
    noise: Noise
    objection: Objection | None = None
    findings: tuple[Finding, ...] = ()
    remarks: tuple[str, ...] = ()
    culprit: Node | None = None

    @property
    def is_faulty(self) -> bool:
        """Whether its own error is more than noise."""
        return self.objection is not None


class _Reading(NamedTuple):
    verdict: Verdict
    observed: Observed
    value: NDArray | None  # what the stretch gives; None if it cannot run on the port's shapes


class Checker:
    """Holds a run in which every dumped tensor is the port's."""

    def __init__(self, references: References, pairs: Mapping[str, Pair], rules: Rules) -> None:
        self._references, self._network = references, references.network
        self._pairs, self._rules = pairs, rules
        self.run = Run(self._network)
        self._rehearsals: dict[tuple[Scheme, int], Rehearsal] = {}
        self._mishaps = with_mishaps(self._network, self.run.given)
        self._readings = {name: self._read(name) for name in pairs}
        self._checks: dict[str, Check] = {}
        self._wake: set[str] = set()  # what faults have reached
        self._habits: dict[Noise, float] = {}
        self._votes: dict[Scheme, bool] = {}

    def _read(self, name: str) -> _Reading:
        """Read a tensor beside the result of its stretch, and hand it to the next ones."""
        pair, value = self._pairs[name], self._computed(self.run, name)
        like = self._references.exact[name] if value is None else value
        if pair.spec is None or like.shape == pair.reference.described.shape:
            pair = self._references.against(pair, name, like)
        verdict = judge(pair, self._rules, Context(is_output=name in self._network.outputs))
        observed = _observed(verdict)
        if observed.values.size != like.size:  # with any batch axis that the file leaves out
            observed = replace(observed, values=np.array(observed.values, ndmin=like.ndim))
        # Another shape with as many elements is another layout, which the port's nodes know of.
        shape = observed.values.shape
        if shape == like.shape or (len(shape) == like.ndim and observed.values.size != like.size):
            self.run.give(name, self._references.as_value(name, observed.values))
        return _Reading(verdict, observed, value)

    def _computed(self, run: Run, name: str) -> NDArray | None:
        try:
            return np.asarray(run.computed(name))
        except UNFIT:
            return None

    def survey(self, noise: Noise) -> list[bool]:
        """Return whether each tensor is within a precision's noise, without seeking causes."""
        return [self._allowed(name, noise) <= _FAULTY for name in self._pairs]

    def check_all(self, noise: Noise | None, advance: Callable[[], None]) -> dict[str, Check]:
        """Judge the tensors in order, at a precision or else at that of their dtypes."""
        for name in self._pairs:
            if self._computed(self.run, name) is not self._readings[name].value:
                self._readings[name] = self._read(name)
            self._checks[name] = self._check(name, noise or self.declared_noise)
            advance()
        return self._checks

    @cached_property
    def declared_noise(self) -> Noise:
        """That of the coarsest way in which any tensor is stored."""
        evidence = (reading.verdict.evidence for reading in self._readings.values())
        noises = [found.rounding.noise for found in evidence if found is not None]
        coarsest = min(noises, key=lambda noise: noise.fresh, default=PRECISIONS["float32"])
        return PRECISIONS[coarsest.name.removeprefix("u")]

    def _errors(self, name: str, value: NDArray | None = None) -> Errors | None:
        _, observed, own = self._readings[name]
        if (value := own if value is None else value) is None:
            return None
        is_aligned = value.shape == observed.values.shape
        return Errors(observed, self._references.reals(name, value)) if is_aligned else None

    def _noise(self, name: str, errors: Errors, scheme: Scheme, count: int) -> NDArray:
        rehearsed = []
        for seed in range(count):
            if (scheme, seed) not in self._rehearsals:
                rehearsal = Rehearsal(self._network, self.run.given, scheme, seed)
                self._rehearsals[scheme, seed] = rehearsal
            try:
                rehearsed.append(self._references.reals(name, self._rehearsals[scheme, seed][name]))
            except UNFIT:  # rounding has changed how many boxes there are, say
                continue
        noise = errors.noise_in(rehearsed, 2.0**-scheme.bits)
        if scheme.codes and any(x.operator == "Conv" for x in self._stretch(name)):
            with suppress(*UNFIT):
                noise += errors.within(self._references.reals(name, self._mishaps.computed(name)))
        return noise

    def _stretch(self, name: str) -> list[Node]:
        return self._network.stretch(name, self.run.given)

    def _excess(self, name: str, errors: Errors, scheme: Scheme) -> tuple[Excess, NDArray]:
        for count in (1, _REHEARSALS):
            noise = self._noise(name, errors, scheme, count)
            if (excess := errors.over(noise)).worst <= _SUSPECT:
                break
        return excess, noise

    def _allowed(self, name: str, noise: Noise) -> float:
        errors = self._errors(name)
        if errors is None:
            return inf
        for scheme in SCHEMES[noise.name]:
            if (excess := errors.over(self._noise(name, errors, scheme, 1)).worst) <= _FAULTY:
                break
        return excess

    def _is_followed(self, scheme: Scheme, finest: Scheme) -> bool:
        """Whether the tensors that tell two schemes apart show the coarser."""
        if len(self._pairs) < _FEWEST_TO_VOTE:
            return True
        if scheme not in self._votes:
            votes = []
            for name in self._pairs:
                if (errors := self._errors(name)) is not None:
                    fine, coarse = (
                        errors.over(self._noise(name, errors, x, 1)) for x in (finest, scheme)
                    )
                    if fine.noise - coarse.noise > _TELLING:
                        votes.append(abs(coarse.whole) < fine.whole and coarse.whole < _FAULTY)
            self._votes[scheme] = sum(votes) >= max(_FEWEST_VOTES, _SHARE_OF_VOTES * len(votes))
        return self._votes[scheme]

    def _least_excess(self, name: str, errors: Errors, noise: Noise) -> tuple[Excess, NDArray]:
        """Return the excess under the port's own scheme; failing that, under any it may have."""
        finest, *others = SCHEMES[noise.name]
        found = self._excess(name, errors, finest)
        for scheme in others:
            # Any port may do these, so they need no votes, and what they excuse stays suspect.
            is_excuse = scheme.symmetric or scheme.truncates
            if found[0].worst <= (_FAULTY if is_excuse else _SUSPECT):
                continue
            plain = scheme._replace(symmetric=False, truncates=False)
            if plain == finest or self._is_followed(plain, finest):
                excess, usual = self._excess(name, errors, scheme)
                if is_excuse:
                    excess = excess._replace(worst=max(excess.worst, _FAULTY))
                found = min(found, (excess, usual), key=lambda x: x[0].worst)
        return found

    def _habit(self, noise: Noise) -> float:
        """Return the port's median excess. One that rounds only its weights is far under 0."""
        if noise not in self._habits:
            found = ((name, self._errors(name)) for name in self._pairs)
            finest = SCHEMES[noise.name][0]
            wholes = [x.over(self._noise(name, x, finest, 1)).whole for name, x in found if x]
            self._habits[noise] = max(median(wholes), _QUIETEST_HABIT)
        return self._habits[noise]

    def _check(self, name: str, noise: Noise) -> Check:
        verdict, observed, value = self._readings[name]
        nodes = self._stretch(name)
        read = dict.fromkeys(source for node in nodes for source in operands(node))
        errors = self._errors(name)
        level = None if errors is None else errors.level
        check = Check(verdict, nodes, [x for x in read if x in self._checks], level, noise)
        is_in_wake = self._is_in_wake(check)
        if value is None:
            return check
        if errors is None:
            said = f"its shape is {observed.values.shape}, not {value.shape}"
            return self._explained(name, check, None, None, Objection("shape", said))
        excess, usual = self._least_excess(name, errors, noise)
        check = check._replace(
            noise=replace(noise, floor=excess.noise - _FAULTY, step=observed.step)
        )
        objection = _objection(verdict, errors, excess, noise)
        is_suspect = excess.worst > _SUSPECT or excess.whole > self._habit(noise) + _UNUSUAL
        if objection is None and not is_suspect:
            return check
        if self._is_sound_without_its_inputs_faults(name, check, usual):
            self._readings[name] = self._read(name)
            return self._check(name, noise)
        if noise.codes and is_in_wake:
            # Values that calibration never saw are clipped, within the stretch too.
            if objection is None or objection.reason in _CAUSE_OF_LOSS:
                return check
            explained = self._explained(name, check, errors, usual, objection)
            return explained if explained.culprit or errors.level < _RUINED else check
        return self._explained(name, check, errors, usual, objection)

    def _is_in_wake(self, check: Check) -> bool:
        if any(x in self._wake or self._checks[x].is_faulty for x in check.inputs):
            self._wake.add(check.verdict.name)
        return check.verdict.name in self._wake

    def _is_sound_without_its_inputs_faults(self, name: str, check: Check, usual: NDArray) -> bool:
        """Find a faulty dump that the port's own nodes never read, and stop handing it on."""
        faulty = [x for x in check.inputs if self._checks[x].is_faulty and x in self.run.given]
        for sources in [[x] for x in faulty] + [faulty] * (len(faulty) > 1):
            value = self._computed(self.run.supposing(dict.fromkeys(sources)), name)
            errors = None if value is None else self._errors(name, value)
            own = self._errors(name)
            if errors and own and errors.level > own.level + _RELIEF:
                for source in sources:
                    self._hand_on(source, None)
                    said = "later layers were not made from it, so look at how it was dumped"
                    self._checks[source] = self._checks[source]._replace(remarks=(said,))
                return True
        return False

    def _hand_on(self, name: str, reals: NDArray | None) -> None:
        self.run.give(name, None if reals is None else self._references.as_value(name, reals))
        self._rehearsals.clear()
        self._mishaps = with_mishaps(self._network, self.run.given)

    def _explained(
        self,
        name: str,
        check: Check,
        errors: Errors | None,
        usual: NDArray | None,
        objection: Objection | None,
    ) -> Check:
        observed = self._readings[name].observed
        if is_clipped := errors is not None and objection and objection.reason == "clipped":
            observed = replace(observed, may_saturate=False)  # an activation may have set the range
            errors = Errors(observed, read_values(check.verdict)[1])
        unscaled = [x for x in check.inputs if self._readings[x].observed.fitted]
        search = Search(self._references, self.run, name, observed)
        found = search.best(check.nodes, [x for x in unscaled if x in self.run.given])
        if found is not None and _explains(found, errors, usual):
            if found.at in unscaled:
                return self._blame_input(name, check, found)
            if observed.fitted:
                self._hand_on(name, found.errors.observed.values)
            culprit = self._network.writer.get(found.at)
            where = f"{culprit}: " if culprit and len(check.nodes) > 1 else ""
            level = found.errors.level
            then = "is exact" if level == math.inf else f"has {level:.1f} dB"
            said = f"{where}{found.mistake.said}; computed so, it {then}"
            objection = objection or Objection("cause", "a mistake explains most of its error")
            named = [Finding(found.mistake.cause, said)]
            named += [Finding("clamp", f"or else {objection.detail}")] if is_clipped else []
            return check._replace(objection=objection, findings=tuple(named), culprit=culprit)
        findings = _shown_by_values(check, errors, objection)
        if findings and objection is None:
            objection = Objection("cause", "its errors have a pattern")
        if objection is not None and search.was_cut_short and not findings:
            said = f"not every mistake was tried in its {len(check.nodes)} nodes: dump more layers"
            check = check._replace(remarks=(said,))
        return check._replace(objection=objection, findings=findings)

    def _blame_input(self, name: str, check: Check, found: Suspicion) -> Check:
        """Blame a tensor whose fitted scale hid a factor, which the next one shows."""
        self._hand_on(found.at, found.mistake.result())
        if not (earlier := self._checks[found.at]).is_faulty:
            said = f"{found.mistake.said}, as {name} shows: check the quantisation's scale"
            self._checks[found.at] = earlier._replace(
                objection=Objection("cause", said), findings=(Finding("scale", said),)
            )
        self._readings[name] = self._read(name)
        return check._replace(verdict=self._readings[name].verdict, level=found.errors.level)


def _observed(verdict: Verdict) -> Observed:
    actual, _ = read_values(verdict)
    if verdict.scales is not None:
        zeros = np.zeros(actual.shape, verdict.dtype)
        steps = verdict.scales.values(zeros + 1) - verdict.scales.values(zeros)
        return Observed(actual, float(np.abs(steps).max()))
    if verdict.evidence is None:
        return Observed(actual)
    rounding, quantisation = verdict.evidence.rounding, verdict.quantisation
    fitted = quantisation if quantisation and quantisation.fitted else None
    return Observed(actual, rounding.step, rounding.relative, rounding.ends, fitted)


def _objection(verdict: Verdict, errors: Errors, excess: Excess, noise: Noise) -> Objection | None:
    stored = verdict.objection
    if stored is not None and stored.reason in (*_CAUSE_OF_LOSS, "nonfinite"):
        return stored
    if excess.worst > _FAULTY and excess.where:
        said = f"the errors at {excess.where} are far beyond the {noise.name} noise of its nodes"
        return Objection("slices", said)
    if excess.worst > _FAULTY:
        said = f"{noise.name} arithmetic leaves these nodes about {excess.noise:.1f} dB"
        return Objection("level", said if excess.noise < inf else "these nodes are exact")
    if errors.level < UNRECOGNISABLE and errors.total:
        return Objection("level", f"{noise.name} arithmetic leaves nothing of it")
    return None


def _explains(found: Suspicion, errors: Errors | None, usual: NDArray | None) -> bool:
    if errors is None or usual is None:
        return found.errors.level > _DECISIVE
    if not found.errors.misfit < errors.misfit:
        return False
    relief = found.errors.level - errors.level
    if not found.errors.observed.fitted and found.errors.total:
        relief = 10 * log10(errors.total / found.errors.total)
    # A mistake that makes the values larger makes their noise so too.
    louder = found.errors.signal / errors.signal if errors.signal else 1
    louder = louder if found.errors.observed.fitted else max(louder, 1)
    left = found.errors.over(usual * louder + found.errors.noise_in([], 0))
    is_decisive = min(relief, found.errors.level) > _DECISIVE
    return is_decisive or (relief > _RELIEF and left.worst <= _FAULTY)


def _shown_by_values(
    check: Check, errors: Errors | None, objection: Objection | None
) -> tuple[Finding, ...]:
    """Return the causes that need no knowledge of the nodes."""
    verdict, found = check.verdict, check.verdict.comparison
    if errors is None or found.nonfinite_mismatches:
        return tuple(map(Finding, found.causes, found.hints))
    trial = Trial.of(*read_values(verdict))
    measures = Measures(trial.parts())
    if finding := dead(trial, measures, check.noise):
        return (finding,)
    if objection is not None and objection.reason in _CAUSE_OF_LOSS:
        return (Finding(_CAUSE_OF_LOSS[objection.reason], objection.detail),)
    # A layout that was chosen to fit cannot be at fault.
    rearranging = objection is not None and verdict.pair.spec is None
    findings = explain(trial, measures, check.noise, rearranging=rearranging)
    return findings if objection else tuple(x for x in findings if x.cause == "stale")
