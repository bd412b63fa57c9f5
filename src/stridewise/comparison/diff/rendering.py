"""An outcome as lines for people, and as JSON for programs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from stridewise.comparison.compare import Comparison, worst_element
from stridewise.comparison.diff import own_errors
from stridewise.comparison.diff.pairing import layout_shows
from stridewise.comparison.diff.run import Outcome, storage_used
from stridewise.comparison.diff.verdicts import Verdict
from stridewise.core.layout import row_major
from stridewise.display.escaping import printable
from stridewise.io.input_file import abridged

FIRST_BAD = "FIRST BAD  "
_INDENT = " " * len(FIRST_BAD)
_MOST_LISTED = 8
_NOTABLE_CLIPPING = 1e-4  # of the values; any calibration on other inputs clips a few
_JSON_VERSION = 1
_FITTED = "scale fitted to the reference, so a wrong one can pass; give --scale or a manifest"


def lines(outcome: Outcome, other_name: str) -> list[str]:
    """Return the report, with every name made printable. `other_name` is the other dump's."""
    return [printable(line) for line in _lines(outcome, other_name)]


def _lines(outcome: Outcome, other_name: str) -> Iterator[str]:
    judged = outcome.judged
    ways = Counter(verdict.pair.by for verdict in judged if verdict.pair.by != "choice")
    counted = [f"{count} by {way}" for way, count in ways.most_common()]
    by = f" by {next(iter(ways))}" if len(ways) == 1 else f": {', '.join(counted)}" * bool(ways)
    assumed = _assumptions(judged)
    read = f"; {other_name} read as {assumed}" if assumed else ""
    yield f"{len(judged)} of {len(outcome.verdicts)} paired{by}{read}"

    first = next(iter(outcome.suspects), None)
    sound = [verdict for verdict in judged if verdict.ok]
    if first is not None and outcome.is_ordered:
        sound = judged[: judged.index(first)]
    if sound and first is None and all(verdict.comparison.worst_index is None for verdict in sound):
        yield f"{len(sound)} equal"
    elif sound:
        standards = Counter(str(verdict.standard) for verdict in sound)
        said = ", ".join(f"{count} {standard}" for standard, count in standards.items())
        yield said + (_lowest(sound) if first is None else "")
    if first is not None:
        yield from _failures(outcome, first, sound)
    yield from own_errors.ranking(judged, _INDENT)
    remarks = [(v.name, hint) for v in sound for hint in v.comparison.hints]
    for hint in dict.fromkeys(hint for _, hint in remarks):
        yield f"note       {_listed([name for name, said in remarks if said == hint])}: {hint}"
    if fitted := [verdict.name for verdict in sound if _is_fitted(verdict)]:
        yield f"assumed    {_listed(fitted)}: {_FITTED}"
    if clipping := [
        f"{v.name} ({_clipped(v):.2%})" for v in sound if _clipped(v) >= _NOTABLE_CLIPPING
    ]:
        yield f"clipped    {_listed(clipping)}"
    if outcome.unpaired:
        yield f"UNPAIRED   {_listed(outcome.unpaired)}"
    if outcome.allow_missing and outcome.missing:
        outputs = _listed(outcome.missing)
        yield f"{_INDENT}{outputs}: an output must be compared, or skipped in a manifest"
    for name, why in outcome.unchecked.items():
        yield f"UNREAD     {name}: {why.splitlines()[0]}"
    if outcome.unused:
        yield f"unused     {_listed([entry.place for entry in outcome.unused])}"
    if notes := [name for name in outcome.unread if name not in outcome.unchecked]:
        yield f"not read   {_listed(notes)}"
    if outcome.skipped:
        yield f"skipped    {_listed(outcome.skipped)}"


def _is_fitted(verdict: Verdict) -> bool:
    return verdict.quantisation is not None and verdict.quantisation.fitted


def _clipped(verdict: Verdict) -> float:
    return verdict.evidence.clipped if verdict.evidence else 0.0


def _failures(outcome: Outcome, first: Verdict, sound: Sequence[Verdict]) -> Iterator[str]:
    failed = [verdict for verdict in outcome.judged if not verdict.ok]
    coarser = outcome.arithmetic.name if outcome.arithmetic else None
    option = f"give --precision {coarser}"
    if outcome.is_only_arithmetic:
        yield f"PRECISION  {len(failed)} differ as {coarser} arithmetic does{_lowest(failed)}"
        yield f"{_INDENT}if the port computes or keeps its weights so, {option}"
        yield f"{_INDENT}if not, look for a faint fault where the errors begin, at {first.name}"
        return
    if coarser is not None:
        yield f"note       the first errors look like {coarser} arithmetic; if so, {option}"
    if outcome.blamed is None:
        among = _listed([verdict.name for verdict in outcome.suspects])
        yield f"DIFFERENT  {len(failed)} tensors, of which the first is among {among}"
        yield f"{_INDENT}the references are sorted by name: number them, or save them in order"
        return
    if outcome.unrecognised:
        yield f"{FIRST_BAD}{outcome.blamed}   no file resembles it, and the next that pairs differs"
        yield f"{_INDENT}its shape may be wrong; if not, name its file in a manifest"
        return
    yield from _first_bad(first, sound[-1] if sound and outcome.is_ordered else None)
    for verdict in _faulty(outcome)[1:_MOST_LISTED]:
        yield from _first_bad(verdict, None, "ALSO BAD   ")
    if len(failed) > 1:
        later = len(outcome.judged) - len(sound) - 1
        yield f"{len(failed) - 1} of the {later} after it differ too (--all lists every tensor)"


def _faulty(outcome: Outcome) -> list[Verdict]:
    return [verdict for verdict in outcome.judged if verdict.own and verdict.own.is_faulty]


def _first_bad(verdict: Verdict, before: Verdict | None, label: str = FIRST_BAD) -> Iterator[str]:
    pair, comparison = verdict.pair, verdict.comparison
    heading = f"{label}{pair.reference.name} <- {pair.other.place}"
    if verdict.own is not None and verdict.own.is_faulty:
        yield label + own_errors.heading(verdict, verdict.own)
    elif comparison.sqnr is None:
        yield f"{heading}   {str(comparison).splitlines()[0]}"
    else:
        earlier = f" (before it: {_decibels(before.comparison.sqnr)})" if before else ""
        figures = f"{_decibels(comparison.sqnr)} dB{earlier}, cosine {comparison.cosine:.3f}"
        yield f"{heading}   {figures}"
    yield from (_INDENT + hint for hint in comparison.hints)
    if "layout" in comparison.causes and pair.spec is None:
        yield f"{_INDENT}if that is intended, say so with --layout"
    if not comparison.causes and comparison.sqnr is not None:
        if verdict.objection is not None:
            yield _INDENT + verdict.objection.detail
        yield f"{_INDENT}no known cause explains it (expected: {verdict.standard})"
        if pair.by == "size":
            yield f"{_INDENT}only the size pairs these two, so the right file may be missing"
        if verdict.fill is not None:
            yield f"{_INDENT}fitted scales can hide a wrong one earlier: give them in a manifest"
    if comparison.worst_index is not None and not (verdict.own and comparison.causes):
        yield _INDENT + worst_element(comparison)


def _assumptions(judged: Sequence[Verdict]) -> str:
    """Return how files were read, commonest first. Where no layout shows, any will do."""
    readings = [_reading(verdict) for verdict in judged]
    counts = Counter(reading for reading in readings if reading[1])
    for dtype, layout, rest in readings:
        if not layout and dtype:
            like = (key for key, _ in counts.most_common() if (key[0], key[2]) == (dtype, rest))
            counts[next(like, (dtype, "", rest))] += 1
    if len(judged) == 1 and (quantisation := judged[0].quantisation) is not None:
        dtype, layout, _ = next(iter(counts))
        fitted = " (fitted)" * quantisation.fitted
        coding = f"scale {quantisation.scale:.6g}, zero point {quantisation.zero_point:g}{fitted}"
        return f"{' '.join(filter(None, (dtype, layout)))}, {coding}"
    alone = list(counts.values()) == [len(judged)]
    return ", ".join(
        " ".join(filter(None, (*reading, "" if alone else f"({count})")))
        for reading, count in counts.most_common()
    )


def _reading(verdict: Verdict) -> tuple[str, str, str]:
    spec, quantisation = verdict.pair.spec, verdict.quantisation
    if spec is None and quantisation is None and verdict.scales is None:
        return "", "", ""
    order = "big-endian " if spec is not None and spec.byte_order == "big" else ""
    # Row-major is worth saying only of images, which are so often something else.
    notable = spec is not None and (spec.ndim == 4 or spec.layout != row_major(spec.ndim))
    layout = str(spec.layout) if spec is not None and notable and layout_shows(spec) else ""
    origin = "fitted" if _is_fitted(verdict) else "given"
    origin = "the model's" if verdict.own and verdict.own.has_model_scale else origin
    coding = "" if quantisation is None else f"with {origin} scales"
    coding = coding if verdict.scales is None else "with a scale for each channel"
    return order + verdict.dtype.name, layout, coding


def _lowest(verdicts: Sequence[Verdict]) -> str:
    worst = min(verdicts, key=lambda verdict: verdict.comparison.sqnr or 0)
    return f"; the lowest is {_decibels(worst.comparison.sqnr)} dB, at {worst.name}"


def _decibels(sqnr: float | None) -> str:
    return "-" if sqnr is None else f"{sqnr:.1f}"


def _listed(names: Sequence[str]) -> str:
    return abridged(names, _MOST_LISTED)


def table(outcome: Outcome) -> list[list[str]]:
    """Return a heading, and a row for each reference."""
    rows = [["reference", "other", "read as", "dB", "cosine", "verdict"]]
    for name, verdict in outcome.verdicts.items():
        if verdict is None:
            rows.append([name, "-", "-", "-", "-", "unpaired"])
            continue
        found = verdict.comparison
        cosine = "-" if found.cosine is None else f"{found.cosine:.4f}"
        said = "ok" if found else ", ".join(found.causes) or "differs"
        if verdict.evidence is not None and verdict.evidence.codes is not None:
            said += f"; {verdict.evidence.codes} codes, {verdict.evidence.clipped:.2%} clipped"
        if verdict.own is not None:
            said = "inherited" if not (found or verdict.own.is_faulty) else said
            own = f"its own error {_decibels(verdict.own.level)} dB"
            said += f"; {'no error of its own' if verdict.own.level == math.inf else own}"
        read = _assumptions([verdict]) or "declared"
        rows.append([name, verdict.pair.other.place, read, _decibels(found.sqnr), cosine, said])
    return rows


def document(outcome: Outcome) -> dict[str, Any]:
    """Return the outcome as strict JSON holds it: a number that is not finite is None."""
    return {
        "version": _JSON_VERSION,
        "ok": outcome.ok,
        "first_bad": outcome.first_bad,
        "blamed": outcome.blamed,
        "suspects": [verdict.name for verdict in outcome.suspects],
        "faulty": [verdict.name for verdict in _faulty(outcome)],
        "suggested_precision": outcome.arithmetic and outcome.arithmetic.name,
        "tensors": [_tensor(name, verdict) for name, verdict in outcome.verdicts.items()],
        "unpaired": outcome.unpaired,
        "unused": [entry.name for entry in outcome.unused],
        "unread": outcome.unread,
        "skipped": list(outcome.skipped),
    }


def _tensor(name: str, verdict: Verdict | None) -> dict[str, Any]:
    found = Comparison(ok=False) if verdict is None else verdict.comparison
    figures = {"sqnr": found.sqnr, "cosine": found.cosine, "max_error": found.max_error}
    evidence, objection = (verdict.evidence, verdict.objection) if verdict else (None, None)
    figures |= {key: getattr(evidence, key, None) for key in ("level", "clipped")}
    own = verdict.own if verdict else None
    figures |= {f"own_{key}": getattr(own, key, None) for key in ("level", "at_output")}
    figures["handed_level"] = own.handed if own else None
    return {
        "name": name,
        "other": verdict and verdict.pair.other.name,
        "ok": found.ok,
        "causes": list(found.causes),
        "hints": list(found.hints),
        "reason": objection and objection.reason,
        "why": objection and objection.detail,
        "operators": own and list(own.operators),
        "node": own and own.node,
        "codes": evidence and evidence.codes,
        "paired_by": verdict and verdict.pair.by,
        "read_as": verdict and storage_used(verdict).given(),
        "scale_is_fitted": verdict is not None and _is_fitted(verdict),
        "standard": verdict and str(verdict.standard),
        **{key: x if x is not None and math.isfinite(x) else None for key, x in figures.items()},
        "worst_index": found.worst_index,
        "nonfinite_mismatches": found.nonfinite_mismatches,
    }
