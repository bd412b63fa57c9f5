"""The relatives of ReLU, bent or smooth. Each is one pass forwards and one backwards.

Options are inputs, so a new value needs no new kernel. At a bend the slope is PyTorch's.
"""

from dataclasses import replace
from typing import Any

import stridewise as sw
from stridewise.tensors.primitives.activations import logistic
from stridewise.tensors.primitives.arithmetic import clip
from stridewise.tensors.primitives.formulas import Formula, activation, with_options

_MISH_IS_LINEAR = 20.0  # from here on to float64's precision, while exp(4x) still fits float32


def _between(m: Any, x: Any, low: float, high: float) -> Any:
    return m.where(x < low, low, m.where(x > high, high, x))


def _at_most(m: Any, x: Any, high: float) -> Any:
    return m.where(x > high, high, x)


@Formula
def _hardtanh_gradient(m: Any, x: Any, grad: Any, low: Any, high: Any) -> Any:
    return m.where((x <= low) | (x >= high), 0, grad)


hardtanh = replace(
    clip,
    name="hardtanh",
    derivatives=[
        lambda grad, x, y, z: _hardtanh_gradient(x, grad, y, z),
        lambda grad, x, y: sw.where(x <= y, grad, 0),
        lambda grad, x, y, z: sw.where((x > y) & (x >= z), grad, 0),
    ],
)


def _hardsigmoid(m: Any, x: Any) -> Any:
    return _between(m, x + 3, 0, 6) * (1 / 6)


@Formula
def _hardsigmoid_gradient(m: Any, x: Any, grad: Any) -> Any:
    return m.where(abs(x) < 3, grad * (1 / 6), 0)


@Formula
def _hardswish_gradient(m: Any, x: Any, grad: Any) -> Any:
    return m.where(x <= -3, 0, m.where(x >= 3, grad, grad * (x * (1 / 3) + 0.5)))


hardsigmoid = activation(
    "hardsigmoid", _hardsigmoid, lambda grad, x: _hardsigmoid_gradient(x, grad), cost=6
)
hardswish = activation(
    "hardswish",
    lambda m, x: x * _hardsigmoid(m, x),
    lambda grad, x: _hardswish_gradient(x, grad),
    cost=6,
)


@Formula
def _leaky_gradient(m: Any, x: Any, grad: Any, slope: Any) -> Any:
    return m.where(x > 0, grad, grad * slope)


@Formula
def _slope_gradient(m: Any, x: Any, grad: Any) -> Any:
    return m.where(x > 0, 0, grad * x)


leaky_relu = with_options(
    "leaky_relu",
    lambda m, x, slope: m.where(x > 0, x, x * slope),
    [lambda grad, x, y: _leaky_gradient(x, grad, y), lambda grad, x: _slope_gradient(x, grad)],
    cost=6,
)


def _elu(m: Any, x: Any, alpha: Any) -> Any:
    return m.where(x > 0, x, alpha * m.expm1(x))


@Formula
def _elu_gradient(m: Any, x: Any, grad: Any, alpha: Any) -> Any:
    return m.where(x > 0, grad, grad * alpha * m.exp(_at_most(m, x, 0)))


elu = with_options("elu", _elu, [lambda grad, x, y: _elu_gradient(x, grad, y), None], cost=8)


def smooth_ramp(m: Any, x: Any) -> Any:
    """Return log(1 + exp(x)) without overflow, within a formula."""
    return m.where(x > 0, x, 0) + m.log1p(m.exp(m.where(x > 0, -x, x)))


@Formula
def _softplus_gradient(m: Any, x: Any, grad: Any, beta: Any, threshold: Any) -> Any:
    return m.where(x * beta > threshold, grad, grad * logistic(m, x * beta))


softplus = with_options(
    "softplus",
    lambda m, x, beta, threshold: m.where(x * beta > threshold, x, smooth_ramp(m, x * beta) / beta),
    [lambda grad, x, y, z: _softplus_gradient(x, grad, y, z), None, None],
    cost=12,
)


def _mish(m: Any, x: Any) -> Any:
    """With e = exp(x) and n = e (e + 2), tanh(softplus(x)) is n / (n + 2)."""
    e = m.exp(_at_most(m, x, _MISH_IS_LINEAR))
    n = e * (e + 2)
    return x * (n / (n + 2))


@Formula
def _mish_gradient(m: Any, x: Any, grad: Any) -> Any:
    x = _at_most(m, x, _MISH_IS_LINEAR)
    e = m.exp(x)
    n = e * (e + 2)
    share = 1 / (n + 2)
    return grad * (share * (n + 4 * x * e * (e + 1) * share))


mish = activation("mish", _mish, lambda grad, x: _mish_gradient(x, grad), cost=8)
