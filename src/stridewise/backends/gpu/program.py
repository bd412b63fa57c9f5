"""A plan made ready for a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.backends.derivation import Derivation
from stridewise.core.strides import ceil_div
from stridewise.plans.launches import Launch
from stridewise.plans.plan import Check, Derived, Plan, Table, Temporary

if TYPE_CHECKING:
    from stridewise.backends.gpu.device import GpuDevice

_MOST_GROUPS = 1 << 20  # kernels stride over the rest, so the grid needs only one dimension
_CHECK_BYTES = 16


class GpuProgram:
    """Queues the launches in order. Memory may be freed at once: its next user queues later."""

    def __init__(self, plan: Plan, device: GpuDevice) -> None:
        self._device, self._plan, self._launches = device, plan, plan.launches
        self._kernels = [device.kernel(launch.kernel) for launch in plan.launches]
        self._derivations = {
            m: Derivation(m, device) for m in plan.memory if isinstance(m, Derived)
        }
        with choosing(DEFAULT_POOLS):
            self._tables = {
                id(m): self._uploaded(m.values) for m in plan.memory if isinstance(m, Table)
            }

    def run(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        """Queue the plan with each argument slot at a byte offset into a buffer."""
        slots, starts = list(buffers), [*offsets, *[0] * len(self._plan.memory)]
        checks: dict[int, Check] = {}
        for memory in self._plan.memory:
            if isinstance(memory, Temporary):
                slots.append(self._device.allocate(memory.nbytes))
            elif isinstance(memory, Table):
                slots.append(self._tables[id(memory)])
            elif isinstance(memory, Derived):
                slots.append(self._derivations[memory].derive(buffers, offsets))
            else:
                checks[len(slots)] = memory
                slots.append(self._uploaded(np.zeros(2, np.int64)))

        for launch, (kernel, taken) in zip(self._launches, self._kernels, strict=True):
            words: list[Any] = list(launch.arguments)
            for i in launch.pointers:
                words[i], words[i + 1] = slots[words[i]], words[i + 1] + starts[words[i]]
            groups = min(ceil_div(max(launch.work, 1), self._plan.target.group_size), _MOST_GROUPS)
            self._device.launch(kernel, [words[i] for i in taken], groups)
            if checks:
                self._raise_any_failure(launch, slots, checks)

    def _raise_any_failure(
        self, launch: Launch, slots: Sequence[Buffer], checks: dict[int, Check]
    ) -> None:
        for slot in checks.keys() & launch.slots:
            failed, value = self._device.download(slots[slot], 0, _CHECK_BYTES).view(np.int64)
            if failed:
                raise checks[slot].error(int(value))

    def _uploaded(self, values: Any) -> Buffer:
        buffer = self._device.allocate(values.nbytes)
        self._device.upload(buffer, 0, values.reshape(-1).view(np.uint8))
        return buffer
