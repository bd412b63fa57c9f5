"""Normalisation by the root of the mean square: a reduction and a map, in one call."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf, prod
from typing import Any

import stridewise as sw
from stridewise.core.dtypes import NDArray, arithmetic_dtype
from stridewise.core.shapes import Shape
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.formulas import Formula
from stridewise.tensors.primitives.reductions import Norm


@Formula
def _inverse_rms(m: Any, norm: Any, share: Any, eps: Any) -> Any:
    """The norm is in range where its square is not."""
    mean_square = norm * share * norm
    return 1 / m.where(mean_square < inf, m.sqrt(mean_square + eps), norm * m.sqrt(share))


@Formula
def _scaled(m: Any, x: Any, scale: Any, weight: Any) -> Any:
    return x * scale * weight


@Formula
def _alignment(m: Any, x: Any, scale: Any, weight: Any, grad: Any) -> Any:
    return x * scale * weight * grad


@Formula
def _input_gradient(m: Any, x: Any, scale: Any, weight: Any, grad: Any, slope: Any) -> Any:
    return scale * (grad * weight - x * scale * slope)


@dataclass(frozen=True)
class RmsNormalize(Computation):
    """`x / sqrt(mean(x * x) + eps) * weight`, over the last axes."""

    name = "rms_norm"
    is_composite = True
    axes: tuple[int, ...]
    eps: float

    def _share(self, shape: Shape) -> float:
        return 1 / max(prod(shape[axis] for axis in self.axes), 1)

    def result(self, x: Form, weight: Form) -> Form:
        return _scaled.primitive.result(x, weight)

    def reference(self, x: NDArray, weight: NDArray) -> Any:
        norm = Norm(self.axes, True).reference(x)
        scale = _inverse_rms.primitive.on_arrays(norm, self._share(x.shape), self.eps)
        return x * scale * weight

    def plan(self, plan: Plan, out: Operand, x: Operand, weight: Operand) -> None:
        real = arithmetic_dtype(out.dtype)
        shape = tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape))
        norm, scale = (plan.temporary(real, shape, out.order) for _ in range(2))
        Norm(self.axes, True).plan(plan, norm, x)
        options = (plan.table(number, real) for number in (self._share(x.shape), self.eps))
        _inverse_rms.primitive.plan(plan, scale, norm, *options)
        _scaled.primitive.plan(plan, out, x, scale, weight)

    def gradients(self, *forms: Form) -> Gradients:
        share, leading = self._share(forms[0].shape), tuple(range(forms[0].ndim - len(self.axes)))

        def scale_of(x: sw.Tensor) -> sw.Tensor:
            return _inverse_rms(apply(Norm(self.axes, True), x), share, self.eps)

        def of_x(grad: sw.Tensor, x: sw.Tensor, weight: sw.Tensor) -> sw.Tensor:
            operands = x, scale_of(x), weight, grad
            return _input_gradient(*operands, _alignment.sum(*operands, axes=self.axes) * share)

        return [of_x, lambda grad, x: _scaled.sum(x, scale_of(x), grad, axes=leading)]
