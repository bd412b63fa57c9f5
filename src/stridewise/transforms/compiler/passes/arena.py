"""The arena: one block for all temporaries, which share space where their lifetimes allow."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from stridewise.backends.pool import ALIGNMENT

_Edges = list[int]  # where taken ranges of bytes start and stop, in turn and in order


class Arena(NamedTuple):
    """Each temporary's offset. `least` is the most bytes alive at once, which no plan can beat."""

    offsets: dict[int, int]
    nbytes: int
    least: int


def plan_arena(touched: Sequence[Iterable[int]], sizes: Mapping[int, int]) -> Arena:
    """Place the largest first, each in the lowest gap that is free for its whole life.

    `touched` lists the slots of each launch in turn, and `sizes` has the temporaries among them.
    """
    lives: dict[int, tuple[int, int]] = {}
    for moment, slots in enumerate(touched):
        for slot in slots:
            if slot in sizes:
                lives[slot] = lives.get(slot, (moment,))[0], moment

    timeline, offsets, nbytes = _Timeline(len(touched)), {}, 0
    change = [0] * (len(touched) + 1)
    for slot in sorted(lives, key=lambda slot: -sizes[slot]):
        (first, last), size = lives[slot], sizes[slot] + -sizes[slot] % ALIGNMENT
        offsets[slot] = timeline.take(first, last, size) if size else 0
        nbytes = max(nbytes, offsets[slot] + size)
        change[first] += size
        change[last + 1] -= size
    return Arena(offsets, nbytes, max(accumulate(change)))


class _Timeline:
    """The bytes taken at each moment, as a segment tree: no placement looks at all the others."""

    def __init__(self, moments: int) -> None:
        self._leaves = 1 << moments.bit_length()
        self._throughout: defaultdict[int, _Edges] = defaultdict(list)  # by node
        self._at_times: defaultdict[int, _Edges] = defaultdict(list)

    def take(self, first: int, last: int, size: int) -> int:
        """Take the lowest bytes that are free from one moment to another; return their offset."""
        low, high = self._leaves + first, self._leaves + last
        above = {end >> up for end in (low, high) for up in range(1, end.bit_length())}
        covered = []
        while low <= high:
            covered += [low] * (low % 2) + [high] * (1 - high % 2)
            low, high = (low + 1) // 2, (high - 1) // 2

        found = [*map(self._at_times.get, covered), *map(self._throughout.get, above)]
        start = _lowest_gap([edges for edges in found if edges], size)
        for node in covered:
            _add(self._throughout[node], start, start + size)
        for node in above.union(covered):
            _add(self._at_times[node], start, start + size)
        return start


def _lowest_gap(taken: Sequence[_Edges], size: int) -> int:
    start, tried = 0, None
    while start != tried:
        tried = start
        for edges in taken:
            index = bisect_right(edges, start)
            if index % 2 or (index < len(edges) and edges[index] < start + size):
                start = edges[index | 1]
    return start


def _add(edges: _Edges, start: int, stop: int) -> None:
    left, right = bisect_left(edges, start), bisect_right(edges, stop)
    edges[left:right] = [start] * (1 - left % 2) + [stop] * (1 - right % 2)
