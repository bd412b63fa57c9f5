"""`stridewise ls`: what files hold, from their headers alone."""

import json
import os
from collections.abc import Sequence
from glob import glob
from math import prod
from typing import Annotated, Any, NamedTuple

import typer

from stridewise.cli.columns import byte_size, counted, say_table
from stridewise.cli.inputs import parse_specs, shortfall
from stridewise.cli.options import CommaOption, FormatOption, SkipLinesOption, SpecOption
from stridewise.cli.terminal import EXPECTED_ERRORS, TROUBLE, complain, progress, say
from stridewise.core.errors import FormatError
from stridewise.core.layout import row_major
from stridewise.core.shapes import Shape
from stridewise.display.escaping import printable
from stridewise.io.input_file import Dialect, Hints, natural_order, stem
from stridewise.io.listing import TensorFile

_KEY_BYTES = 8  # of the int64 position that a sparse tensor stores with each value


class _Row(NamedTuple):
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
    hints = Hints(parse_specs(spec), dialect=Dialect(skip_lines, comma))
    files = [file for path in paths for file in _files_at(path)]
    rows: list[_Row] = []
    others: dict[str, list[dict[str, Any]]] = {"inputs": [], "outputs": [], "skipped": []}
    errors: list[BaseException] = []
    with progress("Reading", len(files)) as advance:
        for path in files:
            try:
                with TensorFile(path, format, hints) as file:
                    _list(file, rows, errors)
                    _list_others(file, others)
            except EXPECTED_ERRORS as error:  # one bad file must not hide the others
                errors.append(error)
            advance()
    if as_json:
        found = {key: items for key, items in others.items() if items}
        say(json.dumps({"tensors": [row._asdict() for row in rows], **found}, indent=2))
    elif rows or not errors:
        with_files = files != paths or len(files) > 1
        _say_rows(rows, with_files=with_files)
        _say_others(others, with_files=with_files)
    for failure in errors:
        complain(failure)
    if errors:
        raise typer.Exit(TROUBLE)


def _files_at(path: str) -> list[str]:
    if os.name == "nt" and not os.path.exists(path):  # its shells leave patterns to the program
        return [file for match in sorted(glob(path)) for file in _files_at(match)] or [path]
    if not os.path.isdir(path):
        return [path]
    names = sorted((name for name in os.listdir(path) if name[0] != "."), key=natural_order)
    return list(filter(os.path.isfile, (os.path.join(path, name) for name in names)))


def _list(file: TensorFile, rows: list[_Row], errors: list[BaseException]) -> None:
    if file.headerless:
        name = stem(file.path)
        rows.append(_Row(file.path, file.format, name, file.size, note="needs --spec"))
    for name in file.names:
        try:
            rows.append(_describe(file, name))
        except FormatError as error:
            errors.append(error)


def _list_others(file: TensorFile, others: dict[str, list[dict[str, Any]]]) -> None:
    for role, name, dtype, shape in file.ports:
        others[f"{role}s"].append({"file": file.path, "name": name, "dtype": dtype, "shape": shape})
    for name, reason in file.skipped.items():
        others["skipped"].append({"file": file.path, "name": name, "reason": reason})


def _describe(file: TensorFile, name: str) -> _Row:
    record = file.describe(name)
    count = next(n for n in (record.held, record.nnz, prod(record.shape)) if n is not None)
    is_sparse = record.nnz is not None
    telling = len(record.shape) == 4 or str(record.layout) != str(row_major(len(record.shape)))
    stored = record.stored_as and f"stored as {record.stored_as}"
    return _Row(
        file=file.path,
        format=file.format,
        name=name,
        bytes=count * (record.itemsize + _KEY_BYTES * is_sparse),
        dtype=record.dtype_name,
        shape=record.shape,
        layout=str(record.layout) if record.layout is not None and telling else None,
        note=shortfall(record) or (f"sparse: {record.nnz:,} stored" if is_sparse else stored),
    )


def _say_rows(rows: Sequence[_Row], *, with_files: bool) -> None:
    columns = {
        "file": [row.file if with_files else "" for row in rows],
        "name": [row.name for row in rows],
        "dtype": [row.dtype or "?" for row in rows],
        "shape": ["?" if row.shape is None else str(row.shape) for row in rows],
        "layout": [row.layout or "" for row in rows],
        "size": [byte_size(row.bytes) for row in rows],
        "note": [row.note or "" for row in rows],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    total = f"{counted(len(rows), 'tensor')}, {byte_size(sum(row.bytes for row in rows))}"
    if rows:
        lines = [list(columns), *zip(*columns.values(), strict=True)]
        say_table(lines, right=[list(columns).index("size")])
        total += f" ({', '.join(dict.fromkeys(row.format for row in rows))})"
    say(total)


def _say_others(others: dict[str, list[dict[str, Any]]], *, with_files: bool) -> None:
    for key, items in others.items():
        for item in items:
            name = f"{item['file']}: " * with_files + item["name"]
            sizes = "?" if item.get("shape") is None else f"({', '.join(map(str, item['shape']))})"
            what = item.get("reason") or f"{item['dtype'] or '?'} {sizes}"
            say(printable(f"{key.removesuffix('s'):<8} {name}: {what}"))
