"""A plan made ready for the CPU, where all its launches run in one native call."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stridewise.backends.buffer import Buffer, address_of
from stridewise.kernels.plan import Derived, Plan, Table, Temporary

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
        self._made_each_run = [
            (slot, _Derivation(memory, device) if isinstance(memory, Derived) else memory)
            for slot, memory in enumerate(plan.memory, plan.argument_count)
            if not isinstance(memory, Table)
        ]
        self._pack_slots = struct.Struct(f"{plan.argument_count + len(plan.memory)}Q").pack
        self._arguments = [array("q", launch.arguments) for launch in plan.launches]
        self._steps = array("q")
        for launch, arguments in zip(plan.launches, self._arguments, strict=True):
            function = device.compiler.kernel(launch.kernel, plan.target)
            self._steps.extend(
                [function, arguments.buffer_info()[0], launch.work // _WORK_PER_CHUNK]
            )

    def run(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        """Run the plan with each argument slot at a byte offset into a buffer."""
        slots = [buffer.address + offset for buffer, offset in zip(buffers, offsets, strict=True)]
        slots += self._addresses
        in_use = []
        for slot, memory in self._made_each_run:
            if isinstance(memory, Temporary):
                in_use.append(self._device.allocate(memory.nbytes))
            else:
                in_use.append(memory.derive(buffers, offsets))
            slots[slot] = in_use[-1].address
        steps = self._steps.buffer_info()[0]
        self._device.threads.run(steps, len(self._arguments), self._pack_slots(*slots))


class _Derivation:
    """Makes derived memory, such as packed weights, or finds it kept with its first source."""

    def __init__(self, derived: Derived, device: CpuDevice) -> None:
        self._sources, self._nbytes, self._device = derived.sources, derived.nbytes, device
        self._recipe = CpuProgram(derived.recipe, device)
        # Equal recipes share their results, whatever plans they came from. A set keeps its hash.
        tables = [
            memory.values.tobytes() for memory in derived.recipe.memory if isinstance(memory, Table)
        ]
        self._key = frozenset(enumerate([*derived.recipe.launches, *tables]))

    def derive(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> Buffer:
        sources, starts = [buffers[i] for i in self._sources], [offsets[i] for i in self._sources]
        key, contents = (self._key, *starts), [source.contents() for source in sources]
        derived = sources[0].find_derived(key, contents)
        if derived is None:
            derived = self._device.allocate(self._nbytes)
            self._recipe.run((derived, *sources), (0, *starts))
            sources[0].keep_derived(key, contents, derived)
        return derived
