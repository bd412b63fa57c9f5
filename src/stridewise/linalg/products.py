"""Products of vectors, and diagonals."""

from stridewise.core.dtypes import DTypeLike
from stridewise.core.errors import ShapeError
from stridewise.core.shapes import as_integer
from stridewise.ops.linear_algebra import vectors_last
from stridewise.ops.manipulation import moveaxis
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors, unrounded
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives import products
from stridewise.tensors.primitives.views import Diagonal
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Return the matrix of all products of two vectors' elements."""
    a, b = as_tensors(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ShapeError(f"outer needs two vectors, not shapes {a.shape} and {b.shape}.")
    return a[:, None] * b


@replayed
def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """Return the cross products of vectors of three elements. The other axes broadcast."""
    a, b = vectors_last(x1, x2, axis, "cross")
    if a.shape[-1] != 3:
        raise ShapeError(f"cross needs 3 elements along axis {axis}, not {a.shape[-1]}.")
    return moveaxis(apply(products.cross, a, b), -1, axis)


def diagonal(x: TensorLike, /, *, offset: int = 0) -> Tensor:
    """Return a view of each matrix's diagonal `offset`, which is counted upwards."""
    x, offset = as_tensor(x), as_integer(offset, "offset")
    if x.ndim < 2:
        raise ShapeError(f"a diagonal needs two axes, not shape {x.shape}.")
    return apply(Diagonal(), x[..., max(-offset, 0) :, max(offset, 0) :])


@replayed
def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """Return the sum of each matrix's diagonal."""
    return diagonal(x if dtype is None else unrounded(x), offset=offset).sum(-1, dtype=dtype)
