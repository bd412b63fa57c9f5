"""Norms. Where one is zero, so is its gradient."""

from collections.abc import Callable
from math import inf
from typing import Literal

from stridewise.core.dtypes import DType, arithmetic_dtype, real_dtype
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.promotion import floating
from stridewise.core.shapes import Axes, as_axes
from stridewise.linalg.factorizations import svdvals
from stridewise.ops.elementwise import sqrt
from stridewise.ops.searching import count_nonzero, where
from stridewise.tensors.coercion import TensorLike, as_tensor, scalar_kind
from stridewise.tensors.tensor import Tensor


def vector_norm(
    x: TensorLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """Return `sum(abs(x) ** ord) ** (1 / ord)`, or its limit; 0 counts what is not zero."""
    if scalar_kind(ord) not in ("i", "f"):
        raise ArgumentError(f"the order of a vector norm is a number, not {ord!r}.")
    x, dtype = _widened(x)
    if ord == 0:
        norm = count_nonzero(x, axis, keepdims=keepdims)
    elif ord == 1 or (ord == inf and 0 in [x.shape[i] for i in as_axes(axis, x.ndim)]):
        norm = abs(x).sum(axis, keepdims=keepdims)
    elif ord in (inf, -inf):
        norm = (abs(x).max if ord > 0 else abs(x).min)(axis, keepdims=keepdims)
    elif ord == 2:
        squares = (abs(x) if x.dtype.kind == "c" else x) ** 2
        norm = _flat_at_zero(sqrt, squares.sum(axis, keepdims=keepdims))
    else:
        total = (abs(x) ** ord).sum(axis, keepdims=keepdims)
        norm = total ** (1 / ord) if ord < 0 else _flat_at_zero(lambda x: x ** (1 / ord), total)
    return norm.to(dtype=dtype)


def matrix_norm(
    x: TensorLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Tensor:
    """Return a norm of each matrix.

    `ord` is "fro", or "nuc" for the sum of the singular values; or 1, 2 or inf for the largest
    column sum, singular value or row sum; or the negative of those for the smallest.
    """
    x, dtype = _widened(x)
    if x.ndim < 2:
        raise ShapeError(f"a matrix norm needs two axes, not shape {x.shape}.")
    if ord == "fro":
        norm = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        norm = svdvals(x).sum(-1)
    elif not isinstance(ord, str) and ord in (1, -1, 2, -2, inf, -inf):
        sizes = svdvals(x) if abs(ord) == 2 else abs(x).sum(-2 if abs(ord) == 1 else -1)
        norm = vector_norm(sizes, axis=-1, ord=inf if ord > 0 else -inf)
    else:
        raise ArgumentError(
            f'ord must be "fro", "nuc", or 1, 2 or inf of either sign, not {ord!r}.'
        )
    return (norm[..., None, None] if keepdims else norm).to(dtype=dtype)


def _widened(x: TensorLike) -> tuple[Tensor, DType]:
    """Return `x` in the dtype to compute in, and the dtype of its norm."""
    x = as_tensor(x)
    return x.to(dtype=arithmetic_dtype(floating(x.dtype))), real_dtype(floating(x.dtype))


def _flat_at_zero(root: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return where(x == 0, 0, root(where(x == 0, 1, x))) if x.requires_grad else root(x)
