"""A graph and its interface as plain data, so that a pickled model outlives our modules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import stridewise.onnx.rules  # noqa: F401 (it fills the table)
from stridewise.core.errors import FormatError
from stridewise.nn.parameter import Parameter
from stridewise.onnx.graph import Graph, Node
from stridewise.onnx.registry import RULES, find_rule
from stridewise.onnx.signature import BodyTypes, Declared, Interface
from stridewise.tensors.interop.numpy_arrays import copy_array
from stridewise.tensors.tensor import Tensor

_VERSION = 1

Plain = dict[str, Any]


def as_plain(graph: Graph, interface: Interface) -> Plain:
    """Return what `from_plain` takes."""
    inputs, outputs, metadata = interface
    return {
        "version": _VERSION,
        "graph": _plain_graph(graph),
        "declared": [{name: tuple(x) for name, x in side.items()} for side in (inputs, outputs)],
        "metadata": metadata,
    }


def from_plain(data: Plain) -> tuple[Graph, Interface]:
    """Return what `as_plain` was given."""
    if data["version"] > _VERSION:
        raise FormatError(f"this pickle has version {data['version']}; we read up to {_VERSION}.")
    inputs, outputs = ({name: Declared(*x) for name, x in s.items()} for s in data["declared"])
    return _graph(data["graph"]), Interface(inputs, outputs, data["metadata"])


def unshared(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copy the tensors that lie on a pickle's buffers, or they would be packed at every call."""
    return {
        name: copy_array(x._array) if x._buffer.shared and not isinstance(x, Parameter) else x
        for name, x in tensors.items()
    }


def _plain_graph(graph: Graph) -> Plain:
    return {
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "nodes": [*map(_plain_node, graph.nodes)],
        "constants": graph.constants,
    }


def _graph(data: Plain) -> Graph:
    nodes = [*map(_node, data["nodes"])]
    return Graph(data["inputs"], data["outputs"], nodes, unshared(data["constants"]))


def _plain_node(node: Node) -> Plain:
    attributes = {name: x for name, x in node.attributes.items() if name not in node.bodies}
    body_types = attributes.pop("body_types", ())
    domain = next(domain for (domain, _), rules in RULES.items() if node.rule in rules)
    return {
        "name": node.name,
        "operator": (domain, node.operator, node.rule.since),
        "inputs": node.inputs,
        "outputs": node.outputs,
        "attributes": attributes,
        "bodies": {name: _plain_graph(x) for name, x in node.bodies.items()},
        "body_types": [[*map(tuple, side)] for side in body_types],
        "is_exact": node.is_exact,
    }


def _node(data: Plain) -> Node:
    domain, operator, opset = data["operator"]
    if (rule := find_rule(domain, operator, opset)) is None:
        raise FormatError(f"this pickle uses {operator!r} of opset {opset}, which has no rule.")
    attributes = data["attributes"] | {name: _graph(x) for name, x in data["bodies"].items()}
    if sides := [[Declared(*x) for x in side] for side in data["body_types"]]:
        attributes["body_types"] = BodyTypes(*sides)
    name, inputs, outputs = data["name"], data["inputs"], data["outputs"]
    return Node(name, operator, rule, inputs, outputs, attributes, is_exact=data["is_exact"])
