"""`load`, and the Module that it returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from stridewise.backends.buffer import Buffer
from stridewise.backends.registry import DeviceLike
from stridewise.core.collector import collector_paused
from stridewise.core.dtypes import DType, DTypeLike
from stridewise.core.errors import ArgumentError, DTypeError, FormatError, UnsupportedError
from stridewise.core.layout import row_major
from stridewise.core.spec import Spec
from stridewise.io.input_file import import_extra
from stridewise.nn.module import Module
from stridewise.nn.parameter import Parameter
from stridewise.onnx.evaluation import Placement, fold_constants
from stridewise.onnx.exactness import mark_exact, mark_normalizations
from stridewise.onnx.graph import Graph, written_by
from stridewise.onnx.pickling import as_plain, from_plain, unshared
from stridewise.onnx.program import Program
from stridewise.onnx.registry import Value
from stridewise.onnx.signature import Interface
from stridewise.onnx.weights import Weights
from stridewise.ops.creation import empty
from stridewise.tensors.form import Form
from stridewise.tensors.tensor import Tensor

_PROGRAMS_KEPT = 8  # one for each choice of outputs
_Member = TypeVar("_Member")


@collector_paused()
def load(
    source: str | os.PathLike[str] | bytes | Any,
    device: DeviceLike | None = None,
    dtype: DTypeLike | None = None,
) -> Model:
    """Return an ONNX model as a Module, ready for inference, with its parameters frozen.

    A model with operators or attributes that cannot be run is refused, with all of them listed.

    Args:
        source: A path, a file's bytes or a ModelProto. Only a path can have external data.
        device: Where it is to run, such as "cuda:0".
        dtype: The float in which it is to compute, in place of its own.

    Example:
        >>> import onnx.parser
        >>> text = '<opset_import: ["": 20]> net (float[n] x) => (float[n] y) { y = Relu(x) }'
        >>> model = sw.onnx.load(onnx.parser.parse_model(text))
        >>> model([-1.0, 2.0]).tolist()
        [0.0, 2.0]
    """
    onnx = import_extra("onnx", "onnx")
    from stridewise.io.formats.onnx_model import parse_proto, read_proto
    from stridewise.onnx.reading import read

    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if not (path or isinstance(source, bytes | bytearray | memoryview | onnx.ModelProto)):
        raise DTypeError(f"load needs a path, bytes or a ModelProto, not {type(source).__name__}.")
    proto: Any = read_proto(path) if path else source
    try:
        proto = proto if isinstance(proto, onnx.ModelProto) else parse_proto(bytes(proto))
        contents = read(proto, path)
    except (FormatError, UnsupportedError) as error:
        error.args = (f"cannot load {repr(str(path)) if path else 'the model'}: {error}",)
        raise
    del proto  # and the parser's copy of the weights
    graph, exact = mark_exact(contents.graph, contents.initializers, contents.interface)
    weights = Weights.sorted_from(graph, contents.initializers, exact)
    graph = replace(graph, constants=graph.constants | weights.constants)
    network = _Network(fold_constants(graph), contents.interface, [*weights.state])
    model = Model(network, weights).to(device, dtype=dtype).eval()
    weights.stow()
    return model


class _Network:
    """What copies of a model share."""

    _never_changes = True  # so `compile` need not look inside

    def __init__(self, graph: Graph, interface: Interface, weights: Sequence[str]) -> None:
        graph, self.unrounded = mark_normalizations(graph)
        self.graph, self.interface = graph, interface
        self.inputs, self.outputs = interface.inputs, interface.outputs
        self.names = {*graph.inputs, *graph.constants, *weights, *written_by(graph.nodes)}
        self.program = lru_cache(_PROGRAMS_KEPT)(lambda names: Program(graph, names, weights))


class Model(Module):
    """What `load` returns. Its inputs are given in order or by name, as tensors or arrays.

    A call returns a tensor, or a tuple if the graph has several outputs. Its parameters have the
    names of the initializers; to fine-tune them, call `requires_grad_()`.
    """

    _floats: Tensor

    def __init__(self, network: _Network, weights: Weights) -> None:
        super().__init__()
        self._network, self._weights, self._stored = network, weights, weights.float_dtype
        # It shows where `to` has put the model, even if a parent's was called.
        self.register_buffer("_floats", empty(0, dtype=self._stored), persistent=False)

    @property
    def inputs(self) -> dict[str, Spec | None]:
        """Each input's Spec, with -1 on dynamic axes; None for a sequence or an unstated rank."""
        return {name: x.spec for name, x in self._network.inputs.items()}

    @property
    def outputs(self) -> dict[str, Spec | None]:
        """Each output's Spec, as for `inputs`."""
        return {name: x.spec for name, x in self._network.outputs.items()}

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Return the graph's output, or a tuple of them."""
        names = self._network.graph.inputs
        given = dict(zip(names, args, strict=False))
        if len(args) > len(names) or given.keys() & kwargs.keys():
            raise ArgumentError(
                f"the model was given {len(args)} inputs in order, and {[*kwargs]} by name.\n"
                f"It takes {self._network.interface.expected}."
            )
        results = self._compute(given | kwargs, self._network.graph.outputs)
        return results[0] if len(results) == 1 else tuple(results)

    def run(
        self, inputs: Mapping[str, Any], outputs: Sequence[str] | Literal["all"] | None = None
    ) -> dict[str, Any]:
        """Return values of the graph by name, computing only what they need.

        Args:
            inputs: Tensors or arrays by name.
            outputs: The names of any values in the graph, or "all" for every node's, in order.
                By default they are the graph's outputs.

        Example:
            >>> import onnx.parser
            >>> text = "net (float[2] x) => (float[2] y) { h = Neg(x) y = Relu(h) }"
            >>> model = sw.onnx.load(onnx.parser.parse_model('<opset_import: ["": 20]>' + text))
            >>> {name: x.tolist() for name, x in model.run({"x": [-1, 2]}, "all").items()}
            {'h': [1.0, -2.0], 'y': [1.0, 0.0]}
        """
        if not isinstance(inputs, (dict, Mapping)):  # the first is much the quicker to ask
            raise DTypeError(f"run takes its inputs by name, not as a {type(inputs).__name__}.")
        names = self._network.graph.outputs if outputs is None else self._names_of(outputs)
        return dict(zip(names, self._compute(inputs, names), strict=True))

    def _names_of(self, outputs: Sequence[str]) -> Sequence[str]:
        graph = self._network.graph
        if outputs == "all":
            return [*dict.fromkeys([*written_by(graph.nodes), *graph.outputs])]
        names = [outputs] if isinstance(outputs, str) else outputs
        if unknown := [name for name in names if name not in self._network.names]:
            raise ArgumentError(
                f"the graph has no values named {unknown}.\n"
                f"Its outputs are {[*graph.outputs]}, and outputs='all' gives every name."
            )
        return names

    def _compute(self, inputs: Mapping[str, Any], outputs: Sequence[str]) -> list[Value]:
        placement = self._placement
        given = self._network.interface.accept(inputs, placement)
        results = self._network.program(tuple(outputs)).run(given, placement, self._weights.steady)
        weights, taken = self._weights.buffers, {*_buffers_in(given.values())}
        return [_handed_out(x, weights, taken) for x in results]

    @property
    def _placement(self) -> Placement:
        return _placement_of(self._floats._form, self._stored)

    def __getstate__(self) -> dict[str, Any]:
        network, weights = self._network, self._weights
        return vars(self) | {
            "_network": as_plain(network.graph, network.interface),
            "_weights": (weights.state, weights.constants),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        weights = Weights(*map(unshared, state["_weights"]))
        network = _Network(*from_plain(state["_network"]), [*weights.state])
        vars(self).update(state, _network=network, _weights=weights)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy shares the graph, and its traces."""
        twin = memo[id(self)] = object.__new__(type(self))
        memo[id(self._network)] = self._network
        memo[id(self._weights)] = Weights(
            deepcopy(self._weights.state, memo), self._weights.constants
        )
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def _wider_than(self, dtype: DType) -> dict[int, DType]:
        state, is_narrowed = self._weights.state, dtype.itemsize < self._stored.itemsize
        names = state.keys() & self._network.unrounded if is_narrowed else ()
        return {id(state[name]): self._stored for name in names}

    def _own(self, wanted: type[_Member]) -> list[tuple[str, _Member]]:
        # Initializers' names may be any text, such as "training", so they are no attributes.
        stored = [(name, x) for name, x in self._weights.state.items() if isinstance(x, wanted)]
        return [*stored, *super()._own(wanted)]

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        state = self._weights.state.items()
        return [
            *((name, x) for name, x in state if not isinstance(x, Parameter)),
            *super()._own_buffers(),
        ]

    def extra_repr(self) -> str:
        """Return the inputs and the outputs."""
        outputs = ", ".join(f"{name!r}: {x}" for name, x in self._network.outputs.items())
        return f"{self._network.interface.expected} -> {outputs}"


@lru_cache
def _placement_of(floats: Form, stored: DType) -> Placement:
    device, dtype = floats.device, floats.dtype
    return Placement(device) if dtype == stored else Placement(device, stored, dtype)


def _buffers_in(values: Iterable[Value]) -> Iterator[Buffer]:
    for x in values:
        yield from (x._buffer,) if isinstance(x, Tensor) else _buffers_in(x or ())


def _handed_out(x: Any, weights: set[Buffer], taken: set[Buffer]) -> Any:
    """Return a result in row-major memory of its own, which its caller may write to."""
    if not isinstance(x, Tensor):
        return x and [_handed_out(item, weights, taken) for item in x]
    form, layout = x._form, row_major(x.ndim)
    is_shared = x._buffer in weights or x._buffer in taken or not form.writable
    if is_shared or not form.is_fresh or form.layout is not layout:
        x = x.to(layout=layout, copy=is_shared or not x.is_dense)
    taken.add(x._buffer)
    return x
