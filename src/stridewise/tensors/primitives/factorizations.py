"""Factorisations, by NumPy's LAPACK. Their gradients are for real matrices.

A primitive has one result, so the factors of each matrix lie end to end along a last axis.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import GradientError
from stridewise.core.promotion import promote
from stridewise.core.shapes import Shape
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Gradients
from stridewise.tensors.primitives.matrices import MatrixFunction, Solve, symmetric

Factors = Sequence["sw.Tensor"]

_ASYMMETRY_FROM_ROUNDING = 0.02  # of the largest element: a few of bfloat16's steps


class Factorization(MatrixFunction):
    """A function that gives several factors for each matrix."""

    @abstractmethod
    def factor_shapes(self, rows: int, columns: int) -> Sequence[Shape]:
        """Return the shape of each factor of one matrix."""

    @abstractmethod
    def factor(self, x: NDArray) -> Sequence[NDArray]:
        """Return the factors."""

    def is_differentiable(self, rows: int, columns: int) -> bool:
        """Whether `gradient` holds for real matrices of this size."""
        return type(self).gradient is not Factorization.gradient

    def gradient(self, x: sw.Tensor, factors: Factors, grads: Factors) -> sw.Tensor:
        """Return the gradient of `x`, given those of its factors."""
        raise NotImplementedError

    def __call__(self, x: sw.Tensor) -> list[sw.Tensor]:
        """Return the factors, each in memory of its own."""
        factors = self._unpacked(apply(self, x), x.shape)
        return factors if len(factors) == 1 else [factor.copy() for factor in factors]

    def shape_for(self, rows: int, columns: int) -> Shape:
        return (sum(map(prod, self.factor_shapes(rows, columns))),)

    def reference(self, x: NDArray) -> Any:
        pairs = zip(self.factor(x), self.factor_shapes(*x.shape[-2:]), strict=True)
        parts = [part.reshape(*x.shape[:-2], prod(shape)) for part, shape in pairs]
        return np.concat(parts, -1) if parts[1:] else parts[0]

    def gradients(self, x: Form) -> Gradients | None:
        def rule(grad: sw.Tensor, x: sw.Tensor, out: sw.Tensor) -> sw.Tensor:
            return self.gradient(x, self._unpacked(out, x.shape), self._unpacked(grad, x.shape))

        return [rule] if x.dtype.kind != "c" and self.is_differentiable(*x.shape[-2:]) else None

    def _unpacked(self, packed: sw.Tensor, source: Shape) -> list[sw.Tensor]:
        shapes = self.factor_shapes(*source[-2:])
        parts = sw.split(packed, [*accumulate(map(prod, shapes[:-1]))], -1)
        return [x.reshape((*source[:-2], *shape)) for x, shape in zip(parts, shapes, strict=True)]


def _as_diagonal(values: sw.Tensor) -> sw.Tensor:
    return sw.where(sw.eye(values.shape[-1], dtype=sw.bool), values[..., None, :], 0)


def _over_gaps(numerators: sw.Tensor, values: sw.Tensor) -> sw.Tensor:
    """Divide entry (i, j) by `values[j] - values[i]`. Equal values spoil only what needs them."""
    gaps = values[..., None, :] - values[..., :, None]
    return numerators / sw.where((gaps == 0) & (numerators == 0), 1, gaps)


def _right_divided(x: sw.Tensor, matrix: sw.Tensor) -> sw.Tensor:
    """Return `x @ inv(matrix)`."""
    return apply(Solve(), matrix.mT, x.mT).mT


def _hermitian(x: NDArray) -> NDArray:
    """Return matrices of which LAPACK may read the lower triangle, since the upper adds nothing."""
    mirrored = x.mT.conj()
    if not np.count_nonzero(x != mirrored):
        return x
    gaps = np.abs(x - mirrored)
    is_apart = gaps > _ASYMMETRY_FROM_ROUNDING * np.abs(x).max((-2, -1), keepdims=True)
    is_apart &= np.triu(x, 1).any((-2, -1), keepdims=True)
    if is_apart.any():
        *stack, row, column = np.argwhere(is_apart)[0].tolist()
        here, there = (*stack, row, column), (*stack, column, row)
        raise np.linalg.LinAlgError(
            f"Matrix is not Hermitian: {list(here)} is {x[here]}, but {list(there)} is {x[there]}. "
            "Give (x + x.mT) / 2, or tril(x) for its lower triangle"
        )
    return x


class Cholesky(Factorization):
    """The lower triangle L for which `L @ conj(L).mT == x`."""

    name = "cholesky"

    def factor_shapes(self, rows: int, columns: int) -> Sequence[Shape]:
        return [(rows, rows)]

    def factor(self, x: NDArray) -> Sequence[NDArray]:
        return [np.linalg.cholesky(_hermitian(x))]

    def gradient(self, x: sw.Tensor, factors: Factors, grads: Factors) -> sw.Tensor:
        (lower,), (grad,) = factors, grads
        inner = lower.mT @ grad
        halved_diagonal = (sw.tril(inner) + sw.tril(inner, -1)) / 2
        return symmetric(_right_divided(apply(Solve(), lower.mT, halved_diagonal), lower))


@dataclass(frozen=True)
class Qr(Factorization):
    """An orthonormal Q and an upper triangle R."""

    name, needs_square = "qr", False
    complete: bool

    def factor_shapes(self, rows: int, columns: int) -> Sequence[Shape]:
        inner = rows if self.complete else min(rows, columns)
        return (rows, inner), (inner, columns)

    def factor(self, x: NDArray) -> Sequence[NDArray]:
        return np.linalg.qr(x, "complete" if self.complete else "reduced")

    def is_differentiable(self, rows: int, columns: int) -> bool:
        return not self.complete or rows <= columns  # the further columns of Q are arbitrary

    def gradient(self, x: sw.Tensor, factors: Factors, grads: Factors) -> sw.Tensor:
        (q, r), (of_q, of_r) = factors, grads
        # A wide matrix is a square one, and then columns for which R is merely `q.mT @ x`.
        (r, _), (of_r, of_rest), (_, rest) = (sw.split(m, [q.shape[-1]], -1) for m in (r, of_r, x))
        of_q = of_q + rest @ of_rest.mT
        inner = r @ of_r.mT - of_q.mT @ q
        mirrored = sw.tril(inner) + sw.tril(inner, -1).mT
        return sw.concat([_right_divided(of_q + q @ mirrored, r.mT), q @ of_rest], -1)


@dataclass(frozen=True)
class Svd(Factorization):
    """U, the singular values in falling order, and V transposed and conjugated."""

    name, needs_square = "svd", False
    full: bool

    def factor_shapes(self, rows: int, columns: int) -> Sequence[Shape]:
        rank = min(rows, columns)
        if self.full:
            return (rows, rows), (rank,), (columns, columns)
        return (rows, rank), (rank,), (rank, columns)

    def factor(self, x: NDArray) -> Sequence[NDArray]:
        return np.linalg.svd(x, self.full)

    def gradient(self, x: sw.Tensor, factors: Factors, grads: Factors) -> sw.Tensor:
        (u, s, vh), (of_u, of_s, of_vh) = factors, grads
        rank = s.shape[-1]
        if of_u.shape[-1] + of_vh.shape[-2] > 2 * rank and (
            of_u[..., rank:].any() or of_vh[..., rank:, :].any()
        ):
            raise GradientError("svd: the vectors that full_matrices adds have no gradient.")
        u, of_u, v, of_v = (m[..., :rank] for m in (u, of_u, vh.mT, of_vh.mT))
        left, right = (_over_gaps(m - m.mT, s * s) for m in (u.mT @ of_u, v.mT @ of_v))
        inner = left * s[..., None, :] + s[..., :, None] * right + _as_diagonal(of_s)
        total = u @ inner @ v.mT
        if u.shape[-2] > rank:
            total = total + self._beyond_span(u, of_u, s) @ v.mT
        if v.shape[-2] > rank:
            total = total + u @ self._beyond_span(v, of_v, s).mT
        return total

    @staticmethod
    def _beyond_span(basis: sw.Tensor, grad: sw.Tensor, s: sw.Tensor) -> sw.Tensor:
        outside, s = grad - basis @ (basis.mT @ grad), s[..., None, :]
        return outside / sw.where((s == 0) & (outside == 0), 1, s)


class Eigh(Factorization):
    """The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns."""

    name = "eigh"

    def factor_shapes(self, rows: int, columns: int) -> Sequence[Shape]:
        return (rows,), (rows, rows)

    def factor(self, x: NDArray) -> Sequence[NDArray]:
        return np.linalg.eigh(_hermitian(x))

    def gradient(self, x: sw.Tensor, factors: Factors, grads: Factors) -> sw.Tensor:
        (values, vectors), (of_values, of_vectors) = factors, grads
        turn = vectors.mT @ of_vectors
        inner = _over_gaps((turn - turn.mT) / 2, values) + _as_diagonal(of_values)
        return vectors @ inner @ vectors.mT


class Eig(Factorization):
    """The complex eigenvalues and eigenvectors of any square matrix."""

    name = "eig"
    factor_shapes = Eigh.factor_shapes

    def dtype_for(self, dtype: DType) -> DType:
        return promote(dtype, dtypes.complex64)

    def factor(self, x: NDArray) -> Sequence[NDArray]:
        return np.linalg.eig(x)


class _Values(Factorization):
    """One factor alone, which LAPACK finds much faster. NumPy's function has the same name."""

    def factor_shapes(self, rows: int, columns: int) -> Sequence[Shape]:
        return [(min(rows, columns),)]

    def dtype_for(self, dtype: DType) -> DType:
        return dtypes.real_dtype(dtype)

    def factor(self, x: NDArray) -> Sequence[NDArray]:
        return [getattr(np.linalg, self.name)(x)]


class SvdValues(_Values):
    """The singular values."""

    name, needs_square = "svdvals", False

    def gradient(self, x: sw.Tensor, factors: Factors, grads: Factors) -> sw.Tensor:
        u, _, vh = Svd(full=False)(x)
        return (u * grads[0][..., None, :]) @ vh


class EighValues(_Values):
    """The eigenvalues of a Hermitian matrix."""

    name = "eigvalsh"

    def factor(self, x: NDArray) -> Sequence[NDArray]:
        return super().factor(_hermitian(x))

    def gradient(self, x: sw.Tensor, factors: Factors, grads: Factors) -> sw.Tensor:
        _, vectors = Eigh()(x)
        return (vectors * grads[0][..., None, :]) @ vectors.mT


class EigValues(_Values):
    """The complex eigenvalues of any square matrix."""

    name = "eigvals"
    dtype_for = Eig.dtype_for
