"""Which of a model's initializers are parameters, which buffers, and which its structure."""

from collections import Counter
from typing import Self

from stridewise.backends.buffer import Buffer
from stridewise.backends.memos import Memo
from stridewise.backends.stowing import Stowed
from stridewise.core.dtypes import DType, bool_, float32, int64, is_float8, kind
from stridewise.nn.parameter import Parameter
from stridewise.onnx.graph import Graph
from stridewise.onnx.matching import Matcher, Op
from stridewise.onnx.quantized import symmetric_zero_points
from stridewise.onnx.registry import Nature
from stridewise.tensors.making import take_over, wrap
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.compiler.steady import Steady


class Weights:
    """A model's state by name. The other initializers are `constants`, which may be folded."""

    _never_changes = True  # a tensor is changed in place, and stays the same object

    def __init__(self, state: dict[str, Tensor], constants: dict[str, Tensor]) -> None:
        self.state, self.constants = state, constants
        self.steady, self._buffers = Steady(state.values()), Memo[set[Buffer]]()

    @classmethod
    def sorted_from(cls, graph: Graph, initializers: dict[str, Tensor], exact: set[str]) -> Self:
        """Sort a graph's initializers. The `exact` ones must keep their dtype."""
        structural = _sizes(graph) | exact | _attention_scales(graph, initializers)
        structural |= symmetric_zero_points(graph, initializers)
        untrained = {
            name
            for node in graph.all_nodes()
            for position, name in enumerate(node.inputs)
            if position in node.rule.untrained
        }
        state, constants = dict[str, Tensor](), dict[str, Tensor]()
        for name, x in initializers.items():
            if name in structural or x.ndim == 0 or x.dtype in (int64, bool_):
                constants[name] = x
            elif _is_computable_float(x.dtype) and name not in untrained:
                state[name] = _as_parameter(x)
            else:
                state[name] = x
        return cls(state, constants)

    def stow(self) -> None:
        """Let weights that were converted be held only as packed too. Nobody else has them yet."""
        for x in self.state.values():
            if x._buffer.on_host and not isinstance(x._buffer, Stowed):
                take_over(x, wrap(x._form, Stowed(x._buffer), x._offset))

    @property
    def buffers(self) -> set[Buffer]:
        """The memory of the state."""
        if (found := self._buffers.get()) is None:
            keep = self._buffers.begin(())
            keep(found := {x._buffer for x in self.state.values()})
        return found

    @property
    def float_dtype(self) -> DType:
        """The dtype that most of the floats have."""
        sizes = Counter[DType]()
        for x in self.state.values():
            sizes[x.dtype] += x.size * _is_computable_float(x.dtype)
        return next((dtype for dtype, size in sizes.most_common(1) if size), float32)


def _as_parameter(x: Tensor) -> Parameter:
    """Return a frozen parameter on the same memory."""
    parameter = Parameter(x[:0], requires_grad=False)
    take_over(parameter, x)
    return parameter


def _is_computable_float(dtype: DType) -> bool:
    return kind(dtype) == "f" and not is_float8(dtype)


def _attention_scales(graph: Graph, initializers: dict[str, Tensor]) -> set[str]:
    """Return the numbers that scale both queries and keys, which PyTorch exports with an axis."""
    scores = Op("MatMul", Op("Mul", "q", "scale"), Op("Mul", "k", "scale"))
    nodes = [node for node in graph.all_nodes() if node.outputs]
    matcher = Matcher(nodes, {})
    found = {x.values["scale"] for node in nodes for x in matcher.matches(scores, node.outputs[0])}
    return {name for name in found & initializers.keys() if initializers[name].size == 1}


def _sizes(graph: Graph) -> set[str]:
    """Return the names from which sizes follow, by way of nothing but shapes and initializers."""
    varying = set(graph.inputs)
    for node in graph.nodes:
        if node.rule.nature is not Nature.SHAPE and not varying.isdisjoint(node.reads):
            varying.update(node.outputs)
    needed = {name for node in graph.all_nodes() for name in node.needs}
    for node in reversed(graph.nodes):
        if node.rule.nature is Nature.PURE and needed.intersection(node.outputs) - varying:
            needed.update(node.reads)
    return needed
