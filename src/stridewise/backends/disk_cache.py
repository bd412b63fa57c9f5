"""Compiled code on disk. A damaged or unwritable cache costs time and nothing else."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

CAPACITY = 256 << 20
_SUFFIX = ".swk1"  # an entry is the SHA-256 of its key and code, and then the code
_DIGEST_BYTES = 32
_WRITES_PER_TRIM = 200


def cache_directory() -> Path:
    """Return STRIDEWISE_CACHE_DIR, or else the user's cache folder."""
    if chosen := os.environ.get("STRIDEWISE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs  # slow to import, and not needed until a kernel is

    directory = platformdirs.user_cache_path("stridewise", appauthor=False)
    if not directory.is_absolute():
        raise OSError("this user has no home folder")
    return directory


def _digest(key: str, code: bytes = b"") -> bytes:
    import hashlib  # loads OpenSSL

    return hashlib.sha256(key.encode() + code).digest()


def _store(path: Path, entry: bytes) -> None:
    draft = path.with_stem(os.urandom(8).hex())
    draft.write_bytes(entry)
    try:
        draft.replace(path)
    except PermissionError:  # on Windows, while another process reads the same entry
        draft.unlink()
        if not path.is_file():
            raise


class DiskCache:
    """One checksummed file to an entry, replaced atomically. The least recently used go first."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._writes = 0
        self._warned = False

    def read(self, key: str) -> bytes | None:
        """Return the code stored for `key`, if it is there and whole."""
        try:
            path = self._path(key)
            entry = path.read_bytes()
        except (OSError, RuntimeError):
            return None
        with suppress(OSError):
            path.touch()
        code = entry[_DIGEST_BYTES:]
        return code if entry[:_DIGEST_BYTES] == _digest(key, code) else None

    def write(self, key: str, code: bytes) -> None:
        """Store code, or warn once that it cannot be."""
        try:
            path = self._path(key)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _store(path, _digest(key, code) + code)
        except (OSError, RuntimeError) as error:
            if not self._warned:
                self._warned = True
                advice = "Set STRIDEWISE_CACHE_DIR to a writable folder to start faster."
                warnings.warn(f"Kernels cannot be cached ({error}). {advice}", stacklevel=2)
            return
        if self._writes % _WRITES_PER_TRIM == 0:
            self._trim(path.parent)
        self._writes += 1

    def _path(self, key: str) -> Path:
        return cache_directory() / f"{_digest(key).hex()}{_SUFFIX}"

    def _trim(self, directory: Path) -> None:
        entries = []
        for path in directory.glob(f"*{_SUFFIX}"):
            with suppress(OSError):  # another process may be trimming too
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._capacity:
                with suppress(OSError):
                    path.unlink()
