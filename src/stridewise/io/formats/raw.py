"""Raw files: elements and nothing else, which a `Spec` explains."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import IO

import numpy as np

from stridewise.core.dtypes import NDArray, bool_, uint8
from stridewise.core.errors import FormatError, ShapeError
from stridewise.core.layout import row_major
from stridewise.core.spec import Spec
from stridewise.io.elements import Elements
from stridewise.io.input_file import InputFile, check_room, check_size, located, quote, stem
from stridewise.io.records import Catalog, Record, Step
from stridewise.io.spec_encoding import pack, spec_of, unpack
from stridewise.tensors.conversion import relabel
from stridewise.tensors.interop.numpy_arrays import can_share, copy_array, share_array
from stridewise.tensors.tensor import Tensor

_NEEDS_SPEC = 'it has no header, so say what it holds, as in spec="1x224x224x3 NHWC float16".'


def scan(source: InputFile) -> Catalog:
    """Return the one tensor, or those of a dict of specs, which lie end to end."""
    specs = named_specs(source)
    if len(specs) == 1:
        ((name, spec),) = specs.items()
        return {name: partial(_record, source, 0, _fitted(spec, source.size))}
    catalog, end = end_to_end(source, specs)
    check_size(f"{len(specs)} tensors", end, source.size)
    return catalog


def step(source: InputFile, start: int) -> Step | None:
    """Return the tensor that starts here. A dynamic axis takes up all that is left."""
    (spec,) = named_specs(source).values()
    if start >= source.size and (spec.dynamic or spec.file_size):
        return None
    if spec.dynamic:
        spec = _fitted(spec, source.size - start)
    check_room(str(spec), start + spec.offset + spec._grid.reach, source.size)
    end = min(start + spec.file_size, source.size)
    return Step(None, partial(_record, source, start, spec), end)


def named_specs(source: InputFile) -> dict[str, Spec]:
    """Return the user's specs by name. A dtype alone means one axis."""
    spec, dtype, _ = source.hints
    if dtype is not None:
        spec = Spec(-1, dtype=dtype)
    if spec is None:
        raise FormatError(_NEEDS_SPEC)
    return spec if isinstance(spec, dict) else {stem(source.path): spec}


def end_to_end(source: InputFile, specs: dict[str, Spec]) -> tuple[Catalog, int]:
    """Return tensors that follow each other from the start of the file, and where they end."""
    catalog: Catalog = {}
    end = 0
    for name, spec in specs.items():
        catalog[name] = partial(_record, source, end, spec)
        end += spec.file_size
        with located(f"tensor {quote(name)}"):
            check_room(f"all up to the end of {spec}", end, source.size)
    return catalog, end


def decode(data: NDArray, spec: Spec) -> Tensor:
    """Return the tensor that a uint8 array holds, on the same memory where that is possible."""
    spec = _fitted(spec, data.size)
    grid = spec._grid
    if 0 in grid.shape:
        return unpack(copy_array(np.empty(grid.shape, spec.dtype)), spec)
    array = np.ndarray(grid.shape, spec.dtype, data, spec.offset, grid.strides)
    if spec._swapped:
        array = array.byteswap()
    if spec.dtype == bool_:
        array = np.asarray(array.view(uint8) != 0)
    physical = share_array(array) if can_share(array) else copy_array(array)
    return unpack(relabel(physical, row_major(array.ndim)), spec)


def write(
    stream: IO[bytes], tensors: Mapping[str, Tensor], spec: Mapping[str, Spec] | None = None
) -> None:
    """Write tensors end to end, each as its spec says, or else in its own layout."""
    for name, tensor in tensors.items():
        with located(f"tensor {quote(name)}"):
            _write_one(stream, tensor, spec_of(name, tensor, spec))


def _write_one(stream: IO[bytes], tensor: Tensor, spec: Spec) -> None:
    values = pack(tensor, spec)
    grid = spec.replace(shape=tensor.shape)._grid
    values = values.byteswap() if spec._swapped else values
    if grid.nbytes == values.nbytes:
        data = values.reshape(-1).view(uint8)
    else:
        data = np.zeros(grid.nbytes, uint8)
        np.ndarray(grid.shape, values.dtype, data, strides=grid.strides)[...] = values
    stream.write(bytes(spec.offset))
    stream.write(data.data)


def _fitted(spec: Spec, size: int) -> Spec:
    """Return the spec with any dynamic axis solved, having checked that it takes `size` bytes."""
    if spec.dynamic:
        try:
            return spec.solve(size)
        except ShapeError as error:
            raise FormatError(str(error)) from None
    if not spec._grid.fits(size - spec.offset):
        check_size(str(spec), spec.file_size, size)
    return spec


def _record(source: InputFile, start: int, spec: Spec) -> Record:
    grid, first = spec._grid, start + spec.offset

    def fetch(mmap: bool) -> Tensor:
        if grid.nbytes == prod(grid.shape) * spec.itemsize:
            elements = Elements(source, spec.dtype, grid.shape, first, swapped=spec._swapped)
            return unpack(elements.fetch(mmap), spec)
        if mmap:
            return decode(source.mapped[first : first + grid.reach], spec.replace(offset=0))
        return decode(source.read(first, grid.reach), spec.replace(offset=0)).copy()

    return Record(spec._value_dtype, spec.shape, fetch, spec._plain_layout)
