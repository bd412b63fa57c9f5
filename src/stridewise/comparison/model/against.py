"""A whole comparison of a port with its model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from stridewise.comparison.causes.trial import Trial
from stridewise.comparison.compare import Comparison, conclude
from stridewise.comparison.diff.dumps import Dump
from stridewise.comparison.diff.manifest import Manifest
from stridewise.comparison.diff.neighbours import with_neighbours_cause
from stridewise.comparison.diff.run import NOTES, Outcome
from stridewise.comparison.diff.verdicts import OwnError, Verdict, judge, read_values
from stridewise.comparison.judgement import Rules
from stridewise.comparison.measures import Measures
from stridewise.comparison.model.checking import Check, Checker
from stridewise.comparison.model.excess import Errors, Observed
from stridewise.comparison.model.network import MOVES, PRODUCTS, Network
from stridewise.comparison.model.placing import place_files, uncompared_outputs
from stridewise.comparison.model.references import References
from stridewise.comparison.noise import PRECISIONS, Context, Noise
from stridewise.comparison.objections import Objection
from stridewise.core.errors import ArgumentError

_ARITHMETICS = ("float16", "bfloat16", "int8")  # that runtimes choose unasked
_THROUGHOUT = 0.5  # of the tensors, which coarser arithmetic reaches and one fault does not
_FEWEST_PRODUCTS = 4  # so that it takes three faults to look like arithmetic
_USELESS = PRECISIONS["int8"].floor  # dB: an output under it fails, however it came about
_UNSHOWN = MOVES | {"Cast", "DequantizeLinear", "QuantizeLinear"}


def compare_with_model(
    references: References,
    other: Dump,
    manifest: Manifest,
    rules: Rules,
    progress: Callable[[float], None],
) -> Outcome:
    """Place and judge all of a port's tensors."""
    network = references.network
    if not other.entries:
        empty = ArgumentError(f"{str(other.path)!r} holds no tensors to compare.")
        raise next(iter(other.unread.values()), empty)
    manifest.check_names({*network.writer, *network.stored})
    with np.errstate(all="ignore"):
        pairs = place_files(references, other.entries, manifest)
        missing = [x for x in uncompared_outputs(references, pairs) if x not in manifest.skipped]
        if other.unread and (missing or not pairs):
            raise next(iter(other.unread.values()))
        noise = rules.noise or own_noise(network)
        checker = Checker(references, pairs, Rules(noise=noise))
        is_given = noise or rules != Rules()
        arithmetic = None if is_given else _coarser_arithmetic(checker, network, pairs)
        checks = checker.check_all(noise or arithmetic, partial(progress, 1 / max(len(pairs), 1)))
        is_only_arithmetic = bool(arithmetic) and not any(x.is_faulty for x in checks.values())
        verdicts = _verdicts(references, checks, rules)
    if is_only_arithmetic:  # no guess may pass a run
        are_within = checker.survey(checker.declared_noise)
        verdicts = [
            x if ok else x.blamed_for(f"it is beyond {checker.declared_noise.name} noise")
            for x, ok in zip(verdicts, are_within, strict=True)
        ]
    used = {pair.other for pair in pairs.values()}
    by_name: dict[str, Verdict | None] = {verdict.name: verdict for verdict in verdicts}
    return Outcome(
        by_name | dict.fromkeys(missing or ([] if pairs else network.outputs)),
        [entry for entry in other.entries if entry not in used],
        [path.name for path in other.unread],
        allow_missing=False,
        skipped=tuple(other.skipped),
        unchecked={x.name: str(why) for x, why in other.unread.items() if not NOTES.search(x.name)},
        arithmetic=arithmetic,
        is_only_arithmetic=is_only_arithmetic,
    )


def own_noise(network: Network) -> Noise | None:
    """Return the precision in which a model asks to be run, if that is coarser than float32."""
    operators = (node.operator for node in network.nodes)
    if any("Quantize" in x or x.startswith("QLinear") or "NBits" in x for x in operators):
        return PRECISIONS["int8"]
    return PRECISIONS[network.dtype.name] if network.dtype.itemsize == 2 else None


def _coarser_arithmetic(checker: Checker, network: Network, names: Iterable[str]) -> Noise | None:
    """Return the precision that most of the errors look like, if the dumps' own is too fine."""
    declared = checker.declared_noise
    within = checker.survey(declared)
    # Coarse weights harm only products, however many other layers were dumped.
    stretches = (network.stretch(name, checker.run.given) for name in names)
    products = sum(any(node.operator in PRODUCTS for node in nodes) for nodes in stretches)
    reachable = products if products >= _FEWEST_PRODUCTS else len(within)
    if within.count(False) <= _THROUGHOUT * reachable:
        return None
    coarser = [PRECISIONS[name] for name in _ARITHMETICS if PRECISIONS[name].fresh < declared.fresh]
    for noise in coarser:
        if checker.survey(noise).count(False) <= within.count(False) // 4:
            return noise
    return None


def _verdicts(references: References, checks: Mapping[str, Check], rules: Rules) -> list[Verdict]:
    """Return verdicts whose figures compare each tensor with the model's own."""
    verdicts, levels, in_wake = list[Verdict](), dict[str, float](), set[str]()
    lowest = inf  # of the levels that no fault has reached
    for name, check in checks.items():
        verdict, levels[name] = _beside_the_model(references, name, check)
        if check.is_faulty or not in_wake.isdisjoint(check.inputs):
            in_wake.add(name)
        else:
            lowest = min(lowest, levels[name])
        precision = PRECISIONS[check.noise.name]
        if rules.tolerance is not None or rules.min_sqnr is not None:
            asked = judge(verdict.pair, rules)
            verdict = verdict if check.findings and not asked.ok else asked
        elif not check.is_faulty and name in in_wake:
            usual = precision.lowest(Context(lowest, layers=1, is_output=False))
            if check.level is None or levels[name] < usual:
                verdict = _failed(verdict, "inherited", "it was handed the errors of a fault")
        elif not check.is_faulty and (check.level is None or name in references.network.outputs):
            verdict = _as_an_output(verdict, levels[name], precision)
        own = OwnError(
            _operators(references.network, check),
            check.level,
            min((levels[x] for x in check.inputs), default=None),
            is_faulty=check.is_faulty and not verdict.ok,
            node=(check.culprit.name or check.culprit.outputs[0]) if check.culprit else None,
            has_model_scale=name in references.scales,
        )
        verdicts.append(replace(verdict, own=own))
    for at, check in enumerate(checks.values()):
        if not verdicts[at].ok and check.is_faulty and check.culprit is None:
            bare = verdicts[at].blamed_for("")  # since other tensors say more than a pattern does
            found = with_neighbours_cause([*verdicts[:at], bare, *verdicts[at + 1 :]], at)
            if found is not bare and not ("stale" in found.comparison.causes and check.findings):
                verdicts[at] = found
    return verdicts


def _beside_the_model(references: References, name: str, check: Check) -> tuple[Verdict, float]:
    """Return a check's verdict with the figures of the whole error, and that error's level."""
    verdict, exact = check.verdict, references.exact[name]
    actual, _ = read_values(verdict)
    standard = check.noise if isinstance(verdict.standard, Noise) else verdict.standard
    pair = verdict.pair._replace(reference=references.entry(name, exact))
    if actual.shape == exact.shape:
        trial = Trial.of(actual, references.reals(name, exact))
        measures = Measures(trial.parts())
        found = conclude(not check.is_faulty, measures, exact.shape, standard, check.findings)
        level = Errors(Observed(actual), trial.expected).level
    else:
        said = f"shape {actual.shape}, not {exact.shape}"
        causes, hints = (tuple(x[at] for x in check.findings) for at in (0, 1))
        found = Comparison(ok=False, causes=causes, hints=hints, size=exact.size, _verdict=said)
        measures, level, pair = None, -inf, verdict.pair
    found = replace(found, hints=found.hints + check.remarks)
    verdict = replace(verdict, comparison=found, pair=pair, standard=standard)
    evidence = verdict.evidence if measures else None
    return replace(verdict, measures=measures, evidence=evidence, objection=check.objection), level


def _as_an_output(verdict: Verdict, level: float, noise: Noise) -> Verdict:
    """Fail an output that is lost, though every step towards it was sound."""
    if verdict.measures is None:
        return verdict
    found = judge(verdict.pair, Rules(noise=noise)).objection
    if level < _USELESS or (found and found.reason in ("variation", "quiet", "nonfinite")):
        said = f"no node is at fault, but {noise.name} noise adds up until little is left of it"
        return _failed(verdict, "accumulated", said)
    return verdict


def _failed(verdict: Verdict, reason: str, said: str) -> Verdict:
    found = replace(verdict.comparison, ok=False)
    return replace(verdict, comparison=found, objection=Objection(reason, said))


def _operators(network: Network, check: Check) -> tuple[str, ...]:
    """Return the operators of a stretch that compute, or all if none does."""
    nodes = [node for node in check.nodes if node.outputs[0] in network.varying] or check.nodes
    operators = [node.operator for node in nodes]
    return tuple([x for x in operators if x not in _UNSHOWN] or operators)
