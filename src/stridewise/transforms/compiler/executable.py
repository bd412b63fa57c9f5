"""Replay. The launches between two steps for NumPy, often all of them, are one native call."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.backends.cpu.program import CpuProgram
from stridewise.backends.derivation import copy_on
from stridewise.backends.device import Device, Program
from stridewise.core.casting import silence
from stridewise.plans.launches import Launch
from stridewise.plans.plan import Derived, Plan
from stridewise.transforms.compiler.graph import Role, Step
from stridewise.transforms.compiler.pipeline import Agenda

Runner = Callable[[Sequence[Buffer], Sequence[int]], None]

_STAND_IN = Buffer(np.empty(0, np.uint8))  # for memory that each run brings


class _Native:
    """A program, and which of a run's buffers it takes."""

    def __init__(self, program: Program, indices: list[int]) -> None:
        self.program, self.indices = program, indices

    def __call__(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        self.program.run([buffers[i] for i in self.indices], [offsets[i] for i in self.indices])

    def bound(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], varying: Collection[int]
    ) -> Runner:
        program, indices = self.program, self.indices
        if not isinstance(program, CpuProgram):
            return self
        slots = {slot: index for slot, index in enumerate(indices) if index in varying}
        binding = program.bind([buffers[i] for i in indices], [offsets[i] for i in indices], slots)
        return partial(program.run, binding=binding) if binding else self


class Executable:
    """An agenda with its kernels loaded.

    A run lists its buffers as the arguments, the results, the arena, and then the constants.
    On a GPU, `numbers` has the arguments that stay on the host, each with its bytes.
    """

    def __init__(self, agenda: Agenda, device: Device, numbers: Mapping[int, int]) -> None:
        graph, self._agenda, self._device, self._numbers = agenda.graph, agenda, device, numbers
        arguments = [slot for slot, m in enumerate(graph.memory) if m.role is Role.ARGUMENT]
        touched = {slot for task in agenda.tasks for slot in self._with_sources(task.slots)}
        constants = {
            s: m.constant for s, m in enumerate(graph.memory) if m.constant and s in touched
        }
        self._result_sizes = [graph.memory[slot].nbytes for slot in graph.results]
        self._constants = [
            copy_on(device, c, 0, c.nbytes) if device.is_gpu else c for c in constants.values()
        ]
        self._idle_arenas: list[Buffer] = []

        # For each slot, which of a run's buffers holds it, and how far in.
        arena = len(arguments) + len(graph.results)
        self._places = {slot: (i, 0) for i, slot in enumerate([*arguments, *graph.results])}
        self._places |= {slot: (arena, offset) for slot, offset in agenda.arena.offsets.items()}
        self._places |= {slot: (i, 0) for i, slot in enumerate(constants, arena + 1)}
        self._own_offsets = [0] * (len(graph.results) + 1 + len(constants))

        self._runners: list[Runner] = []
        for _, group in itertools.groupby((task.work for task in agenda.tasks), type):
            works = list(group)
            if launches := [work for work in works if isinstance(work, Launch)]:
                self._runners.append(self._native(launches))
            self._runners += [self._in_numpy(work) for work in works if isinstance(work, Step)]

    def bind(
        self, arguments: Sequence[Buffer], offsets: Sequence[int], varying: Collection[int]
    ) -> list[Runner]:
        """Return quicker runners, for runs that differ only in the arguments at `varying`."""
        own = range(len(arguments), len(arguments) + len(self._result_sizes) + 1)
        buffers = [*arguments, *[_STAND_IN] * len(own), *self._constants]
        offsets, varying = [*offsets, *self._own_offsets], {*varying, *own}
        return [
            x.bound(buffers, offsets, varying) if isinstance(x, _Native) else x
            for x in self._runners
        ]

    def run(
        self, arguments: Sequence[Buffer], offsets: Sequence[int], runners: Sequence[Runner] = ()
    ) -> list[Buffer]:
        """Run on the arguments' memory, and return the results'. Threads may do so at once."""
        results = [*map(self._device.allocate, self._result_sizes)]
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            with choosing(DEFAULT_POOLS):  # it is kept, and no tensor that the user made
                arena = self._device.allocate(self._agenda.arena.nbytes)
        buffers = [*arguments, *results, arena, *self._constants]
        offsets = [*offsets, *self._own_offsets]
        for runner in runners or self._runners:
            runner(buffers, offsets)
        self._idle_arenas = [arena]
        return results

    def _with_sources(self, slots: Sequence[int]) -> list[int]:
        """Return the slots, and those from which any of them is derived."""
        plan, found = self._agenda.plan, list(slots)
        for slot in slots:
            memory = (
                plan.memory[slot - plan.argument_count] if slot >= plan.argument_count else None
            )
            found += memory.sources if isinstance(memory, Derived) else ()
        return found

    def _native(self, launches: Sequence[Launch]) -> Runner:
        """Return a runner for a plan of these launches that has only the slots they touch."""
        whole, places = self._agenda.plan, self._places
        touched = dict.fromkeys(self._with_sources([slot for x in launches for slot in x.slots]))
        indices = list(dict.fromkeys(places[slot][0] for slot in touched if slot in places))
        numbers = {index: number for number, index in enumerate(indices)}
        moved = {
            slot: (numbers[places[slot][0]], places[slot][1]) for slot in touched if slot in places
        }

        plan = Plan(whole.target, len(indices))
        plan.recurs = True
        plan.numbers = {numbers[i]: size for i, size in self._numbers.items() if i in numbers}
        for slot in [slot for slot in touched if slot not in places]:
            memory = whole.memory[slot - whole.argument_count]
            if isinstance(memory, Derived):
                memory = memory._replace(
                    sources=tuple(moved[source][0] for source in memory.sources)
                )
            moved[slot] = len(indices) + len(plan.memory), 0
            plan.memory.append(memory)
        plan.work = [launch.moved(moved) for launch in launches]
        return _Native(self._device.load(plan), indices)

    def _in_numpy(self, step: Step) -> Runner:
        function = step.primitive.numpy_function(*step.forms)
        operands = [(x, *self._places[x.slot]) for x in (step.out, *step.reads)]

        def run(buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
            out, *inputs = (
                np.ndarray(
                    x.shape,
                    x.dtype,
                    buffers[index].memory if x.size else None,
                    offsets[index] + within + x.offset if x.size else 0,
                    [stride * x.dtype.itemsize * (x.size > 0) for stride in x.strides],
                )
                for x, index, within in operands
            )
            silence.copy().run(function, *inputs, out=out)

        return run
