"""`InputFile`: a file that is being loaded, and how to speak of what is wrong with it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import ArgumentError, Error, FormatError
from stridewise.core.shapes import as_integer
from stridewise.core.spec import Spec
from stridewise.io.mapping import map_file

_LONGEST_QUOTE = 200  # characters
_HEAD_BYTES = 4096  # enough for any signature, or for a title and some numbers
COMMAS = ("decimal", "thousands", "columns")


@dataclass(frozen=True)
class Dialect:
    """What the user says of plain text that could be read in several ways."""

    skip_lines: int | None = None
    comma: str | None = None
    every_digit: bool = False  # whether to read float64 where float32 would change a written digit

    def __post_init__(self) -> None:
        if self.skip_lines is not None and as_integer(self.skip_lines, "skip_lines") < 0:
            raise ArgumentError(f"skip_lines must be 0 or more, not {self.skip_lines}.")
        if self.comma not in (None, *COMMAS):
            raise ArgumentError(f"comma must be one of {', '.join(COMMAS)}, not {self.comma!r}.")


class Hints(NamedTuple):
    """What the user says of a file that does not say it all itself."""

    spec: Spec | dict[str, Spec] | None = None  # for every tensor, or by name
    dtype: DType | None = None
    dialect: Dialect = Dialect()

    @property
    def is_empty(self) -> bool:
        """Whether the user said nothing of what the file holds."""
        return self.spec is None and self.dtype is None

    def spec_for(self, name: str) -> Spec | None:
        """Return the spec of one tensor, if there is one."""
        return self.spec.get(name) if isinstance(self.spec, dict) else self.spec

    @property
    def lone_spec(self) -> Spec | None:
        """The spec of a file that holds one tensor, whatever that is called."""
        return next(iter(self.spec.values()), None) if isinstance(self.spec, dict) else self.spec

    @property
    def stored_dtype(self) -> DType | None:
        """The dtype of the values in a file that holds one tensor."""
        return self.dtype if self.lone_spec is None else self.lone_spec.dtype


NO_HINTS = Hints()


class InputFile:
    """An open file that can seek. `origin` is where it lies, unless it is the user's stream."""

    def __init__(
        self, path: str, file: IO[bytes], hints: Hints, origin: Path | None = None
    ) -> None:
        self.path, self.file, self.hints, self.origin = path, file, hints, origin
        file.seek(0, os.SEEK_END)
        self.size = file.tell()
        self.parts = ExitStack()  # the other files that were opened for it, to be closed with it

    def head(self, start: int = 0) -> bytes:
        """Return the first bytes, by which a format is known."""
        return self.at(start).read(_HEAD_BYTES)

    def open_beside(self, name: str) -> "InputFile":
        """Open a part with a header of its own. It may be a link, as in Hugging Face's cache."""
        path = beside(self.origin, name, any_link=True)
        return InputFile(str(path), self.parts.enter_context(path.open("rb")), self.hints)

    def at(self, offset: int) -> IO[bytes]:
        """Return the file, positioned at `offset`."""
        self.file.seek(offset)
        return self.file

    def read(self, offset: int, count: int) -> NDArray:
        """Return bytes that are known to lie within the file."""
        found = self.at(offset).read(count)
        check_size("the elements", count, len(found))
        return np.frombuffer(found, np.uint8)

    @cached_property
    def mapped(self) -> NDArray:
        """All the bytes, read-only. Tensors share one mapping, since each holds a descriptor."""
        if self.size == 0:  # which cannot be mapped
            return np.frombuffer(b"", np.uint8)
        return np.frombuffer(map_file(self.file.fileno(), self.size), np.uint8)


def stem(path: str) -> str:
    """Return a file's name without folder or extension, which names a tensor that has no name."""
    return os.path.splitext(os.path.basename(path))[0]


def beside(origin: Path | None, name: str, *, any_link: bool = False) -> Path:
    """Return a file that `origin` names as a part of itself. It must lie within their folder."""
    if origin is None:
        raise FormatError(f"part of it is in {quote(name)}, so it must be loaded by its path.")
    with library_errors(f"part of it is in {quote(name)}, which is no file's name"):
        folder = origin.parent.resolve()
        named = Path(os.path.normpath(folder / name))
        is_inside = named.is_relative_to(folder)
        # On Windows a name may be another machine's, which even resolving it would contact.
        path = named.resolve() if is_inside and not any_link else named
    # In Hugging Face's cache both are links, to files that lie side by side.
    is_near = path.is_relative_to(folder) or path.parent == origin.resolve().parent
    if not (is_inside and is_near):
        raise FormatError(
            f"part of it is in {quote(name)}, which is outside its folder, or is a link that leads "
            "out of it. Copy both files into one folder."
        )
    if not os.path.isfile(path):
        raise FormatError(f"part of it is in {quote(name)}, and there is no such file beside it.")
    return path


def natural_order(name: str) -> list[str | int]:
    """Return a key under which "layer2" comes before "layer10"."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))]


def quote(value: object) -> str:
    """Return something found in a file as one short line with no control characters."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."


def abridged(names: Sequence[str], most: int) -> str:
    """Return the first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def encoded_name(name: str) -> bytes:
    """Return a tensor's name as a file holds it."""
    try:
        return name.encode()
    except UnicodeEncodeError:
        raise FormatError(f"the name {quote(name)} cannot be written as UTF-8.") from None


def check_room(what: str, expected: int, actual: int) -> None:
    """Raise unless `what`, which ends at byte `expected`, lies within `actual` bytes."""
    if actual < expected:
        raise FormatError(
            f"it is cut short: expected at least {expected} bytes for {what}, found {actual}."
        )


def check_size(what: str, expected: int, actual: int) -> None:
    """Raise unless there are exactly the bytes that `what` takes."""
    if actual != expected:
        fault = "is cut short" if actual < expected else "has bytes left over"
        raise FormatError(f"it {fault}: expected {expected} bytes for {what}, found {actual}.")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a place in front of the message of any `FormatError`."""
    try:
        yield
    except FormatError as error:
        error.args = (f"{place}: {error}",)
        raise


@contextmanager
def library_errors(fault: str) -> Iterator[None]:
    """Turn whatever another library raises for a bad file into a `FormatError`."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # they let through those of zlib, struct, codecs, seek and more
        raise FormatError(f"{fault} ({quote(str(error) or 'the data ends early')}).") from None


def import_extra(module: str, extra: str) -> Any:
    """Return the library that reads a format, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise FormatError(
            f"that needs {module.partition('.')[0]}, which is not installed. "
            f'In the Stridewise folder, run: pip install ".[{extra}]"'
        ) from None
