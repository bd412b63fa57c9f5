"""GGUF, the weights of llama.cpp's models. The package gguf reads and dequantises them."""

from functools import partial
from typing import Any

import numpy as np

from stridewise.core.dtypes import as_dtype, float32
from stridewise.core.errors import FormatError
from stridewise.io.input_file import InputFile, check_room, import_extra, library_errors
from stridewise.io.records import Catalog, Record, Stored, checked_shape
from stridewise.tensors.interop.numpy_arrays import adopt_array, copy_array


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is GGUF."""
    return head.startswith(b"GGUF")


def scan(source: InputFile) -> Catalog:
    """Return the tensors with their axes as PyTorch has them, which is the reverse of ggml's."""
    gguf = import_extra("gguf", "gguf")
    if source.origin is None:
        raise FormatError("gguf maps the file, so it must be loaded by its path.")

    class Reader(gguf.GGUFReader):  # type: ignore[name-defined, misc]
        """gguf takes what lies past the end for empty, so a wrong count would never finish."""

        def _get(self, offset: int, dtype: Any, count: int = 1, **order: Any) -> Any:
            end = int(offset) + int(count) * np.dtype(dtype).itemsize
            check_room("all that its header describes", end, source.size)
            self.data = source.mapped  # which slices far faster than gguf's numpy.memmap
            return super()._get(offset, dtype, count, **order)

    with library_errors("gguf cannot read it"):
        reader = Reader(source.path)
    is_native = reader.byte_order == "I"
    return {x.name: partial(_describe, gguf, x, is_native) for x in reader.tensors}


def _describe(gguf: Any, tensor: Any, is_native: bool) -> Record:
    shape, stored = checked_shape(tensor.shape.tolist()[::-1]), tensor.tensor_type.name
    if tensor.data.dtype != np.uint8:
        dtype = as_dtype(tensor.data.dtype.name)
        return Record(dtype, shape, lambda mmap: copy_array(tensor.data.astype(dtype, copy=False)))
    if not is_native:
        raise FormatError(f"it is {stored} in another byte order, which gguf does not decode.")
    if stored == "BF16":
        halves = tensor.data.view(as_dtype("bfloat16")).reshape(shape)
        return Record("bfloat16", shape, lambda mmap: copy_array(halves))

    def fetch(mmap: bool) -> Stored:
        with library_errors(f"gguf cannot decode {stored}"), np.errstate(all="ignore"):
            return adopt_array(gguf.dequantize(tensor.data, tensor.tensor_type).reshape(shape))

    return Record(float32, shape, fetch, stored_as=stored)
