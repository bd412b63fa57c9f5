"""Derived memory, such as packed weights, on any device."""

from collections.abc import Sequence

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.backends.device import Device
from stridewise.kernels.plan import Derived, Table


class Derivation:
    """Makes derived memory, or finds it kept with its first source."""

    def __init__(self, derived: Derived, device: Device) -> None:
        self._sources, self._nbytes, self._device = derived.sources, derived.nbytes, device
        self._recipe = device.load(derived.recipe)
        # Equal recipes share their results, whatever plans they came from. A set keeps its hash.
        tables = [
            memory.values.tobytes() for memory in derived.recipe.memory if isinstance(memory, Table)
        ]
        self._key = frozenset(enumerate([*derived.recipe.launches, *tables]))

    def derive(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> Buffer:
        """Return it for a run's arguments."""
        sources, starts = [buffers[i] for i in self._sources], [offsets[i] for i in self._sources]
        key, contents = (self._key, *starts), [source.contents() for source in sources]
        derived = sources[0].find_derived(key, contents)
        if derived is None:
            with choosing(DEFAULT_POOLS):  # it is kept, and no tensor that the user made
                derived = self._device.allocate(self._nbytes)
            self._recipe.run((derived, *sources), (0, *starts))
            sources[0].keep_derived(key, contents, derived)
        return derived
