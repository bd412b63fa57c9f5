"""From a ModelProto to a `Graph`. Whatever cannot be run is refused here, all at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

import stridewise.onnx.rules  # noqa: F401 (it fills the table)
from stridewise.backends.stowing import Stowed
from stridewise.core.dtypes import DType, NDArray, as_dtype
from stridewise.core.errors import DTypeError, FormatError, UnsupportedError
from stridewise.io.formats.onnx_model import values_of, widened_values_of
from stridewise.onnx.functions import domain_of, inline_functions, opsets_of
from stridewise.onnx.graph import Graph, Node, describe_node, written_by
from stridewise.onnx.registry import Passing, Rule, find_rule
from stridewise.onnx.signature import BodyTypes, Declared, Interface
from stridewise.ops.importing import asarray
from stridewise.random import Generator
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.making import wrap
from stridewise.tensors.tensor import Tensor

NEWEST_OPSET = 29  # a later one might change what an operator means
_MOST_NAMED = 5  # nodes for each reason to refuse


class Contents(NamedTuple):
    """What a file holds. The graph's own initializers are not yet among its constants."""

    graph: Graph
    initializers: dict[str, Tensor]
    interface: Interface


def read(model: Any, origin: Path | None) -> Contents:
    """Return a model's contents, with any external data from beside the file `origin`."""
    if (opset := opsets_of(model).get("", 0)) > NEWEST_OPSET:
        raise UnsupportedError(f"its opset is {opset}, and the newest known is {NEWEST_OPSET}.")
    model = inline_functions(model)
    reader = _Reader(opsets_of(model), origin)
    graph, initializers = reader.graph(model.graph)
    interface = reader.interface(model)
    reader.raise_refusals()
    if missing := [name for name in graph.captured if name not in initializers]:
        raise FormatError(f"it uses values that nothing in it defines: {missing[:_MOST_NAMED]}.")
    return Contents(graph, initializers, interface)


def interface_of(model: Any) -> Interface:
    """Return what a model declares, even if it cannot be run. What no tensor holds is left out."""
    return _Reader({}, None).interface(model)


def dtype_of(code: int) -> DType:
    """Return the dtype for one of TensorProto's codes."""
    try:
        return as_dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    except (KeyError, DTypeError):
        types = onnx.TensorProto.DataType
        name = types.Name(code) if code in types.values() else code
        raise UnsupportedError(f"tensors cannot hold {name}") from None


class _Reader:
    def __init__(self, opsets: dict[str, int], origin: Path | None) -> None:
        self._opsets, self._origin = opsets, origin
        self._refusals: defaultdict[str, list[str]] = defaultdict(list)  # places, by reason

    def graph(self, proto: Any) -> tuple[Graph, dict[str, Tensor]]:
        initializers, constants, nodes = dict[str, Tensor](), dict[str, Tensor](), []
        stored, exact = [(x.name, x) for x in proto.initializer], _read_as_stored(proto)
        for name, tensor in stored + [(x.values.name, x) for x in proto.sparse_initializer]:
            try:
                initializers[name] = _tensor(self._array(tensor, widens=name not in exact))
            except UnsupportedError as error:
                self._refusals[str(error)].append(f"initializer {name!r}")
        for node in proto.node:
            domain = domain_of(node)
            try:
                if (domain, node.op_type) == ("", "Constant"):
                    constants[node.output[0]] = self._constant(node, exact)
                else:
                    nodes.append(self._node(node))
            except UnsupportedError as error:
                where = f"domain {domain or 'ai.onnx'!r}, opset {self._opsets.get(domain)}"
                place = describe_node("", node.name, node.output).strip()
                self._refusals[f"{node.op_type!r} ({where}): {error}"].append(place)
        inputs = [x.name for x in proto.input if x.name not in initializers]
        ordered = _in_order(nodes, {*inputs, *initializers, *constants})
        return Graph(inputs, [x.name for x in proto.output], ordered, constants), initializers

    def interface(self, model: Any) -> Interface:
        weights = {x.name for x in model.graph.initializer}  # older models list them as inputs too
        inputs = self._declared(x for x in model.graph.input if x.name not in weights)
        metadata = {x.key: x.value for x in model.metadata_props}
        return Interface(inputs, self._declared(model.graph.output), metadata)

    def _declared(self, infos: Any) -> dict[str, Declared]:
        found = {}
        for info in infos:
            try:
                found[info.name] = _declared(info.type)
            except UnsupportedError as error:
                self._refusals[str(error)].append(f"value {info.name!r}")
        return found

    def raise_refusals(self) -> None:
        lines = []
        for reason, places in self._refusals.items():
            more = f" and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else ""
            lines.append(f"  {reason}; at {', '.join(places[:_MOST_NAMED])}{more}")
        if lines:
            raise UnsupportedError("\n".join(["it uses what Stridewise cannot run:", *lines]))

    def _node(self, proto: Any) -> Node:
        domain = domain_of(proto)
        attributes = {x.name: self._attribute(x) for x in proto.attribute}
        # ONNX Runtime's optimiser may leave its own domain, which has one version, unimported.
        opset = self._opsets.get(domain, 1 if domain else 0)
        rule = find_rule(domain, proto.op_type, opset)
        if rule is None:
            raise UnsupportedError("there is no rule for this operator")
        inputs = list(proto.input)
        while inputs and not inputs[-1]:
            inputs.pop()
        if rule.counts_outputs:
            attributes["output_count"] = len(proto.output)
        if "body_types" in rule.signature.parameters and "body" in attributes:
            attributes["body_types"] = _body_types(onnx.helper.get_node_attr_value(proto, "body"))
        keywords = _fitted(rule, inputs, attributes)
        return Node(proto.name, proto.op_type, rule, inputs, list(proto.output), keywords)

    def _attribute(self, proto: Any) -> Any:
        if proto.type == onnx.AttributeProto.GRAPH:
            body, initializers = self.graph(proto.g)
            body.constants.update(initializers)
            return body
        if proto.type in (onnx.AttributeProto.TENSOR, onnx.AttributeProto.SPARSE_TENSOR):
            return self._array(onnx.helper.get_attribute_value(proto))
        value = onnx.helper.get_attribute_value(proto)
        if proto.type == onnx.AttributeProto.STRINGS:
            return [text.decode(errors="replace") for text in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _constant(self, proto: Any, exact: Collection[str]) -> Tensor:
        if len(proto.attribute) != 1 or len(proto.output) != 1:
            raise FormatError(f"Constant node {proto.name!r} must have one value and one output.")
        if "string" in proto.attribute[0].name:
            raise UnsupportedError("tensors cannot hold STRING")
        if proto.attribute[0].HasField("t"):
            return _tensor(self._array(proto.attribute[0].t, proto.output[0] not in exact))
        return asarray(self._attribute(proto.attribute[0]), copy=True)

    def _array(self, proto: Any, widens: bool = False) -> NDArray:
        if isinstance(proto, onnx.SparseTensorProto):
            raise UnsupportedError("sparse constants are not read")
        if widens and (values := widened_values_of(proto, self._origin)) is not None:
            return values
        dtype_of(proto.data_type)
        return np.asarray(values_of(proto, self._origin))


def _tensor(values: NDArray) -> Tensor:
    """Return a tensor on the parser's bytes, which are copied only if they are ever unstowed."""
    x = adopt_array(values)
    return wrap(x._form, Stowed(x._buffer), 0)


def _read_as_stored(graph: Any) -> set[str]:
    """Return the names whose types matter. The others may be widened, if no tensor holds theirs."""
    names = {x.name for x in graph.output}
    for node in graph.node:
        if node.op_type == "DequantizeLinear":
            # Without `output_dtype`, the result has the scale's type.
            has_type = any(x.name == "output_dtype" and x.i for x in node.attribute)
            names.update(() if has_type else node.input[1:2])
        elif node.op_type != "Cast":
            names.update(node.input)
        for body in (x.g for x in node.attribute if x.type == onnx.AttributeProto.GRAPH):
            names |= _read_as_stored(body)
    return names


def _fitted(rule: Rule, inputs: Sequence[str], attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes as the rule takes them, if it honours all."""
    if unknown := sorted(attributes.keys() - rule.signature.parameters.keys()):
        raise UnsupportedError(f"the attributes {unknown} are not honoured")
    attributes = {  # the type UNDEFINED asks for the default
        name: x for name, x in attributes.items() if rule.passing(name) is not Passing.DTYPE or x
    }
    try:
        rule.signature.bind(*inputs, **attributes)
    except TypeError as error:
        raise UnsupportedError(f"with {len(inputs)} inputs, {error}") from None
    for name, value in attributes.items():
        rule.check_choice(name, value)
    return {name: _converted(value, rule.passing(name)) for name, value in attributes.items()}


def _converted(attribute: Any, how: Passing) -> Any:
    if how is Passing.GENERATOR:  # a seed is a float, so its bits are the key
        return Generator(int(np.float32(attribute).view(np.uint32)))
    return dtype_of(attribute) if how is Passing.DTYPE else attribute


def _body_types(body: Any) -> BodyTypes:
    return BodyTypes(*([_declared(x.type) for x in side] for side in (body.input, body.output)))


def _declared(type_: Any) -> Declared:
    match type_.WhichOneof("value"):
        case "optional_type":
            return _declared(type_.optional_type.elem_type)._replace(is_optional=True)
        case "sequence_type":
            return _declared(type_.sequence_type.elem_type)._replace(is_sequence=True)
        case "tensor_type":
            tensor = type_.tensor_type
            dims = [
                x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param or "?"
                for x in tensor.shape.dim
            ]
            dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
            return Declared(dtype, dims if tensor.HasField("shape") else None)
        case None:
            return Declared(None, None)
        case other:
            raise UnsupportedError(f"its type is a {other}")


def _in_order(nodes: Sequence[Node], given: Collection[str]) -> list[Node]:
    """Return nodes after those that they read, and otherwise as they were."""
    seen = set(given)
    for name in written_by(nodes):
        if name in seen:
            raise FormatError(f"it defines {name!r} twice.")
        seen.add(name)
    writers = {name: at for at, node in enumerate(nodes) for name in node.outputs}
    sorter = TopologicalSorter(
        {at: [writers[x] for x in node.reads if x in writers] for at, node in enumerate(nodes)}
    )
    try:
        sorter.prepare()
    except CycleError as error:
        raise FormatError(f"{nodes[error.args[1][0]]} depends on its own output.") from None
    ordered, ready = [], list[int]()
    while sorter.is_active():
        for position in sorter.get_ready():
            heappush(ready, position)
        ordered.append(nodes[position := heappop(ready)])
        sorter.done(position)
    return ordered
