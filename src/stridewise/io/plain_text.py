"""Plain text and CSV: rows of numbers, perhaps under a title or the names of their columns."""

import re
from collections.abc import Mapping
from functools import cache, partial
from typing import IO, NamedTuple

import numpy as np

from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype, float32, int64, kind, uint8
from stridewise.core.errors import Error, FormatError
from stridewise.core.spec import Spec
from stridewise.io import words
from stridewise.io.elements import logical_array
from stridewise.io.records import Catalog, Record, array_record
from stridewise.io.source import Source, quote, stem
from stridewise.io.stored_forms import interpreted, pack, spec_of, without_bytes
from stridewise.tensors.tensor import Tensor

_NOTE = b"# stridewise.v1 "  # and a spec: for a shape or dtype that rows of numbers do not show
_EMPTY_FIELD = "has an empty field. Write nan for a missing value."
_PLAIN_NUMBERS = "Save the file with decimal points, one delimiter and no grouping of digits."
_VALUES_PER_WRITE = 1 << 16
_NUMBER = rb"[-+]?(?:(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf(?:inity)?)"
_IS_NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_IS_VALUE = re.compile(_NUMBER + rb"|n/?a|null|none|-|#.*", re.IGNORECASE)  # or a missing one
_COMMENT = re.compile(rb"(?<!\S)#(?!N/A|[A-Z/0]+[!?]).*")  # a spreadsheet's #DIV/0! is none
_FIRST_ROW = re.compile(rb"^[ \t]*[-+]?(?:\.?[0-9]|(?:nan|inf(?:inity)?)\b).*", re.I | re.M)


class _Table(NamedTuple):
    values: NDArray
    starts: NDArray  # of each row, among the values
    lines: NDArray  # of each row

    def shape(self) -> tuple[int, ...]:
        """Return rows by columns, or one size if either is 1, as `numpy.loadtxt` does."""
        if not self.values.size:
            raise FormatError("it holds no numbers.")
        counts = np.diff(self.starts, append=self.values.size)
        if (odd := np.flatnonzero(counts != counts[0])).size:
            raise FormatError(
                f"line {self.lines[odd[0]]} has {counts[odd[0]]} numbers, but line {self.lines[0]} "
                f"has {counts[0]}. If lines are not rows, give the shape with spec=."
            )
        shape = (len(counts), int(counts[0]))
        return self.values.shape if 1 in shape else shape


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is nothing but numbers, and more than one."""
    if head.startswith(_NOTE):
        return True
    whole = re.split(rb"[\s,;]+", words.as_utf8(head).lstrip())[:-1]  # the last may be cut
    return len(whole) > 1 and all(map(_IS_NUMBER.fullmatch, whole))


def scan(source: Source) -> Catalog:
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
        stream.write(_NOTE + f"{Spec(array.shape, dtype=array.dtype)}\n".encode())
    columns = array.shape[-1] if array.ndim > 1 else 1
    rows = array.reshape(-1, columns) if array.size else np.empty((0, 1))
    spelled = uint8 if kind(array.dtype) == "b" else arithmetic_dtype(array.dtype)
    batch = max(_VALUES_PER_WRITE // rows.shape[1], 1)
    for first in range(0, len(rows), batch):
        texts = rows[first : first + batch].astype(spelled).astype(str).tolist()
        stream.write("".join(f"{delimiter.join(row)}\n" for row in texts).encode())


def _describe(source: Source) -> Record:
    text = _plain(source.at(0).read())
    given = source.hints.stored_dtype
    noted = _noted_spec(text)
    dtype = noted.dtype if given is None and noted is not None else given
    body, first_line, delimiter = _body(text)
    if dtype is None:  # as `sw.asarray` takes Python's numbers
        dtype = float32 if not body or any(letter in body for letter in b".eEnN") else int64
    table = _read(body, dtype, first_line, delimiter)
    flat = array_record(table.values, shaped=False)
    if noted is not None:
        return interpreted(flat, noted.replace(dtype=dtype))._replace(layout=None)
    if source.hints.spec is not None:  # which gives the shape, however the lines are wrapped
        return flat
    return array_record(table.values.reshape(table.shape()), shaped=False)


def _plain(text: bytes) -> bytes:
    """Return text with one kind of line end, and without quotes and typographer's signs."""
    text = words.as_utf8(text)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text.isascii():
        text = text.replace("\N{MINUS SIGN}".encode(), b"-")
    if b'"' in text:
        text = re.sub(rb'"([^\s",]*)"', rb"\1", text)
    return text


def _noted_spec(text: bytes) -> Spec | None:
    if not text.startswith(_NOTE):
        return None
    note = text[len(_NOTE) : 1000].partition(b"\n")[0].decode(errors="replace")
    try:
        spec = Spec.parse(note)
        return Spec(spec.shape, dtype=spec.dtype)
    except Error:
        raise FormatError(f"line 1: {quote(note)} is not a shape and a dtype.") from None


def _body(text: bytes) -> tuple[bytes, int, bytes]:
    """Return the rows of numbers, the number of their first line, and their delimiter."""
    row = _FIRST_ROW.search(text)
    start = row.start() if row else len(text)
    sample = row[0].partition(b"#")[0] if row else text[:1000]
    delimiter = next((mark for mark in (b";", b"|", b",") if mark in sample), b" ")
    if delimiter == b"," and re.search(rb"[0-9]\t", sample):
        delimiter = b" "
    headings = _COMMENT.sub(b"", text[:start]).split(b"\n")
    for number, line in enumerate(headings, 1):
        if any(
            _IS_VALUE.fullmatch(field.strip()) for field in line.split(delimiter.strip() or None)
        ):
            raise FormatError(
                f"line {number}: {quote(line[:60].decode(errors='replace'))} is neither a row of "
                "numbers nor a heading. Write nan for a missing value, or start the line with #."
            )
    body = text[start:]
    if b"#" in body:
        body = _COMMENT.sub(b"", body)
    if b'"' in body:
        number = len(headings) + body.count(b"\n", 0, body.index(b'"'))
        raise FormatError(f"line {number} has a comma or a blank between quotes. {_PLAIN_NUMBERS}")
    if delimiter != b"," and b"," in body:
        body = _with_decimal_points(body, len(headings))
    return body, len(headings), delimiter


def _with_decimal_points(body: bytes, first_line: int) -> bytes:
    """Return text whose commas, which are not its delimiter, are known to be decimal."""
    if b"." not in body and re.search(rb",(?![0-9]{3}(?![0-9eE]))[0-9]|(?<![0-9])0,[0-9]", body):
        return body.replace(b",", b".")
    line = first_line + body.count(b"\n", 0, body.index(b","))
    raise FormatError(
        f"line {line}: a comma could mark decimals, thousands or a column. {_PLAIN_NUMBERS}"
    )


def _read(body: bytes, dtype: DType, first_line: int, delimiter: bytes) -> _Table:
    """Return the numbers, checking that each field has one. A row may end with a delimiter."""
    values, starts, lines = [np.empty(0, dtype)], [np.empty(0, int64)], [np.empty(0, int64)]
    count, last_line, last_field, between_rows = 0, 0, 0, False
    for block in words.blocks(body, dtype, first_line, delimiter):
        opens_row = block.lines != np.append(last_line, block.lines[:-1])
        firsts = np.flatnonzero(opens_row)
        values.append(block.values)
        starts.append(firsts + count)
        lines.append(block.lines[firsts])
        if delimiter != b" ":
            steps = np.diff(block.fields, prepend=last_field)
            if (wrong := np.flatnonzero(~opens_row & (steps != 1))).size:
                fault = _EMPTY_FIELD if steps[wrong[0]] else "has a field with several numbers."
                raise FormatError(f"line {block.lines[wrong[0]]} {fault}")
            between_rows |= bool(steps[firsts].any())
            last_field = block.fields[-1] if steps.size else last_field
            last_field -= words.count_byte(block.text, delimiter)
        count += block.values.size
        last_line = block.lines[-1] if block.lines.size else last_line
    mark = re.escape(delimiter)
    if between_rows and (gap := re.search(rb"\n[ \t]*+%s[%s \t]*+[^\n]" % (mark, mark), body)):
        line = first_line + body.count(b"\n", 0, gap.end())
        raise FormatError(f"line {line} {_EMPTY_FIELD}")
    return _Table(*map(np.concatenate, (values, starts, lines)))
