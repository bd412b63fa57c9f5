"""Products of matrices and tensors."""

from collections.abc import Sequence
from math import prod

from stridewise.core.dtypes import (
    DTypeLike,
    arithmetic_dtype,
    as_dtype,
    float32,
    float64,
    int32,
    kind,
)
from stridewise.core.errors import AxisError, DTypeError, ShapeError
from stridewise.core.promotion import promote
from stridewise.core.shapes import ShapeLike, as_axes, as_integer
from stridewise.ops.elementwise import conj
from stridewise.ops.manipulation import moveaxis, permute_dims, swapaxes
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors
from stridewise.tensors.dispatch import apply, deliver
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives import formulas, products
from stridewise.tensors.primitives.integer_products import IntegerMatMul, are_codes
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

_BREADTH = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}  # a kind of number includes those below it


@replayed
def matmul(
    x1: TensorLike, x2: TensorLike, /, *, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """Return `x1 @ x2`, row-major.

    Args:
        x1: Matrices (..., M, K), or a vector that counts as a row.
        x2: Matrices (..., K, N), or a vector that counts as a column. Leading axes broadcast.
        dtype: That of the result, to which the operands are cast. With int32, operands of 8 bits
            are multiplied as they are, by the processor's dot products.
        out: A tensor to write the result into.

    Example:
        >>> sw.matmul([[1, 2], [3, 4]], [1, 10]).tolist()
        [21, 43]
        >>> (sw.ones((8, 2, 3)) @ sw.ones((3, 5))).shape
        (8, 2, 5)
        >>> codes = sw.full(3, 255, dtype=sw.uint8)
        >>> sw.matmul(codes, codes, dtype=sw.int32).item()
        195075
    """
    if dtype is None:
        a, b = as_tensors(x1, x2)
        return multiply_matrices(products.matmul, a, b, out=out)
    dtype = as_dtype(dtype)
    a, b = as_tensors(x1, x2, beside=dtype)
    if dtype == int32 and are_codes(a.dtype, b.dtype):
        return multiply_matrices(IntegerMatMul(), a, b, out=out)
    if max(_BREADTH[kind(x.dtype)] for x in (a, b)) > _BREADTH[kind(dtype)]:
        raise DTypeError(f"matmul: dtype={dtype} cannot hold products of {a.dtype} and {b.dtype}.")
    return multiply_matrices(products.matmul, a.to(dtype=dtype), b.to(dtype=dtype), out=out)


def multiply_matrices(
    primitive: Computation, a: Tensor, b: Tensor, *more: Tensor, out: Tensor | None = None
) -> Tensor:
    """Apply a product of stacks of matrices, where a vector counts as a row or a column."""
    if a.ndim > 1 and b.ndim > 1:
        return apply(primitive, a, b, *more, out=out)
    if a.ndim == 0 or b.ndim == 0:
        raise ShapeError(
            f"matmul needs an axis in each operand, not shapes {a.shape} and {b.shape}."
        )
    matrices = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    product = apply(primitive, *matrices, *more)
    row, column = (0 if x.ndim == 1 else slice(None) for x in (a, b))
    return deliver(product[..., row, column], out, "matmul")


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """Return the view with the last two axes swapped."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise ShapeError(f"a matrix transpose needs two axes, not shape {x.shape}.")
    return swapaxes(x, -2, -1)


@replayed
def tensordot(x1: TensorLike, x2: TensorLike, /, axes: int | Sequence[ShapeLike] = 2) -> Tensor:
    """Sum products over two lists of axes, or over the last `axes` of `x1` and first of `x2`."""
    a, b = as_tensors(x1, x2)
    if not isinstance(axes, Sequence):
        count = as_integer(axes, "axes")
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise AxisError(f"cannot sum over {count} axes of shapes {a.shape} and {b.shape}.")
        axes = range(a.ndim - count, a.ndim), range(count)
    if len(axes) != 2:
        raise AxisError(f"axes must be a count, or a list of axes for each operand, not {axes}.")
    of_a, of_b = as_axes(axes[0], a.ndim), as_axes(axes[1], b.ndim)
    if [a.shape[i] for i in of_a] != [b.shape[i] for i in of_b]:
        raise ShapeError(f"axes {of_a} of shape {a.shape} do not match axes {of_b} of {b.shape}.")
    rows, columns = ([i for i in range(x.ndim) if i not in of] for x, of in ((a, of_a), (b, of_b)))
    product = matmul(grouped(a, rows, of_a), grouped(b, of_b, columns))
    return product.reshape([a.shape[i] for i in rows] + [b.shape[i] for i in columns])


def grouped(x: Tensor, *groups: Sequence[int]) -> Tensor:
    """Return `x` with one axis for each group of its axes."""
    ordered = permute_dims(x, [axis for group in groups for axis in group])
    return ordered.reshape([prod(x.shape[axis] for axis in group) for group in groups])


@replayed
def vecdot(
    x1: TensorLike, x2: TensorLike, /, *, axis: int = -1, out: Tensor | None = None
) -> Tensor:
    """Return the dot products along an axis, with `x1` conjugated. The other axes broadcast."""
    a, b = vectors_last(x1, x2, axis, "vecdot")
    dtype = promote(a.dtype, b.dtype)
    if a.dtype == b.dtype and dtype in (float32, float64):  # in one pass
        sums = formulas.product.sum(a, b, axes=(max(a.ndim, b.ndim) - 1,))
        return deliver(sums[..., 0].to(dtype=dtype), out, "vecdot")
    a = conj(a) if a.dtype.kind == "c" else a.to(dtype=arithmetic_dtype(dtype))
    return deliver((a * b).sum(-1).to(dtype=dtype), out, "vecdot")


def vectors_last(x1: TensorLike, x2: TensorLike, axis: int, operation: str) -> list[Tensor]:
    """Return two stacks of vectors of one length, with the axis of the vectors moved last."""
    a, b = (moveaxis(x, axis, -1) for x in as_tensors(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(
            f"{operation}: the vectors along axis {axis} have {a.shape[-1]} and {b.shape[-1]} "
            "elements."
        )
    return [a, b]
