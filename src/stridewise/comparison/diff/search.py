"""Scoring files against the references that they could hold, in about linear time.

A file meets every reference of a shape that it fits. Where those are a crowd, one matrix product
over a glance at each picks the few that are worth meeting.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, cached_property, lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from stridewise.comparison.diff.dumps import Entry
from stridewise.comparison.diff.likeness import (
    Likeness,
    Sampler,
    Samples,
    distorted_portraits,
    likeness,
    portrait,
    rough_scores,
)
from stridewise.comparison.diff.manifest import Manifest
from stridewise.comparison.diff.storage import Storage, readings
from stridewise.core.dtypes import NDArray, kind
from stridewise.core.spec import Spec

_CLEAR = 3.0  # a score that takes a correlation of about 0.99
_CLEAR_IN_A_CROWD = 0.6  # one of about 0.5, where flips and shifts of all would take too long
_CROWD = 64  # references of one shape; to meet them all takes a file some 10 ms
_GLANCE = 256  # elements; among 100,000 such samples, chance correlates none by more than 0.3
_SURE_AT_A_GLANCE = 0.5  # a correlation, which is well beyond that
_CLEAR_AT_A_GLANCE = 0.99  # one that no other reading is likely to beat
_SHORTLIST = 4  # references, and readings
_HOPELESS = 2.0  # a score so far behind the best, as 0.7 is behind 0.99, is not a runner-up
_OUT_OF_ORDER = 0.01  # the score lost from one end of a dump to the other, which settles ties
_MOST_PUZZLES = 256  # files of a crowd that are tried flipped and shifted, at some 30 ms each
_MOST_DISTORTED = 256  # references whose flips and shifts are kept, at 120 kB each


class Guess(NamedTuple):
    """A possible pair, with a score for each reading. `by` is None if only values can tell."""

    reference: Entry
    other: Entry
    by: str | None
    storage: Storage
    specs: tuple[Spec, ...]
    likeness: Likeness


class _Meeting(NamedTuple):
    """Some references, and the samples of a file in those of its readings that are `tried`."""

    references: list[Entry]
    specs: tuple[Spec, ...]
    tried: NDArray
    samples: Samples | None  # None if there are no dense values to go by


class _Gallery:
    """References that any file can hold in the same ways."""

    def __init__(self, references: list[Entry]) -> None:
        self.references, self.record = references, references[0].described
        self.places = np.linspace(0, 1, len(references))

    @cached_property
    def glances(self) -> tuple[NDArray, NDArray]:
        """The units and the sizes of a few samples of each reference."""
        rows = [portrait(np.asarray(entry.values()), _GLANCE) for entry in self.references]
        units = np.concatenate([row.units for row in rows], dtype=np.float32)
        return units, np.concatenate([row.sizes for row in rows])


class _Fit:
    """The ways in which files of one form can hold the references of a gallery."""

    def __init__(self, gallery: _Gallery, specs: tuple[Spec, ...], is_sparse: bool) -> None:
        self._gallery, self._specs, record = gallery, specs, gallery.record
        self._has_values = prod(record.shape) > 0 and record.nnz is None and not is_sparse
        self._sampler = cache(partial(Sampler, record.shape, specs))
        self._usual: NDArray | None = None  # the best readings of an earlier file
        self._clear = _CLEAR_AT_A_GLANCE  # the correlation above which they will do

    def meet(self, data: NDArray, place: float, *, thorough: bool) -> _Meeting:
        """Sample a file, which lies at `place`, from 0 to 1, among those of its form."""
        references, tried = self._gallery.references, np.arange(len(self._specs))
        if len(references) > _CROWD:
            scores = -_OUT_OF_ORDER * np.abs(self._gallery.places - place)
            nearest = scores.argmax()
            if self._has_values:
                rough, tried = self._glance(data, thorough)
                scores += rough
            best = np.union1d(np.argpartition(scores, -_SHORTLIST)[-_SHORTLIST:], nearest)
            best = best[scores[best] > scores.max() - _HOPELESS]
            references = [references[at] for at in best[np.argsort(-scores[best])]]
        samples = self._sampler()(data, tried) if self._has_values else None
        return _Meeting(references, self._specs, tried, samples)

    def _glance(self, data: NDArray, thorough: bool) -> tuple[NDArray, NDArray]:
        """Return a rough score for each reference, and the readings that are worth trying."""
        sample, glances = self._sampler(_GLANCE), self._gallery.glances
        if self._usual is not None:
            rough, correlations = rough_scores(*glances, sample(data, self._usual))
            if correlations.max() > self._clear:
                self._expect(correlations.max())
                return rough, self._usual
        rough, correlations = rough_scores(*glances, sample(data))
        likeliest = np.flatnonzero(correlations >= np.sort(correlations)[-_SHORTLIST:][0])
        if correlations.max() < _SURE_AT_A_GLANCE:
            return rough, np.arange(len(self._specs)) if thorough else likeliest
        self._usual = likeliest
        self._expect(correlations.max())
        return rough, self._usual

    def _expect(self, correlation: float) -> None:
        """Let the next file be about twice as noisy as this, before other readings are tried."""
        self._clear = min(max(correlation**2, _SURE_AT_A_GLANCE), _CLEAR_AT_A_GLANCE)


class Search:
    """Samples each reference once, and each file once for each shape that it could have."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._portrait = cache(lambda entry: portrait(np.asarray(entry.values())))
        self._distorted = lru_cache(_MOST_DISTORTED)(
            lambda entry: distorted_portraits(np.asarray(entry.values()))
        )
        self._puzzles = 0  # files that clearly resembled nothing
        self.was_crowded = False  # whether the last search passed over some possible pairs

    def guesses(
        self, references: Sequence[Entry], others: Sequence[Entry], by: str | None = None
    ) -> list[Guess]:
        """Score each file against the references that it could hold."""
        alike: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        for entry in references:
            alike[_form(entry), self._manifest.storage_of(entry.name).placement].append(entry)
        galleries = [_Gallery(entries) for entries in alike.values()]
        self.was_crowded = any(len(entries) > _CROWD for entries in alike.values())
        kinds: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        for other in others:
            kinds[_form(other)].append(other)
        fitting = {form: list(self._fitting(galleries, files[0])) for form, files in kinds.items()}
        places = {
            other: at / max(len(files) - 1, 1)
            for files in kinds.values()
            for at, other in enumerate(files)
        }
        guesses: list[Guess] = []
        for other in (other for other in others if fitting[_form(other)]):
            data = np.empty(0, np.uint8) if _is_sparse(other) else other.bytes()
            thorough = not self.was_crowded or self._puzzles < _MOST_PUZZLES
            fits = fitting[_form(other)]
            meetings = [fit.meet(data, places[other], thorough=thorough) for fit in fits]
            plain = list(self._scored(other, by, meetings, distort=False))
            enough = _CLEAR_IN_A_CROWD if len(others) > _MOST_DISTORTED else _CLEAR
            is_clear = any(guess.likeness.scores.max() > enough for guess in plain)
            if is_clear or not thorough:
                guesses += plain
            else:
                guesses += self._scored(other, by, meetings, distort=True)
                self._puzzles += 1
        return guesses

    def _fitting(self, galleries: list[_Gallery], other: Entry) -> Iterator[_Fit]:
        for gallery in galleries:
            first = gallery.references[0]
            if specs := readings(other, first, self._manifest.storage_of(first.name)):
                yield _Fit(gallery, specs, _is_sparse(other))

    def _scored(
        self, other: Entry, by: str | None, meetings: list[_Meeting], *, distort: bool
    ) -> Iterator[Guess]:
        for references, specs, tried, samples in meetings:
            are_codes = _are_codes([specs[at] for at in tried], references[0])
            for reference in references:
                scores, convincing = np.full(len(specs), -np.inf), np.zeros(len(specs), bool)
                scores[tried] = 0
                if samples is not None:
                    distortions = self._distorted(reference) if distort else None
                    found = likeness(self._portrait(reference), samples, are_codes, distortions)
                    scores[tried], convincing[tried] = found
                storage = self._manifest.storage_of(reference.name)
                yield Guess(reference, other, by, storage, specs, Likeness(scores, convincing))


def _form(entry: Entry) -> Hashable:
    """Return all that decides how a tensor can be read."""
    if (record := entry.record) is None:
        return entry.file_size
    return record.shape, record.dtype, str(record.layout), record.shaped, record.nnz is None


def _is_sparse(entry: Entry) -> bool:
    return entry.record is not None and entry.record.nnz is not None


def _are_codes(specs: Sequence[Spec], reference: Entry) -> NDArray:
    is_real = kind(reference.described.dtype) == "f"
    return np.array([is_real and kind(spec.dtype) in "iu" and spec.itemsize <= 2 for spec in specs])
