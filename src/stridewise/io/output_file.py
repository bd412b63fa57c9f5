"""Writing to a path: a file is replaced whole or not at all, and a stream is added to."""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import BytesIO, FileIO
from typing import IO

from stridewise.core.errors import ArgumentError, FormatError
from stridewise.io.mapping import replace_file
from stridewise.io.streams import write_all

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # as many as Linux follows


def writing(path: str, *, may_follow: bool = True) -> AbstractContextManager[IO[bytes]]:
    """Give a stream whose contents reach `path` only if the block ends without an error.

    `may_follow` is false for contents that could not be read after other bytes.
    """
    return _appending(path, may_follow) if names_stream(path) else _replacing(path)


def names_stream(path: str) -> bool:
    """Whether a path stands for an open descriptor, a pipe or a character device."""
    if _descriptor(path):
        return True
    mode = os.stat(path).st_mode if os.path.exists(path) else stat.S_IFREG
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)


def check_at_start(stream: IO[bytes]) -> None:
    """Raise if a stream already holds bytes, which a format that fills a file cannot follow."""
    if stream.seekable() and stream.tell():
        raise FormatError(f"it is a whole file, which cannot follow {stream.tell()} other bytes.")


def _descriptor(path: str) -> re.Match[str] | None:
    """Follow links, but not the last step from a descriptor to the file that it is open on."""
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(path))
        found = _DESCRIPTOR.fullmatch(os.path.join(folder, os.path.basename(path)))
        if found or not os.path.islink(path):
            return found
        path = os.path.join(folder, os.readlink(path))
    return None


@contextmanager
def _appending(path: str, may_follow: bool) -> Iterator[IO[bytes]]:
    yield (draft := BytesIO())
    found = _descriptor(path)
    # Opened anew, a descriptor of ours would have a position of its own, and writes would collide.
    is_ours = found is not None and found["process"] in (None, str(os.getpid()))
    for printed in filter(None, (sys.stdout, sys.stderr) if is_ours else ()):
        with suppress(ValueError):  # it is closed
            printed.flush()
    try:
        place = int(found["number"]) if found and is_ours else path
        with FileIO(place, "ab", closefd=not is_ours) as stream:
            if not may_follow:
                check_at_start(stream)
            write_all(stream, draft.getbuffer())
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """Give a stream whose contents become the file at `path` if the block ends without an error.

    The old file is never written to, so tensors that are mapped from it keep their values.
    """
    old = _replaceable(path)
    target = os.path.realpath(path)  # a link stays a link
    draft = os.path.join(os.path.dirname(target), f".stridewise-{os.urandom(8).hex()}.tmp")
    # A new file's mode comes from the umask. Otherwise the draft is private until it has the old.
    mode = 0o666 if old is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if old is not None:
                _copy_access(old, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())  # or a crash could keep the rename and lose the contents
        replace_file(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno:  # name the user's file, not the draft
            raise OSError(error.errno, error.strerror, path) from None
        raise


def _replaceable(path: str) -> os.stat_result | None:
    """Return the status of any file at `path`. Raise if a rename must not take its place."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(status.st_mode):
        raise ArgumentError(f"cannot save {path!r}: it is no file, pipe or character device.")
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
    return status


def _copy_access(old: os.stat_result, draft: str) -> None:
    if hasattr(os, "chown"):
        # One at a time: a user may be free to set the group, but only root can set the owner.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(PermissionError):  # file systems such as FAT have no modes
        os.chmod(draft, stat.S_IMODE(old.st_mode))
