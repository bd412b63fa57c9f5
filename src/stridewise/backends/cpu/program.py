"""A plan made ready for the CPU, where all its launches run in one native call."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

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
        # Whether it takes more than a header and its arguments to run it.
        self.needs_memory = len(self._tables) < len(plan.memory)

        self._steps = array("q")
        self._words = []  # to which the steps point
        for launch in plan.launches:
            words = array("q", launch.arguments)
            checks = array("q", self._checks.keys() & launch.slots if self._checks else ())
            self._words.append((words, checks))
            function = device.compiler.kernel(launch.kernel, plan.target)
            chunks = launch.work // _WORK_PER_CHUNK
            self._steps.extend([function, words.buffer_info()[0], chunks, *checks.buffer_info()])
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

    def run(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        """Run the plan with each argument slot at a byte offset into a buffer."""
        slots = [buffer.address + offset for buffer, offset in zip(buffers, offsets, strict=True)]
        slots += [0] * len(self._plan.memory)
        made = [*map(self._device.allocate, self._temporaries.values())]
        if self.derivations:
            made += self.derivations.derive(buffers, offsets)
        for slot, buffer in zip((*self._temporaries, *self._derived), made, strict=True):
            slots[slot] = buffer.address
        for slot, address in self._tables.items():
            slots[slot] = address
        outcomes = {slot: array("q", (0, 0)) for slot in self._checks}
        for slot, words in outcomes.items():
            slots[slot] = words.buffer_info()[0]
        # At exit Python frees a daemon thread's own data while it runs, but not its frames'.
        steps, workspace = self._steps.buffer_info()[0], caller.memory
        packed = array("Q", slots).tobytes()
        self._device.threads.run(steps, len(self._words), packed, address_of(workspace))
        self._raise_failures(outcomes.values())
