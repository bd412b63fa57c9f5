"""MegEngine's IO dumps: a binary header, a long description of one variable, and its elements."""

import re
import struct
from functools import partial

from stridewise.core.errors import FormatError
from stridewise.io.formats.megdnn import MOST_AXES, TYPES, ElementType
from stridewise.io.input_file import InputFile, check_room, check_size, stem
from stridewise.io.records import Catalog

# The length of the description, the dtype's number, the number of sizes, and the sizes.
_HEADER = struct.Struct(f"<3I{MOST_AXES}I")
_TYPES = dict(enumerate((*TYPES, ElementType("Complex64", "complex64", 64))))
_FIRST_QUANTISED = 100_000


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is an IO dump, which has no signature of its own."""
    if len(head) < _HEADER.size:
        return False
    length, number, slots, *sizes = _HEADER.unpack_from(head)
    # Raw integers can look much like this header, but not like its zeros or its name too.
    name = head[_HEADER.size :][: min(length, 8)]
    plausible = (number in _TYPES or number >= _FIRST_QUANTISED) and (not sizes[-1] or length >= 8)
    return slots == MOST_AXES and plausible and bool(re.fullmatch(rb"[ -~]+", name))


def scan(source: InputFile) -> Catalog:
    """Return the one tensor, named after the file."""
    check_room("the header", _HEADER.size, source.size)
    length, number, slots, *sizes = _HEADER.unpack(source.at(0).read(_HEADER.size))
    if slots != MOST_AXES:
        raise FormatError(f"expected room for {MOST_AXES} sizes at byte 8, found {slots}.")
    first = _HEADER.size + length
    check_room("the header and the variable's name", first, source.size)
    while len(sizes) > 1 and sizes[-1] == 0:
        sizes.pop()
    shape = tuple(sizes)
    if number not in _TYPES:
        fault = "is quantised, with no scale" if number >= _FIRST_QUANTISED else "is unknown"
        raise FormatError(
            f"its dtype, number {number}, {fault}. Its shape is {shape}: load it with "
            f'format="raw" and a spec that has offset={first}.'
        )
    type = _TYPES[number]
    check_size(f"a header and {type.name} {shape}", first + type.nbytes(shape), source.size)
    return {stem(source.path): partial(type.record, source, shape, first)}
