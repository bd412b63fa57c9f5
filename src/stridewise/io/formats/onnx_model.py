"""The weights of an ONNX model, and what it takes and gives. onnx parses the file."""

import re
from collections.abc import Iterator
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import FormatError
from stridewise.io.foreign import refuse_foreign
from stridewise.io.input_file import (
    InputFile,
    beside,
    check_room,
    check_size,
    import_extra,
    library_errors,
    located,
    quote,
)
from stridewise.io.records import (
    Catalog,
    ModelCatalog,
    NotATensor,
    Port,
    Record,
    Stored,
    checked_dtype,
    checked_shape,
    unused_name,
)
from stridewise.sparse import coo
from stridewise.tensors.interop.numpy_arrays import copy_array

# Protobuf writes fields by number: the IR's version, then the producer, or the graph's first node.
_OPENING = re.compile(
    rb"\x08[\x03-\x1f]"
    rb"(\x12[\x04-\x40][A-Za-z][ -~]{3}|\x3a[\x80-\xff]{0,4}[\x01-\x7f]\x0a.{1,5}\x0a)",
    re.DOTALL,
)
# The types that no tensor holds: their bits, and a dtype that has all of their values.
_NARROW = {
    "int2": (2, "int8"),
    "uint2": (2, "uint8"),
    "int4": (4, "int8"),
    "uint4": (4, "uint8"),
    "float4_e2m1fn": (4, "float32"),
    "float6_e2m3fn": (6, "float32"),
    "float6_e3m2fn": (6, "float32"),
    "float8_e8m0fnu": (8, "float32"),
}
_MOST_PER_BYTE = 4  # values, of two bits each


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is a ModelProto, which has no signature of its own."""
    return _OPENING.match(head) is not None


def scan(source: InputFile) -> Catalog:
    """Return the initializers of all graphs; or, as some exporters write none, the constants."""
    model = parse_proto(source.at(0).read())
    graphs, catalog = list(_graphs(model.graph)), ModelCatalog(_ports(model.graph))
    dense = [(tensor.name, tensor) for graph in graphs for tensor in graph.initializer]
    for name, tensor in dense or _constants(graphs):
        catalog[unused_name(str(name), catalog)] = partial(_describe, tensor, source)
    for sparse in (sparse for graph in graphs for sparse in graph.sparse_initializer):
        name = unused_name(str(sparse.values.name), catalog)
        catalog[name] = partial(_describe_sparse, sparse, source)
    return catalog


def read_proto(path: str | Path) -> Any:
    """Return the ModelProto in a file, without its external data."""
    with located(f"cannot load {str(path)!r} as an ONNX model"):
        return parse_proto(Path(path).read_bytes())


def parse_proto(data: bytes) -> Any:
    """Return the ModelProto that some bytes hold."""
    refuse_foreign(data)
    with library_errors("it is no ModelProto, or is cut short"):
        model = _onnx().ModelProto.FromString(data)
    if not model.HasField("graph"):
        raise FormatError("it has no graph, so it is no ModelProto.")
    return model


def values_of(tensor: Any, origin: Path | None) -> NDArray:
    """Return a TensorProto's values, perhaps read-only. External data must lie beside `origin`."""
    dtype, shape = _dtype(tensor.data_type), checked_shape(tensor.dims)
    if tensor.data_location == tensor.EXTERNAL:
        path, offset = _external_place(tensor, origin)
        stored = np.fromfile(path, np.uint8, _stored_bytes(tensor), offset=offset)
    elif tensor.HasField("raw_data"):
        stored = np.frombuffer(tensor.raw_data, np.uint8)
    else:
        _check_count(tensor, tensor.ByteSize())
        return _unpacked(tensor)
    check_size(f"{dtype} {shape}", _stored_bytes(tensor), stored.size)
    if dtype.name in _NARROW:
        inline = {"dims": shape, "data_type": tensor.data_type, "raw_data": stored.tobytes()}
        return _unpacked(type(tensor)(**inline))
    with library_errors(f"its values do not fill shape {shape}"):
        return (stored != 0 if dtype.kind == "b" else stored.view(dtype)).reshape(shape)


def widened_values_of(tensor: Any, origin: Path | None) -> NDArray | None:
    """Return a TensorProto's values in a dtype that tensors hold, if its own is too narrow."""
    narrow = _NARROW.get(_dtype(tensor.data_type).name)
    return values_of(tensor, origin).astype(narrow[1]) if narrow else None


def _onnx() -> Any:
    return import_extra("onnx", "onnx")


def _dtype(code: int) -> DType:
    try:
        dtype: DType = _onnx().helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise FormatError(f"its data type is {code}, which onnx does not know.") from None
    return dtype


def _stored_bytes(tensor: Any) -> int:
    dtype = _dtype(tensor.data_type)
    bits = _NARROW[dtype.name][0] if dtype.name in _NARROW else 8 * dtype.itemsize
    return -(-prod(tensor.dims) * bits // 8)


def _check_count(tensor: Any, size: int) -> None:
    if prod(tensor.dims) > _MOST_PER_BYTE * size:
        raise FormatError(f"shape {tuple(tensor.dims)} has more values than {size} bytes can hold.")


def _unpacked(tensor: Any) -> NDArray:
    with library_errors(f"its values do not fill shape {tuple(tensor.dims)}"):
        return np.asarray(_onnx().numpy_helper.to_array(tensor))


def _external_place(tensor: Any, origin: Path | None) -> tuple[Path, int]:
    """Return the file that has a tensor's values, and where they start. All of them are there."""
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location, needed = str(fields.get("location", "")), _stored_bytes(tensor)
    path = beside(origin, location)
    with located(f"its external data in {quote(location)}"):
        with library_errors("its offset or length is no number"):
            offset, length = int(fields.get("offset", 0)), int(fields.get("length", needed))
        if offset < 0:
            raise FormatError(f"its offset is {offset}.")
        check_size(f"{_dtype(tensor.data_type)} {tuple(tensor.dims)}", needed, length)
        check_room("all up to its end", offset + length, path.stat().st_size)
    return path, offset


def _graphs(graph: Any) -> Iterator[Any]:
    """Yield a graph, and those of its branches and loops. Protobuf limits their depth."""
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for inner in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
            yield from _graphs(inner)


def _constants(graphs: list[Any]) -> list[tuple[str, Any]]:
    nodes = (node for graph in graphs for node in graph.node if node.op_type == "Constant")
    return [
        (name, attribute.t)
        for node in nodes
        for name, attribute in zip(node.output, node.attribute, strict=False)
        if attribute.HasField("t")
    ]


def _ports(graph: Any) -> Iterator[Port]:
    weights = {tensor.name for tensor in graph.initializer}  # older models list them as inputs too
    inputs = [value for value in graph.input if value.name not in weights]
    for role, values in (("input", inputs), ("output", graph.output)):
        for value in values:
            declared = value.type.tensor_type
            known = declared.elem_type in _onnx().helper.get_all_tensor_dtypes()
            sizes = tuple(
                size.dim_value if size.HasField("dim_value") else str(size.dim_param or "?")
                for size in declared.shape.dim
            )
            dtype = _dtype(declared.elem_type).name if known else None
            yield Port(role, str(value.name), dtype, sizes if declared.HasField("shape") else None)


def _describe(tensor: Any, source: InputFile) -> Record:
    stored, shape = _dtype(tensor.data_type), checked_shape(tensor.dims)
    if stored.hasobject:
        raise NotATensor("it holds text.")
    if tensor.data_location == tensor.EXTERNAL:
        _external_place(tensor, source.origin)
    else:
        _check_count(tensor, source.size)
    narrow = _NARROW.get(stored.name)
    dtype = checked_dtype(narrow[1] if narrow else stored)

    def fetch(mmap: bool) -> Stored:
        return copy_array(values_of(tensor, source.origin).astype(dtype, copy=False))

    return Record(dtype, shape, fetch, stored_as=stored.name if narrow else None)


def _describe_sparse(sparse: Any, source: InputFile) -> Record:
    shape, values = checked_shape(sparse.dims), _describe(sparse.values, source)

    def fetch(mmap: bool) -> Stored:
        indices = values_of(sparse.indices, source.origin)
        with library_errors(f"its indices do not fit shape {shape}"):
            flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)
            at = np.stack(np.unravel_index(flat, shape))
        if values.shape != at.shape[1:]:
            raise FormatError(f"it has {at.shape[1]} indices for values of shape {values.shape}.")
        return coo(at, np.asarray(values.fetch(mmap)), shape)

    return Record(values.dtype, shape, fetch, nnz=prod(values.shape))
