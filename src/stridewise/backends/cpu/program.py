"""A plan made ready for the CPU, where all its launches run in one native call."""

from __future__ import annotations

import itertools
import struct
from array import array
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from stridewise.backends.buffer import Buffer, address_of
from stridewise.backends.cpu import entry
from stridewise.backends.cpu.threads import caller
from stridewise.backends.derivation import Derivations
from stridewise.backends.pool import ALIGNMENT
from stridewise.core.dtypes import NDArray
from stridewise.plans.plan import Check, Derived, Plan, Table, Temporary

if TYPE_CHECKING:
    from stridewise.backends.cpu.device import CpuDevice

# Handing out less work than this, some microseconds of it, costs more than it saves.
_WORK_PER_CHUNK = 1 << 14


class CpuProgram:
    """The steps of a plan as the scheduler reads them. Threads may run one program at once."""

    def __init__(self, plan: Plan, device: CpuDevice) -> None:
        self._device = device
        self._plan = plan  # keeps the tables alive
        self._addresses = [address_of(m.values) if isinstance(m, Table) else 0 for m in plan.memory]
        numbered = list(enumerate(plan.memory, plan.argument_count))
        temporaries = {slot: m.nbytes for slot, m in numbered if isinstance(m, Temporary)}
        derived = {slot: m for slot, m in numbered if isinstance(m, Derived)}
        self._made_slots, self._temporary_bytes = [*temporaries, *derived], [*temporaries.values()]
        self.derivations = Derivations([*derived.values()], device) if derived else None
        self._pack_slots = struct.Struct(f"{plan.argument_count + len(plan.memory)}Q").pack
        self._arguments = [array("q", launch.arguments) for launch in plan.launches]
        self._checks = {slot: m for slot, m in numbered if isinstance(m, Check)}
        self._checked = [array("q", self._checks.keys() & x.slots) for x in plan.launches]
        self._steps = array("q")
        for launch, words, checks in zip(
            plan.launches, self._arguments, self._checked, strict=True
        ):
            function = device.compiler.kernel(launch.kernel, plan.target)
            chunks = launch.work // _WORK_PER_CHUNK
            self._steps.extend([function, words.buffer_info()[0], chunks, *checks.buffer_info()])
        self.header = self._make_header()
        # Whether it takes more than a header and its arguments to run it.
        self.needs_memory = self.header is None or bool(self._made_slots or self._checks)

    def _make_header(self) -> NDArray | None:
        """Return what `ThreadPool.enter` needs, if the temporaries fit in a caller's scratch.

        Its arrays are then the plan's arguments, the derived memory, and the words of the checks.
        """
        count, memory = self._plan.argument_count, self._plan.memory
        header = np.empty(entry.PLACES + 2 * (count + len(memory)), np.int64)
        positions, used = itertools.count(entry.FIRST_OPERAND), 0
        last = entry.FIRST_OPERAND + count + sum(isinstance(part, Derived) for part in memory)
        outcomes = itertools.count(step=16)  # bytes
        words = [self._steps.buffer_info()[0], len(self._arguments), count + len(memory)]
        for _ in range(count):
            words += next(positions), 0
        for part, address in zip(memory, self._addresses, strict=True):
            if isinstance(part, Temporary):
                words += entry.WORKSPACE, entry.SCRATCH_START + used
                used += part.nbytes + -part.nbytes % ALIGNMENT
            elif isinstance(part, Derived):
                words += next(positions), 0
            elif isinstance(part, Check):
                words += last, next(outcomes)
            else:
                words += entry.HEADER, address - address_of(header)
        if used > entry.SCRATCH_BYTES or count + len(memory) > entry.MOST_SLOTS:
            return None
        header[:] = words
        return header

    def enter(self, *arrays: NDArray) -> None:
        """Run it by its header."""
        if not self._checks:
            self._device.threads.enter(self.header, caller.memory, *arrays)
            return
        outcomes = np.zeros((len(self._checks), 2), np.int64)
        self._device.threads.enter(self.header, caller.memory, *arrays, outcomes)
        if outcomes.tobytes().strip(b"\0"):  # the quickest way to see that any is set
            self._raise_failures(outcomes.tolist())

    def _raise_failures(self, outcomes: Iterable[Sequence[int]]) -> None:
        for check, (failed, value) in zip(self._checks.values(), outcomes, strict=True):
            if failed:
                raise check.error(value)

    def run(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        """Run the plan with each argument slot at a byte offset into a buffer."""
        slots = [buffer.address + offset for buffer, offset in zip(buffers, offsets, strict=True)]
        slots += self._addresses
        made = [*map(self._device.allocate, self._temporary_bytes)]
        if self.derivations:
            made += self.derivations.derive(buffers, offsets)
        for slot, buffer in zip(self._made_slots, made, strict=True):
            slots[slot] = buffer.address
        outcomes = {slot: array("q", (0, 0)) for slot in self._checks}
        for slot, words in outcomes.items():
            slots[slot] = words.buffer_info()[0]
        # At exit Python frees a daemon thread's own data while it runs, but not its frames'.
        steps, workspace = self._steps.buffer_info()[0], caller.memory
        self._device.threads.run(
            steps, len(self._arguments), self._pack_slots(*slots), address_of(workspace)
        )
        self._raise_failures(outcomes.values())
