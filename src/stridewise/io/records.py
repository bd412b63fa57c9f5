"""`Record`: a tensor as a file describes it, and the moves between its bytes and a `Tensor`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import DType
from stridewise.core.errors import FormatError
from stridewise.core.layout import Layout, row_major
from stridewise.core.shapes import MAX_RANK, Shape
from stridewise.io.source import Source, check_size
from stridewise.ops.creation import empty
from stridewise.ops.importing import from_physical
from stridewise.tensors.conversion import relabel
from stridewise.tensors.tensor import Tensor

_CHUNK_BYTES = 1 << 20  # a stream that decompresses holds a second copy of what it is asked for


class Record(NamedTuple):
    """Dense elements, of a size already checked against the file. Making one reads none of them."""

    dtype: DType
    shape: Shape
    stored: Layout  # the order of the axes in the file
    layout: Layout  # the order that the loaded tensor should have
    open: Callable[[], AbstractContextManager[IO[bytes]]]  # gives a stream at the first element
    offset: int | None  # of the first element in the file; None if they are compressed
    swapped: bool = False  # whether the byte order is the opposite of this machine's


# A file's tensors by name, in file order. Each is described on demand, so that one which we cannot
# hold does not keep the others from loading.
Catalog: TypeAlias = dict[str, Callable[[], Record]]


def is_count(value: object) -> bool:
    """Whether something found in a file can be a size or an offset."""
    return type(value) is int and 0 <= value < 1 << 63


def checked_shape(sizes: Sequence[Any]) -> Shape:
    """Return sizes found in a file as a shape."""
    if len(sizes) > MAX_RANK:
        raise FormatError(f"its shape has {len(sizes)} axes, and a tensor may have {MAX_RANK}.")
    if not all(map(is_count, sizes)):
        raise FormatError("its shape has a size that is not an integer from 0 to 2**63 - 1.")
    return tuple(sizes)


def read_record(record: Record) -> Tensor:
    """Return a record as a tensor with memory of its own."""
    tensor = empty(record.shape, dtype=record.dtype, device=CPU, layout=record.stored)
    memory, filled = tensor._buffer.memory.data, 0
    with record.open() as stream:
        read_into = stream.readinto  # type: ignore[attr-defined]  # `IO` omits it
        while count := read_into(memory[filled : filled + _CHUNK_BYTES]):
            filled += count
    check_size("the elements", tensor.nbytes, filled)
    if record.swapped:
        tensor._array.byteswap(inplace=True)
    # `to` leaves a tensor alone if only the letters differ, as OIHW does from NCHW.
    return relabel(tensor.to(layout=record.layout), record.layout)


def map_record(record: Record, source: Source) -> Tensor:
    """Return a record as a read-only tensor: on the file's own pages, if they hold its values."""
    layout = record.stored
    if layout == row_major(layout.ndim) and record.layout.axes:
        layout = Layout(record.layout.axes)  # the order is the file's, but the letters can stay
    if record.offset is None or record.swapped or 0 in record.shape:
        array = read_record(record).physical(layout).numpy()
        array.flags.writeable = False
    else:
        sizes = [record.shape[axis] for axis in layout.order]
        array = np.ndarray(sizes, record.dtype, source.mapped, record.offset)
    return from_physical(array, layout)


def write_elements(stream: IO[bytes], tensor: Tensor) -> None:
    """Write a tensor's elements in logical row-major order."""
    dense = tensor.to(CPU).physical(row_major(tensor.ndim))
    stream.write(dense._array.reshape(-1).view(np.uint8).data)
