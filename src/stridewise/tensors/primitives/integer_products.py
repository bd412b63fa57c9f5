"""Products and convolutions of 8-bit codes, each less its zero point, with exact int32 sums.

Their inputs are the two operands, and then the zero points of none, of the first, or of both.
`MatMulByCodes` has codes on one side only, and so sums floats.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype, int8, int32, uint8
from stridewise.core.errors import ShapeError
from stridewise.plans.integers import Codes, IntegerConvolution, IntegerProduct
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import MatrixProduct
from stridewise.plans.windows import Convolving
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.convolution import Conv2d
from stridewise.tensors.primitives.products import matmul

MOST_TERMS = (2**31 - 1) // 255**2  # so many never wrap, whatever the codes and zero points


def are_codes(*dtypes: DType) -> bool:
    """Whether all are integers of 8 bits."""
    return all(dtype in (int8, uint8) for dtype in dtypes)


def _centred(a: NDArray, b: NDArray, *zeros: NDArray) -> list[NDArray]:
    return [x - zeros[i] if i < len(zeros) else x for i, x in enumerate((a, b))]


@dataclass(frozen=True)
class IntegerMatMul(Computation):
    """Stacks of matrices, which broadcast. Zero points go with rows of `a` and columns of `b`."""

    name = "matmul"
    b_is_weight: bool = False

    def result(self, a: Form, b: Form, *zeros: Form) -> Form:
        for codes, zero, depth in zip((a, b), zeros, (-1, -2), strict=False):
            fitting = [*codes.shape]
            fitting[depth] = 1
            pairs = zip(zero.shape[::-1], fitting[::-1], strict=False)
            if any(size not in (1, most) for size, most in pairs) or zero.ndim > codes.ndim:
                raise ShapeError(
                    f"zero points of shape {zero.shape} do not suit codes {codes.shape}."
                )
        return matmul.result(a, b).fresh(dtype=int32)

    def reference(self, *inputs: NDArray) -> Any:
        return matmul.reference(*_centred(*inputs))

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        a, b = Codes(*inputs[::2]), Codes(*inputs[1::2])
        plan.add(IntegerProduct(out, a, b, self.b_is_weight or plan.keeps_packed_operands))

    def work(self, result: Form, *inputs: Form) -> int:
        return result.size * inputs[0].shape[-1]


@dataclass(frozen=True)
class MatMulByCodes(Computation):
    """Floats times a weight (in, out) of codes, less a zero point for each column.

    The sums have 32 bits or more, since they are yet to be scaled.
    """

    name = "matmul"

    def result(self, x: Form, codes: Form, zero: Form | None = None) -> Form:
        return matmul.result(x, codes).fresh(dtype=arithmetic_dtype(x.dtype))

    def reference(self, x: NDArray, codes: NDArray, zero: NDArray | None = None) -> Any:
        return x @ (codes if zero is None else codes - zero)

    def plan(
        self, plan: Plan, out: Operand, x: Operand, codes: Operand, zero: Operand | None = None
    ) -> None:
        plan.add(MatrixProduct(out, x, codes, None, out.dtype, b_is_weight=True, b_zero=zero))

    def work(self, result: Form, *inputs: Form) -> int:
        return matmul.work(result, *inputs) + inputs[1].size

    def gradients(self, *inputs: Form) -> Gradients:
        if len(inputs) == 2:
            return [lambda grad, codes: grad @ codes.mT, None]
        return [lambda grad, codes, zero: grad @ (codes.to(dtype=grad.dtype) - zero).mT, None, None]


@dataclass(frozen=True)
class IntegerConv2d(Computation):
    """Images with one zero point, of their own dtype, and filters that may each have one."""

    name = "conv2d"
    prefers_channels_last = is_composite = True
    how: Convolving

    def result(self, x: Form, weight: Form, *zeros: Form) -> Form:
        return Conv2d(*self.how).result(x, weight).fresh(dtype=int32)

    def reference(self, *inputs: NDArray) -> Any:
        return Conv2d(*self.how).reference(*_centred(*inputs))

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        x, weight = Codes(*inputs[::2]), Codes(*inputs[1::2])
        plan.add(IntegerConvolution(out, x, weight, self.how._replace(winograd=False)))

    def work(self, result: Form, *inputs: Form) -> int:
        return result.size * inputs[1].size // max(inputs[1].shape[0], 1)
