"""Mapping a file, and replacing one that may be mapped. Only Windows makes either hard."""

import os
import sys
from contextlib import suppress
from typing import Any

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE

    _GENERIC_READ = 0x8000_0000
    _SHARE_READ_WRITE_DELETE = 0b111

    def map_file(descriptor: int, size: int) -> Any:
        """Return the first bytes of an open file, read-only."""
        import mmap

        # A mapping keeps its descriptor's handle. Python's own would forbid renaming the file, and
        # `mmap` would rewind it under the buffered reader.
        reopen = ctypes.WinDLL("kernel32", use_last_error=True).ReOpenFile
        reopen.argtypes, reopen.restype = (HANDLE, DWORD, DWORD, DWORD), ctypes.c_ssize_t
        given = msvcrt.get_osfhandle(descriptor)
        if (handle := reopen(given, _GENERIC_READ, _SHARE_READ_WRITE_DELETE, 0)) == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        with open(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb") as own:
            return mmap.mmap(own.fileno(), size, access=mmap.ACCESS_READ)

    def replace_file(source: str, target: str) -> None:
        """Rename `source` to `target`, whose mappings keep their contents."""
        try:
            os.replace(source, target)
        except PermissionError:  # a mapped file cannot be replaced, but it can step aside
            if not os.path.isfile(target):
                raise
            _replace_in_two_steps(source, target)

    def _replace_in_two_steps(source: str, target: str) -> None:
        aside = f"{source}.old"
        try:
            os.rename(target, aside)
            os.rename(source, target)
        except BaseException:
            with suppress(OSError):
                os.rename(aside, target)
            raise
        with suppress(OSError):
            os.close(os.open(aside, os.O_RDONLY | os.O_TEMPORARY))  # it goes with its last mapping

else:

    def map_file(descriptor: int, size: int) -> Any:
        """Return the first bytes of an open file, read-only."""
        import mmap  # an extension module that most programs never need

        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)

    replace_file = os.replace
