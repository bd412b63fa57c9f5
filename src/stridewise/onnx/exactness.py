"""Finding the arithmetic that stays in the model's own float when 16 bits stand in for it.

bfloat16 cannot tell position 256 from 257. In float16, a sum of codes overflows, and the product of
two scales is subnormal. Rounding a transformer's residuals and normalisations would cost more
accuracy than rounding all its products does.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from stridewise.core.dtypes import kind
from stridewise.onnx.graph import Graph, Node
from stridewise.onnx.patterns import NORMALIZATIONS, fuse_patterns
from stridewise.onnx.registry import Nature
from stridewise.onnx.signature import Interface
from stridewise.tensors.tensor import Tensor

# What positions are worked out with, on their way to an angle or an index.
_ARITHMETIC = {
    "Abs", "Add", "Cast", "Ceil", "Concat", "Div", "Einsum", "Exp", "Expand", "Floor", "Identity",
    "Log", "MatMul", "Mul", "Neg", "Pow", "Range", "Reciprocal", "Reshape", "Sign", "Slice",
    "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where",
}  # fmt: skip
_INTEGER_SUMS = {"ConvInteger", "MatMulInteger"}
_TAKE_SCALES = (
    "DequantizeLinear", "DynamicQuantize", "MatMulIntegerToFloat", "QGemm", "QLinear",
    "QuantizeLinear",
)  # fmt: skip
_NORMALIZE = {
    "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization",
    "SkipLayerNormalization", "SkipSimplifiedLayerNormalization",
}  # fmt: skip


def mark_exact(
    graph: Graph, initializers: Mapping[str, Tensor], interface: Interface
) -> tuple[Graph, set[str]]:
    """Return a graph whose nodes say if they are exact, and the initializers that must be too."""
    weights = {name: x for name, x in initializers.items() if kind(x.dtype) == "f" and x.ndim}
    floats = [
        name for name, x in interface.inputs.items() if x.dtype is None or kind(x.dtype) == "f"
    ]
    marker = _Marker(weights)
    return marker.marked(graph, floats), marker.exact_weights


def mark_normalizations(graph: Graph) -> tuple[Graph, set[str]]:
    """Make exact each normalisation, and the additions that lead to it, once constants are folded.

    Return also the names that nothing but normalisations reads, such as their weights.
    """
    nodes = [node for node in graph.nodes if node.outputs]
    exact, residuals, own, shared = set[Node](), set[str](), set[str](), {*graph.outputs}
    for node in reversed(fuse_patterns(nodes, graph.outputs, graph.constants, NORMALIZATIONS)):
        is_norm = node.operator in _NORMALIZE
        (own if is_norm else shared).update(node.reads)
        if is_norm or (node.operator == "Add" and node.outputs[0] in residuals):
            exact.update(node.spelled or [node])
            residuals.update(node.inputs)
    nodes = [replace(node, is_exact=True) if node in exact else node for node in graph.nodes]
    return replace(graph, nodes=nodes), own - shared


class _Marker:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights, self.exact_weights = weights, set[str]()

    def marked(self, graph: Graph, given: Collection[str]) -> Graph:
        """Mark a graph or a body. `given` are the activations among what it reads."""
        activations = self._activations(graph, given)
        sums, wanted, nodes = _integer_sums(graph), set[str](), []
        for node in reversed(graph.nodes):
            is_position = _needs_whole_positions(node) and node.inputs[0] not in activations
            is_rescaling = node.operator == "Mul" and not sums.isdisjoint(node.inputs)
            is_needed = node.operator in _ARITHMETIC and not wanted.isdisjoint(node.outputs)
            if is_position or is_rescaling or is_needed:
                wanted.update(node.inputs)
                self.exact_weights.update(self._weights.keys() & node.inputs)
                node = replace(node, is_exact=True)
            elif node.operator.startswith(_TAKE_SCALES):
                self.exact_weights.update(self._axis_scales(node))
                node = replace(node, is_exact=True)
            bodies = {
                name: self.marked(body, {*activations, *body.inputs})
                for name, body in node.bodies.items()
            }
            nodes.append(node.with_attributes(bodies) if bodies else node)
        return replace(graph, nodes=nodes[::-1])

    def _activations(self, graph: Graph, given: Collection[str]) -> set[str]:
        """Return the values that follow from those given, or from more weights than a vector."""
        found = {*given}
        for node in graph.nodes:
            weights = [self._weights[name] for name in node.reads if name in self._weights]
            is_layer = any(
                node.operator not in _ARITHMETIC or x.size > max(x.shape) for x in weights
            )
            if node.rule.nature is not Nature.SHAPE and (
                is_layer or found.intersection(node.reads)
            ):
                found.update(node.outputs)
        return found

    def _axis_scales(self, node: Node) -> list[str]:
        """Return a node's scales that go with an axis. Those of blocks are as large as weights."""
        names = (name for at, name in enumerate(node.inputs) if at and at in node.rule.untrained)
        return [name for name in names if name in self._weights and self._weights[name].ndim == 1]


def _needs_whole_positions(node: Node) -> bool:
    is_index = node.operator == "Cast" and kind(node.attributes["to"]) in "iu"
    return is_index or node.operator in ("Sin", "Cos")


def _integer_sums(graph: Graph) -> set[str]:
    """Return the results of integer products, with their biases and as floats."""
    found = set[str]()
    for node in graph.nodes:
        is_carried = node.operator in ("Add", "Cast") and found.intersection(node.inputs)
        if is_carried or node.operator in _INTEGER_SUMS:
            found.update(node.outputs)
    return found
