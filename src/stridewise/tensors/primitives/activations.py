"""Activation functions. Each is one pass forwards and one backwards."""

import math
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.ir.maths import normal_cdf
from stridewise.ir.values import Value, select
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.formulas import Formula, activation
from stridewise.tensors.primitives.signatures import promoting

_CUBIC, _TANH_SCALE = 0.044715, math.sqrt(2 / math.pi)


def logistic(m: Any, x: Any) -> Any:
    """Return the sigmoid, within a formula."""
    if m is sw:  # differentiating the formula would give 0 times infinity in the tails
        return apply(sigmoid, x)
    return 1 / (1 + m.exp(-x))


def _normal_cdf(m: Any, x: Any) -> Any:
    if isinstance(x, Value):  # at half the cost of `erf`
        return normal_cdf(x)
    return 0.5 + 0.5 * m.erf(x * math.sqrt(0.5))


def _approximate_normal_cdf(m: Any, x: Any) -> Any:
    """Return (1 + tanh(u)) / 2 as the sigmoid of 2u, which is cheaper and does not cancel."""
    return logistic(m, x * (2 * _TANH_SCALE + 2 * _TANH_SCALE * _CUBIC * (x * x)))


@Formula
def _relu_gradient(m: Any, out: Any, grad: Any) -> Any:
    return m.where(out <= 0, 0, grad)


@Formula
def _sigmoid_gradient(m: Any, out: Any, grad: Any) -> Any:
    return grad * out * (1 - out)


@Formula
def _silu_gradient(m: Any, x: Any, grad: Any) -> Any:
    gate = logistic(m, x)
    return grad * gate * (1 + x * (1 - gate))


@Formula
def _gelu_gradient(m: Any, x: Any, grad: Any) -> Any:
    density = m.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return grad * (_normal_cdf(m, x) + x * density)


@Formula
def _tanh_gelu_gradient(m: Any, x: Any, grad: Any) -> Any:
    gate, slope = _approximate_normal_cdf(m, x), 2 * _TANH_SCALE * (1 + 3 * _CUBIC * x * x)
    return grad * gate * (1 + x * (1 - gate) * slope)


relu = Elementwise(
    "relu",
    promoting("iuf"),
    lambda x: np.maximum(x, 0),
    lambda x: select(x <= 0, 0, x),
    [lambda grad, out: _relu_gradient(out, grad)],
)
sigmoid: Elementwise = activation(
    "sigmoid", logistic, lambda grad, out: _sigmoid_gradient(out, grad), cost=6
)
silu = activation(
    "silu", lambda m, x: x * logistic(m, x), lambda grad, x: _silu_gradient(x, grad), cost=6
)
gelu = activation(
    "gelu", lambda m, x: x * _normal_cdf(m, x), lambda grad, x: _gelu_gradient(x, grad), cost=8
)
tanh_gelu = activation(
    "gelu",
    lambda m, x: x * _approximate_normal_cdf(m, x),
    lambda grad, x: _tanh_gelu_gradient(x, grad),
    cost=8,
)
