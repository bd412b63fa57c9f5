"""NiuTensor's text dumps: for each tensor, a line that describes it and a line of its values.

w order=2 dimsize=2,3 dtype=X_FLOAT dense=1.000000
2.955202e-03 9.092974e-02 ...
"""

import codecs
import re
from collections.abc import Mapping
from functools import cache, partial
from io import BytesIO
from math import ceil, prod
from typing import IO, NamedTuple

import numpy as np

from stridewise.core.dtypes import DType, NDArray, float16, float32, float64, int8, int32, kind
from stridewise.core.errors import ArgumentError, FormatError
from stridewise.core.shapes import Shape, as_integer
from stridewise.io.elements import logical_array
from stridewise.io.formats import numerals, sparse_parts
from stridewise.io.input_file import InputFile, encoded_name, located, quote
from stridewise.io.records import Catalog, Record, Step, Stored, checked_shape, walk
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.tensor import Tensor

_MOST_AXES = 8
_LONGEST_LINE = 4096  # of a header
_VALUES_PER_WRITE = 1 << 16
_MARK = b"order="
_FIELDS = (
    rb"order=(?P<order>-?[0-9]{1,9})\s+dimsize=(?P<sizes>[-0-9,]{0,200})\s+dtype=(?P<dtype>\w+)"
    rb"\s+dense=(?P<dense>[0-9]{1,9}(?:[.,][0-9]*)?)"
)
_HEADER = re.compile(rb"(?:(?P<label>.*)[ \t])?" + _FIELDS + rb"\s*")
_ENTRIES = re.compile(rb"\s*([0-9]{1,18})((?:\s+\[[0-9]+\][^\s\[\]]+)*+)\s*")

# Each has enough digits to be exact. NiuTensor prints the bits of a float16 as a number.
_TYPES = {
    "X_FLOAT": (float32, "%.8e"),
    "X_DOUBLE": (float64, "%.16e"),
    "X_FLOAT16": (float16, "%e"),
    "X_INT": (int32, "%d"),
    "X_INT8": (int8, "%d"),
}
_NAMES = {dtype: name for name, (dtype, _) in _TYPES.items()}


class _Body(NamedTuple):
    """Where a record's values are."""

    source: InputFile
    start: int
    end: int

    def text(self) -> bytes:
        return self.source.at(self.start).read(self.end - self.start)

    def numbers(self, text: bytes, dtype: DType) -> NDArray:
        spelled = np.dtype(np.uint16) if dtype == float16 else dtype
        numbers = text.decode("ascii", "replace")
        try:
            return numerals.read_numbers(numbers, spelled, 1).view(dtype)
        except FormatError:  # only now is it worth counting the lines before
            return numerals.read_numbers(numbers, spelled, _line_at(self.source, self.start))


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is NiuTensor's."""
    head = numerals.decoded(head).encode()
    opening = re.search(_FIELDS, head)
    return opening is not None and b"\0" not in head[: opening.start()]


def scan(source: InputFile) -> Catalog:
    """Return the records by label."""
    if not numerals.decoded(source.at(0).read(2)):  # only UTF-16's mark; records are found by byte
        text = numerals.decoded(source.at(0).read())
        source = InputFile(source.path, BytesIO(text.encode()), source.hints)
    return walk(step, source)


def step(source: InputFile, start: int) -> Step | None:
    """Return the record that starts here. Its values run up to the next header."""
    first = _next_header(source, start)
    if stray := _without_mark(source.at(start).read(min(first - start, _LONGEST_LINE))).strip():
        raise FormatError(f"line {_line_at(source, start)}: {_not_a_header(stray)}")
    if first == source.size:
        return None
    line = re.split(rb"(?<=\n)|(?<=\r)(?!\n)", source.at(first).read(_LONGEST_LINE), maxsplit=1)[0]
    header = _HEADER.fullmatch(_without_mark(line))
    if header is None:
        raise FormatError(f"line {_line_at(source, first)}: {_not_a_header(line)}")
    body = _Body(source, first + len(line), _next_header(source, first + len(line)))
    label = None if header["label"] is None else header["label"].decode(errors="backslashreplace")
    return Step(label, cache(partial(_describe, header, body)), body.end)


def write(
    stream: IO[bytes], tensors: Mapping[str, Stored], start: int = 0, count: int | None = None
) -> None:
    """Write records: of each, `count` values or entries from `start` on, or else all."""
    start, count = as_integer(start, "start"), None if count is None else as_integer(count, "count")
    if start < 0 or (count is not None and count < 1):
        raise ArgumentError(f"start must be 0 or more and count 1 or more, not {start}, {count}.")
    part = slice(start, None if count is None else start + count)
    for name, tensor in tensors.items():
        with located(f"tensor {quote(name)}"):
            _write_one(stream, name, tensor, part)


def _without_mark(text: bytes) -> bytes:
    return text.removeprefix(codecs.BOM_UTF8)


def _not_a_header(text: bytes) -> str:
    return (
        "expected a header such as 'w order=2 dimsize=2,3 dtype=X_FLOAT dense=1.000000', found "
        f"{quote(text[:80].decode(errors='replace'))}."
    )


def _line_at(source: InputFile, offset: int) -> int:
    return source.at(0).read(offset).count(b"\n") + 1


def _next_header(source: InputFile, start: int) -> int:
    """Return the start of the next line that could be a header, or else the end of the file."""
    offset, count = start, _LONGEST_LINE
    while offset < source.size:
        block = source.at(offset).read(count + len(_MARK))
        # No number has an equals sign, and one byte is far quicker to search for than a word.
        if b"=" in block and (found := block.find(_MARK)) >= 0:
            near = max(offset + found - _LONGEST_LINE, start)
            before = source.at(near).read(offset + found - near)
            return near + max(before.rfind(b"\n"), before.rfind(b"\r")) + 1
        offset, count = offset + count, min(2 * count, 1 << 20)
    return source.size


def _describe(header: re.Match[bytes], body: _Body) -> Record:
    order, sizes, name = int(header["order"]), header["sizes"], header["dtype"].decode()
    if order == -1:
        raise FormatError("it was dumped uninitialised, so the file has no shape and no values.")
    if name not in _TYPES:
        raise FormatError(f"its dtype, {quote(name)}, is none of {', '.join(_TYPES)}.")
    listed = sizes.removesuffix(b",").split(b",") if order else []
    if len(listed) != order or not all(map(bytes.isdigit, listed)):
        raise FormatError(f"order={order} needs as many sizes, not {quote(sizes.decode())}.")
    shape, dtype = checked_shape(list(map(int, listed))), _TYPES[name][0]
    text = body.text()
    _check_ending(text, dtype)
    dense = float(header["dense"].replace(b",", b".")) >= 1
    return (_dense if dense else _sparse)(body, text, dtype, shape)


def _check_ending(text: bytes, dtype: DType) -> None:
    """Raise if the file stops inside a number, which would read as another."""
    if kind(dtype) == "f" and text[-1:].strip() and b"e" in text[:40]:
        last = text[-40:].split()[-1]
        if not re.search(rb"(e[-+][0-9]{2,3}|inf|nan)$", last):
            raise FormatError(f"it is cut short, in the middle of {quote(last)}.")


def _dense(body: _Body, text: bytes, dtype: DType, shape: Shape) -> Record:
    held = _count_words(text)
    if held > prod(shape):
        raise FormatError(
            f"line {_line_at(body.source, body.start)}: shape {shape} has {prod(shape)} values, "
            f"but {held} words come before the next header."
        )
    whole = held == prod(shape)

    def fetch(mmap: bool) -> Tensor:
        return adopt_array(body.numbers(body.text(), dtype)).reshape(shape if whole else -1)

    return Record(dtype, shape, fetch, held=None if whole else held)


def _count_words(text: bytes) -> int:
    solid = np.frombuffer(b" " + text, np.uint8) > ord(" ")
    return int(np.count_nonzero(solid[1:] > solid[:-1]))


def _sparse(body: _Body, text: bytes, dtype: DType, shape: Shape) -> Record:
    entries = _ENTRIES.fullmatch(text)
    if entries is None or int(entries[1]) < text.count(b"["):
        raise FormatError(
            f"line {_line_at(body.source, body.start)}: expected a count and so many entries, as "
            f"in '2 [1]0.5 [4]2.5', found {quote(text[:60].decode(errors='replace'))}."
        )
    nnz, held, first = int(entries[1]), text.count(b"["), entries.end(1)

    def fetch(mmap: bool) -> Stored:
        listed = body.text()[first:]
        keys = body.numbers(re.sub(rb"\[|\]\S+", b"", listed), np.dtype(np.int64))
        values = body.numbers(re.sub(rb"\[[0-9]+\]", b"", listed), dtype)
        return sparse_parts.assemble(adopt_array(keys), adopt_array(values), shape)

    return Record(dtype, shape, fetch, nnz=nnz, held=None if held == nnz else held)


def _write_one(stream: IO[bytes], name: str, tensor: Stored, part: slice) -> None:
    label = encoded_name(name)
    if b"\n" in label or b"\r" in label or len(label) > _LONGEST_LINE // 2:
        raise FormatError(f"a label is one line of up to {_LONGEST_LINE // 2} bytes.")
    if tensor.ndim > _MOST_AXES:
        raise FormatError(f"it has {tensor.ndim} axes, and the format allows {_MOST_AXES}.")
    values = _in_their_dtype(logical_array(tensor if isinstance(tensor, Tensor) else tensor.values))
    if part.start > values.size:
        raise ArgumentError(f"start is {part.start}, but {quote(name)} has {values.size} values.")
    type_name = _NAMES[values.dtype]
    pattern = _TYPES[type_name][1]
    columns = [values.view(np.uint16) if type_name == "X_FLOAT16" else values]
    millionths, opening, closing = 10**6, "", "\n"
    if not isinstance(tensor, Tensor):
        # NiuTensor sets room aside by this fraction, and takes 1 to mean dense.
        millionths = min(max(ceil(10**6 * tensor.density), 1), 10**6 - 1)
        pattern, columns = f"[%d]{pattern}", [logical_array(tensor.keys), *columns]
        opening, closing = f"{tensor.nnz} ", " \n" if values[part].size else "\n"
    sizes = ",".join(map(str, tensor.shape)) or "0,"
    fields = f"order={tensor.ndim} dimsize={sizes} dtype={type_name} dense={millionths / 10**6:f}"
    stream.write(label + f" {fields}\n{opening}".encode())
    for first in range(0, values[part].size, _VALUES_PER_WRITE):
        batch = (column[part][first : first + _VALUES_PER_WRITE].tolist() for column in columns)
        text = " ".join(map(pattern.__mod__, zip(*batch, strict=True)))
        stream.write((f" {text}" if first else text).encode())
    stream.write(closing.encode())


def _in_their_dtype(array: NDArray) -> NDArray:
    """Return values, flat, in a dtype that NiuTensor has and that changes none of them."""
    values = array.reshape(-1)
    if values.dtype in _NAMES:
        return values
    if kind(values.dtype) == "c":
        raise FormatError(f"the format has no {values.dtype}. Save as npz.")
    if kind(values.dtype) == "f":
        return values.astype(float32)
    narrow = values.astype(int32)
    if (lost := narrow != values).any():
        raise FormatError(f"the format's integers have 32 bits, too few for {values[lost][0]}.")
    return narrow
