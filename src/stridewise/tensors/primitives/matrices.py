"""Functions of stacks of matrices, mostly by LAPACK: solving, inverting and determinants."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import Error, ShapeError
from stridewise.core.layout import row_major
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.plans.algebra import LARGEST_ELIMINATION, Elimination
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, has_schedule

_WORK_PER_MATRIX = 1024  # NumPy copies each, and calls LAPACK for it


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or an iteration did not converge."""


@dataclass(frozen=True)
class MatrixFunction(Computation):
    """A function of each matrix in a stack. Its result is row-major."""

    needs_square: ClassVar[bool] = True

    def shape_for(self, rows: int, columns: int) -> Shape:
        """Return the shape of the result for one matrix."""
        return rows, columns

    def dtype_for(self, dtype: DType) -> DType:
        """Return the result's dtype for a floating-point input's."""
        return dtype

    def result(self, x: Form, *others: Form) -> Form:
        if x.ndim < 2 or (self.needs_square and x.shape[-1] != x.shape[-2]):
            wanted = "square matrices" if self.needs_square else "matrices"
            raise ShapeError(f"x must hold {wanted} in its last two axes.")
        shape = (*x.shape[:-2], *self.shape_for(*x.shape[-2:]))
        return x.fresh(shape, self.dtype_for(floating(promote(x.dtype))), row_major(len(shape)))

    def operand_dtypes(self, result: Form, *inputs: Form) -> list[DType]:
        return [floating(promote(*(x.dtype for x in inputs)))] * len(inputs)

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        compute = super().numpy_function(result, *inputs)

        def with_our_error(*arrays: NDArray, out: NDArray) -> None:
            try:
                compute(*arrays, out=out)
            except np.linalg.LinAlgError as error:
                raise LinAlgError(f"{self.name}: {error}, in {inputs[0]}.") from None

        return with_our_error


def per_matrix(x: sw.Tensor) -> sw.Tensor:
    """Return one number for each matrix, ready to broadcast against the matrices."""
    return x[..., None, None]


def symmetric(x: sw.Tensor) -> sw.Tensor:
    """Return the symmetric part: a function that assumes symmetry has a symmetric gradient."""
    return (x + x.mT) / 2


class _ByElimination(MatrixFunction):
    """A function that has a kernel for stacks of small matrices."""

    def work(self, result: Form, *inputs: Form) -> float:
        return _WORK_PER_MATRIX * prod(inputs[0].shape[:-2])

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        (x,) = inputs
        is_stack = x.ndim > 2 and x.shape[-1] <= LARGEST_ELIMINATION
        return is_stack and has_schedule(Elimination, result) and super().has_kernel(result, x)


def _singular(_: int) -> LinAlgError:
    return LinAlgError("inv: Singular matrix, in a stack of them.")


class Inverse(_ByElimination):
    """The inverse."""

    name = "inv"

    def reference(self, x: NDArray) -> Any:
        return np.linalg.inv(x)

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan.add(Elimination(out, x, _singular))

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad, out: -(out.mT @ grad @ out.mT)]


class Solve(MatrixFunction):
    """The matrices `out` for which `x @ out == y`."""

    name = "solve"

    def result(self, x: Form, y: Form) -> Form:  # type: ignore[override]
        super().result(x)
        if y.ndim < 2 or y.shape[-2] != x.shape[-1]:
            raise ShapeError(f"y must have {x.shape[-1]} rows, as x has.")
        shape = (*broadcast_shapes(x.shape[:-2], y.shape[:-2]), *y.shape[-2:])
        return x.fresh(shape, floating(promote(x.dtype, y.dtype)), row_major(len(shape)))

    def reference(self, x: NDArray, y: NDArray) -> Any:
        return np.linalg.solve(x, y)

    def gradients(self, x: Form, y: Form) -> Gradients:
        def rule(grad: sw.Tensor, x: sw.Tensor, out: sw.Tensor) -> list[sw.Tensor]:
            of_y = apply(self, x.mT, grad)
            return [-(of_y @ out.mT), of_y]

        return rule


class _OneNumber(MatrixFunction):
    def shape_for(self, rows: int, columns: int) -> Shape:
        return ()


class Determinant(_OneNumber, _ByElimination):
    """The determinant."""

    name = "det"

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan.add(Elimination(out, x, None))

    def reference(self, x: NDArray) -> Any:
        return np.linalg.det(x)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad, x: per_matrix(grad) * apply(Cofactors(), x)]


class Cofactors(MatrixFunction):
    """The determinant's gradient. Unlike `det(x) * inv(x).mT`, it exists for a singular matrix."""

    name = "cofactors"

    def reference(self, x: NDArray) -> Any:
        determinants = np.linalg.det(x)[..., None, None]
        if np.all(determinants != 0):
            return determinants * np.linalg.inv(x).mT
        left, values, right = np.linalg.svd(x)
        others = np.where(np.eye(x.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
        signs = (np.linalg.det(left) * np.linalg.det(right))[..., None, None]
        return signs * ((left * others[..., None, :]) @ right).conj()

    def gradients(self, x: Form) -> Gradients:
        def rule(grad: sw.Tensor, x: sw.Tensor, out: sw.Tensor) -> sw.Tensor:
            inverse = apply(Inverse(), x).mT
            return per_matrix((grad * out).sum((-2, -1))) * inverse - out @ grad.mT @ inverse

        return [rule]


class LogDeterminant(_OneNumber):
    """The logarithm of the determinant's magnitude."""

    name = "slogdet"

    def dtype_for(self, dtype: DType) -> DType:
        return dtypes.real_dtype(dtype)

    def reference(self, x: NDArray) -> Any:
        return np.linalg.slogdet(x).logabsdet

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad, x: per_matrix(grad) * apply(Inverse(), x).mT]


class DeterminantSign(_OneNumber):
    """The determinant divided by its magnitude."""

    name = "slogdet"

    def reference(self, x: NDArray) -> Any:
        return np.linalg.slogdet(x).sign

    def gradients(self, x: Form) -> Gradients | None:
        return None if x.dtype.kind == "c" else [lambda grad: sw.zeros(x.shape, dtype=x.dtype)]


class PseudoInverse(MatrixFunction):
    """The Moore-Penrose inverse. Singular values up to `rtol` times the largest count as zero."""

    name, needs_square = "pinv", False

    def shape_for(self, rows: int, columns: int) -> Shape:
        return columns, rows

    def result(self, x: Form, rtol: Form) -> Form:  # type: ignore[override]
        return super().result(x)

    def operand_dtypes(self, result: Form, *inputs: Form) -> list[DType]:
        return [result.dtype, dtypes.real_dtype(result.dtype)]

    def reference(self, x: NDArray, rtol: NDArray) -> Any:
        return np.linalg.pinv(x, rtol)

    def gradients(self, x: Form, rtol: Form) -> Gradients | None:
        def rule(grad: sw.Tensor, x: sw.Tensor, out: sw.Tensor) -> sw.Tensor:
            beyond_range = grad.mT - x @ (out @ grad.mT)
            beyond_domain = grad.mT - (grad.mT @ out) @ x
            within = out.mT @ grad @ out.mT
            return beyond_range @ (out @ out.mT) + (out.mT @ out) @ beyond_domain - within

        return None if x.dtype.kind == "c" else [rule, None]
