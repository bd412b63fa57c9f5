"""`Elements`: dense values in a file, and the moves between their bytes and a `Tensor`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import IO, NamedTuple

import numpy as np

from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import DType, NDArray, as_dtype, bool_
from stridewise.core.layout import Layout, row_major
from stridewise.core.shapes import Shape
from stridewise.io.input_file import InputFile, check_size
from stridewise.io.records import Record
from stridewise.ops.creation import empty
from stridewise.ops.importing import from_physical
from stridewise.tensors.conversion import relabel
from stridewise.tensors.tensor import Tensor

_CHUNK_BYTES = 1 << 20  # a stream that decompresses holds a second copy of what it is asked for


class Elements(NamedTuple):
    """Dense elements, of a size already checked against the file."""

    source: InputFile
    dtype: DType | str
    shape: Shape
    offset: int | None  # of the first element in the file; None if they are compressed
    stored: Layout | None = None  # the order of the axes in the file; row-major by default
    layout: Layout | None = None  # the order that the loaded tensor should have
    swapped: bool = False  # whether the byte order is the opposite of this machine's
    open: Callable[[], AbstractContextManager[IO[bytes]]] | None = None  # if not at `offset`

    def record(self) -> Record:
        """Describe the elements, reading none of them."""
        return Record(self.dtype, self.shape, self.fetch, self.layout)

    def fetch(self, mmap: bool) -> Tensor:
        """Return a tensor: with `mmap`, on the file's own pages if they hold its values."""
        stored = self.stored or row_major(len(self.shape))
        layout = self.layout or stored
        if not mmap:
            # `to` leaves a tensor alone if only the letters differ, as OIHW does from NCHW.
            return relabel(self._read(stored).to(layout=layout), layout)
        if stored == row_major(stored.ndim) and layout.axes:
            stored = Layout(layout.axes)  # the order is the file's, but the letters can stay
        if self.offset is None or self.swapped or 0 in self.shape:
            return relabel(self._read(stored), stored)
        sizes = [self.shape[axis] for axis in stored.order]
        array = np.ndarray(sizes, as_dtype(self.dtype), self.source.mapped, self.offset)
        return from_physical(array, stored)

    def _read(self, stored: Layout) -> Tensor:
        tensor = empty(self.shape, dtype=self.dtype, device=CPU, layout=stored)
        memory, filled = tensor._buffer.memory[: tensor.nbytes], 0
        with self.open() if self.open else nullcontext(self.source.at(self.offset or 0)) as stream:
            read_into = stream.readinto  # type: ignore[attr-defined]  # `IO` omits it
            while count := read_into(memory.data[filled : filled + _CHUNK_BYTES]):
                filled += count
        check_size("the elements", tensor.nbytes, filled)
        if self.swapped:
            tensor._array.byteswap(inplace=True)
        if tensor.dtype == bool_:  # C takes any byte but 0 for true; kernels count on 1
            np.minimum(memory, 1, out=memory)
        return tensor


def logical_array(tensor: Tensor) -> NDArray:
    """Return a tensor's elements in row-major order, for reading only and not to be kept."""
    return tensor.to(CPU).physical(row_major(tensor.ndim))._array


def write_elements(stream: IO[bytes], tensor: Tensor) -> None:
    """Write a tensor's elements in logical row-major order."""
    stream.write(logical_array(tensor).reshape(-1).view(np.uint8).data)
