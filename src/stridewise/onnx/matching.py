"""Matching a pattern of operators against the nodes that lead to a value."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise.onnx.graph import Node
from stridewise.tensors.tensor import Tensor

_COMMUTATIVE = ("Add", "Mul")
_SAME_NUMBER = 1e-6  # relative: exporters round their constants to float32, in their own ways


class Op:
    """A node's first output, given its first inputs. The node is noted under any `label`."""

    def __init__(self, operator: str, *inputs: Pattern, label: str = "") -> None:
        self.operator, self.inputs, self.label = operator, inputs, label


# Text is a variable, for any one value. A number is a constant, and a list has alternatives.
Pattern: TypeAlias = Op | str | float | list["Pattern"]


class Match(NamedTuple):
    """The values that variables stand for, the nodes that have labels, and all the nodes."""

    values: dict[str, str]
    labelled: dict[str, Node]
    nodes: frozenset[Node]


class Matcher:
    """Finds patterns among some nodes."""

    def __init__(self, nodes: Sequence[Node], known: Mapping[str, Tensor]) -> None:
        self._writers = {node.outputs[0]: node for node in nodes}
        self._known = known

    def matches(self, pattern: Pattern, name: str) -> Iterator[Match]:
        """Yield each way in which a pattern gives a value, with earlier alternatives first."""
        return self._extend(Match({}, {}, frozenset()), pattern, name)

    def constant(self, name: str) -> Any:
        """Return a constant as a number or a list, or None if the value is not one."""
        return self._known[name]._array.tolist() if name in self._known else None

    def _extend(self, found: Match, pattern: Pattern, name: str) -> Iterator[Match]:
        if isinstance(pattern, list):
            for alternative in pattern:
                yield from self._extend(found, alternative, name)
        elif isinstance(pattern, str):
            if found.values.get(pattern, name) == name:
                yield found._replace(values=found.values | {pattern: name})
        elif not isinstance(pattern, Op):
            is_number = name in self._known and self._known[name].ndim == 0
            if is_number and math.isclose(self.constant(name), pattern, rel_tol=_SAME_NUMBER):
                yield found
        elif (node := self._writers.get(name)) and node.operator == pattern.operator:
            if found.labelled.get(pattern.label, node) is not node:
                return
            labelled = found.labelled | ({pattern.label: node} if pattern.label else {})
            found = Match(found.values, labelled, found.nodes | {node})
            yield from self._extend_all(found, pattern.inputs, node.inputs)
            if node.operator in _COMMUTATIVE:
                yield from self._extend_all(found, pattern.inputs, node.inputs[::-1])

    def _extend_all(
        self, found: Match, patterns: Sequence[Pattern], names: Sequence[str]
    ) -> Iterator[Match]:
        if not patterns:
            yield found
            return
        for further in self._extend(found, patterns[0], names[0]):
            yield from self._extend_all(further, patterns[1:], names[1:])
