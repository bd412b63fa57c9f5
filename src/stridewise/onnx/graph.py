"""A model's graph, apart from protobuf: nodes in order, each with its rule."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from stridewise.onnx.registry import Passing, Rule
from stridewise.tensors.tensor import Tensor

_AS_NUMBERS = (Passing.LIST, Passing.NUMBER, Passing.TYPED_NUMBER)


@dataclass(frozen=True, eq=False)
class Node:
    """One use of an operator. The name of an input or output that is left out is ""."""

    name: str
    operator: str
    rule: Rule
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, Any]
    spelled: Sequence[Node] = ()  # what it stands for, and is run if its rule gives NotImplemented
    is_exact: bool = False  # whether it computes in the model's own float, if 16 bits stand in

    def __str__(self) -> str:
        return describe_node(self.operator, self.name, self.outputs)

    def with_attributes(self, changes: dict[str, Any]) -> Node:
        """Return a copy with some other attributes."""
        return replace(self, attributes=self.attributes | changes)

    @cached_property
    def kind(self) -> Hashable:
        """What nodes share only if they give the same for the same inputs; None if in doubt."""
        items = (y for x in self.attributes.values() for y in (x if isinstance(x, list) else [x]))
        if not all(isinstance(x, int | float | str) for x in items):
            return None
        used = [[*map(bool, names)] for names in (self.inputs, self.outputs)]
        return self.rule, repr((self.attributes, used))

    @cached_property
    def passings(self) -> list[Passing]:
        """How each input reaches the rule."""
        return [self.rule.passing(position) for position in range(len(self.inputs))]

    @cached_property
    def bodies(self) -> dict[str, Graph]:
        """The attributes that are graphs."""
        return {name: x for name, x in self.attributes.items() if isinstance(x, Graph)}

    @cached_property
    def reads(self) -> list[str]:
        """The names of its inputs, and of what the nodes within it take from around them."""
        captured = (name for body in self.bodies.values() for name in body.captured)
        spelled = Graph((), (), self.spelled, {}).captured
        return list(dict.fromkeys(filter(None, (*self.inputs, *captured, *spelled))))

    @cached_property
    def needs(self) -> list[str]:
        """The names of the inputs whose values the rule takes as Python's numbers."""
        pairs = zip(self.inputs, self.passings, strict=True)
        return [name for name, how in pairs if name and how in _AS_NUMBERS]


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes, each after those that it reads. `constants` are on the CPU, and never change."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    nodes: Sequence[Node]
    constants: dict[str, Tensor]

    @cached_property
    def captured(self) -> list[str]:
        """The names that it uses but does not define: a body's surroundings, or the weights."""
        defined = {*self.inputs, *self.constants, *written_by(self.nodes)}
        used = (*(name for node in self.nodes for name in node.reads), *self.outputs)
        return [name for name in dict.fromkeys(used) if name not in defined]

    def all_nodes(self) -> Iterator[Node]:
        """Yield the nodes, and those of their bodies."""
        for node in self.nodes:
            yield node
            for body in node.bodies.values():
                yield from body.all_nodes()


def describe_node(operator: str, name: str, outputs: Sequence[str]) -> str:
    """Return a node as errors name it. Its own name is optional, and its outputs' are unique."""
    return f"{operator} node {name!r}" if name else f"{operator} node for {[*outputs][:1]}"


def written_by(nodes: Sequence[Node]) -> list[str]:
    """Return the names of the nodes' outputs, in order."""
    return [name for node in nodes for name in node.outputs if name]


def leading_to(nodes: Sequence[Node], names: Collection[str]) -> list[Node]:
    """Return the nodes on which some values depend."""
    wanted, kept = set(names), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.reads)
            kept.append(node)
    return kept[::-1]
