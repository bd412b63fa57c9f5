"""One ONNX TensorProto, such as the `input_0.pb` of a model's test data, read by onnx."""

import re
from functools import cache, partial
from math import prod
from typing import Any

from stridewise.core.errors import FormatError
from stridewise.io.formats import onnx_model
from stridewise.io.input_file import InputFile, import_extra, library_errors, stem
from stridewise.io.records import Catalog, Record, array_record, checked_shape

# Protobuf writes fields by number: sizes, the dtype, and then values, a name or raw bytes.
_OPENING = re.compile(
    rb"(\x08[\x80-\xff]{0,8}[\x00-\x7f])+\x10[\x01-\x1f][\x22\x2a\x3a\x42\x4a\x52\x5a]"
)


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is a TensorProto, which has no signature of its own."""
    return _OPENING.match(head) is not None


def scan(source: InputFile) -> Catalog:
    """Return the one tensor, under its own name or else the file's."""
    if onnx_model.recognises(source.head()):
        raise FormatError('it is a whole model. Leave the format out, or name "onnx_model".')
    onnx = import_extra("onnx", "onnx")
    with library_errors("it is not a TensorProto"):
        proto = onnx.load_tensor_from_string(source.at(0).read())
    name = proto.name if proto.name and isinstance(proto.name, str) else stem(source.path)
    return {name: cache(partial(_describe, onnx, proto, source.size))}


def _describe(onnx: Any, proto: Any, size: int) -> Record:
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise FormatError("its values are in another file, which we do not open. Load that as raw.")
    if proto.data_type == onnx.TensorProto.UNDEFINED:
        raise FormatError("it has no dtype, so it is not a TensorProto.")
    shape = checked_shape(proto.dims)
    if prod(shape) > 8 * size:
        raise FormatError(f"shape {shape} has more values than {size} bytes can hold.")
    with library_errors(f"its values do not fill shape {shape}"):
        return array_record(onnx.numpy_helper.to_array(proto))
