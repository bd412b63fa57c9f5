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
        self._memory = [
            _Derivation(memory, device) if isinstance(memory, Derived) else memory
            for memory in plan.memory
        ]
        self._fixed_addresses = [
            address_of(memory.values) if isinstance(memory, Table) else 0 for memory in plan.memory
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
        in_use = []
        for memory, address in zip(self._memory, self._fixed_addresses, strict=True):
            if isinstance(memory, Temporary):
                in_use.append(self._device.allocate(memory.nbytes))
            elif isinstance(memory, _Derivation):
                in_use.append(memory.derive(buffers[memory.source], offsets[memory.source]))
            slots.append(address or in_use[-1].address)
        steps = self._steps.buffer_info()[0]
        self._device.threads.run(steps, len(self._arguments), self._pack_slots(*slots))


class _Derivation:
    """Makes derived memory, such as packed weights, or finds it kept with its source."""

    def __init__(self, derived: Derived, device: CpuDevice) -> None:
        self.source, self._nbytes, self._device = derived.source, derived.nbytes, device
        self._recipe = CpuProgram(derived.recipe, device)
        # Equal recipes share their results, whatever plans they came from. A set keeps its hash.
        self._key = frozenset(enumerate(derived.recipe.launches))

    def derive(self, source: Buffer, offset: int) -> Buffer:
        derived = source.find_derived((self._key, offset))
        if derived is None:
            version = source.version
            derived = self._device.allocate(self._nbytes)
            self._recipe.run((derived, source), (0, offset))
            if source.version == version:
                source.keep_derived((self._key, offset), derived)
        return derived
