"""Matrix products, with the shapes of `sw.matmul`."""

from math import prod

import numpy as np

import stridewise as sw
from stridewise.backends.device import Device
from stridewise.core.errors import ShapeError
from stridewise.core.layout import inverse, row_major
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.sparse.entries import Entries, lasting, summed
from stridewise.sparse.pattern import Pattern, keyed_shape, runs
from stridewise.tensors.autograd.tape import is_recorded
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.sparse import SparseMatMul
from stridewise.tensors.tensor import Tensor


def matmul(a: Entries | Tensor, b: Entries | Tensor) -> Entries | Tensor:
    """Return `a @ b`, which is sparse if both are."""
    if not (a.shape and b.shape) or a.shape[-1] != b.shape[-2:][0]:
        raise ShapeError(f"matmul: shapes {a.shape} and {b.shape} do not fit.")
    if isinstance(a, Entries) and isinstance(b, Entries):
        return _sparse_by_sparse(a, b)
    if isinstance(a, Entries):
        assert isinstance(b, Tensor)
        product = _stacked(a, b if b.ndim > 1 else b[:, None], transposed=False)
    else:
        assert isinstance(b, Entries)
        product = _stacked(b, a.mT if a.ndim > 1 else a[:, None], transposed=True).mT
    if product.layout != row_major(product.ndim):
        product = product.to(layout=row_major(product.ndim))
    shape = (*product.shape[:-2], *_free_sizes(a.shape, b.shape))
    return product if shape == product.shape else product.reshape(shape)


def _free_sizes(a: Shape, b: Shape) -> Shape:
    """Return the product's rows and columns. A vector contributes neither."""
    return *a[-2:-1], *b[1:][-1:]


def _stacked(x: Entries, dense: Tensor, *, transposed: bool) -> Tensor:
    """Return `x @ dense` or `x.mT @ dense` for whole stacks, as a single product of matrices.

    Batch axes along which `x` varies join its rows, and where `dense` varies too they also join its
    columns, which makes it block-diagonal. The other batch axes join the columns of `dense`.
    """
    *free, depth = range(len(x.shape))[-2:][:: -1 if transposed else 1]
    if len(x.shape) <= 2 and dense.ndim == 2:
        return _product(x, (*free,), (depth,), dense)
    batch = broadcast_shapes(x.shape[:-2], dense.shape[:-2])
    rank, added = len(batch), len(batch) - len(x.shape[:-2])
    dense = dense.reshape((1,) * (rank + 2 - dense.ndim) + dense.shape)
    varying = [axis for axis, size in enumerate(x.shape[:-2], added) if size != 1]
    repeated = [axis for axis in range(rank) if axis not in varying]
    row_axes = (*(axis - added for axis in varying), *free)
    column_axes = (*(axis - added for axis in varying if dense.shape[axis] != 1), depth)

    order = (*varying, rank, *repeated, rank + 1)
    dense, split = dense.permute(order), len(varying) + 1
    matrix = dense.reshape(prod(dense.shape[:split]), prod(dense.shape[split:]))
    product = _product(x, row_axes, column_axes, matrix)
    rows = (*(batch[axis] for axis in varying), prod(x.shape[axis] for axis in free))
    return product.reshape((*rows, *dense.shape[split:])).permute(inverse(order))


def _product(
    x: Entries, row_axes: tuple[int, ...], column_axes: tuple[int, ...], dense: Tensor
) -> Tensor:
    """Return the matrix whose sides some axes of `x` span, times a dense matrix."""
    index = x.pattern.derived(_row_index, row_axes, column_axes, x.values.device)
    if is_recorded(x.values, dense):
        index += x.pattern.derived(_row_index, column_axes, row_axes, x.values.device)
    return apply(SparseMatMul(), x.values, dense, *index)


def _row_index(
    pattern: Pattern, row_axes: tuple[int, ...], column_axes: tuple[int, ...], device: Device
) -> tuple[Tensor, ...]:
    """Return the index of `kernels.sparse` for that matrix."""
    height, width = (prod(pattern.shape[i] for i in axes) for axes in (row_axes, column_axes))
    dtype = sw.int32 if max(width, len(pattern)) < 1 << 31 else sw.int64
    rows = pattern.keys_over(row_axes)
    # Up to 16 bits, a stable sort is a radix sort.
    places = np.argsort(rows.astype(np.min_scalar_type(height)), kind="stable")
    with lasting():
        starts = sw.zeros(height + 1, dtype=dtype)
        starts[1:] = np.bincount(rows, minlength=height).cumsum()
        arrays = starts, pattern.keys_over(column_axes)[places], places
        return tuple(sw.asarray(array, dtype, device=device, copy=True) for array in arrays)


def _sparse_by_sparse(a: Entries, b: Entries) -> Entries | Tensor:
    """Pair each entry of `a` with those of the row of `b` that it meets, and sum the products."""
    if max(len(a.shape), len(b.shape)) > 2:
        raise ShapeError(
            f"matmul: two sparse operands must be matrices or vectors, not {a.shape} and {b.shape}."
        )
    shape, width = keyed_shape(_free_sizes(a.shape, b.shape)), prod(b.shape[1:])
    meets = a.pattern.coordinate(len(a.shape) - 1)
    starts, stops = (b.pattern.keys.searchsorted(row * width) for row in (meets, meets + 1))
    from_a, from_b = np.repeat(np.arange(len(meets)), stops - starts), runs(starts, stops - starts)
    rows = a.pattern.keys_over(range(len(a.shape) - 1))[from_a]
    columns = b.pattern.keys_over(range(1, len(b.shape)))[from_b]
    terms = sw.take(a.values, from_a, 0) * sw.take(b.values, from_b, 0)
    product = summed(shape, rows * width + columns, terms)
    return product if shape else product.to_dense()
