"""Derived memory, such as packed weights, on any device."""

import weakref
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.backends.device import Device
from stridewise.backends.stowing import Stowed
from stridewise.plans.plan import Derived


def copy_on(device: Device, buffer: Buffer, start: int, nbytes: int) -> Buffer:
    """Return some of the host's bytes on a GPU, from the last upload if they have not changed."""
    key, contents = (device, start, nbytes), [buffer.contents()]
    copy = buffer.find_derived(key, contents)
    if copy is None:
        with choosing(DEFAULT_POOLS):
            copy = device.allocate(nbytes)
        if nbytes:
            device.upload(copy, 0, np.ndarray(nbytes, np.uint8, buffer.memory, start))
        buffer.keep_derived(key, contents, copy)
    return copy


@lru_cache(maxsize=1024)
def _first_equal(key: Hashable) -> Hashable:
    """Keys that are the same object compare at a glance."""
    return key


class Derivation:
    """Makes derived memory, or finds it kept with its first source."""

    def __init__(self, derived: Derived, device: Device) -> None:
        self._sources, self._nbytes, self._device = derived.sources, derived.nbytes, device
        self._recipe, self._copies = device.load(derived.recipe), derived.copies
        # Equal recipes share their results, whatever plans they came from. A set keeps its hash.
        self._key = _first_equal(frozenset(enumerate(derived.key())))

    def derive(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> Buffer:
        """Return it for a run's arguments."""
        sources, starts = [buffers[i] for i in self._sources], [offsets[i] for i in self._sources]
        key, contents = (self._key, *starts), [source.contents() for source in sources]
        derived = sources[0].find_derived(key, contents)
        if derived is None:
            with choosing(DEFAULT_POOLS):  # it is kept, and no tensor that the user made
                derived = self._device.allocate(self._nbytes)
            read = [x.borrowed() if isinstance(x, Stowed) else x for x in sources]
            self._recipe.run((derived, *read), (0, *starts))
            sources[0].keep_derived(key, contents, derived)
            if isinstance(sources[0], Stowed):
                sources[0].stow_in(derived, self._copies, starts[0])
        return derived


class Derivations:
    """All of a program's, with one check that spares looking each up while nothing has changed."""

    def __init__(self, memory: Sequence[Derived], device: Device) -> None:
        self._each = [Derivation(derived, device) for derived in memory]
        self._sources = sorted({slot for derived in memory for slot in derived.sources})
        # What the sources were, and the results. The sources own those, and may drop them.
        self._last: tuple[list[object], list[weakref.ref[Buffer]]] = ([], [])

    def derive(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> list[Buffer]:
        """Return them for a run's arguments."""
        state = [buffers[i].contents() for i in self._sources] + [offsets[i] for i in self._sources]
        last_state, references = self._last
        if state == last_state and None not in state:
            found = [buffer for reference in references if (buffer := reference())]
            if len(found) == len(references):
                return found
        found = [derivation.derive(buffers, offsets) for derivation in self._each]
        self._last = state, [*map(weakref.ref, found)]
        return found
