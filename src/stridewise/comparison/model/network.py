"""A model on one input, and runs of it in which any value may be put in place of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import NDArray, float32, kind
from stridewise.onnx.evaluation import Evaluation, Placement
from stridewise.onnx.graph import Node
from stridewise.onnx.model import Model
from stridewise.onnx.program import Program
from stridewise.onnx.registry import Nature
from stridewise.onnx.stepping import run_body
from stridewise.ops.importing import asarray
from stridewise.tensors.tensor import Tensor

Values = dict[str, Any]  # arrays, or lists of them, or None
Step = Callable[[Node, Values], Values]  # from what a node reads to what it writes

# They only move elements about, and so add no error.
MOVES = frozenset(
    {"Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice"}
    | {"SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
# They sum products, which is what runtimes do in integers.
PRODUCTS = frozenset(
    {"Attention", "Conv", "ConvTranspose", "DynamicQuantizeLinear", "DynamicQuantizeMatMul"}
    | {"Einsum", "FusedMatMul", "Gemm", "GroupQueryAttention", "GRU", "LSTM", "MatMul"}
    | {"MatMulNBits", "MultiHeadAttention", "RNN"}
)


class Network:
    """A graph with its weights and inputs, as arrays. If `widened`, 16-bit floats are float32."""

    def __init__(self, model: Model, inputs: Mapping[str, Any], *, widened: bool = True) -> None:
        graph, own = model._network.graph, model._placement
        self.nodes, self.inputs, self.outputs = graph.nodes, graph.inputs, graph.outputs
        self.dtype = own.computed or model._stored  # in which the model itself computes
        is_narrow = widened and model._stored.itemsize < float32.itemsize
        self._placement = Placement(CPU, model._stored, float32) if is_narrow else Placement()
        if not widened:
            self._placement = own._replace(device=CPU)
        self._constants = graph.constants
        self._run_body = partial(run_body, cache(lambda body: Program(body, body.outputs)))
        fed = model._network.interface.accept(inputs, Placement())
        weights = {name: x.detach() for name, x in model._weights.state.items()}
        stored = {**graph.constants, **fed, **weights}
        # Kernels keep a weight packed for as long as they are given the same tensor.
        self._tensors = {name: self._placed(x, widened) for name, x in stored.items()}
        self.stored: Values = {name: _as_arrays(x) for name, x in self._tensors.items()}
        self.writer = {name: node for node in self.nodes for name in node.outputs if name}
        self.place = {node: at for at, node in enumerate(self.nodes)}
        self.readers: defaultdict[str, list[Node]] = defaultdict(list)
        self.varying = set(self.inputs)  # what depends on the inputs' values, not just their shapes
        for node in self.nodes:
            for name in node.reads:
                self.readers[name].append(node)
            if not self.varying.isdisjoint(operands(node)):
                self.varying.update(node.outputs)

    def _placed(self, x: Any, widened: bool) -> Any:
        x = self._placement.of(x)
        is_narrow = isinstance(x, Tensor) and kind(x.dtype) == "f" and x.dtype.itemsize == 2
        return x.astype(float32) if widened and is_narrow else x

    def apply(self, node: Node, read: Values) -> Values:
        """Return what a node writes."""
        values = {
            name: self._tensors[name] if x is self.stored.get(name, _ABSENT) else _as_tensors(x)
            for name, x in read.items()
        }
        scalars = (name for name in read if name in self._constants and not np.ndim(read[name]))
        known = {name: values[name] for name in (*node.needs, *scalars)}
        evaluation = Evaluation(values, known, self._placement, self._run_body)
        evaluation.step(node)
        return {name: _as_arrays(evaluation[name]) for name in node.outputs if name}

    def position(self, name: str) -> int:
        """Return the place of the node that writes a value; -1 for an input or a weight."""
        return self.place[self.writer[name]] if name in self.writer else -1

    def stretch(self, name: str, dumped: Container[str]) -> list[Node]:
        """Return the nodes that make a value from the dumped ones before it, in order."""
        return self.leading_to(name, dumped.__contains__, operands)

    def leading_to(
        self, name: str, stops: Callable[[str], bool], sources: Callable[[Node], Iterable[str]]
    ) -> list[Node]:
        """Return the nodes behind a value, in order, as far back as the values that `stops`."""
        waiting = [self.writer[name]] if name in self.writer else []
        found = set(waiting)
        while waiting:
            for source in sources(waiting.pop()):
                node = self.writer.get(source)
                if node is not None and node not in found and not stops(source):
                    found.add(node)
                    waiting.append(node)
        return sorted(found, key=self.place.__getitem__)


class Run:
    """Values that are computed when they are asked for. Nodes read those `given` instead.

    Without `keeps`, a value that is not given is dropped once all its readers have run.
    """

    def __init__(self, network: Network, step: Step | None = None, *, keeps: bool = True) -> None:
        self.network, self._step, self._keeps = network, step or network.apply, keeps
        self.given: Values = {}
        self._computed = dict(network.stored)
        self._ran: set[Node] = set()
        self.steps = 0  # how many nodes it has run

    def __getitem__(self, name: str) -> Any:
        return self.given[name] if name in self.given else self.computed(name)

    def computed(self, name: str) -> Any:
        """Return what a value's own node makes of it, even if another is given."""
        if name not in self._computed:
            nodes = self.network.leading_to(name, self._has, lambda node: node.reads)
            for node in nodes:
                self._computed |= self._step(node, {x: self[x] for x in node.reads})
                self.steps += 1
                if not self._keeps:
                    self._drop_spent(node)
        return self._computed[name]

    def give(self, name: str, value: Any) -> None:
        """Let the nodes read this in place of a value; or, for None, their own again."""
        if value is None:
            self.given.pop(name, None)
        else:
            self.given[name] = value
        stale = [name]
        while stale:
            for node in self.network.readers[stale.pop()]:
                dropped = [x for x in node.outputs if self._computed.pop(x, _ABSENT) is not _ABSENT]
                stale += (x for x in dropped if x not in self.given)

    def supposing(self, values: Mapping[str, Any]) -> Run:
        """Return a copy that is given some other values."""
        other = Run(self.network, self._step)
        other.given, other._computed = dict(self.given), dict(self._computed)
        for name, value in values.items():
            other.give(name, value)
        return other

    def _has(self, name: str) -> bool:
        return name in self.given or name in self._computed

    def _drop_spent(self, node: Node) -> None:
        self._ran.add(node)
        for name in node.reads:
            is_inner = name in self.network.writer and name not in self.given
            if is_inner and self._ran.issuperset(self.network.readers[name]):
                self._computed.pop(name, None)


_ABSENT = object()


def operands(node: Node) -> Sequence[str]:
    """Return the names whose values a node reads, and not just their shapes."""
    return () if node.rule.nature is Nature.SHAPE else node.reads


def is_float(x: Any) -> bool:
    """Whether a value is an array of real floats."""
    return isinstance(x, np.ndarray) and kind(x.dtype) == "f"


def _as_arrays(x: Any) -> Any:
    return x._array if isinstance(x, Tensor) else x and [item._array for item in x]


def _as_tensors(x: NDArray | list[NDArray] | None) -> Any:
    if x is None or isinstance(x, list):
        return x and [*map(asarray, x)]
    return asarray(x)
