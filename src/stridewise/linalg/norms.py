"""Norms. Where one is zero, so is its gradient."""

from math import inf
from typing import Literal

from stridewise.core.dtypes import DType, arithmetic_dtype, real_dtype
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.promotion import floating
from stridewise.core.shapes import Axes, as_axes
from stridewise.linalg.factorizations import svdvals
from stridewise.ops.searching import count_nonzero, where
from stridewise.ops.statistical import reduce
from stridewise.tensors.coercion import TensorLike, as_tensor, scalar_kind
from stridewise.tensors.primitives.reductions import Norm
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

_SAFE_POWERS = (2.0**-64, 2.0**64)  # half of float32's exponents, which leaves room for any sum


@replayed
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
        norm = euclidean_norm(abs(x) if x.dtype.kind == "c" else x, axis, keepdims)
    else:
        norm = _power_norm(abs(x), ord, axis)
        norm = norm if keepdims else norm.squeeze(as_axes(axis, x.ndim))
    return norm.to(dtype=dtype)


def euclidean_norm(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Return the 2-norm of real floats, in one pass and in float32 at least."""
    return reduce(Norm, x, axis, keepdims, None)


def _power_norm(x: Tensor, ord: float, axis: Axes) -> Tensor:
    """Return the norm of magnitudes with its axes kept. No power on the way leaves the range."""
    if not x.size:
        return _root_of_powers(x, ord, axis)
    leading = (x.detach().max if ord > 0 else x.detach().min)(axis, keepdims=True)
    # Where its power is far from both ends of the range, scaling would only add rounding.
    power = leading**ord
    is_extreme = (power < _SAFE_POWERS[0]) | (power > _SAFE_POWERS[1])
    scale = where(is_extreme & (leading > 0) & (leading < inf), leading, 1)
    return _root_of_powers(x / scale, ord, axis) * scale


def _root_of_powers(x: Tensor, ord: float, axis: Axes) -> Tensor:
    total = (x**ord).sum(axis, keepdims=True)
    root = total ** (1 / ord)
    return where(total == 0, 0, root) if ord > 0 and root.requires_grad else root


@replayed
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
