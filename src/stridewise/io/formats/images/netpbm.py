"""PGM and PPM: a short header and bare samples.

Pillow scales them to its own range, and netpbmfile passes over what it cannot parse.
"""

import re

import numpy as np

from stridewise.core.dtypes import NDArray, uint8, uint16
from stridewise.core.errors import FormatError
from stridewise.io.formats import numerals
from stridewise.io.formats.images.picture import Picture
from stridewise.io.input_file import InputFile, check_room

_BITMAPS = (b"P1", b"P4")
MAGIC = (b"P2", b"P3", b"P5", b"P6", *_BITMAPS)

_LONGEST_HEADER = 1 << 16
_COMMENT = rb"#[^\r\n]*+"
_HEADER = re.compile(rb"P(\d)" + (rb"(?:\s|%s)++(\d{1,9})" % _COMMENT) * 3 + rb"\s")


def describe(source: InputFile) -> Picture:
    """Return the one image, whatever maximum its header states."""
    if source.at(0).read(2) in _BITMAPS:
        raise FormatError("it is a PBM bitmap, which we do not read. Convert it to PGM or PNG.")
    header = _HEADER.match(source.at(0).read(_LONGEST_HEADER))
    if header is None or not 0 < int(header[4]) <= np.iinfo(uint16).max:
        raise FormatError("its header lacks a width, a height, or a maximum from 1 to 65535.")
    number, width, height, maximum = map(int, header.groups())
    channels, dtype = 3 if number in (3, 6) else 1, uint8 if maximum < 256 else uint16
    count, start, is_plain = height * width * channels, header.end(), number < 5
    end = start + count * (1 if is_plain else dtype.itemsize)
    check_room(f"{count} samples", end, source.size)

    def read_plain() -> NDArray:
        text = re.sub(_COMMENT, b"", source.at(start).read()).decode("ascii", "replace")
        samples = numerals.read_numbers(text, dtype, header[0].count(b"\n") + 1)
        if samples.size != count:
            raise FormatError(f"its header promises {count} samples, but it has {samples.size}.")
        return samples

    def read_binary() -> NDArray:
        # A line feed may follow the samples, but after a header's CR it would lie before them.
        if (rest := source.at(end).read()).strip() or (rest and header[0].endswith(b"\r")):
            raise FormatError(
                f"{len(rest)} bytes follow its first frame. We read single images, written in "
                "binary mode."
            )
        return source.read(start, end - start).view(dtype.newbyteorder(">"))

    return Picture(height, width, channels, dtype, read_plain if is_plain else read_binary)
