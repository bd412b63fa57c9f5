"""MegDNN's test records: a line such as `Float32 2 2 3`, then row-major bytes, then the next."""

import re
from collections.abc import Mapping
from functools import partial
from math import prod
from typing import IO, NamedTuple

import numpy as np

from stridewise.core.dtypes import as_dtype, uint8
from stridewise.core.errors import ArgumentError, FormatError
from stridewise.core.shapes import Shape
from stridewise.core.strides import ceil_div
from stridewise.io.elements import Elements, logical_array, write_elements
from stridewise.io.input_file import InputFile, check_room, located, quote
from stridewise.io.records import Catalog, Record, Step, checked_shape, walk
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.tensor import Tensor

MOST_AXES = 7
_LONGEST_HEADER = 4096
_START = re.compile(rb"\s*(\w+)\s+([0-9]{1,9})\b")
_SIZE = re.compile(rb"\s+([0-9]{1,19})\b")


class ElementType(NamedTuple):
    """One of MegDNN's dtypes."""

    name: str
    loads_as: str
    bits: int

    def nbytes(self, shape: Shape) -> int:
        """Return the bytes in a tensor. Narrow types are packed, with no padding of rows."""
        return ceil_div(prod(shape) * self.bits, 8)

    def levels(self) -> range:
        """Return what each code of a narrow type stands for: signed ones are the odd numbers."""
        top = (1 << self.bits) - 1
        return range(top + 1) if self.loads_as == "uint8" else range(-top, top + 1, 2)

    def record(self, source: InputFile, shape: Shape, offset: int) -> Record:
        """Describe elements of this type, which are known to lie within the file."""
        dtype = as_dtype(self.loads_as)
        if self.bits >= 8:
            return Elements(source, dtype, shape, offset).record()

        def fetch(mmap: bool) -> Tensor:
            packed = source.read(offset, self.nbytes(shape))[:, None]
            codes = (packed >> np.arange(0, 8, self.bits, dtype=uint8)) & ((1 << self.bits) - 1)
            values = np.array(self.levels(), dtype)[codes.reshape(-1)[: prod(shape)]]
            return adopt_array(values).reshape(shape)

        return Record(dtype, shape, fetch)


# In the order of MegDNN's enumeration.
TYPES = (
    ElementType("Float32", "float32", 32),
    ElementType("Uint8", "uint8", 8),
    ElementType("Int8", "int8", 8),
    ElementType("Int16", "int16", 16),
    ElementType("Int32", "int32", 32),
    ElementType("IntB1", "int8", 1),
    ElementType("IntB2", "int8", 2),
    ElementType("IntB4", "int8", 4),
    ElementType("Byte", "uint8", 8),
    ElementType("Float16", "float16", 16),
    ElementType("UintB4", "uint8", 4),
    ElementType("BFloat16", "bfloat16", 16),
    ElementType("Bool", "bool", 8),
    ElementType("Uint16", "uint16", 16),
)
_BY_NAME = {type.name: type for type in TYPES}
_BY_DTYPE = {type.loads_as: type for type in reversed(TYPES)}  # the first of each is the plain one


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is MegDNN's."""
    start = _START.match(head)
    return bool(start and (start[1].decode() in _BY_NAME or start[1].startswith(b"Quantized")))


def scan(source: InputFile) -> Catalog:
    """Return the records, which are numbered."""
    return walk(step, source)


def step(source: InputFile, start: int) -> Step | None:
    """Return the record that starts here."""
    head = source.at(start).read(_LONGEST_HEADER)
    if not head.strip() and start + len(head) >= source.size:
        return None
    with located(f"the record at byte {start}"):
        type, shape, length = _parse_header(head, start)
        end = start + length + type.nbytes(shape)
        check_room(f"all up to the end of {type.name} {shape}", end, source.size)
    return Step(None, partial(type.record, source, shape, start + length), end)


def write(
    stream: IO[bytes], tensors: Mapping[str, Tensor], megdnn_dtype: str | None = None
) -> None:
    """Write records in the order given, without their names. A scalar gets shape (1,)."""
    if megdnn_dtype not in (None, *_BY_NAME):
        raise ArgumentError(f"megdnn_dtype is one of {', '.join(_BY_NAME)}, not {megdnn_dtype!r}.")
    for name, tensor in tensors.items():
        with located(f"tensor {quote(name)}"):
            _write_one(stream, tensor, megdnn_dtype)


def _parse_header(head: bytes, start: int) -> tuple[ElementType, Shape, int]:
    """Return the type, the shape and the length of the header."""
    opening = _START.match(head)
    if not opening:
        raise FormatError(f"expected a header such as 'Float32 2 2 3', found {quote(head[:24])}.")
    name, ndim, end = opening[1].decode(), int(opening[2]), opening.end()
    sizes: list[int] = []
    if ndim > MOST_AXES:
        raise FormatError(f"its shape has {ndim} axes, and MegDNN allows {MOST_AXES}.")
    for _ in range(ndim):
        size = _SIZE.match(head, end)
        if not size:
            raise FormatError(f"expected {ndim} sizes, found {len(sizes)}.")
        sizes.append(int(size[1]))
        end = size.end()
    if not head.startswith(b"\n", end):
        found = repr(head[end : end + 2]) if head[end:] else "the end of the file"
        advice = " A copy in text mode damages the data too." if found == r"b'\r\n'" else ""
        raise FormatError(f"expected one line feed after the header, found {found}.{advice}")
    if name.startswith("Quantized"):
        raise FormatError(
            f"it is {quote(name)} {tuple(sizes)}, and the file lacks the scale. Load it with "
            f'format="raw" and a spec that has the scale and offset={start + end + 1}.'
        )
    if name not in _BY_NAME:
        raise FormatError(f"{quote(name)} is none of {', '.join(_BY_NAME)}.")
    return _BY_NAME[name], checked_shape(sizes or [0]), end + 1  # no axes means no elements


def _write_one(stream: IO[bytes], tensor: Tensor, wanted: str | None) -> None:
    type = _BY_NAME[wanted] if wanted else _BY_DTYPE.get(tensor.dtype.name)
    if type is None:
        raise FormatError(f"the format has no {tensor.dtype}. Cast to {', '.join(_BY_DTYPE)}.")
    if type.bits >= 8 and type.loads_as != tensor.dtype.name:
        raise FormatError(f"{type.name} holds {type.loads_as}, not {tensor.dtype}. Cast it first.")
    if tensor.ndim > MOST_AXES:
        raise FormatError(f"it has {tensor.ndim} axes, and the format allows {MOST_AXES}.")
    shape = tensor.shape or (1,)
    stream.write(f"{type.name} {len(shape)} {' '.join(map(str, shape))}\n".encode())
    if type.bits >= 8:
        write_elements(stream, tensor)
        return
    values, levels = logical_array(tensor).reshape(-1), type.levels()
    if (strange := ~np.isin(values, levels)).any():
        raise FormatError(f"{type.name} holds {list(levels)}, not {values[strange][0]}.")
    codes = np.searchsorted(levels, values).astype(uint8)[:, None]
    bits = np.unpackbits(codes, axis=1, count=type.bits, bitorder="little")
    stream.write(np.packbits(bits, bitorder="little").data)
