"""NumPy's npy: a header that spells a Python literal, then one array."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from io import BytesIO
from math import prod
from typing import IO, TypeAlias

from numpy.lib import format as numpy_format

from stridewise.core.dtypes import DType, is_extended
from stridewise.core.errors import FormatError
from stridewise.core.layout import Layout
from stridewise.io.elements import Elements, write_elements
from stridewise.io.input_file import InputFile, check_room, check_size, quote, stem
from stridewise.io.records import Catalog, NotATensor, Step, checked_dtype, checked_shape
from stridewise.tensors.tensor import Tensor

Opener: TypeAlias = Callable[[int], AbstractContextManager[IO[bytes]]]  # a stream at an offset

_LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # of the header's length, by version
_LONGEST_HEADER = 10_000  # NumPy's limit, beyond which it does not trust Python's parser


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is npy."""
    return head.startswith(numpy_format.MAGIC_PREFIX)


def scan(source: InputFile) -> Catalog:
    """Return the one array, named after the file."""
    return {stem(source.path): describe(source, _opener(source, 0), source.size, 0).record}


def step(source: InputFile, start: int) -> Step | None:
    """Return the array that starts here, in a stream to which several were saved."""
    if start >= source.size:
        return None
    elements, length = _locate(source, _opener(source, start), source.size - start, start)
    check_room(f"all up to the end of {elements.shape}", start + length, source.size)
    return Step(None, elements.record, start + length)


def describe(source: InputFile, open_at: Opener, size: int, offset: int | None) -> Elements:
    """Describe `size` bytes of npy, which lie at `offset` in the file unless compressed."""
    elements, length = _locate(source, open_at, size, offset)
    check_size(f"a header and {elements.dtype} {elements.shape}", length, size)
    return elements


def write(stream: IO[bytes], tensors: Mapping[str, Tensor]) -> None:
    """Write the only tensor."""
    ((name, tensor),) = tensors.items()
    if is_extended(tensor.dtype):
        raise FormatError(
            f"tensor {quote(name)}: the format has no {tensor.dtype}, so readers would see opaque "
            "bytes. Save as safetensors, or cast to float32."
        )
    header = {"descr": tensor.dtype.str, "fortran_order": False, "shape": tensor.shape}
    numpy_format.write_array_header_1_0(stream, header)
    write_elements(stream, tensor)


def _opener(source: InputFile, start: int) -> Opener:
    return lambda offset: nullcontext(source.at(start + offset))


def _locate(
    source: InputFile, open_at: Opener, size: int, offset: int | None
) -> tuple[Elements, int]:
    """Return the elements that a header promises, and the length of both."""
    with open_at(0) as stream:
        origin = stream.tell()
        sizes, fortran, found = _read_header(stream, size)
        start = stream.tell() - origin
    shape, dtype = checked_shape(sizes), _supported(found, sizes, source.hints.stored_dtype)
    layout = Layout(range(len(shape))[::-1]) if fortran else None
    first = None if offset is None else offset + start
    reopen = partial(open_at, start)
    elements = Elements(
        source,
        dtype,
        shape,
        first,
        stored=layout,
        layout=layout,
        swapped=not found.isnative,
        open=reopen,
    )
    return elements, start + prod(shape) * dtype.itemsize


def _read_header(stream: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, DType]:
    magic = stream.read(numpy_format.MAGIC_LEN)
    check_room("the signature", numpy_format.MAGIC_LEN, len(magic))
    if not recognises(magic):
        raise FormatError(f"it starts with {magic!r}, not {numpy_format.MAGIC_PREFIX!r}.")
    major, minor = magic[-2:]
    width = _LENGTH_BYTES.get((major, minor))
    if width is None:
        raise FormatError(f"it has version {major}.{minor}; we read 1.0, 2.0 and 3.0.")
    # NumPy would allocate whatever length the file claims, so it gets only what we have checked.
    field = stream.read(width)
    length = int.from_bytes(field, "little")
    check_room("the header", len(magic) + width + length, size)
    if length > _LONGEST_HEADER:
        raise FormatError(f"its header has {length} bytes; we read up to {_LONGEST_HEADER}.")
    header = BytesIO(field + stream.read(length))
    # Version 3 differs from 2 only in how it encodes the names of fields, which tensors lack.
    parse = numpy_format.read_array_header_1_0 if major == 1 else numpy_format.read_array_header_2_0
    try:
        return parse(header)
    except Exception as error:  # Python's tokenizer and parser raise many kinds through NumPy
        raise FormatError(f"its header is damaged: {quote(str(error))}.") from None


def _supported(found: DType, shape: tuple[int, ...], given: DType | None) -> DType:
    if found.hasobject:
        # One object is a dict of settings, or None. An array of them may be of ragged tensors.
        refusal = FormatError if shape else NotATensor
        raise refusal("it holds pickled Python objects, and loading those could run code.")
    if found.kind in "SUM":
        what = "dates" if found.kind == "M" else "text"
        raise NotATensor(f"it holds {what}, of dtype {quote(str(found))}.")
    if found.kind == "V" and found.names is None and found.itemsize in (1, 2):
        if given is not None and given.itemsize == found.itemsize:
            return given
        raise FormatError(
            f"it holds opaque {found.itemsize}-byte items, which is how NumPy saves bfloat16 and "
            "float8. Say which they are with dtype=."
        )
    return checked_dtype(found)
