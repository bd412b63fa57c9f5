"""`stridewise ls`: what files hold, from their headers alone."""

import json
import os
import re
from collections.abc import Sequence
from math import prod
from typing import Annotated, NamedTuple

import typer

from stridewise.cli.columns import byte_size, counted, say_table
from stridewise.cli.inputs import (
    CommaOption,
    FormatOption,
    SkipLinesOption,
    SpecOption,
    parse_specs,
    shortfall,
)
from stridewise.cli.terminal import EXPECTED_ERRORS, TROUBLE, complain, progress, say
from stridewise.core.errors import FormatError
from stridewise.core.layout import row_major
from stridewise.core.shapes import Shape
from stridewise.io.input_file import Dialect, stem
from stridewise.io.listing import TensorFile

_KEY_BYTES = 8


class _Entry(NamedTuple):
    """A row of the listing. The fields are the keys of `--json`."""

    file: str
    format: str
    name: str
    bytes: int
    dtype: str | None = None
    shape: Shape | None = None
    layout: str | None = None
    note: str | None = None


def ls(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Files, or folders of them.")],
    spec: SpecOption = None,
    format: FormatOption = None,
    skip_lines: SkipLinesOption = None,
    comma: CommaOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """List the tensors in files, with dtype, shape and size.

    \b
    Examples:
      stridewise ls model.safetensors
      stridewise ls dumps/
      stridewise ls frames.raw --spec "?x224x224x3 NHWC uint8"
    """
    specs, dialect = parse_specs(spec), Dialect(skip_lines, comma)
    files = [file for path in paths for file in _files_at(path)]
    entries: list[_Entry] = []
    errors: list[BaseException] = []
    with progress("Reading", len(files)) as advance:
        for path in files:
            try:
                with TensorFile(path, format, specs, dialect=dialect) as file:
                    _list(file, entries, errors)
            except EXPECTED_ERRORS as error:  # one bad file must not hide the others
                errors.append(error)
            advance()
    if as_json:
        say(json.dumps({"tensors": [entry._asdict() for entry in entries]}, indent=2))
    elif entries or not errors:
        _say_entries(entries, with_files=files != paths or len(files) > 1)
    for failure in errors:
        complain(failure)
    if errors:
        raise typer.Exit(TROUBLE)


def _files_at(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    names = sorted((name for name in os.listdir(path) if name[0] != "."), key=_natural_order)
    return list(filter(os.path.isfile, (os.path.join(path, name) for name in names)))


def _natural_order(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))]


def _list(file: TensorFile, entries: list[_Entry], errors: list[BaseException]) -> None:
    if file.headerless:
        name = stem(file.path)
        entries.append(_Entry(file.path, file.format, name, file.size, note="needs --spec"))
    for name in file.names:
        try:
            entries.append(_describe(file, name))
        except FormatError as error:
            errors.append(error)


def _describe(file: TensorFile, name: str) -> _Entry:
    record = file.describe(name)
    count = next(n for n in (record.held, record.nnz, prod(record.shape)) if n is not None)
    is_sparse = record.nnz is not None
    telling = len(record.shape) == 4 or str(record.layout) != str(row_major(len(record.shape)))
    return _Entry(
        file.path,
        file.format,
        name,
        count * (record.itemsize + _KEY_BYTES * is_sparse),
        record.dtype_name,
        record.shape,
        str(record.layout) if record.layout is not None and telling else None,
        shortfall(record) or (f"sparse: {record.nnz:,} stored" if is_sparse else None),
    )


def _say_entries(entries: Sequence[_Entry], *, with_files: bool) -> None:
    columns = {
        "file": [entry.file if with_files else "" for entry in entries],
        "name": [entry.name for entry in entries],
        "dtype": [entry.dtype or "?" for entry in entries],
        "shape": ["?" if entry.shape is None else str(entry.shape) for entry in entries],
        "layout": [entry.layout or "" for entry in entries],
        "size": [byte_size(entry.bytes) for entry in entries],
        "note": [entry.note or "" for entry in entries],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    total = f"{counted(len(entries), 'tensor')}, {byte_size(sum(e.bytes for e in entries))}"
    if entries:
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        say_table(rows, right=[list(columns).index("size")])
        total += f" ({', '.join(dict.fromkeys(entry.format for entry in entries))})"
    say(total)
