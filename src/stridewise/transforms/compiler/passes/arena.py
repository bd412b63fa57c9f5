"""The arena: one block for all temporaries, which share space where their lifetimes allow."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stridewise.backends.pool import ALIGNMENT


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
    slots = sorted(lives, key=lambda slot: -sizes[slot])
    first, last = np.array([lives[slot] for slot in slots], np.int64).reshape(-1, 2).T
    size = np.array([sizes[slot] + -sizes[slot] % ALIGNMENT for slot in slots], np.int64)
    start = np.zeros_like(size)
    for i in range(len(slots)):
        neighbours = np.flatnonzero((first[:i] <= last[i]) & (first[i] <= last[:i]))
        neighbours = neighbours[np.argsort(start[neighbours])]
        floors = np.maximum.accumulate(np.append(0, start[neighbours] + size[neighbours]))
        fits = np.append(start[neighbours] - floors[:-1] >= size[i], True)
        start[i] = floors[fits.argmax()]

    change = np.zeros(len(touched) + 1, np.int64)
    np.add.at(change, first, size)
    np.add.at(change, last + 1, -size)
    offsets = dict(zip(slots, start.tolist(), strict=True))
    return Arena(offsets, int((start + size).max(initial=0)), int(change.cumsum().max()))
