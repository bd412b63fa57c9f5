"""NumPy's npy: a header that spells a Python literal, then one array."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from io import BytesIO
from math import prod
from typing import IO

from numpy.lib import format as numpy_format

from stridewise.core.dtypes import DType, as_dtype, is_extended
from stridewise.core.errors import DTypeError, FormatError
from stridewise.core.layout import Layout, row_major
from stridewise.io.records import Catalog, Record, checked_shape, write_elements
from stridewise.io.source import Source, check_room, check_size, quote, stem
from stridewise.tensors.tensor import Tensor

_LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # of the header's length, by version
_LONGEST_HEADER = 10_000  # NumPy's limit, beyond which it does not trust Python's parser


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is npy."""
    return head.startswith(numpy_format.MAGIC_PREFIX)


def scan(source: Source) -> Catalog:
    """Return the one array, named after the file."""
    record = describe(lambda offset: nullcontext(source.at(offset)), source.size, 0)
    return {stem(source.path): lambda: record}


def describe(
    open_at: Callable[[int], AbstractContextManager[IO[bytes]]], size: int, offset: int | None
) -> Record:
    """Describe `size` bytes of npy, which lie at `offset` in the file unless compressed."""
    with open_at(0) as stream:
        sizes, fortran, found = _read_header(stream, size)
        start = stream.tell()
    shape, dtype = checked_shape(sizes), _supported(found)
    check_size(f"a header and {dtype} {shape}", start + prod(shape) * dtype.itemsize, size)
    layout = Layout(range(len(shape))[::-1]) if fortran else row_major(len(shape))
    first = None if offset is None else offset + start
    return Record(dtype, shape, layout, layout, lambda: open_at(start), first, not found.isnative)


def refusal(name: str, tensor: Tensor) -> str | None:
    """Return why a tensor cannot be saved, if it cannot."""
    if is_extended(tensor.dtype):
        return (
            f"the format has no {tensor.dtype}, so readers would see opaque bytes. "
            "Save as safetensors, or cast to float32."
        )
    return None


def write(stream: IO[bytes], tensors: Mapping[str, Tensor]) -> None:
    """Write the only tensor."""
    (tensor,) = tensors.values()
    header = {"descr": tensor.dtype.str, "fortran_order": False, "shape": tensor.shape}
    numpy_format.write_array_header_1_0(stream, header)
    write_elements(stream, tensor)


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


def _supported(found: DType) -> DType:
    if found.hasobject:
        raise FormatError("it holds pickled Python objects, and loading those could run code.")
    try:
        return as_dtype(found)
    except DTypeError:
        if found.kind == "V" and found.names is None and found.itemsize in (1, 2):
            raise FormatError(
                f"it holds opaque {found.itemsize}-byte items, which is how NumPy saves bfloat16 "
                "and float8. Use sw.asarray(np.load(path).view(dtype)) to say which dtype they are."
            ) from None
        raise FormatError(f"a tensor cannot hold its dtype, {quote(str(found))}.") from None
