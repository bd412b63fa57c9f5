"""Streams of other people's making, which may take or give fewer bytes than they are asked to."""

import errno
import io
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

_T = TypeVar("_T")

PATIENCE = 5.0  # seconds for a non-blocking stream to move, lest we wait for our own caller
_PAUSE = 0.001


def write_all(stream: Any, data: bytes | memoryview) -> None:
    """Write and flush every byte, or raise an `OSError`."""
    rest = memoryview(data)
    while rest:
        rest = rest[_patiently(partial(_write_some, stream, rest)) :]
    _patiently(lambda: stream.flush() or True)


def _write_some(stream: Any, data: memoryview) -> int | None:
    try:
        count: int | None = stream.write(data)
    except BlockingIOError as error:
        return getattr(error, "characters_written", 0) or None
    # Only a raw stream means by None that it took nothing. Other objects just do not count.
    return len(data) if count is None and not isinstance(stream, io.RawIOBase) else count or None


def _patiently(attempt: Callable[[], _T | None]) -> _T:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            if (result := attempt()) is not None:
                return result
        time.sleep(_PAUSE)
    raise BlockingIOError(errno.EAGAIN, f"the stream has not moved for {PATIENCE:g} seconds")


class FullReads(io.BufferedIOBase):
    """A view of a stream that can seek, whose reads fall short only at the end."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def read(self, size: int | None = -1) -> bytes:
        """Return `size` bytes, or all that are left."""
        parts: list[bytes] = []
        left = -1 if size is None else size
        while left and (part := _patiently(partial(self._stream.read, left))):
            parts.append(part)
            left -= len(part) if left > 0 else 0
        return b"".join(parts)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move the stream itself, and return where to."""
        self._stream.seek(offset, whence)
        return int(self._stream.tell())

    def readable(self) -> bool:
        """Return True."""
        return True

    def seekable(self) -> bool:
        """Return True."""
        return True
