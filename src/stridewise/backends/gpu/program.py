"""A plan made ready for a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.backends.derivation import Derivations, copy_on
from stridewise.core.dtypes import NDArray
from stridewise.core.strides import ceil_div
from stridewise.plans.launches import Launch
from stridewise.plans.plan import Check, Derived, Plan, Table, Temporary

if TYPE_CHECKING:
    from stridewise.backends.gpu.device import GpuDevice

_MOST_GROUPS = 1 << 20  # kernels stride over the rest, so the grid needs only one dimension
_CHECK_BYTES = 16

# Queues some steps, given each slot's buffer, or a number's bits, and each slot's byte offset.
Submit: TypeAlias = Callable[[Sequence[Any], Sequence[int]], None]


class Step(NamedTuple):
    """A launch whose kernel is built. The pairs are of a position in `words`, and a slot."""

    kernel: Any
    groups: int
    words: list[int]
    slots: list[tuple[int, int]]  # words that are the slot itself
    offsets: list[tuple[int, int]]  # words to which the slot's offset is added

    def arguments(self, slots: Sequence[Any], starts: Sequence[int]) -> list[Any]:
        """Return the kernel's arguments for one run."""
        words: list[Any] = self.words.copy()
        for position, slot in self.slots:
            words[position] = slots[slot]
        for position, slot in self.offsets:
            words[position] += starts[slot]
        return words


class GpuProgram:
    """Queues the launches in order. Memory may be freed at once: its next user queues later.

    A run's slots are the plan's, and then the bits of each of its numbers.
    """

    def __init__(self, plan: Plan, device: GpuDevice) -> None:
        self._device, self._plan = device, plan
        memory = dict(enumerate(plan.memory, plan.argument_count))
        self._temporaries = {s: m.nbytes for s, m in memory.items() if isinstance(m, Temporary)}
        self._checks = {slot: m for slot, m in memory.items() if isinstance(m, Check)}
        self._derived = {slot: m for slot, m in memory.items() if isinstance(m, Derived)}
        self._derivations = Derivations([*self._derived.values()], device)
        self._tables = [
            self._uploaded(m.values) if isinstance(m, Table) else None for m in plan.memory
        ]
        self._clean_checks: list[dict[int, Buffer]] = []

        first_number = plan.argument_count + len(plan.memory)
        self._bits = {slot: place for place, slot in enumerate(plan.numbers, first_number)}
        steps = [self._step(launch) for launch in plan.launches]
        addressed = {slot for step in steps for _, slot in step.slots}
        addressed.update(slot for derived in self._derived.values() for slot in derived.sources)
        self._numbers_in_memory = addressed & plan.numbers.keys()

        # Nothing may run after a check that fails, so the host looks before it queues more.
        self._stretches: list[tuple[Submit, set[int]]] = []
        first = 0
        for end, launch in enumerate(plan.launches, 1):
            checks = self._checks.keys() & launch.slots
            if checks or end == len(steps):
                self._stretches.append((device.prepare(steps[first:end], plan.recurs), checks))
                first = end

    def _step(self, launch: Launch) -> Step:
        by_value = [rank for rank, slot in enumerate(launch.slots) if slot in self._bits]
        kernel, taken = self._device.kernel(launch.kernel, self._plan.target, tuple(by_value))
        words = [*launch.arguments, *(self._bits[launch.slots[rank]] for rank in by_value)]
        pointers = {*launch.pointers}
        slots = {*pointers, *range(len(launch.arguments), len(words))}
        return Step(
            kernel,
            min(ceil_div(max(launch.work, 1), self._plan.target.group_size), _MOST_GROUPS),
            [words[i] for i in taken],
            [(position, words[i]) for position, i in enumerate(taken) if i in slots],
            [(position, words[i - 1]) for position, i in enumerate(taken) if i - 1 in pointers],
        )

    def run(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        """Queue the plan with each argument slot at a byte offset into a buffer."""
        slots: list[Any] = [*buffers, *self._tables]
        starts = [*offsets, *[0] * (len(self._tables) + len(self._bits))]
        for slot, nbytes in self._plan.numbers.items():
            number = np.ndarray(nbytes, np.uint8, buffers[slot].memory, offsets[slot])
            slots.append(int.from_bytes(number.data, "little", signed=True))
            if slot in self._numbers_in_memory:
                slots[slot] = copy_on(self._device, buffers[slot], offsets[slot], nbytes)
                starts[slot] = 0
        for slot, nbytes in self._temporaries.items():
            slots[slot] = self._device.allocate(nbytes)
        if self._derived:
            found = self._derivations.derive(slots, starts)
            for slot, buffer in zip(self._derived, found, strict=True):
                slots[slot] = buffer
        if self._checks:
            self._run_checked(slots, starts)
        else:
            for submit, _ in self._stretches:
                submit(slots, starts)

    def _run_checked(self, slots: list[Any], starts: Sequence[int]) -> None:
        """Checks that have passed are still zero, and serve the next run."""
        try:
            clean = self._clean_checks.pop()
        except IndexError:
            zeros = np.zeros(_CHECK_BYTES, np.uint8)
            clean = {slot: self._uploaded(zeros) for slot in self._checks}
        for slot, buffer in clean.items():
            slots[slot] = buffer
        for submit, checks in self._stretches:
            submit(slots, starts)
            for slot in checks:
                failed, value = self._device.download(slots[slot], 0, _CHECK_BYTES).view(np.int64)
                if failed:
                    raise self._checks[slot].error(int(value))
        self._clean_checks = [clean]

    def _uploaded(self, values: NDArray) -> Buffer:
        with choosing(DEFAULT_POOLS):  # it is kept, and no tensor that the user made
            buffer = self._device.allocate(values.nbytes)
        self._device.upload(buffer, 0, values.reshape(-1).view(np.uint8))
        return buffer
