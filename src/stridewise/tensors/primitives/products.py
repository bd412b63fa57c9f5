"""Matrix products."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray, arithmetic_dtype, kind
from stridewise.core.errors import ShapeError
from stridewise.core.layout import row_major
from stridewise.core.promotion import promote
from stridewise.core.shapes import broadcast_shapes
from stridewise.plans.maps import plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import MatrixProduct
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.signatures import common_dtype

_MULTIPLY_ADDS_PER_WORK = 16  # BLAS is quick, and stays on one thread for what this leaves to it
_NEXT, _LAST = (1, 2, 0), (2, 0, 1)  # for each component of a cross product, the other two


class _Product(Computation):
    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return kind(result.dtype) != "b" and super().has_kernel(result, *inputs)

    def work(self, result: Form, *inputs: Form) -> int:
        count = result.size * inputs[0].shape[-1]
        return count // _MULTIPLY_ADDS_PER_WORK if kind(result.dtype) in "fc" else count


def _as_rows(x: sw.Tensor) -> sw.Tensor:
    return x.reshape((prod(x.shape[:-1]), x.shape[-1]))


class MatMul(_Product):
    """The products of stacks of matrices, which broadcast."""

    name = "matmul"

    def result(self, a: Form, b: Form) -> Form:
        if a.shape[-1] != b.shape[-2]:
            raise ShapeError(f"a has {a.shape[-1]} columns, but b has {b.shape[-2]} rows.")
        shape = (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        return a.fresh(shape, promote(a.dtype, b.dtype), row_major(len(shape)))

    def reference(self, a: NDArray, b: NDArray) -> Any:
        return a @ b

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        is_plain = all(x.dtype == arithmetic_dtype(result.dtype) for x in inputs)
        return np.matmul if is_plain else super().numpy_function(result, *inputs)

    def plan(self, plan: Plan, out: Operand, a: Operand, b: Operand) -> None:
        sums = arithmetic_dtype(out.dtype)
        plan.add(MatrixProduct(out, a, b, None, sums, b_is_weight=plan.keeps_packed_operands))

    def gradients(self, a: Form, b: Form) -> Gradients:
        if b.ndim == 2:  # summing over the batch is then part of the product
            return [lambda grad, b: grad @ b.mT, lambda grad, a: _as_rows(a).mT @ _as_rows(grad)]
        return [lambda grad, b: grad @ b.mT, lambda grad, a: a.mT @ grad]


matmul = MatMul()


class Cross(Computation):
    """The cross products of vectors along the last axis, which broadcast."""

    name = "cross"
    is_composite = True

    def result(self, a: Form, b: Form) -> Form:
        shape = broadcast_shapes(a.shape, b.shape)
        return a.fresh(shape, common_dtype([a.dtype, b.dtype], "iufc"), row_major(len(shape)))

    def reference(self, a: NDArray, b: NDArray) -> Any:
        return _minor(*(x.take(order, -1) for x in (a, b) for order in (_NEXT, _LAST)))

    def plan(self, plan: Plan, out: Operand, a: Operand, b: Operand) -> None:
        def part(x: Operand, i: int) -> Operand:
            return x.sliced(len(x.shape) - 1, i, i + 1)

        for i in range(3):
            parts = [part(x, order[i]) for x in (a, b) for order in (_NEXT, _LAST)]
            plan_map(plan, _minor, part(out, i), parts, [out.dtype] * 4)

    def gradients(self, a: Form, b: Form) -> Gradients:
        return [lambda grad, b: apply(self, b, grad), lambda grad, a: apply(self, grad, a)]


def _minor(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a * d - b * c


cross = Cross()


@dataclass(frozen=True)
class Linear(_Product):
    """`x @ weight.T + bias`, where `x` has two axes or more and the bias is optional."""

    name = "linear"

    def result(self, x: Form, weight: Form, bias: Form | None = None) -> Form:
        if weight.ndim != 2:
            raise ShapeError(f"weight must have 2 axes (out, in), not {weight.ndim}.")
        if x.shape[-1] != weight.shape[1]:
            raise ShapeError(f"x has {x.shape[-1]} features, but weight expects {weight.shape[1]}.")
        check_bias(bias, weight)
        dtype = promote(*(form.dtype for form in (x, weight, bias) if form))
        return x.fresh((*x.shape[:-1], weight.shape[0]), dtype, row_major(x.ndim))

    def reference(self, x: NDArray, weight: NDArray, bias: NDArray | None = None) -> Any:
        return x @ weight.T if bias is None else x @ weight.T + bias

    def plan(
        self, plan: Plan, out: Operand, x: Operand, weight: Operand, bias: Operand | None = None
    ) -> None:
        b, sums = weight.arranged("out in -> in out"), arithmetic_dtype(out.dtype)
        plan.add(MatrixProduct(out, x, b, bias, sums, b_is_weight=True))

    def gradients(self, *inputs: Form) -> Gradients:
        return [
            lambda grad, weight: grad @ weight,
            lambda grad, x: _as_rows(grad).mT @ _as_rows(x),
            lambda grad: grad,
        ]


def check_bias(bias: Form | None, weight: Form) -> None:
    """Check that there is one bias for each output of `weight`."""
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ShapeError(f"bias must have shape {weight.shape[:1]}, not {bias.shape}.")
