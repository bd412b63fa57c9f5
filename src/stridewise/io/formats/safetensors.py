"""safetensors: the length of a JSON header, the header, and the tensors' bytes end to end.

The format's own library sorts tensors when it writes, and does not tell where they lie or what size
a damaged file should have had, so we read and write the header here. json is imported where it is
used, to keep `import stridewise` light.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from math import prod
from typing import IO, Any

import numpy as np

from stridewise.core.errors import Error, FormatError
from stridewise.core.layout import as_layout, as_plain_data, row_major
from stridewise.core.strides import ceil_div
from stridewise.io.elements import Elements, write_elements
from stridewise.io.formats import sparse_parts
from stridewise.io.input_file import (
    InputFile,
    check_room,
    check_size,
    encoded_name,
    library_errors,
    quote,
)
from stridewise.io.json_files import parse_json
from stridewise.io.records import Catalog, Record, Stored, checked_shape, is_count
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.tensor import Tensor

_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # the format's own limit
_METADATA = "__metadata__"
# A later version of either takes a new key, which this one passes over.
_LAYOUTS = "stridewise.layouts.v1"
_SPARSE = "stridewise.sparse.v1"

_DTYPES = {
    "BOOL": "bool",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "U8": "uint8",
    "U16": "uint16",
    "U32": "uint32",
    "U64": "uint64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "BF16": "bfloat16",
    "F16": "float16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
}
# No tensor holds these, so they are widened to float32: ml_dtypes' name for each, and its bits.
_NARROW = {"F8_E8M0": ("float8_e8m0fnu", 8), "F4": ("float4_e2m1fn", 4)}
_CODES = {name: code for code, name in _DTYPES.items()}


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is safetensors, which has no signature of its own."""
    length = int.from_bytes(head[:_LENGTH_BYTES], "little")
    return 2 <= length <= _LONGEST_HEADER and head.startswith(b"{", _LENGTH_BYTES)


def scan(source: InputFile) -> Catalog:
    """Return the tensors in the order of the header."""
    length = int.from_bytes(source.at(0).read(_LENGTH_BYTES), "little")
    start = _LENGTH_BYTES + length
    check_room("the header", start, source.size)
    if length > _LONGEST_HEADER:
        raise FormatError(f"its header has {length} bytes; the format allows {_LONGEST_HEADER}.")
    entries = _parse_object(source.file.read(length), "header")
    metadata = entries.pop(_METADATA, None)
    layouts = _saved(metadata, _LAYOUTS)
    check_size("the header and its tensors", start + _data_bytes(entries), source.size)
    catalog: Catalog = {
        name: partial(_describe, source, start, entry, layouts.get(name))
        for name, entry in entries.items()
    }
    return sparse_parts.join(catalog, _saved(metadata, _SPARSE))


def write(stream: IO[bytes], stored: Mapping[str, Stored]) -> None:
    """Write tensors, listing them in the order given."""
    import json

    tensors, sparse_shapes = sparse_parts.split(stored)
    for name, tensor in tensors.items():
        _check_writable(name, tensor)
    header: dict[str, Any] = {
        name: {"dtype": _CODES[tensor.dtype.name], "shape": tensor.shape}
        for name, tensor in tensors.items()
    }
    # The format allows no padding, so only putting the widest items first keeps all aligned.
    placed, end = sorted(tensors, key=lambda name: -tensors[name].itemsize), 0
    for name in placed:
        header[name]["data_offsets"] = (end, end + tensors[name].nbytes)
        end += tensors[name].nbytes
    layouts = {
        name: as_plain_data(tensor.layout)
        for name, tensor in tensors.items()
        if str(tensor.layout) != str(row_major(tensor.ndim))
    }
    ours = {_LAYOUTS: layouts, _SPARSE: sparse_shapes}
    if metadata := {key: json.dumps(value) for key, value in ours.items() if value}:
        header = {_METADATA: metadata, **header}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _LONGEST_HEADER:
        raise FormatError(f"the header needs {len(text)} bytes; {_LONGEST_HEADER} are allowed.")
    stream.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for name in placed:
        write_elements(stream, tensors[name])


def _check_writable(name: str, tensor: Tensor) -> None:
    if encoded_name(name) == _METADATA.encode():
        raise FormatError(f"tensor {quote(name)}: the format reserves that name.")
    if tensor.dtype.name not in _CODES:
        raise FormatError(f"tensor {quote(name)}: the format has no {tensor.dtype}. Use npz.")


def _parse_object(text: bytes | str, what: str) -> dict[str, Any]:
    with library_errors(f"its {what} is damaged"):
        text = text.decode() if isinstance(text, bytes) else text
    parsed = parse_json(text, what)
    if not isinstance(parsed, dict):
        raise FormatError(f"its {what} is not a JSON object: {quote(text)}.")
    return parsed


def _saved(metadata: object, key: str) -> dict[str, Any]:
    text = metadata.get(key) if isinstance(metadata, dict) else None
    return _parse_object(text, f"metadata {key!r}") if isinstance(text, str) else {}


def _data_bytes(entries: dict[str, Any]) -> int:
    """Return the length of the data, having checked that the tensors cover it exactly once."""
    spans = []
    for name, entry in entries.items():
        match entry:
            case {"dtype": str(), "shape": list(), "data_offsets": [begin, end]} if (
                is_count(begin) and is_count(end) and begin <= end
            ):
                spans.append((begin, end, name))
            case _:
                raise FormatError(f"{quote(name)} lacks a valid dtype, shape or data_offsets.")
    covered = 0
    for begin, end, name in sorted(spans):
        if begin != covered:
            raise FormatError(
                f"expected {quote(name)} at byte {covered} of the data, found it at {begin}: "
                "tensors may not overlap or leave gaps."
            )
        covered = end
    return covered


def _describe(source: InputFile, start: int, entry: dict[str, Any], saved_layout: Any) -> Record:
    if entry["dtype"] in _NARROW:
        return _describe_narrow(source, start, entry)
    if entry["dtype"] not in _DTYPES:
        raise FormatError(f"a tensor cannot hold its dtype, {quote(entry['dtype'])}.")
    dtype, shape = _DTYPES[entry["dtype"]], checked_shape(entry["shape"])
    begin, end = entry["data_offsets"]
    layout = None
    # Other tools reshape tensors and keep the metadata. The values are right in any layout.
    with suppress(Error):
        layout = None if saved_layout is None else as_layout(saved_layout, shape)
    record = Elements(source, dtype, shape, start + begin, layout=layout).record()
    check_size(f"{dtype} {shape}", prod(shape) * record.itemsize, end - begin)
    return record


def _describe_narrow(source: InputFile, start: int, entry: dict[str, Any]) -> Record:
    (stored, bits), shape = _NARROW[entry["dtype"]], checked_shape(entry["shape"])
    begin, end = entry["data_offsets"]
    check_size(f"{stored} {shape}", ceil_div(prod(shape) * bits, 8), end - begin)

    def fetch(mmap: bool) -> Stored:
        import ml_dtypes

        codes = source.read(start + begin, end - begin)
        if bits == 4:  # two to a byte, the first in the low bits
            codes = np.stack((codes & 0xF, codes >> 4), axis=1).reshape(-1)[: prod(shape)]
        with library_errors(f"its values do not fill shape {shape}"):
            values = codes.view(getattr(ml_dtypes, stored)).reshape(shape)
        return adopt_array(values.astype(np.float32))

    return Record("float32", shape, fetch, stored_as=stored)
