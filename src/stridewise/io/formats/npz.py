"""NumPy's npz: a zip archive of npy files.

zipfile is imported where it is used, since it brings three compression libraries with it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from math import inf
from typing import IO, TYPE_CHECKING

from stridewise.core.errors import FormatError
from stridewise.io.formats import npy
from stridewise.io.input_file import InputFile, check_room, encoded_name, library_errors, quote
from stridewise.io.records import Catalog, Record, Stored
from stridewise.tensors.tensor import Tensor

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

_SUFFIX = ".npy"
_STORED, _DEFLATED = 0, 8
_GREATEST_EXPANSION = {_STORED: 1, _DEFLATED: 1032}  # deflate needs two bits for 258 bytes
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the two fields that follow it
_END_RECORD = struct.Struct("<4s6xH10x")  # its signature, and the number of members
_END_SIGNATURE = b"PK\x05\x06"
_UNCOUNTED = 0xFFFF  # the true number is in a zip64 record
_CHUNK_BYTES = 1 << 20
_LONGEST_NAME = 0xFFFF - len(_SUFFIX)


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is a zip archive, with members or without."""
    return head.startswith((b"PK\x03\x04", _END_SIGNATURE))


def checked_archive(source: InputFile) -> ZipFile:
    """Return a zip archive whose members, once unpacked, are no larger than the file allows."""
    import zipfile

    fault = f"no whole zip directory ends its {source.size} bytes; it may be cut short"
    with library_errors(fault):
        archive = zipfile.ZipFile(source.file)
    _check_count(source, archive)
    members = archive.infolist()
    # Members that overlap could make a small file fill any amount of memory.
    check_room("the members", sum(member.compress_size for member in members), source.size)
    for member in members:
        expansion = _GREATEST_EXPANSION.get(member.compress_type, inf)
        if member.file_size > expansion * member.compress_size:
            raise FormatError(
                f"{quote(member.filename)} claims {member.file_size} bytes, more than its "
                f"{member.compress_size} can hold."
            )
    return archive


def scan(source: InputFile) -> Catalog:
    """Return the archive's members."""
    archive = checked_archive(source)
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if members and not any(member.filename.endswith(_SUFFIX) for member in members):
        raise FormatError(f"it is a zip archive with no {_SUFFIX} files in it.")
    catalog: Catalog = {}
    for member in members:
        name = member.filename.removesuffix(_SUFFIX)
        if name in catalog:
            raise FormatError(f"it has two members named {quote(name)}.")
        check_once = cache(partial(verify, archive, member))
        catalog[name] = cache(partial(_describe, source, archive, member, check_once))
    return catalog


def write(stream: IO[bytes], tensors: Mapping[str, Tensor]) -> None:
    """Write tensors uncompressed, as `numpy.savez` does."""
    write_each(stream, tensors.items())


def write_each(stream: IO[bytes], tensors: Iterable[tuple[str, Tensor]]) -> None:
    """Write named tensors as they come, keeping none."""
    import zipfile

    with zipfile.ZipFile(stream, "w") as archive:
        for name, tensor in tensors:
            if len(encoded_name(name)) > _LONGEST_NAME or zipfile.ZipInfo(name).filename != name:
                raise FormatError(f"tensor {quote(name)}: a zip archive cannot keep that name.")
            with archive.open(name + _SUFFIX, "w", force_zip64=True) as member:
                npy.write(member, {name: tensor})


def _check_count(source: InputFile, archive: ZipFile) -> None:
    """Raise if damage to the directory has hidden members, which zipfile does not notice."""
    end = source.at(source.size - len(archive.comment) - _END_RECORD.size)
    signature, expected = _END_RECORD.unpack(end.read(_END_RECORD.size))
    found = len(archive.infolist())
    if signature == _END_SIGNATURE and expected not in (found, _UNCOUNTED):
        raise FormatError(f"its directory is damaged: expected {expected} members, found {found}.")


def _describe(
    source: InputFile, archive: ZipFile, member: ZipInfo, check: Callable[[], None]
) -> Record:
    if member.compress_type not in _GREATEST_EXPANSION:
        raise FormatError(f"it uses zip method {member.compress_type}; we read stored and deflate.")
    with library_errors("its zip header is damaged"):
        lengths = _LOCAL_HEADER.unpack(source.at(member.header_offset).read(_LOCAL_HEADER.size))
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    check_room("the archive up to its end", start + member.compress_size, source.size)
    offset = start if member.compress_type == _STORED else None
    open_at = partial(_open_member, archive, member)
    record = npy.describe(source, open_at, member.file_size, offset).record()

    def fetch(mmap: bool) -> Stored:
        if mmap and offset is not None:  # a mapping passes by zipfile's check
            check()
        return record.fetch(mmap)

    return record._replace(fetch=fetch)


def verify(archive: ZipFile, member: ZipInfo) -> None:
    """Raise if a member fails its checksum."""
    with _open_member(archive, member, 0) as stream:
        while stream.read(_CHUNK_BYTES):
            pass


@contextmanager
def _open_member(archive: ZipFile, member: ZipInfo, offset: int) -> Iterator[IO[bytes]]:
    with library_errors("it cannot be unzipped"), archive.open(member) as stream:
        stream.read(offset)  # seeking would turn off the checksum in newer Pythons
        yield stream
