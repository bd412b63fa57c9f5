"""`Source`: a file that is being loaded, and how to speak of what is wrong with it."""

import os
from functools import cached_property
from typing import IO

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.errors import FormatError

_LONGEST_QUOTE = 200


class Source:
    """An open regular file."""

    def __init__(self, path: str, file: IO[bytes]) -> None:
        self.path, self.file = path, file
        self.size = os.fstat(file.fileno()).st_size

    def at(self, offset: int) -> IO[bytes]:
        """Return the file, positioned at `offset`."""
        self.file.seek(offset)
        return self.file

    @cached_property
    def mapped(self) -> NDArray:
        """All the bytes, read-only. Tensors share one mapping, since each holds a descriptor."""
        import mmap  # an extension module that most programs never need

        mapping = mmap.mmap(self.file.fileno(), self.size, access=mmap.ACCESS_READ)
        return np.frombuffer(mapping, np.uint8)


def stem(path: str) -> str:
    """Return a file's name without folder or extension, which names a tensor that has no name."""
    return os.path.splitext(os.path.basename(path))[0]


def quote(value: object) -> str:
    """Return something found in a file as one short line with no control characters."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."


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
