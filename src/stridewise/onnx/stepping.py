"""Running a model's nodes one at a time, as they are written, to see or to time each."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from stridewise.onnx.evaluation import MOST_FOLDED, Evaluation, Placement, known_copy
from stridewise.onnx.graph import Graph, Node
from stridewise.onnx.model import Model
from stridewise.onnx.program import Program
from stridewise.onnx.registry import Value


def each_value(model: Model, inputs: Mapping[str, Any]) -> Iterator[tuple[str, Value]]:
    """Yield what `run` returns for "all", holding each value only until its last use."""
    stepper, seen = Stepper(model, inputs), set()
    for node in stepper.nodes:
        stepper.step(node)
        for name in filter(None, node.outputs):
            seen.add(name)
            yield name, stepper[name]
    yield from ((name, stepper[name]) for name in model.outputs if name not in seen)


class Stepper:
    """One run of a model, whose `nodes` are to be given to `step` in order."""

    def __init__(self, model: Model, inputs: Mapping[str, Any]) -> None:
        graph, placement = model._network.graph, model._placement
        known = {name: x for name, x in graph.constants.items() if x.size <= MOST_FOLDED}
        values = model._network.interface.accept(inputs, placement) | model._weights.state
        values |= {
            name: placement.of(x) for name, x in graph.constants.items() if name not in known
        }
        program_of = cache(lambda body: Program(body, body.outputs))
        self.nodes = graph.nodes
        self._evaluation = Evaluation(values, known, placement, partial(run_body, program_of))
        self._last_use = {name: x for x in graph.nodes for name in (*x.outputs, *x.reads)}
        self._kept, self._spent = set(graph.outputs), list[str]()

    def __getitem__(self, name: str) -> Value:
        """Return an output of the latest node, or of the graph."""
        return self._evaluation[name]

    def step(self, node: Node) -> None:
        """Find a node's outputs."""
        values, known = self._evaluation.values, self._evaluation.known
        for name in self._spent:
            values.pop(name, None)
        for name in node.needs:
            if name not in known:
                size: Any = values[name]
                known[name] = known_copy(size)
        self._evaluation.step(node)
        used = {*node.outputs, *node.reads} - self._kept
        self._spent = [name for name in used if self._last_use[name] is node]


def run_body(
    program_of: Any,
    body: Graph,
    captured: Mapping[str, Value],
    placement: Placement,
    inputs: Sequence[Value],
) -> list[Value]:
    """Return the outputs of a node's body. `program_of` gives a graph's Program, and keeps it."""
    program: Program = program_of(body)
    return program.run({**captured, **dict(zip(body.inputs, inputs, strict=True))}, placement)
