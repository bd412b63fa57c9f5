"""Dead code: steps whose results reach neither the caller nor an argument's memory."""

from stridewise.transforms.compiler.graph import Graph, Role


def remove_dead_code(graph: Graph) -> None:
    """Drop those steps."""
    live = {slot for slot, memory in enumerate(graph.memory) if memory.role is not Role.TEMPORARY}
    kept = []
    for step in reversed(graph.steps):
        if any(x.slot in live for x in step.writes):
            live.update(x.slot for x in step.reads)
            kept.append(step)
    graph.steps = kept[::-1]
