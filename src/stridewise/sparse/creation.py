"""Making sparse tensors. Each has memory of its own, on the device of the values given."""

from math import prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DTypeLike, NDArray
from stridewise.core.errors import BoundsError, DTypeError, ShapeError
from stridewise.core.shapes import ShapeLike
from stridewise.sparse.entries import Entries, sampled, summed
from stridewise.sparse.pattern import Pattern, keyed_shape
from stridewise.sparse.tensor import SparseTensor, wrap
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.making import values_of


def coo(coords: TensorLike, values: TensorLike, shape: ShapeLike) -> SparseTensor:
    """Return the tensor with `values[i]` at `coords[:, i]`. Duplicates are summed.

    Args:
        coords: Integers, with a row for each axis and a column for each value, in any order.
        values: The numbers to store.
        shape: The sizes of the whole tensor.

    Example:
        >>> sw.sparse.coo([[0, 1], [2, 0]], [5, 7], (2, 3)).to_dense().tolist()
        [[0, 0, 5], [7, 0, 0]]
    """
    shape, rows = keyed_shape(shape), _integers(coords, "coords")
    if rows.shape == (0,):
        rows = rows.reshape(len(shape), 0)
    if rows.ndim != 2 or len(rows) != len(shape):
        raise ShapeError(
            f"coo: coords for shape {shape} must have shape ({len(shape)}, nnz), not {rows.shape}."
        )
    keys = np.zeros(rows.shape[1], np.int64)
    for axis, (positions, size) in enumerate(zip(rows, shape, strict=True)):
        keys = keys * size + _below(size, positions, "coordinate", f"axis {axis} of shape {shape}")
    return from_keys(keys, values, shape)


def from_keys(keys: TensorLike, values: TensorLike, shape: ShapeLike) -> SparseTensor:
    """Return the tensor with `values[i]` at row-major position `keys[i]`. Duplicates are summed."""
    shape, positions, values = keyed_shape(shape), _integers(keys, "keys"), as_tensor(values)
    if positions.ndim != 1 or values.shape != positions.shape:
        raise ShapeError(
            "a sparse tensor needs a list of positions and a value for each, not shapes "
            f"{positions.shape} and {values.shape}."
        )
    return wrap(summed(shape, _below(prod(shape), positions, "key", f"shape {shape}"), values))


def from_dense(x: TensorLike, /) -> SparseTensor:
    """Return the elements of `x` that are not zero. NaN is one of them."""
    x = as_tensor(x)
    pattern = Pattern(x.shape, np.flatnonzero(values_of(x) != 0))
    return wrap(Entries(pattern, sampled(x, pattern).copy()))


def from_scipy(array: Any, /) -> SparseTensor:
    """Return a SciPy sparse array or matrix, of any format, as a sparse tensor."""
    if not hasattr(array, "tocoo"):
        raise DTypeError(
            f"from_scipy takes a SciPy sparse array or matrix, not {type(array).__name__}.\n"
            "For a dense one, use sw.sparse.from_dense."
        )
    triples = array.tocoo()
    return coo(np.stack(triples.coords), triples.data, triples.shape)


def zeros(
    shape: ShapeLike, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> SparseTensor:
    """Return a tensor that stores nothing yet."""
    pattern = Pattern(keyed_shape(shape), np.empty(0, np.int64))
    return wrap(Entries(pattern, sw.zeros(0, dtype=dtype, device=device)))


def _integers(given: TensorLike, what: str) -> NDArray:
    array = values_of(as_tensor(given))
    if array.size and array.dtype.kind not in "iu":
        raise DTypeError(f"{what} must be integers, not {array.dtype}.")
    return array


def _below(limit: int, positions: NDArray, what: str, where: str) -> NDArray:
    """Return a copy in int64 of positions from 0 to below `limit`."""
    for extreme in (positions.min(), positions.max()) if positions.size else ():
        if not 0 <= int(extreme) < limit:
            raise BoundsError(f"{what} {extreme} is out of bounds for {where}.")
    return positions.astype(np.int64)
