"""Replacing a file whole or not at all."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from stridewise.core.errors import ArgumentError


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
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
        os.replace(draft, target)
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
        raise ArgumentError(f"cannot save {path!r}: it is not a regular file.")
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
