"""Moving the division of a QuantizeLinear into the scales that its input was dequantised with.

Those are divided only once, with the weights. Integer runtimes arrange their arithmetic so too.
What merely picks from codes is done on the codes themselves.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

import stridewise as sw
from stridewise.onnx.evaluation import content_of
from stridewise.onnx.graph import Node
from stridewise.onnx.registry import Rule
from stridewise.onnx.rules.quantization import spread
from stridewise.ops.quantization import codes_of
from stridewise.tensors.tensor import Tensor

# Dividing these of an operator's inputs by a positive number divides its result. All but a bias
# must come from codes in turn, or there would be as many divisions as before.
_SCALED_INPUTS = {
    "Add": (0, 1),
    "AveragePool": (0,),
    "Conv": (1, 2),
    "Gemm": (1, 2),
    "LeakyRelu": (0,),
    "MatMul": (1,),
    "Relu": (0,),
    "Reshape": (0,),
    "Sub": (0, 1),
    "Transpose": (0,),
}
_BIAS = 2
_PICKING = ("Flatten", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze")  # from input 0
_LONGEST_WAY = 4  # nodes, as in a product, a residual and an activation


def without_divisions(nodes: Sequence[Node], known: Mapping[str, Tensor]) -> Iterator[Node]:
    """Yield nodes that compute the same values. Some that they replace may then be dead."""
    ways = _Ways(nodes)
    for node in nodes:
        is_plain = _is_plain(node, "QuantizeLinear") and _is_positive(known.get(node.inputs[1]))
        if is_plain and (picks := ways.on_same_codes(node, known)):
            yield from picks
        elif is_plain and ways.lead_to_codes(node.inputs[0]):
            x, _, *zero = node.inputs
            yield from ways.in_steps(x, node, steps := f"{node.outputs[0]}\0steps")
            yield replace(node, rule=_ROUNDED, inputs=[steps, *zero])
        else:
            yield node


class _Ways:
    """The ways back from values to the codes that they were computed from."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._readers = Counter(name for node in nodes for name in node.reads)
        self._writers = {name: node for node in nodes for name in node.outputs}

    def on_same_codes(self, quantize: Node, known: Mapping[str, Tensor]) -> list[Node]:
        """Return a node that picks from codes, if `quantize` only restores those that it picks."""
        pick = self._writers.get(quantize.inputs[0])
        if not (pick and pick.operator in _PICKING and len(pick.outputs) == 1):
            return []
        source = self._writers.get(pick.inputs[0])
        if not (source and _is_plain(source, "DequantizeLinear")):
            return []
        before, after = (
            [content_of(known[x]) for x in node.inputs[1:] if x in known and known[x].size == 1]
            for node in (source, quantize)
        )
        if before != after or len(before) < 2:  # only a zero point tells the dtype
            return []
        return [
            replace(pick, inputs=[source.inputs[0], *pick.inputs[1:]], outputs=quantize.outputs)
        ]

    def lead_to_codes(self, name: str, most: int = _LONGEST_WAY) -> bool:
        """Whether dividing some scales and biases would divide a value, and repeat no work."""
        node = self._writers.get(name)
        if node is None or _is_plain(node, "DequantizeLinear"):
            return node is not None
        is_private = self._readers[name] == len(node.outputs) == 1
        if not (most and is_private and node.operator in _SCALED_INPUTS):
            return False
        scaled = (node.inputs[at] for at in _SCALED_INPUTS[node.operator] if at != _BIAS)
        return all(self.lead_to_codes(x, most - 1) for x in scaled)

    def in_steps(self, name: str, quantize: Node, result: str) -> Iterator[Node]:
        """Yield nodes whose `result` is such a value over the scale of `quantize`."""
        node = self._writers[name]
        inputs, is_leaf = [*node.inputs], node.operator == "DequantizeLinear"
        for at, x in enumerate(node.inputs):
            if x and at in ((1,) if is_leaf else _SCALED_INPUTS[node.operator]):
                inputs[at] = f"{result} {at}"
                if is_leaf or at == _BIAS:
                    parts = [x, quantize.inputs[1]]
                    yield replace(quantize, rule=_DIVIDED, inputs=parts, outputs=[inputs[at]])
                else:
                    yield from self.in_steps(x, quantize, inputs[at])
        yield replace(node, inputs=inputs, outputs=[result])


def _is_plain(node: Node, operator: str) -> bool:
    return node.operator == operator and node.attributes.keys() <= {"axis"}


def _is_positive(scale: Tensor | None) -> bool:
    is_one = scale is not None and scale.size == 1 and scale.dtype == sw.float32
    return scale is not None and is_one and 0 < scale._array.item() < inf


def _divided(x: Tensor, scale: Tensor, *, axis: int = 1) -> Tensor:
    return (x / scale.reshape(())).to(dtype=x.dtype)


def _rounded(x: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> Tensor:
    zero = sw.zeros((), dtype=sw.uint8) if zero is None else spread(zero, x, axis)
    return codes_of(x, zero, zero.dtype)


_DIVIDED, _ROUNDED = Rule(_divided), Rule(_rounded)
