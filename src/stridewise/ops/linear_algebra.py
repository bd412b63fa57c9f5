"""Matrix products."""

from stridewise.core.errors import ShapeError
from stridewise.ops.manipulation import permute_dims
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply, deliver
from stridewise.tensors.primitives.products import MatMul
from stridewise.tensors.tensor import Tensor


def matmul(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 @ x2`, row-major. Leading axes broadcast; a vector counts as a row or a column."""
    a, b = as_tensor(x1), as_tensor(x2)
    if a.ndim > 1 and b.ndim > 1:
        return apply(MatMul(), a, b, out=out)
    if a.ndim == 0 or b.ndim == 0:
        raise ShapeError(
            f"matmul needs an axis in each operand, not shapes {a.shape} and {b.shape}."
        )
    product = apply(MatMul(), a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    row, column = (0 if x.ndim == 1 else slice(None) for x in (a, b))
    return deliver(product[..., row, column], out, "matmul")


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """Return the view with the last two axes swapped."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise ShapeError(f"a matrix transpose needs two axes, not shape {x.shape}.")
    return permute_dims(x, (*range(x.ndim - 2), -1, -2))
