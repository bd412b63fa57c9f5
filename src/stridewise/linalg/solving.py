"""Solving, inverting, and whether that can be done."""

from typing import NamedTuple

from stridewise.core.dtypes import arithmetic_dtype, real_dtype
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating
from stridewise.core.shapes import as_integer
from stridewise.linalg.factorizations import svdvals
from stridewise.ops.creation import eye
from stridewise.ops.data_types import finfo
from stridewise.ops.manipulation import broadcast_to
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives import matrices
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


class SlogdetResult(NamedTuple):
    """What `slogdet` returns."""

    sign: Tensor
    logabsdet: Tensor


@replayed
def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Return the `y` for which `x1 @ y == x2`, where `x2` is one vector or a stack of matrices."""
    a, b = as_tensors(x1, x2)
    if b.ndim == 1:
        return apply(matrices.Solve(), a, b[:, None])[..., 0]
    return apply(matrices.Solve(), a, b)


def inv(x: TensorLike, /) -> Tensor:
    """Return the inverse, or raise `LinAlgError` for a singular matrix."""
    return apply(matrices.Inverse(), as_tensor(x))


def pinv(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """Return the pseudo-inverse. Singular values count as zero where `matrix_rank` says so."""
    x = as_tensor(x)
    return apply(matrices.PseudoInverse(), x, _tolerances(x, rtol))


def matrix_rank(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """Count the singular values above `rtol` times the largest: by default, eps times the size."""
    x = as_tensor(x).detach()
    values = svdvals(x)
    return (values > values[..., :1] * _tolerances(x, rtol)[..., None]).sum(-1)


def _tolerances(x: Tensor, rtol: TensorLike | None) -> Tensor:
    real = real_dtype(arithmetic_dtype(floating(x.dtype)))
    rtol = max(x.shape[-2:], default=1) * finfo(real).eps if rtol is None else rtol
    return broadcast_to(as_tensor(rtol, real), x.shape[:-2])


def det(x: TensorLike, /) -> Tensor:
    """Return the determinant."""
    return apply(matrices.Determinant(), as_tensor(x))


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """Return the determinant's sign and the logarithm of its magnitude, which cannot overflow."""
    x = as_tensor(x)
    return SlogdetResult(apply(matrices.DeterminantSign(), x), apply(matrices.LogDeterminant(), x))


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """Return the product of `n` copies of a square matrix, or for a negative `n`, its inverse."""
    x, n = as_tensor(x), as_integer(n, "n")
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"matrix_power needs square matrices, not shape {x.shape}.")
    if n < 0:
        return matrix_power(inv(x), -n)
    if n == 0:
        return broadcast_to(eye(x.shape[-1], dtype=x.dtype, device=x.device), x.shape).copy()
    result = x.copy()
    for bit in f"{n:b}"[1:]:
        result = result @ result @ x if bit == "1" else result @ result
    return result
