"""Matrices as products of simpler ones. A Hermitian matrix may come as its lower triangle."""

from typing import Literal, NamedTuple

from stridewise.core.errors import ArgumentError
from stridewise.ops.elementwise import conj, real
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.primitives import factorizations
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


class EigResult(NamedTuple):
    """What `eig` and `eigh` return. Each eigenvector is a column."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    """What `qr` returns."""

    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    """What `svd` returns."""

    U: Tensor
    S: Tensor
    Vh: Tensor


@replayed
def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """Return the triangular root of a Hermitian matrix that is positive definite."""
    (lower,) = factorizations.Cholesky()(as_tensor(x))
    return conj(lower.mT) if upper else lower


def qr(x: TensorLike, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Return an orthonormal `Q` and an upper triangle `R`. "complete" makes `Q` square."""
    if mode not in ("reduced", "complete"):
        raise ArgumentError(f'mode must be "reduced" or "complete", not {mode!r}.')
    return QRResult(*factorizations.Qr(mode == "complete")(as_tensor(x)))


def svd(x: TensorLike, /, *, full_matrices: bool = True) -> SVDResult:
    """Return `U`, the falling singular values `S`, and `Vh`. `full_matrices` makes both square."""
    u, values, vh = factorizations.Svd(bool(full_matrices))(as_tensor(x))
    return SVDResult(u, real(values).copy(), vh)


@replayed
def svdvals(x: TensorLike, /) -> Tensor:
    """Return the singular values, largest first."""
    return factorizations.SvdValues()(as_tensor(x))[0]


def eigh(x: TensorLike, /) -> EigResult:
    """Return the rising eigenvalues of a Hermitian matrix, and its eigenvectors."""
    values, vectors = factorizations.Eigh()(as_tensor(x))
    return EigResult(real(values).copy(), vectors)


@replayed
def eigvalsh(x: TensorLike, /) -> Tensor:
    """Return the rising eigenvalues of a Hermitian matrix."""
    return factorizations.EighValues()(as_tensor(x))[0]


def eig(x: TensorLike, /) -> EigResult:
    """Return complex eigenvalues and eigenvectors, which have no gradient."""
    return EigResult(*factorizations.Eig()(as_tensor(x)))


def eigvals(x: TensorLike, /) -> Tensor:
    """Return complex eigenvalues, which have no gradient."""
    return factorizations.EigValues()(as_tensor(x))[0]
