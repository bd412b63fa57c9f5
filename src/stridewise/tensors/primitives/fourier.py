"""Discrete Fourier transforms along one axis. Each one's gradient is its transpose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.promotion import floating, promote
from stridewise.plans.algebra import LONGEST_SPECTRUM, Spectrum, radices_of
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, has_schedule
from stridewise.tensors.primitives.signatures import common_dtype

Norm: TypeAlias = Literal["backward", "ortho", "forward"]

_WORK = 16  # for each result
_FEWEST_LINES = 2  # a kernel's vectors run across them


@dataclass(frozen=True)
class Fourier(Computation):
    """The transform of `length` points. The input is cut, or padded with zeros, to fit."""

    name = "fft"
    is_composite = True
    length: int
    axis: int
    norm: Norm

    def result(self, x: Form) -> Form:
        return self._with_size(x, self.length, promote(x.dtype, dtypes.complex64))

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [floating(inputs[0].dtype)]

    def reference(self, x: NDArray) -> Any:
        return getattr(np.fft, self.name)(x, self.length, self.axis, self.norm)

    def work(self, result: Form, *inputs: Form) -> float:
        return _WORK * result.size

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        lines = max((n for axis, n in enumerate(result.shape) if axis != self.axis), default=1)
        return (
            has_schedule(Spectrum, result)
            and {result.dtype, inputs[0].dtype} <= {dtypes.float32, dtypes.complex64}
            and lines >= _FEWEST_LINES
            and self.length <= LONGEST_SPECTRUM
            and radices_of(self.length) is not None
        )

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        is_inverse = self.name.startswith("i")
        power = 0.5 if self.norm == "ortho" else float(is_inverse == (self.norm == "backward"))
        order = (*(axis for axis in range(len(x.shape)) if axis != self.axis), self.axis)
        out, x = out.permuted(*order), x.permuted(*order)
        plan.add(Spectrum(out, x, self.length, is_inverse, self.length**-power))

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: self._resized(self._transposed(grad), x.shape[self.axis])]

    def _transposed(self, grad: sw.Tensor) -> sw.Tensor:
        return apply(self, grad)

    def _with_size(self, x: Form, size: int, dtype: DType) -> Form:
        return x.fresh((*x.shape[: self.axis], size, *x.shape[self.axis + 1 :]), dtype)

    def _resized(self, x: sw.Tensor, size: int) -> sw.Tensor:
        missing = size - x.shape[self.axis]
        if missing <= 0:
            return x[(*(slice(None),) * self.axis, slice(size))]
        shape = self._with_size(x._form, missing, x.dtype).shape
        return sw.concat([x, sw.zeros(shape, dtype=x.dtype)], self.axis)


class InverseFourier(Fourier):
    """The inverse transform."""

    name = "ifft"


class RealFourier(Fourier):
    """The frequencies of a real signal that are not negative."""

    name = "rfft"

    def result(self, x: Form) -> Form:
        dtype = promote(common_dtype([x.dtype], "biuf"), dtypes.complex64)
        return self._with_size(x, self.length // 2 + 1, dtype)

    def _transposed(self, grad: sw.Tensor) -> sw.Tensor:
        return apply(Fourier(self.length, self.axis, self.norm), grad)


class InverseRealFourier(Fourier):
    """The real signal that has these frequencies."""

    name = "irfft"

    def result(self, x: Form) -> Form:
        dtype = dtypes.real_dtype(promote(x.dtype, dtypes.complex64))
        return self._with_size(x, self.length, dtype)

    def _transposed(self, grad: sw.Tensor) -> sw.Tensor:
        spectrum = apply(InverseFourier(self.length, self.axis, self.norm), grad)
        frequencies = sw.arange(self.length // 2 + 1)
        # All but the constant and the Nyquist frequency stand for their mirror images too.
        counts = sw.where(2 * frequencies % self.length == 0, 1, 2)
        along_axis = counts[(..., *(None,) * (grad.ndim - 1 - self.axis))]
        return self._resized(spectrum, len(frequencies)) * along_axis
