"""A plan made ready for the CPU, where all its launches run in one native call."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stridewise.backends.buffer import Buffer, address_of
from stridewise.backends.cpu import entry
from stridewise.backends.cpu.threads import caller
from stridewise.backends.derivation import Derivations
from stridewise.backends.pool import ALIGNMENT
from stridewise.core.dtypes import NDArray
from stridewise.plans.plan import Check, Derived, Plan, Temporary

if TYPE_CHECKING:
    from stridewise.backends.cpu.device import CpuDevice

# Handing out less work than this, some microseconds of it, costs more than it saves.
_WORK_PER_CHUNK = 1 << 14


class Binding(NamedTuple):
    """The address in each of a program's slots, but for those that a run fills."""

    addresses: array[int]
    varying: Mapping[int, int]
    derived: list[Buffer]  # to keep those addresses valid


class CpuProgram:
    """The steps of a plan as the scheduler reads them. Threads may run one program at once."""

    def __init__(self, plan: Plan, device: CpuDevice) -> None:
        self._device = device
        self._plan = plan  # keeps the tables alive
        self._temporaries: dict[int, int] = {}  # these four are by slot
        self._derived: dict[int, Derived] = {}
        self._checks: dict[int, Check] = {}
        self._tables: dict[int, int] = {}
        for slot, part in enumerate(plan.memory, plan.argument_count):
            if isinstance(part, Temporary):
                self._temporaries[slot] = part.nbytes
            elif isinstance(part, Derived):
                self._derived[slot] = part
            elif isinstance(part, Check):
                self._checks[slot] = part
            else:
                self._tables[slot] = address_of(part.values)
        self.derivations = Derivations([*self._derived.values()], device) if self._derived else None
        # The arguments that are read only through what is derived from them. They may be `Stowed`.
        self.unread = {slot for derived in self._derived.values() for slot in derived.sources}
        if self.unread:
            self.unread.difference_update(*(launch.slots for launch in plan.launches))
        # Whether it takes more than a header and its arguments to run it.
        self.needs_memory = len(self._tables) < len(plan.memory)

        self._steps = array("q")
        self._words = []  # to which the steps point
        for launch in plan.launches:
            words = array("q", launch.arguments)
            checks = array("q", self._checks.keys() & launch.slots if self._checks else ())
            self._words.append((words, checks))
            function = device.compiler.kernel(launch.kernel, plan.target)
            chunks = launch.work // _WORK_PER_CHUNK, launch.cheap_chunks
            self._steps.extend([function, words.buffer_info()[0], *chunks, *checks.buffer_info()])
        self.header = self._make_header()

    def _make_header(self) -> NDArray | None:
        """Return what `ThreadPool.enter` needs, if the temporaries fit in a caller's scratch.

        Its arrays are then the plan's arguments, and after them the derived memory.
        """
        arguments, count = self._plan.argument_count, self._slot_count
        header = np.empty(entry.PLACES + 2 * count, np.int64)
        places = [(0, 0)] * count
        for position, slot in enumerate((*range(arguments), *self._derived), entry.FIRST_OPERAND):
            places[slot] = position, 0
        for slot, address in self._tables.items():
            places[slot] = entry.HEADER, address - address_of(header)
        used = 0
        for slot in self._checks:
            places[slot] = entry.WORKSPACE, entry.SCRATCH_START + used
            used += entry.CHECK_BYTES
        for slot, nbytes in self._temporaries.items():
            used += -used % ALIGNMENT
            places[slot] = entry.WORKSPACE, entry.SCRATCH_START + used
            used += nbytes
        if used > entry.SCRATCH_BYTES or count > entry.MOST_SLOTS:
            return None
        counts = len(self._words), count, len(self._checks)
        header[:] = self._steps.buffer_info()[0], *counts, *chain.from_iterable(places)
        return header

    @property
    def _slot_count(self) -> int:
        return self._plan.argument_count + len(self._plan.memory)

    def raise_failure(self) -> None:
        """Raise the error of the check that failed when this thread last entered the program."""
        outcomes = np.ndarray((len(self._checks), 2), np.int64, caller.memory, entry.SCRATCH_START)
        self._raise_failures(outcomes.tolist())

    def _raise_failures(self, outcomes: Iterable[Sequence[int]]) -> None:
        for check, (failed, value) in zip(self._checks.values(), outcomes, strict=True):
            if failed:
                raise check.error(value)

    def bind(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], varying: Mapping[int, int]
    ) -> Binding | None:
        """Return what spares later runs all slots but the `varying`, if nothing else can change.

        Those runs get other lists, in which `varying` gives each slot's index. The binding holds
        for as long as a `Memo` about the other buffers does.
        """
        sources = {slot for derived in self._derived.values() for slot in derived.sources}
        if any(slot in varying or buffers[slot].contents() is None for slot in sources):
            return None
        return self._bind(buffers, offsets, varying)

    def _bind(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], varying: Mapping[int, int]
    ) -> Binding:
        slots = [
            0 if slot in self.unread else buffer.address + offsets[slot]
            for slot, buffer in enumerate(buffers)
        ]
        slots += [0] * len(self._plan.memory)
        derived = self.derivations.derive(buffers, offsets) if self.derivations else []
        for slot, buffer in zip(self._derived, derived, strict=True):
            slots[slot] = buffer.address
        for slot, address in self._tables.items():
            slots[slot] = address
        return Binding(array("Q", slots), varying, derived)

    def run(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], binding: Binding | None = None
    ) -> None:
        """Run the plan with each argument slot at a byte offset into a buffer."""
        binding = binding or self._bind(buffers, offsets, {})
        slots = binding.addresses[:]
        for slot, index in binding.varying.items():
            slots[slot] = buffers[index].address + offsets[index]
        temporaries = []
        for slot, nbytes in self._temporaries.items():
            temporaries.append(self._device.allocate(nbytes))
            slots[slot] = temporaries[-1].address
        outcomes = []
        for slot in self._checks:
            outcomes.append(array("q", (0, 0)))
            slots[slot] = outcomes[-1].buffer_info()[0]
        # At exit Python frees a daemon thread's own data while it runs, but not its frames'.
        steps, workspace = self._steps.buffer_info()[0], caller.memory
        self._device.threads.run(steps, len(self._words), slots.tobytes(), address_of(workspace))
        if outcomes:
            self._raise_failures(outcomes)
