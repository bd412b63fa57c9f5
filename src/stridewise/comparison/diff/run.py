"""A whole comparison of two dumps, and its outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stridewise.comparison.diff.dumps import Dump, Entry
from stridewise.comparison.diff.hindsight import reconsider
from stridewise.comparison.diff.manifest import Manifest
from stridewise.comparison.diff.pairing import pair_up
from stridewise.comparison.diff.storage import Storage
from stridewise.comparison.diff.verdicts import Rules, Verdict, judge
from stridewise.core.errors import ArgumentError
from stridewise.core.layout import as_plain_data
from stridewise.io.table import by_extension


@dataclass(frozen=True)
class Outcome:
    """The verdict on each reference, in order; None for one that has no counterpart."""

    verdicts: dict[str, Verdict | None]
    unused: list[Entry]  # of the other dump
    unread: list[str]  # text files that hold no tensors
    allow_missing: bool
    skipped: tuple[str, ...] = ()  # what the files hold besides tensors

    @property
    def judged(self) -> list[Verdict]:
        """The verdicts on the references that were paired."""
        return [verdict for verdict in self.verdicts.values() if verdict is not None]

    @property
    def unpaired(self) -> list[str]:
        """The names of the others."""
        return [name for name, verdict in self.verdicts.items() if verdict is None]

    @property
    def first_bad(self) -> str | None:
        """The first reference that differs; failing that, the first that should not be missing."""
        bad = [verdict.pair.reference.name for verdict in self.judged if not verdict.comparison]
        excused = self.allow_missing and self.judged
        return next(iter(bad if excused else bad + self.unpaired), None)

    @property
    def ok(self) -> bool:
        """Whether the dumps match."""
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
    manifest.check_names({entry.name for entry in described})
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
        for entry in references:
            if entry in pairs:
                judged.append(judge(pairs[entry], rules))
            advance()
        by_name = {verdict.pair.reference.name: verdict for verdict in reconsider(judged, rules)}
    verdicts = {entry.name: by_name.get(entry.name) for entry in references}
    unread = [path.name for dump in (reference, other) for path in dump.unread]
    unread += [entry.place for entry in reference.entries if entry.record is None]
    return Outcome(verdicts, unused, unread, allow_missing, (*reference.skipped, *other.skipped))
