"""Which tensor of the other dump belongs to each reference, and how it is to be read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from stridewise.comparison.diff.dumps import Entry
from stridewise.comparison.diff.leftovers import Leftovers
from stridewise.comparison.diff.manifest import Manifest
from stridewise.comparison.diff.search import Guess, Search
from stridewise.comparison.diff.storage import Storage, is_free
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError, FormatError
from stridewise.core.spec import Spec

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


def pair_up(references: list[Entry], others: list[Entry], manifest: Manifest) -> dict[Entry, Pair]:
    """Pair by the manifest, then by name, then by value, and what is left by size, if it may be."""
    named = named_pairs(references, others, manifest)
    search = Search(manifest)
    pairs, guesses = {}, []
    for reference, (other, by) in named.items():
        storage = manifest.storage_of(reference.name)
        free = is_free(other, reference.described.shape, storage)
        if free and (found := search.guesses([reference], [other], by)):
            guesses += found
        elif other.record is None:
            raise FormatError(_explain_size(reference, other, storage))
        else:
            pairs[reference] = Pair(reference, other, by, None, storage)
    taken = {other for other, _ in named.values()}
    wanted = [reference for reference in references if reference not in named]
    spare = [other for other in others if other not in taken]
    guesses += search.guesses(wanted, spare)
    habits = _Habits(guesses)
    likeliest: dict[Entry, Entry] = {}  # the reference that each file resembles most
    while True:
        ranked = habits.ranked(guesses)
        likeliest = {pair.other: pair.reference for pair in reversed(ranked)} | likeliest
        count = len(wanted)
        _take((pair for pair in ranked if pair.by != "size"), pairs)
        taken = {pair.other for pair in pairs.values()}
        wanted = [reference for reference in wanted if reference not in pairs]
        spare = [other for other in spare if other not in taken]
        # In a crowd, a file met only its likeliest references. Those that are left may now meet.
        if not search.was_crowded or len(wanted) == count:
            break
        guesses = search.guesses(wanted, spare)
    left = [pair for pair in ranked if pair.reference not in pairs and pair.other not in taken]
    leftovers = Leftovers(references, pairs, left)
    second_best = [
        pair
        for pair in pairs.values()
        if pair.by == "value" and likeliest[pair.other] is not pair.reference
    ]
    strays = {pair.reference for pair in second_best if leftovers.is_stray_copy(pair)}
    _take((pair for pair in left if leftovers.may_be_faulty(pair)), pairs)
    return {reference: pair for reference, pair in pairs.items() if reference not in strays}


def _take(ranked: Iterable[Pair], pairs: dict[Entry, Pair]) -> None:
    """Add each pair whose tensors are both still free."""
    taken = {pair.other for pair in pairs.values()}
    for pair in ranked:
        if pair.reference not in pairs and (pair.other not in taken or pair.by == "manifest"):
            pairs[pair.reference] = pair
            taken.add(pair.other)


def named_pairs(
    references: list[Entry], others: list[Entry], manifest: Manifest
) -> dict[Entry, tuple[Entry, str]]:
    """Return the files that a manifest or a name gives the references, and which of the two did."""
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


class _Habits:
    """The dtypes and layouts of the files that are beyond doubt, which settle doubtful ones."""

    def __init__(self, guesses: list[Guess]) -> None:
        clearest: dict[Entry, tuple[float, Spec]] = {}
        for guess in guesses:
            best = int(guess.likeness.scores.argmax())
            score = guess.likeness.scores[best]
            if guess.likeness.convincing[best] and score > clearest.get(guess.other, (_FAIR,))[0]:
                clearest[guess.other] = score, guess.specs[best]
        specs = [spec for _, spec in clearest.values()]
        self._dtypes = Counter((spec.dtype, spec.byte_order) for spec in specs)
        self._layouts = Counter(str(spec.layout) for spec in specs if layout_shows(spec))
        self._bonuses: dict[int, NDArray] = {}  # by the id of specs, which are slow to hash

    def ranked(self, guesses: list[Guess]) -> list[Pair]:
        """Return the guesses that can stand, best first, each with its best reading."""
        scored = []
        for reference, other, by, storage, specs, alike in guesses:
            scores = alike.scores + self.bonus(specs)
            best, shape = int(scores.argmax()), reference.described.shape
            by = by or ("value" if alike.convincing[best] else "size")
            fits = self.admits(specs[best]) if other.record is None else other.record.shape == shape
            if by != "size" or fits:
                spec = specs[best] if is_free(other, shape, storage) else None
                scored.append((-scores[best], Pair(reference, other, by, spec, storage)))
        return [pair for _, pair in sorted(scored, key=lambda found: found[0])]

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


def _explain_size(reference: Entry, other: Entry, storage: Storage) -> str:
    shape, given = reference.described.shape, storage.given()
    said = f" with {', '.join(f'{key} {value}' for key, value in given.items())}" if given else ""
    return (
        f"{str(other.path)!r} has {other.file_size} bytes, which do not hold the {prod(shape)} "
        f"elements of {reference.name!r}, shape {shape}, in any dtype or layout{said}.\n"
        "It may be cut short. If it has a header or padding, give --offset, --row-pitch or "
        "--channel-pitch."
    )
