"""Products with a sparse matrix. The gradients of each are made of these same two.

`index` is the three arrays that `SparseProduct` describes, and is trusted. A call that is recorded
for gradients must be given the three of the transposed matrix after them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import DType, NDArray, kind
from stridewise.core.layout import row_major
from stridewise.core.promotion import promote
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import SampledProduct, SparseProduct
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients

_TERMS_AT_ONCE = 1 << 20  # bounds the temporaries of NumPy, which does complex products of any size


class _IndexedProduct(Computation):
    is_composite = True

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return kind(result.dtype) != "b" and super().has_kernel(result, *inputs)

    def work(self, result: Form, *inputs: Form) -> int:
        _, dense, _, columns, *_ = inputs
        return result.size + columns.size * dense.shape[1]

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [result.dtype, result.dtype, *(x.dtype for x in inputs[2:])]


@dataclass(frozen=True)
class SparseMatMul(_IndexedProduct):
    """`matrix @ dense`, where absent elements of the matrix take no part."""

    name = "sparse_matmul"

    def result(self, values: Form, dense: Form, *index: Form) -> Form:
        shape = (index[0].size - 1, dense.shape[1])
        return dense.fresh(shape, promote(values.dtype, dense.dtype), row_major(2))

    def reference(self, values: NDArray, dense: NDArray, *index: NDArray) -> Any:
        starts, columns, places = index[:3]
        filled, factors = np.flatnonzero(np.diff(starts)), values[places, None]
        product = np.zeros((len(starts) - 1, dense.shape[1]), values.dtype)
        for strip in _strips(dense.shape[1], len(columns)):
            terms = factors * dense[columns, strip]
            product[filled, strip] = np.add.reduceat(terms, starts[filled], dtype=_wide(terms))
        return product

    def plan(
        self, plan: Plan, out: Operand, values: Operand, dense: Operand, *index: Operand
    ) -> None:
        plan.add(SparseProduct(out, values, dense, index[:3]))

    def gradients(self, *inputs: Form) -> Gradients:
        return [
            lambda grad, dense, *index: apply(SampledMatMul(), grad, dense, *index),
            lambda grad, values, *index: apply(self, values, grad, *_transposed(index)),
        ]


@dataclass(frozen=True)
class SampledMatMul(_IndexedProduct):
    """The elements of `a @ b.T` where the matrix has entries, in the order of its values."""

    name = "sampled_matmul"

    def result(self, a: Form, b: Form, *index: Form) -> Form:
        return a.fresh(index[1].shape, promote(a.dtype, b.dtype), row_major(1))

    def reference(self, a: NDArray, b: NDArray, *index: NDArray) -> Any:
        starts, columns, places = index[:3]
        rows = np.repeat(np.arange(len(a)), np.diff(starts))
        samples = np.zeros(len(places), _wide(a))
        for strip in _strips(a.shape[1], len(columns)):
            samples[places] += (a[rows, strip] * b[columns, strip]).sum(1, samples.dtype)
        return samples

    def plan(self, plan: Plan, out: Operand, a: Operand, b: Operand, *index: Operand) -> None:
        plan.add(SampledProduct(out, a, b, index[:3]))

    def gradients(self, *inputs: Form) -> Gradients:
        return [
            lambda grad, b, *index: apply(SparseMatMul(), grad, b, *index),
            lambda grad, a, *index: apply(SparseMatMul(), grad, a, *_transposed(index)),
        ]


def _transposed(index: Sequence[sw.Tensor]) -> Sequence[sw.Tensor]:
    return *index[3:], *index[:3]


def _wide(x: NDArray) -> DType:
    return np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype


def _strips(width: int, entries: int) -> Iterator[slice]:
    step = 1 + _TERMS_AT_ONCE // (1 + entries)
    return (slice(left, left + step) for left in range(0, width, step))
