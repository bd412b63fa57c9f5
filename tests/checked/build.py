"""Running plans with checked kernels, a launch at a time, in place of the CPU's own programs."""

import copy
import ctypes
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

from stridewise.backends.buffer import Buffer
from stridewise.backends.cpu import compiler
from stridewise.backends.cpu.device import CPU
from stridewise.backends.cpu.program import CpuProgram
from stridewise.backends.derivation import Derivation
from stridewise.ir.dots import BFLOAT16_PAIRS, MIXED_BYTES, PAIRS, SIGNED_BYTES
from stridewise.plans.plan import Check, Derived, Plan, Table
from stridewise.tensors.calls import forget_calls
from stridewise.transforms.compiler.executable import Executable
from tests.checked.instrument import LOCAL, WORKSPACE, CheckedKernel

# LLVM splits vectors that are wider than the host's, and we expand the dot products and the matrix
# registers that it lacks, so any schedule runs anywhere.
_FIELDS = ("vector_bytes", "vector_registers", "dots", "matrix_dots")
SCHEDULES = {
    "sse2": (16, 16, (PAIRS,), ()),
    "avx2": (32, 16, (PAIRS,), ()),
    "avx512": (64, 32, (MIXED_BYTES, PAIRS, BFLOAT16_PAIRS), ()),
    "amx": (64, 32, (MIXED_BYTES, PAIRS), (MIXED_BYTES, BFLOAT16_PAIRS)),
    "neon": (16, 32, (SIGNED_BYTES, BFLOAT16_PAIRS), ()),
}

_Report = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)
_runner_in_one_arena = Executable._native
# With a branch before each access, LLVM's usual effort takes eight times as long.
_hasty_machine = partial(compiler._machine, effort=0)


class Overrun(AssertionError):
    """A kernel was about to reach outside the memory that a pointer came from."""


@contextmanager
def checked_build(schedule=None, **changes):
    """Check the kernels of all that is planned inside, with the host's schedules or another's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CPU, "load", CheckedProgram)
        patch.setattr(Executable, "_native", _runner_with_arena_in_parts)
        if schedule:
            fields = dict(zip(_FIELDS, SCHEDULES[schedule], strict=True))
            patch.setattr(type(CPU), "target", CPU.target._replace(**fields | changes))
        forget_calls()
        try:
            yield
        finally:
            forget_calls()


class CheckedProgram:
    def __init__(self, plan):
        self._plan = plan
        kinds = [type(memory).__name__.lower() for memory in plan.memory]
        self._kinds = ["operand"] * plan.argument_count + kinds
        self._makers = [*map(_maker_of, plan.memory)]

    def run(self, buffers, offsets):
        made = [make(buffers, offsets) for make in self._makers]
        for launch in self._plan.launches:
            self._launch(launch, [*buffers, *made], [*offsets, *[0] * len(made)])
            for memory, buffer in zip(self._plan.memory, made, strict=True):
                if isinstance(memory, Check) and buffer.memory[0]:
                    raise memory.error(int(buffer.memory[1]))

    def _launch(self, launch, buffers, offsets):
        faults, slots = [], launch.slots
        report = _Report(lambda *facts: faults.append(facts))
        arguments = [*launch.arguments, ctypes.cast(report, ctypes.c_void_p).value]
        for slot in slots:
            arguments += buffers[slot].address, buffers[slot].nbytes
        alone = Plan(self._plan.target, len(buffers))
        alone.work = [launch._replace(kernel=CheckedKernel(launch.kernel), arguments=arguments)]
        with CPU.compiler.lock, pytest.MonkeyPatch.context() as patch:
            patch.setattr(compiler, "_machine", _hasty_machine)
            program = CpuProgram(alone, CPU)
        program.run(buffers, offsets)
        if faults:
            number, nbytes, offset, width, writes = faults[0]
            names = {i: f"pointer {i} ({self._kinds[slot]})" for i, slot in enumerate(slots)}
            names |= {WORKSPACE: "the workspace", LOCAL: "a local array"}
            raise Overrun(
                f"{launch.kernel.generator.__name__} would {'write' if writes else 'read'} "
                f"{width} bytes at offset {offset} of {names[number]}, which has {nbytes}."
            )


def _maker_of(memory):
    """Return a function from a run's buffers and offsets to the buffer for a plan's own memory."""
    if isinstance(memory, Derived):
        return Derivation(memory, CPU).derive
    if isinstance(memory, Check):
        return lambda *run: Buffer(np.zeros(2, np.int64))
    if isinstance(memory, Table):
        return lambda *run: Buffer(memory.values)
    return lambda *run: CPU.allocate(memory.nbytes)


def _runner_with_arena_in_parts(executable, launches):
    """Make each temporary of a compiled call a buffer of its own, at its place in the arena."""
    graph, plan, _, arena = executable._agenda
    memory, apart = [*graph.memory, *plan.memory], copy.copy(executable)
    # Negative indices reach the parts, which go after a run's other buffers.
    indices = enumerate(arena.offsets, -len(arena.offsets))
    apart._places = executable._places | {slot: (index, 0) for index, slot in indices}
    runner = _runner_in_one_arena(apart, launches)

    def run(buffers, offsets):
        parts = []
        for slot in arena.offsets:
            index, start = executable._places[slot]
            parts.append(Buffer(buffers[index].memory[start : start + memory[slot].nbytes]))
        runner([*buffers, *parts], [*offsets, *[0] * len(parts)])

    return run if executable._device is CPU else _runner_in_one_arena(executable, launches)
