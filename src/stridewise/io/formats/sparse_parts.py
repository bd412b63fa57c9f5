"""A sparse tensor in a file, as two ordinary ones: its row-major keys, and its values."""

from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np

from stridewise.core.dtypes import int64
from stridewise.core.errors import DTypeError, FormatError
from stridewise.core.shapes import Shape
from stridewise.io.elements import logical_array
from stridewise.io.input_file import quote
from stridewise.io.records import Catalog, Record, Stored, checked_shape
from stridewise.sparse import SparseTensor, from_keys
from stridewise.tensors.tensor import Tensor


def split(stored: Mapping[str, Stored]) -> tuple[dict[str, Tensor], dict[str, Shape]]:
    """Return only dense tensors, and the shapes of the sparse ones that were taken apart."""
    tensors, shapes = {}, {}
    for name, tensor in stored.items():
        if isinstance(tensor, Tensor):
            tensors[name] = tensor
            continue
        shapes[name] = tensor.shape
        for part, array in zip(_part_names(name), (tensor.keys, tensor.values), strict=True):
            if part in stored:
                raise FormatError(f"the sparse tensor {quote(name)} needs the name {quote(part)}.")
            tensors[part] = array
    return tensors, shapes


def join(catalog: Catalog, shapes: dict[str, Any]) -> Catalog:
    """Return the catalog with each pair of parts as one record, in the place of its keys."""
    # Other tools drop and rename tensors and keep the metadata. What is left loads as it is.
    whole = [name for name in shapes if name not in catalog]
    whole = [name for name in whole if all(part in catalog for part in _part_names(name))]
    owners = {part: name for name in whole for part in _part_names(name)}
    joined: Catalog = {}
    for part, describe in catalog.items():
        if (name := owners.get(part)) is None:
            joined[part] = describe
        else:
            keys, values = (catalog[part] for part in _part_names(name))
            joined[name] = partial(_describe, keys, values, shapes[name])
    return joined


def assemble(keys: Tensor, values: Tensor, shape: Shape) -> SparseTensor:
    """Return the sparse tensor for keys that were found in a file."""
    found, size = logical_array(keys), prod(shape)
    if size >= 1 << 63:
        raise FormatError(f"its shape {shape} is too large for 64-bit keys.")
    if (outside := (found < 0) | (found >= size)).any():
        raise FormatError(f"its key {found[outside][0]} lies outside shape {shape}.")
    if (disorder := np.flatnonzero(found[1:] <= found[:-1])).size:
        before, after = found[disorder[0] :][:2]
        raise FormatError(f"its keys must ascend, but {after} follows {before}.")
    try:
        return from_keys(keys, values, shape)
    except DTypeError as error:
        raise FormatError(str(error)) from None


def _part_names(name: str) -> tuple[str, str]:
    return f"{name}.keys", f"{name}.values"


def _describe(
    describe_keys: Callable[[], Record], describe_values: Callable[[], Record], sizes: Any
) -> Record:
    keys, values = describe_keys(), describe_values()
    if not isinstance(sizes, list):
        raise FormatError(f"its sparse shape is {quote(sizes)}, not a list.")
    if keys.dtype != int64 or len(keys.shape) != 1 or keys.shape != values.shape:
        raise FormatError(
            f"expected one int64 key for each value, found {keys.dtype} {keys.shape} "
            f"for {values.shape}."
        )
    shape = checked_shape(sizes)

    def fetch(mmap: bool) -> SparseTensor:
        found_keys, found_values = keys.fetch(False), values.fetch(False)
        assert isinstance(found_keys, Tensor)
        assert isinstance(found_values, Tensor)
        return assemble(found_keys, found_values, shape)

    return Record(values.element, shape, fetch, nnz=keys.shape[0])
