"""Loading tensors from a file of any format."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from stridewise.core.errors import ArgumentError, FormatError, ShapeError
from stridewise.io import formats
from stridewise.io.formats import PathLike
from stridewise.io.records import Catalog, map_record, read_record
from stridewise.io.source import Source, quote
from stridewise.tensors.tensor import Tensor

_MOST_NAMES_LISTED = 20


def load(
    path: PathLike, name: str | None = None, *, format: str | None = None, mmap: bool = False
) -> Tensor:
    """Return one tensor from an npy, npz or safetensors file. `name` picks it among several.

    Unless `format` is given, the content decides it, and then the extension. With `mmap`, the
    tensor is a read-only view of the file, in the file's own layout. Loading never runs code, and
    a damaged file raises `FormatError`.
    """
    with _opened(path, format) as (source, catalog):
        if name is None and len(catalog) == 1:
            (name,) = catalog
        if not isinstance(name, str) or name not in catalog:
            raise ArgumentError(_explain_choice(source.path, name, list(catalog)))
        return _fetch(source, catalog, name, mmap)


def load_all(path: PathLike, *, format: str | None = None, mmap: bool = False) -> dict[str, Tensor]:
    """Return every tensor in a file by name, in the file's order. The options are `load`'s."""
    with _opened(path, format) as (source, catalog):
        return {name: _fetch(source, catalog, name, mmap) for name in catalog}


@contextmanager
def _opened(path: PathLike, format: str | None) -> Iterator[tuple[Source, Catalog]]:
    """Scan a file, and put its path on any `FormatError` raised while it is open."""
    path = formats.as_path(path)
    chosen = None if format is None else formats.by_name(format)
    mode = os.stat(path).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # `open` has the usual error for a folder
        raise ArgumentError(f"cannot load {path!r}: it is not a regular file.")
    with open(path, "rb") as file:
        source = Source(path, file)
        chosen = chosen or formats.by_content(source) or formats.by_extension(path)
        if chosen is None:
            raise FormatError(
                f"cannot load {path!r}: its {source.size} bytes, which start with "
                f"{source.at(0).read(8)!r}, are none of {formats.FORMAT_NAMES}."
            )
        try:
            yield source, chosen.scan(source)
        except FormatError as error:
            raise FormatError(f"cannot load {path!r} as {chosen.name}: {error}") from None


def _fetch(source: Source, catalog: Catalog, name: str, mmap: bool) -> Tensor:
    try:
        record = catalog[name]()
        tensor = map_record(record, source) if mmap else read_record(record)
    except (FormatError, ShapeError) as error:  # an empty shape can still overflow its strides
        raise FormatError(f"tensor {quote(name)}: {error}") from None
    tensor.name = name
    return tensor


def _explain_choice(path: str, name: object, names: list[str]) -> str:
    if not names:
        return f"{path!r} holds no tensors."
    listed = ", ".join(map(quote, names[:_MOST_NAMES_LISTED]))
    if len(names) > _MOST_NAMES_LISTED:
        listed += f" and {len(names) - _MOST_NAMES_LISTED} more"
    if name is None:
        return f"{path!r} holds {len(names)} tensors: {listed}. Name one, or use sw.load_all."
    import difflib  # needed only for this message

    closest = difflib.get_close_matches(str(name), names, 1)
    advice = f" Did you mean {quote(closest[0])}?" if closest else ""
    return f"{path!r} has no tensor named {name!r}. It holds {listed}.{advice}"
