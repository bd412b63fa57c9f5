"""Losses of single elements, each one pass forwards and one backwards."""

from typing import Any

from stridewise.tensors.primitives.activations import logistic
from stridewise.tensors.primitives.formulas import Formula, with_options
from stridewise.tensors.primitives.rectifiers import smooth_ramp


def _smooth_l1(m: Any, x: Any, target: Any, beta: Any) -> Any:
    gap = abs(x - target)
    return m.where(gap < beta, 0.5 * gap * (gap / beta), gap - 0.5 * beta)


@Formula
def _smooth_l1_gradient(m: Any, x: Any, target: Any, grad: Any, beta: Any) -> Any:
    gap = x - target
    # Where beta is 0, only a gap of 0 or NaN gets to the division.
    inside = gap / m.where(beta > 0, beta, 1)
    return m.where(gap > beta, grad, m.where(gap < -beta, -grad, grad * inside))


smooth_l1 = with_options(
    "smooth_l1_loss",
    _smooth_l1,
    [
        lambda grad, x, y, z: _smooth_l1_gradient(x, y, grad, z),
        lambda grad, x, y, z: _smooth_l1_gradient(y, x, grad, z),
        None,
    ],
    cost=6,
)


def _binary_entropy(m: Any, x: Any, target: Any, weight: Any) -> Any:
    """No term is negative, so the small loss of a confident logit keeps its digits."""
    positive, negative = target * weight, 1 - target
    return m.where(x > 0, negative, -positive) * x + (positive + negative) * m.log1p(m.exp(-abs(x)))


@Formula
def _logit_gradient(m: Any, x: Any, grad: Any, target: Any, weight: Any) -> Any:
    return grad * ((1 - target) * logistic(m, x) - target * weight * logistic(m, -x))


@Formula
def _target_gradient(m: Any, x: Any, grad: Any, weight: Any) -> Any:
    return grad * ((weight - 1) * smooth_ramp(m, -x) - x)


@Formula
def _weight_gradient(m: Any, x: Any, grad: Any, target: Any) -> Any:
    return grad * target * smooth_ramp(m, -x)


binary_entropy = with_options(
    "binary_cross_entropy_with_logits",
    _binary_entropy,
    [
        lambda grad, x, y, z: _logit_gradient(x, grad, y, z),
        lambda grad, x, z: _target_gradient(x, grad, z),
        lambda grad, x, y: _weight_gradient(x, grad, y),
    ],
    cost=12,
)
