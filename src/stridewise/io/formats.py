"""The table of formats, and choosing one from it."""

import os
from collections.abc import Callable, Mapping
from typing import IO, NamedTuple, TypeAlias

from stridewise.core.errors import ArgumentError, DTypeError
from stridewise.io import npy, npz, safetensors
from stridewise.io.records import Catalog
from stridewise.io.source import Source
from stridewise.tensors.tensor import Tensor

PathLike: TypeAlias = str | os.PathLike[str]

_HEAD_BYTES = 64


class Format(NamedTuple):
    """What `load` and `save` need of a format. Its errors give the cause; they add the path."""

    name: str
    extensions: tuple[str, ...]
    recognises: Callable[[bytes], bool]
    scan: Callable[[Source], Catalog]
    refusal: Callable[[str, Tensor], str | None]
    write: Callable[[IO[bytes], Mapping[str, Tensor]], None]
    holds_many: bool = True


# Content is tried in this order, so formats with a true signature come first.
FORMATS = (
    Format("npy", (".npy",), npy.recognises, npy.scan, npy.refusal, npy.write, holds_many=False),
    Format("npz", (".npz",), npz.recognises, npz.scan, npz.refusal, npz.write),
    Format(
        "safetensors",
        (".safetensors",),
        safetensors.recognises,
        safetensors.scan,
        safetensors.refusal,
        safetensors.write,
    ),
)
FORMAT_NAMES = ", ".join(format.name for format in FORMATS)


def as_path(path: PathLike) -> str:
    """Return a path as text."""
    try:
        return os.fsdecode(path)
    except TypeError:
        raise DTypeError(f"a path must be a str or a Path, not {type(path).__name__}.") from None


def by_name(name: str) -> Format:
    """Return the format that the user named."""
    for format in FORMATS:
        if format.name == name:
            return format
    raise ArgumentError(f"format must be one of {FORMAT_NAMES}, not {name!r}.")


def by_content(source: Source) -> Format | None:
    """Return the format that a file's first bytes show."""
    head = source.at(0).read(_HEAD_BYTES)
    return next((format for format in FORMATS if format.recognises(head)), None)


def by_extension(path: str) -> Format | None:
    """Return the format that a file's name suggests."""
    extension = os.path.splitext(path)[1].lower()
    return next((format for format in FORMATS if extension in format.extensions), None)
