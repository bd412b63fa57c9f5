"""Common code: a step that repeats an earlier one, on memory that has not changed since."""

from collections import Counter
from collections.abc import Hashable

from stridewise.transforms.compiler.graph import Graph, Role, Uses

_SCALAR_BYTES = 16


def share_common_code(graph: Graph) -> None:
    """Point the readers of each repeat, and of each repeated number, at the first."""
    uses, first = Uses(graph.steps), dict[Hashable, int]()
    renamed = {
        slot: first.setdefault(memory.constant.memory.tobytes(), slot)
        for slot, memory in enumerate(graph.memory)
        if memory.constant is not None and memory.nbytes <= _SCALAR_BYTES
    }
    writes_so_far: Counter[int] = Counter()
    kept = []
    for step in graph.steps:
        step.reads = [x._replace(slot=renamed.get(x.slot, x.slot)) for x in step.reads]
        slot = step.out.slot
        if graph.memory[slot].role is Role.TEMPORARY and len(uses.writers[slot]) == 1:
            inputs = tuple((x, writes_so_far[x.slot]) for x in step.reads)
            renamed[slot] = first.setdefault(
                (step.primitive, inputs, step.out._replace(slot=0)), slot
            )
            if renamed[slot] != slot:
                continue
        writes_so_far.update(x.slot for x in step.writes)
        kept.append(step)
    graph.steps = kept
