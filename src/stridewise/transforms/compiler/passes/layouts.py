"""Layouts inside the graph: images that no caller sees stay channels-last between kernels."""

from stridewise.core.strides import dense_strides
from stridewise.transforms.compiler.composition import compose
from stridewise.transforms.compiler.graph import Graph, Role, Step, Uses

_CHANNELS_LAST = (0, 2, 3, 1)


def choose_layouts(graph: Graph) -> None:
    """Store the results of convolutions and pooling, and what follows from them, as NHWC."""
    uses, moved = Uses(graph.steps), set[int]()
    for step in graph.steps:
        old = step.out
        is_free = graph.memory[old.slot].role is Role.TEMPORARY and len(uses.writers[old.slot]) == 1
        if not (is_free and len(old.shape) == 4 and step.has_kernel and _gains(step, moved)):
            continue
        new = old.view(old.shape, dense_strides(old.shape, _CHANNELS_LAST))._replace(offset=0)
        readers = [graph.steps[position] for position in uses.readers[old.slot]]
        views = {x for reader in readers for x in reader.reads if x.slot == old.slot}
        rewritten = {x: found[0] for x in views if (found := compose(x, old, [new]))}
        if len(rewritten) == len(views):
            step.out = new
            moved.add(old.slot)
            for reader in readers:
                reader.reads = [rewritten.get(x, x) for x in reader.reads]


def _gains(step: Step, moved: set[int]) -> bool:
    follows = any(
        x.slot in moved and x.shape == step.out.shape and x.strides[1] == 1 for x in step.reads
    )
    return step.primitive.prefers_channels_last or (follows and step.primitive.works_in_place(0))
