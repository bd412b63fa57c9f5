"""Writes into values: overwriting a whole temporary gives a new one, so most are written once.

What stays an effect, in its place in the order, is a write to part of a tensor or to an argument.
"""

from dataclasses import replace

from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import uint8
from stridewise.core.layout import row_major
from stridewise.tensors.form import dense_form
from stridewise.tensors.primitives.copies import Copy
from stridewise.tensors.primitives.gathering import Scatter
from stridewise.transforms.compiler.graph import Graph, Memory, Role, Step


def writes_into_values(graph: Graph) -> None:
    """Rename overwritten memory, and give a written or returned constant a copy of its own."""
    current = list(range(len(graph.memory)))
    written: set[int] = set()
    steps: list[Step] = []

    def renew(slot: int, keeps_contents: bool) -> None:
        old, nbytes = current[slot], graph.memory[slot].nbytes
        current[slot] = graph.add(Memory(Role.TEMPORARY, nbytes))
        if keeps_contents and nbytes:
            form = dense_form(CPU, uint8, (nbytes,), row_major(1))
            steps.append(
                Step(Copy(form), form.operand(current[slot]), [form.operand(old)], [form, form])
            )

    for step in graph.steps:
        for x in step.reads[: step.primitive.overwrites]:
            if graph.memory[current[x.slot]].role is Role.CONSTANT:
                renew(x.slot, keeps_contents=True)
        reads = [x._replace(slot=current[x.slot]) for x in step.reads]
        slot = step.out.slot
        role, nbytes, _ = graph.memory[current[slot]]
        is_partial = isinstance(step.primitive, Scatter) and step.reads[0] == step.out
        is_partial |= step.primitive.overwrites > 0
        whole = step.out.size * step.out.dtype.itemsize == nbytes and not is_partial
        if role is Role.CONSTANT or (role is Role.TEMPORARY and whole and slot in written):
            renew(slot, keeps_contents=not whole)
        written.update(x.slot for x in step.writes)
        steps.append(replace(step, out=step.out._replace(slot=current[slot]), reads=reads))

    for slot in graph.results:
        if graph.memory[current[slot]].role is Role.CONSTANT:
            renew(slot, keeps_contents=True)
        graph.memory[current[slot]] = Memory(Role.RESULT, graph.memory[slot].nbytes)
    graph.steps, graph.results = steps, [current[slot] for slot in graph.results]
