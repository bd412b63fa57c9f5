"""A whole comparison of two dumps, and its outcome."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from stridewise.comparison.diff.dumps import Dump, Entry
from stridewise.comparison.diff.hindsight import reconsider
from stridewise.comparison.diff.manifest import Manifest
from stridewise.comparison.diff.order import is_ordered, likeliest_order, may_be_output, suspects
from stridewise.comparison.diff.pairing import pair_up
from stridewise.comparison.diff.storage import Storage
from stridewise.comparison.diff.verdicts import Verdict, judge_each
from stridewise.comparison.judgement import Rules
from stridewise.comparison.noise import Noise
from stridewise.core.errors import ArgumentError
from stridewise.core.layout import as_plain_data
from stridewise.io.table import by_extension

NOTES = re.compile(r"(^|/)(readme|notes?|licen[cs]e|requirements)(\.txt)?$", re.IGNORECASE)
_OUTPUT = re.compile(r"out|logit|head|prob|score|box|fc|classifier|last|final", re.IGNORECASE)
# What exporters and people call a network's results. A value inside it has a path in its name.
_SURELY_OUTPUT = re.compile(
    r"(out(put)?s?|head|pred(iction)?s?)([\W_]?p?\d+)?|output[_:][^./]+|(?!.*att)([a-z]+_)*"
    r"(logits|b?boxes|scores|classes|labels|masks|detections|keypoints|landmarks)(_?\d+)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Outcome:
    """The verdict on each reference, in order; None for one that has no counterpart."""

    verdicts: dict[str, Verdict | None]
    unused: list[Entry]  # of the other dump
    unread: list[str]  # files that hold no tensors that we can read
    allow_missing: bool
    skipped: tuple[str, ...] = ()  # what the files hold besides tensors
    unchecked: dict[str, str] = field(default_factory=dict)  # unread references, and why
    is_ordered: bool = True  # False if the references are only sorted by name
    arithmetic: Noise | None = None  # a coarser one than the dumps' dtype, which errors suggest
    is_only_arithmetic: bool = False  # whether that is all that differs
    repeats: tuple[str, ...] = ()  # unpaired outputs that equal a reference which was compared

    @property
    def judged(self) -> list[Verdict]:
        """The verdicts on the references that were paired, in the order in which they were made."""
        judged = [verdict for verdict in self.verdicts.values() if verdict is not None]
        return judged if self.is_ordered else likeliest_order(judged)

    @property
    def unpaired(self) -> list[str]:
        """The names of the others."""
        return [name for name, verdict in self.verdicts.items() if verdict is None]

    @property
    def missing(self) -> list[str]:
        """Those that fail the run. Fusing removes only layers whose results a later one shows."""
        paired = [verdict.name for verdict in self.judged]
        if not (self.allow_missing and paired):
            return self.unpaired
        if self.is_ordered:
            names = list(self.verdicts)
            last_ones = set(names[names.index(paired[-1]) + 1 :])
            outputs = (x for x in self.unpaired if x in last_ones or _SURELY_OUTPUT.fullmatch(x))
            return [name for name in outputs if name not in self.repeats]
        last = next(reversed(self.verdicts))
        doubtful = (
            name for name in self.unpaired if self.unused or name == last or _is_output(name)
        )
        possible = {name for name in doubtful if may_be_output(name, paired)}
        return [x for x in self.unpaired if x in possible or _SURELY_OUTPUT.fullmatch(x)]

    @property
    def suspects(self) -> list[Verdict]:
        """The failures that may have been the first; one, if the order is known."""
        judged = self.judged
        return [v for v in judged if not v.ok][:1] if self.is_ordered else suspects(judged)

    @property
    def unrecognised(self) -> list[str]:
        """The unpaired references just before the first failure, if files are left for them all.

        A fault that changes a shape, or every value, leaves nothing to pair a tensor by.
        """
        found = self.suspects
        if (
            not found
            or not self.is_ordered
            or self.allow_missing
            or len(self.unused) < len(self.unpaired)
        ):
            return []
        names = list(self.verdicts)
        before = reversed(names[: names.index(found[0].name)])
        return list(takewhile(lambda name: self.verdicts[name] is None, before))[::-1]

    @property
    def first_bad(self) -> str | None:
        """The first reference that differs; failing that, the first that was not compared."""
        bad = [verdict.name for verdict in self.suspects]
        return next(iter([*self.unrecognised, *bad, *self.missing, *self.unchecked]), None)

    @property
    def blamed(self) -> str | None:
        """The first bad tensor, if it is known to be where a fault begins."""
        found = self.suspects
        return self.first_bad if len(found) == 1 and not self.is_only_arithmetic else None

    @property
    def ok(self) -> bool:
        """Whether the dumps match, and everything that must be compared was."""
        return self.first_bad is None

    def as_manifest(self, given: Manifest) -> Manifest:
        """Return a manifest that fixes all that was worked out."""
        manifest = Manifest(skipped=given.skipped)
        for name, verdict in self.verdicts.items():
            manifest.storages[name] = Storage() if verdict is None else storage_used(verdict)
            if verdict is not None:
                manifest.others[name] = verdict.pair.other.place
        manifest.storages |= dict.fromkeys(sorted(given.skipped), Storage())
        return manifest


def storage_used(verdict: Verdict) -> Storage:
    """Return all that was given or assumed in reading a counterpart."""
    storage, spec = Storage(), verdict.pair.spec
    if spec is not None:
        storage = Storage(layout=as_plain_data(spec.layout) if spec.ndim else None)
    if spec is not None and verdict.pair.other.record is None:
        order = spec.byte_order if spec.itemsize > 1 else None
        storage = replace(storage, dtype=spec.dtype.name, byte_order=order)
        storage = replace(storage, offset=spec.offset or None, row_pitch=spec.row_pitch)
        storage = replace(storage, channel_pitch=spec.channel_pitch)
    if (quantisation := verdict.quantisation) is not None:
        storage = replace(storage, scale=quantisation.scale, zero_point=quantisation.zero_point)
    if verdict.scales is not None:
        given = verdict.pair.storage
        storage = replace(storage, scale=given.scale, zero_point=given.zero_point)
        storage = replace(storage, scale_axis=given.scale_axis)
    return storage


def references_of(dump: Dump, manifest: Manifest) -> list[Entry]:
    """Return the tensors that are to be looked for. Each must say what it is."""
    for entry in dump.entries:
        if entry.record is None and (by_extension(entry.path.name) or not dump.is_folder):
            raise ArgumentError(
                f"the reference {str(entry.path)!r} has no header, so its shape is unknown.\n"
                'Put the dump that has headers first, or give --reference-spec "1x3x8x8 float32".'
            )
    described = [entry for entry in dump.entries if entry.record is not None]
    manifest.check_names({entry.name for entry in described} | _unread(dump).keys())
    return [entry for entry in described if entry.name not in manifest.skipped]


def compare_dumps(
    reference: Dump,
    other: Dump,
    manifest: Manifest,
    rules: Rules,
    *,
    allow_missing: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Outcome:
    """Pair and judge all the tensors. `advance` is called after each reference."""
    references = references_of(reference, manifest)
    for dump, entries in ((reference, references), (other, other.entries)):
        if not entries:
            empty = ArgumentError(f"{str(dump.path)!r} holds no tensors to compare.")
            raise next(iter(dump.unread.values()), empty)
    with np.errstate(all="ignore"):
        pairs = pair_up(references, other.entries, manifest)
        used = {pair.other for pair in pairs.values()}
        unused = [entry for entry in other.entries if entry not in used]
        # Text that cannot be read is taken for notes only if nothing on the other side wants it.
        for dump, wanted in ((reference, unused), (other, len(pairs) < len(references))):
            if dump.unread and wanted:
                raise next(iter(dump.unread.values()))
        judged = []
        verdicts = judge_each((pairs[entry] for entry in references if entry in pairs), rules)
        for entry in references:
            if entry in pairs:
                judged.append(next(verdicts))
            advance()
        is_in_order = is_ordered(reference, [entry.name for entry in references])
        hindsight = reconsider(judged if is_in_order else likeliest_order(judged), rules)
    by_name = {verdict.name: verdict for verdict in hindsight.verdicts}
    unread = [path.name for dump in (reference, other) for path in dump.unread]
    unread += [entry.place for entry in reference.entries if entry.record is None]
    unchecked = _unread(reference)
    outcome = Outcome(
        {entry.name: by_name.get(entry.name) for entry in references},
        unused,
        unread,
        allow_missing,
        (*reference.skipped, *other.skipped),
        {name: why for name, why in unchecked.items() if name not in manifest.skipped},
        is_in_order,
        hindsight.arithmetic,
        hindsight.is_only_arithmetic,
    )
    # `record` keeps a network's result twice: as its last module's, and as its own.
    missing = set(outcome.missing if allow_missing else ())
    repeats = (x.name for x in references if x.name in missing and _repeats(x, list(pairs)))
    return replace(outcome, repeats=tuple(repeats))


def _repeats(entry: Entry, others: list[Entry]) -> bool:
    dense = (x for x in others if x.described.nnz is None and entry.described.nnz is None)
    alike = (x for x in dense if x.described.shape == entry.described.shape)
    return any(np.array_equal(np.asarray(entry.values()), np.asarray(x.values())) for x in alike)


def _unread(dump: Dump) -> dict[str, str]:
    """Return the files of a reference that could not be read, and are not called notes."""
    unread = {path.relative_to(dump.path).as_posix(): str(why) for path, why in dump.unread.items()}
    unread |= {entry.place: "it has no header" for entry in dump.entries if entry.record is None}
    return {name: why for name, why in unread.items() if not NOTES.search(name)}


def _is_output(name: str) -> bool:
    return _OUTPUT.search(name) is not None
