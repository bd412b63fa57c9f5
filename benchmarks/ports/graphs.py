"""Small edits to an ONNX model."""

from collections import deque
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper


def with_outputs(model: ModelProto, names: Iterable[str]) -> None:
    """Make these values the model's outputs, which is how a runtime is made to dump them."""
    del model.graph.output[:]
    model.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names
    )


class Graph:
    """A copy of a model, to be edited."""

    def __init__(self, model: ModelProto) -> None:
        self.model = deepcopy(model)
        self.nodes = self.model.graph.node
        del self.model.graph.value_info[:]  # an edit may change shapes

    def producer(self, name: str) -> NodeProto | None:
        """Return the node that computes a value."""
        return next((node for node in self.nodes if name in node.output), None)

    def nearest(self, name: str, op_type: str) -> NodeProto:
        """Return the node of this type that is the fewest steps before a value."""
        waiting = deque([name])
        while waiting:
            if (node := self.producer(waiting.popleft())) is not None:
                if node.op_type == op_type:
                    return node
                waiting.extend(node.input)
        raise LookupError(f"no {op_type} leads to {name}")

    def constant(self, name: str) -> np.ndarray | None:
        """Return a value, if the model stores it."""
        stored = [tensor for tensor in self.model.graph.initializer if tensor.name == name]
        if (node := self.producer(name)) is not None and node.op_type == "Constant":
            stored = [node.attribute[0].t]
        return numpy_helper.to_array(stored[0]) if stored else None

    def store(self, values: Any) -> str:
        """Add a constant, and return its name. Python's floats become float32."""
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = f"planted_{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def change(self, node: NodeProto, index: int, how: Callable[[np.ndarray], Any]) -> None:
        """Change a constant input, for this node alone."""
        values = self.constant(node.input[index])
        node.input[index] = self.store(np.asarray(how(values), values.dtype))

    def set(self, node: NodeProto, **attributes: Any) -> None:
        """Set attributes."""
        kept = [deepcopy(old) for old in node.attribute if old.name not in attributes]
        del node.attribute[:]
        node.attribute.extend([*kept, *(helper.make_attribute(*new) for new in attributes.items())])

    def replace(
        self, node: NodeProto, op_type: str, source: str, *constants: Any, **attributes: Any
    ) -> None:
        """Compute a node's output by another operator, from `source` and constants."""
        inputs = [source, *map(self.store, constants)]
        node.CopyFrom(helper.make_node(op_type, inputs, node.output, node.name, **attributes))

    def before(self, node: NodeProto, op_type: str, *constants: Any, **attributes: Any) -> None:
        """Put an operator on a node's first input."""
        source, node.input[0] = node.input[0], f"planted_value_{len(self.nodes)}"
        self._insert(node, 0, op_type, source, node.input[0], constants, attributes)

    def after(self, node: NodeProto, op_type: str, *constants: Any, **attributes: Any) -> None:
        """Put an operator on a node's output. It takes over the output's name."""
        result, node.output[0] = node.output[0], f"planted_value_{len(self.nodes)}"
        self._insert(node, 1, op_type, node.output[0], result, constants, attributes)

    def _insert(
        self,
        beside: NodeProto,
        offset: int,
        op_type: str,
        source: str,
        result: str,
        constants: Iterable[Any],
        attributes: dict[str, Any],
    ) -> None:
        inputs, name = [source, *map(self.store, constants)], f"planted_node_{len(self.nodes)}"
        node = helper.make_node(op_type, inputs, [result], name, **attributes)
        self.nodes.insert(list(self.nodes).index(beside) + offset, node)

    def pruned(self) -> ModelProto:
        """Return the model, without what its outputs no longer need."""
        graph = self.model.graph
        needed = {output.name for output in graph.output}
        for index in reversed(range(len(self.nodes))):
            if needed.intersection(self.nodes[index].output):
                needed.update(self.nodes[index].input)
            else:
                del self.nodes[index]
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in needed:
                del graph.initializer[index]
        return self.model
