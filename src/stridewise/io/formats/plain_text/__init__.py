"""Plain text and CSV: rows of numbers or a printed array, perhaps under a title or a heading."""

import re
from collections.abc import Mapping
from functools import cache, partial
from typing import IO

import numpy as np

from stridewise.core.dtypes import arithmetic_dtype, float32, int64, kind, uint8
from stridewise.core.errors import Error, FormatError
from stridewise.core.spec import Spec
from stridewise.io.elements import logical_array
from stridewise.io.formats import numerals
from stridewise.io.formats.plain_text import headings, printed
from stridewise.io.formats.plain_text.rows import Rows
from stridewise.io.input_file import InputFile, quote, stem
from stridewise.io.records import Catalog, Record, array_record
from stridewise.io.spec_encoding import interpreted, pack, spec_of, without_bytes
from stridewise.tensors.tensor import Tensor

_NOTE = "# stridewise.v1 "  # and a spec: for a shape or dtype that rows of numbers do not show
_LONGEST_NOTE = 1000  # characters, more than any shape takes
_VALUES_PER_WRITE = 1 << 16
_IS_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?f?|nan|inf(?:inity)?)", re.I)
_FIRST_VALUES = re.compile(
    rf'^(?:(?P<array>{printed.OPENING})|[^\S\n]*+"? *+{headings.NUMBER_START}).*', re.MULTILINE
)


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is a printed array or several numbers, under any heading."""
    text = numerals.decoded(head)
    if text.startswith(_NOTE):
        return True
    first = _FIRST_VALUES.search(text := headings.without_comments(text))
    if first is None or "\ufffd" in text or not "".join(text.split()).isprintable():
        return False
    whole = re.split(r'[\s,;|"]+', text[first.start() :].lstrip(' \t"'))[:-1]  # the last may be cut
    return first["array"] is not None or (len(whole) > 1 and all(map(_IS_NUMBER.fullmatch, whole)))


def scan(source: InputFile) -> Catalog:
    """Return the one table, named after the file."""
    return {stem(source.path): cache(partial(_describe, source))}


def write(
    stream: IO[bytes],
    tensors: Mapping[str, Tensor],
    spec: Mapping[str, Spec] | None = None,
    *,
    delimiter: str = " ",
) -> None:
    """Write a row for each run along the last axis, in the fewest digits that are exact."""
    ((name, tensor),) = tensors.items()
    if spec is None:
        array = logical_array(tensor)
    else:
        array = pack(tensor, without_bytes(spec_of(name, tensor, spec)))
    if kind(array.dtype) == "c":
        raise FormatError(f"text holds real numbers, not {array.dtype}. Save as npy.")
    evident = array.ndim in (1, 2) and min(array.shape) > 1 and array.dtype in (float32, int64)
    if delimiter == " " and spec is None and not evident:  # CSV has no comments
        stream.write(f"{_NOTE}{Spec(array.shape, dtype=array.dtype)}\n".encode())
    columns = array.shape[-1] if array.ndim > 1 else 1
    rows = array.reshape(-1, columns) if array.size else np.empty((0, 1))
    spelled = uint8 if kind(array.dtype) == "b" else arithmetic_dtype(array.dtype)
    batch = max(_VALUES_PER_WRITE // rows.shape[1], 1)
    for first in range(0, len(rows), batch):
        texts = rows[first : first + batch].astype(spelled).astype(str).tolist()
        stream.write("".join(f"{delimiter.join(row)}\n" for row in texts).encode())


def _describe(source: InputFile) -> Record:
    hints, text = source.hints, numerals.decoded(source.at(0).read())
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    noted, dtype = _noted_spec(text), hints.stored_dtype
    if noted is not None and dtype is None:
        dtype = noted.dtype
    skipped = min(hints.dialect.skip_lines or 0, len(text))
    text = "\n" * skipped + "".join(text.split("\n", skipped)[skipped:])
    text = headings.without_comments(text.replace("\N{MINUS SIGN}", "-"))
    first = _FIRST_VALUES.search(text)
    start = first.start() if first else len(text)
    names = headings.count_names(text[:start], first[0] if first else "")
    if not (first or noted or hints.spec):
        raise FormatError("it holds no numbers.")
    body, line = text[start:], text.count("\n", 0, start) + 1
    if first and first["array"] is not None:
        return array_record(printed.parse(body, dtype, line))
    rows = Rows(body, line, names, hints.dialect.comma)
    values = numerals.read_numbers(rows.words, dtype, line, every_digit=hints.dialect.every_digit)
    if noted is not None:
        flat = array_record(values, shaped=False)
        return interpreted(flat, noted.replace(dtype=dtype))._replace(layout=None)
    spec = hints.lone_spec
    if (spec is None or spec.dynamic) and names < 2 and hints.dialect.skip_lines is None:
        rows.refuse_numbered_heading()
    # A spec gives the shape, however the lines are wrapped.
    return array_record(values if spec else values.reshape(rows.shape(values.size)), shaped=False)


def _noted_spec(text: str) -> Spec | None:
    if not text.startswith(_NOTE):
        return None
    note = text[len(_NOTE) : _LONGEST_NOTE].partition("\n")[0]
    try:
        spec = Spec.parse(note)
        return Spec(spec.shape, dtype=spec.dtype)
    except Error:
        raise FormatError(f"line 1: {quote(note)} is not a shape and a dtype.") from None
