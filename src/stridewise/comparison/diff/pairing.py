"""Which tensor of the other dump belongs to each reference, and how it is to be read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from stridewise.comparison.diff.dumps import Entry
from stridewise.comparison.diff.likeness import (
    Likeness,
    Portrait,
    Samples,
    likeness,
    sample_readings,
)
from stridewise.comparison.diff.manifest import Manifest
from stridewise.comparison.diff.storage import Storage, is_free, readings
from stridewise.core.dtypes import NDArray, kind
from stridewise.core.errors import ArgumentError, FormatError
from stridewise.core.shapes import Shape
from stridewise.core.spec import Spec

_CLEAR = 3.0  # a score that takes a correlation of about 0.99
_FAIR = 1.0  # a score, of about 0.76: enough for a file to show a habit
_FEWEST_FOR_A_HABIT = 3  # files; with fewer, any dtype may be paired by size
_HABIT, _DTYPE_WEIGHT = 0.3, 2  # the score for the layout that all files have; a dtype's, over that
_RARE, _UNLIKELIER = 0.25, 0.02  # scores lost by 16-bit codes, and by later readings in a tie


class Pair(NamedTuple):
    """A reference and its counterpart. `spec` is None if that is taken as it describes itself."""

    reference: Entry
    other: Entry
    by: str  # "manifest", "name", "choice", "value" or "size"
    spec: Spec | None
    storage: Storage


@dataclass
class _Guess:
    """A possible pair, with a score for each reading."""

    reference: Entry
    other: Entry
    by: str | None
    storage: Storage
    specs: tuple[Spec, ...]
    likeness: Likeness


def pair_up(references: list[Entry], others: list[Entry], manifest: Manifest) -> dict[Entry, Pair]:
    """Pair by the manifest, then by name, then by value, and what is left by size alone."""
    named = _named_pairs(references, others, manifest)
    taken = {other for other, _ in named.values()}
    scorer = _Scorer(manifest)
    pairs, guesses = {}, []
    for reference, (other, by) in named.items():
        storage = manifest.storage_of(reference.name)
        free = is_free(other, reference.described.shape, storage)
        if free and (found := scorer.guesses([reference], other, by)):
            guesses += found
        elif other.record is None:
            raise FormatError(_explain_size(reference, other, storage))
        else:
            pairs[reference] = Pair(reference, other, by, None, storage)
    unnamed = [reference for reference in references if reference not in named]
    for other in others:
        if other not in taken:
            guesses += scorer.guesses(unnamed, other, None)
    return pairs | _choose(guesses)


def _named_pairs(
    references: list[Entry], others: list[Entry], manifest: Manifest
) -> dict[Entry, tuple[Entry, str]]:
    pairs: dict[Entry, tuple[Entry, str]] = {}
    known = {name: other for other in others for name in (other.place, other.name)}
    for reference in references:
        if (name := manifest.others.get(reference.name)) is not None:
            if name not in known:
                raise ArgumentError(
                    f"the manifest pairs {reference.name!r} with {name!r}, which is not there."
                )
            pairs[reference] = known[name], "manifest"
    for spellings in (_exact, _loose):
        taken = {other for other, _ in pairs.values()}
        ours = _by_spelling((entry for entry in references if entry not in pairs), spellings)
        theirs = _by_spelling((entry for entry in others if entry not in taken), spellings)
        for spelling, reference in ours.items():
            if spelling in theirs and reference not in pairs and theirs[spelling] not in taken:
                pairs[reference] = theirs[spelling], "name"
                taken.add(theirs[spelling])
    if not pairs and len(references) == len(others) == 1:
        pairs[references[0]] = others[0], "choice"
    return pairs


def _exact(entry: Entry) -> set[str]:
    return {entry.name}


def _loose(entry: Entry) -> set[str]:
    """Return an entry's names as they would be in a file's name, where "/" and ":" cannot be."""
    return {
        re.sub(r"[\W_]+", "_", name).strip("_").lower() for name in (entry.name, *entry.aliases)
    }


def _by_spelling(
    entries: Iterable[Entry], spellings: Callable[[Entry], set[str]]
) -> dict[str, Entry]:
    """Return the entries by each spelling that only one of them has."""
    owners = defaultdict(list)
    for entry in entries:
        for spelling in sorted(spellings(entry)):
            owners[spelling].append(entry)
    return {spelling: found[0] for spelling, found in owners.items() if len(found) == 1}


class _Scorer:
    """Samples each reference once, and each file once for each shape that it could have."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._portraits: dict[Entry, Portrait] = {}

    def guesses(self, references: Sequence[Entry], other: Entry, by: str | None) -> list[_Guess]:
        """Score a file against each reference that it could hold; harder, if none is like it."""
        # `readings` gives one tuple for each shape and size, which is slow to hash: hence its id.
        sampled: dict[tuple[Shape, int], tuple[Samples, NDArray]] = {}
        data = cache(other.bytes)

        def scored(distort: bool) -> Iterator[_Guess]:
            for reference in references:
                storage = self._manifest.storage_of(reference.name)
                shape = reference.described.shape
                if not (specs := readings(other, reference, storage)):
                    continue
                if not prod(shape) or _is_sparse(reference) or _is_sparse(other):
                    alike = Likeness(np.zeros(len(specs)), np.zeros(len(specs), bool))
                else:
                    if (key := (shape, id(specs))) not in sampled:
                        rows = sample_readings(data(), shape, specs)
                        sampled[key] = rows, _are_codes(specs, reference)
                    alike = likeness(self._portrait(reference), *sampled[key], distort)
                yield _Guess(reference, other, by, storage, specs, alike)

        plain = list(scored(distort=False))
        is_clear = any(guess.likeness.scores.max() > _CLEAR for guess in plain)
        return plain if is_clear else list(scored(distort=True))

    def _portrait(self, reference: Entry) -> Portrait:
        if reference not in self._portraits:
            self._portraits[reference] = Portrait.of(np.asarray(reference.values()))
        return self._portraits[reference]


def _are_codes(specs: Sequence[Spec], reference: Entry) -> NDArray:
    is_real = kind(reference.described.dtype) == "f"
    return np.array([is_real and kind(spec.dtype) in "iu" and spec.itemsize <= 2 for spec in specs])


class _Habits:
    """The dtypes and layouts of the files that are beyond doubt, which settle doubtful ones."""

    def __init__(self, guesses: list[_Guess]) -> None:
        clearest: dict[Entry, tuple[float, Spec]] = {}
        for guess in guesses:
            best = int(guess.likeness.scores.argmax())
            score = guess.likeness.scores[best]
            if guess.likeness.convincing[best] and score > clearest.get(guess.other, (_FAIR,))[0]:
                clearest[guess.other] = score, guess.specs[best]
        specs = [spec for _, spec in clearest.values()]
        self._dtypes = Counter((spec.dtype, spec.byte_order) for spec in specs)
        self._layouts = Counter(str(spec.layout) for spec in specs if layout_shows(spec))
        self._bonuses: dict[int, NDArray] = {}

    def bonus(self, specs: tuple[Spec, ...]) -> NDArray:
        if id(specs) not in self._bonuses:
            layouts = np.array([_share(self._layouts, str(spec.layout)) for spec in specs])
            shares = _DTYPE_WEIGHT * np.array([self.share(spec) for spec in specs]) + layouts
            # The bits of floats, read as 16-bit codes, follow their values rather well.
            rare = [spec.dtype.name in ("int16", "uint16") for spec in specs]
            later = np.arange(len(specs)) / len(specs)
            bonus = _HABIT * shares - _RARE * np.array(rare)
            self._bonuses[id(specs)] = bonus - _UNLIKELIER * later
        return self._bonuses[id(specs)]

    def share(self, spec: Spec) -> float:
        return _share(self._dtypes, (spec.dtype, spec.byte_order))

    def admits(self, spec: Spec) -> bool:
        return self._dtypes.total() < _FEWEST_FOR_A_HABIT or self.share(spec) > 0


def _share(counts: Counter[Any], key: object) -> float:
    return float(counts[key] / max(counts.total(), 1))


def layout_shows(spec: Spec) -> bool:
    """Whether another layout would have stored the elements in another order."""
    return sum(size > 1 for size in spec.shape) > 1


def _choose(guesses: list[_Guess]) -> dict[Entry, Pair]:
    """Take the best guesses first, each with its best reading."""
    habits = _Habits(guesses)
    ranked = []
    for guess in guesses:
        scores = guess.likeness.scores + habits.bonus(guess.specs)
        best = int(scores.argmax())
        by = guess.by or ("value" if guess.likeness.convincing[best] else "size")
        record, spec = guess.other.record, guess.specs[best]
        fits = (
            habits.admits(spec)
            if record is None
            else record.shape == guess.reference.described.shape
        )
        if by != "size" or fits:
            ranked.append((by == "size", -scores[best], by, spec, guess))
    pairs: dict[Entry, Pair] = {}
    taken = set()
    for *_, by, spec, guess in sorted(ranked, key=lambda rank: rank[:2]):
        reference, other = guess.reference, guess.other
        if reference not in pairs and other not in taken:
            free = is_free(other, reference.described.shape, guess.storage)
            pairs[reference] = Pair(reference, other, by, spec if free else None, guess.storage)
            taken.add(other)
    return pairs


def _is_sparse(entry: Entry) -> bool:
    return entry.record is not None and entry.record.nnz is not None


def _explain_size(reference: Entry, other: Entry, storage: Storage) -> str:
    shape, given = reference.described.shape, storage.given()
    said = f" with {', '.join(f'{key} {value}' for key, value in given.items())}" if given else ""
    return (
        f"{str(other.path)!r} has {other.file_size} bytes, which do not hold the {prod(shape)} "
        f"elements of {reference.name!r}, shape {shape}, in any dtype or layout{said}.\n"
        "It may be cut short. If it has a header or padded rows, give --offset or --row-pitch."
    )
