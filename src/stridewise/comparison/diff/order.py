"""In which order the references were made, as far as their file or folder can vouch for it."""

import re
from collections.abc import Sequence
from math import inf

from stridewise.comparison.diff.dumps import Dump
from stridewise.comparison.diff.verdicts import Verdict
from stridewise.io.input_file import natural_order

_SORTED_BY_CHANCE = 4  # names; one file in 120 has five in order
_NUMBER = re.compile(r"\d+")


def is_ordered(dump: Dump, names: Sequence[str]) -> bool:
    """Whether tensors are listed as they were made, rather than sorted by name."""
    if len(names) < 2 or (is_numbered(names) and list(names) == sorted(names, key=natural_order)):
        return True
    if dump.is_folder:
        return len({entry.path for entry in dump.entries}) == 1 and _is_unsorted(dump)
    is_short = len(names) <= _SORTED_BY_CHANCE and dump.path.suffix != ".safetensors"
    return is_short or _is_unsorted(dump)


def is_numbered(names: Sequence[str]) -> bool:
    """Whether names agree up to a number that none shares, as "op_7_relu" and "op_8_add" do."""
    stems, numbers = zip(*map(_place, names), strict=True)
    return len(set(stems)) == 1 and all(numbers) and len({n[0] for n in numbers}) == len(names)


def likeliest_order(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Return verdicts by their names' numbers, and else from the least noisy, as noise grows."""
    best: dict[str, float] = {}
    for verdict in verdicts:
        stem = _place(verdict.name)[0]
        best[stem] = max(best.get(stem, -inf), _quality(verdict))

    def rank(verdict: Verdict) -> tuple[object, ...]:
        stem, numbers = _place(verdict.name)
        # Among failures the error fades, as the residual stream dilutes it.
        quality = _quality(verdict)
        return -best[stem], stem, numbers, not verdict.ok, -quality if verdict.ok else quality

    return sorted(verdicts, key=rank)


def suspects(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Return the failures that may have come first, going by their names; the likeliest first.

    Errors begin inside a family of numbered layers whose first members pass, if there is one.
    """
    places = {verdict.name: _place(verdict.name) for verdict in verdicts}
    firsts: dict[str, tuple[int, ...]] = {}  # of each family, the layer where it first fails
    for verdict in verdicts:
        if not verdict.ok:
            firsts.setdefault(places[verdict.name][0], places[verdict.name][1][:1])
    passed = (places[verdict.name] for verdict in verdicts if verdict.ok)
    inside = {stem for stem, numbers in passed if numbers and numbers[:1] <= firsts.get(stem, ())}
    starts = {(stem, firsts[stem]) for stem in inside or firsts}
    found = [
        v for v in verdicts if not v.ok and (places[v.name][0], places[v.name][1][:1]) in starts
    ]
    return sorted(found, key=lambda verdict: places[verdict.name][1][:1]) if inside else found


def may_be_output(name: str, names: Sequence[str]) -> bool:
    """Whether an unordered tensor could be last: no later layer of its family is among these."""
    stem, numbers = _place(name)
    return not any(its == stem and later > numbers for its, later in map(_place, names))


def _is_unsorted(dump: Dump) -> bool:
    """Whether a file's keys are in no order that a writer gives. safetensors sorts each dtype's."""
    records = [(entry.record.dtype_name, entry.name) for entry in dump.entries if entry.record]
    runs = [[name for its, name in records if its == dtype] for dtype in dict(records)]
    is_grouped = [name for run in runs for name in run] == [name for _, name in records]
    names = [name for _, name in records]
    return names != sorted(names) and not (is_grouped and all(run == sorted(run) for run in runs))


def _place(name: str) -> tuple[str, tuple[int, ...]]:
    """Return what comes before the first number in a name, and all its numbers."""
    return _NUMBER.split(name, 1)[0], tuple(int(digits[:18]) for digits in _NUMBER.findall(name))


def _quality(verdict: Verdict) -> float:
    return -inf if verdict.comparison.sqnr is None else verdict.comparison.sqnr
