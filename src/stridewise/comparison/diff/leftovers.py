"""Whether a reference and a file that share only their size belong together.

The file may be the reference's own, ruined by a fault. Or the runtime fused the reference away, and
the file is some other tensor. The first must be blamed, and the second must not.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from stridewise.comparison.diff.dumps import Entry
from stridewise.comparison.diff.likeness import Sampler, portrait
from stridewise.comparison.samples import FEW, widen
from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import Shape
from stridewise.core.spec import Spec

if TYPE_CHECKING:
    from stridewise.comparison.diff.pairing import Pair

_SOUND = 0.9  # a correlation, which 8-bit noise keeps, and a layer after a ruined one does not
_FOLLOWS = 0.6  # a correlation within channels: 1 across a batch norm, and 0.85 across a ReLU too
_SAME, _OWN = 0.99999, 0.99  # correlations: of a copy; and of a file with its own reference
_MOST_FUSED = 3  # layers after a convolution: a normalisation, a sum and an activation
_CHANNELS, _PER_CHANNEL = 64, 256  # sampled to tell whether one tensor follows from another


class Leftovers:
    """What no name or value has paired. `candidates` are the pairs that sizes allow."""

    def __init__(
        self, references: list[Entry], pairs: dict[Entry, Pair], candidates: list[Pair]
    ) -> None:
        self._references, self._pairs = references, dict(pairs)
        self._places = {entry: at for at, entry in enumerate(references)}
        self._next: dict[Entry, Entry | None] = {}  # the first that is paired after each
        following = None
        for entry in reversed(references):
            self._next[entry], following = following, entry if entry in pairs else following
        self._wanted: defaultdict[Shape, set[Entry]] = defaultdict(set)
        self._spare: defaultdict[Shape, set[Entry]] = defaultdict(set)
        for pair in candidates:
            self._wanted[pair.reference.described.shape].add(pair.reference)
            self._spare[pair.reference.described.shape].add(pair.other)
        self._is_sound, self._fused_into = cache(self._find_sound), cache(self._find_fused_into)

    def may_be_faulty(self, pair: Pair) -> bool:
        """Whether to pair them. Only a network that goes on unharmed can speak against it."""
        following, shape = self._next[pair.reference], pair.reference.described.shape
        if following is None or not _has_values(pair) or not self._is_sound(following):
            return True
        if not _units(pair).any():  # constant or NaN, as no healthy layer is
            return True
        # An output of its own harms no later layer. But then it has just one file to choose from.
        is_even = len(self._wanted[shape]) == len(self._spare[shape])
        return is_even and not self._fused_into(pair.reference)

    def is_stray_copy(self, pair: Pair) -> bool:
        """Whether a file only repeats that of the layer which its reference was fused into.

        Runtimes copy a tensor that several layers read, and it resembles its own input.
        """
        fused = self._fused_into(pair.reference) if _has_values(pair) else []
        is_copy = any(_units(pair) @ _units(self._pairs[later]) > _SAME for later in fused)
        return is_copy and _correlation(pair) < _OWN

    def _find_sound(self, reference: Entry) -> bool:
        return _has_values(pair := self._pairs[reference]) and _correlation(pair) > _SOUND

    def _find_fused_into(self, reference: Entry) -> list[Entry]:
        """Return the sound layers just after one that are functions of it, element by element."""
        start = self._places[reference] + 1
        return [
            later
            for later in self._references[start : start + _MOST_FUSED]
            if later in self._pairs
            and later.described.shape == reference.described.shape
            and self._is_sound(later)
            and _follows(np.asarray(reference.values()), np.asarray(later.values()))
        ]


def _has_values(pair: Pair) -> bool:
    """Whether both are dense, and of one size that is enough to judge by."""
    wanted, found = pair.reference.described, pair.other.record
    if found is not None and found.nnz is not None:
        return False
    fits = pair.spec is not None or (found is not None and prod(found.shape) == prod(wanted.shape))
    return fits and wanted.nnz is None and prod(wanted.shape) >= FEW


def _units(pair: Pair) -> NDArray:
    shape = pair.reference.described.shape
    spec = pair.spec or Spec(shape, dtype=pair.other.described.dtype)
    return np.asarray(Sampler(shape, [spec])(pair.other.bytes()).units[0])


def _correlation(pair: Pair) -> float:
    return float(_units(pair) @ portrait(np.asarray(pair.reference.values())).units[0])


def _follows(earlier: NDArray, later: NDArray) -> bool:
    """Whether two tensors of one shape rise and fall together within their typical channel."""
    axis = 1 if earlier.ndim > 3 else 0
    if prod(earlier.shape[axis + 1 :]) < FEW:
        earlier, later, axis = earlier.reshape(1, -1), later.reshape(1, -1), 0
    first, second = (_centred(x[0] if axis else x) for x in (earlier, later))
    spreads = np.sqrt(np.square(first).sum(1) * np.square(second).sum(1))
    correlations = np.abs((first * second).sum(1))[spreads > 0] / spreads[spreads > 0]
    return bool(correlations.size and np.median(correlations) > _FOLLOWS)


def _centred(channels: NDArray) -> NDArray:
    rows = channels[:_CHANNELS].reshape(min(len(channels), _CHANNELS), -1)
    values = widen(rows[:, :: max(rows.shape[1] // _PER_CHANNEL, 1)]).real
    return np.asarray(values - values.mean(1, keepdims=True))
