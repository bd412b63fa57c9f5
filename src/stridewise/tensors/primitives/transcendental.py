"""Elementwise exponentials, logarithms and trigonometry."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray
from stridewise.ir import angles, maths
from stridewise.ir.values import Value
from stridewise.tensors.primitive import Rule
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.formulas import erf_of_array
from stridewise.tensors.primitives.signatures import in_floats

_FLOATS = in_floats()

exp: Elementwise = Elementwise(
    "exp", _FLOATS, np.exp, maths.exp, [lambda grad, out: grad * out], cost=4
)
log: Elementwise = Elementwise(
    "log", _FLOATS, np.log, maths.log, [lambda grad, x: grad / x], cost=4
)
tanh: Elementwise = Elementwise(
    "tanh", _FLOATS, np.tanh, maths.tanh, [lambda grad, out: grad * (1 - out * out)], cost=6
)
erf: Elementwise = Elementwise(
    "erf",
    in_floats("biuf"),
    erf_of_array,
    maths.erf,
    [lambda grad, x: grad * sw.exp(-x * x) * (2 / math.sqrt(math.pi))],
    cost=6,
)
sin: Elementwise = Elementwise(
    "sin", _FLOATS, np.sin, maths.sin, [lambda grad, x: grad * sw.cos(x)], cost=6
)
cos: Elementwise = Elementwise(
    "cos", _FLOATS, np.cos, maths.cos, [lambda grad, x: -grad * sw.sin(x)], cost=6
)
log1p: Elementwise = Elementwise(
    "log1p", _FLOATS, np.log1p, maths.log1p, [lambda grad, x: grad / (x + 1)], cost=10
)
logaddexp: Elementwise = Elementwise(
    "logaddexp",
    in_floats("biuf"),
    np.logaddexp,
    maths.logaddexp,
    [lambda grad, x, y: grad * _share(x, y), lambda grad, x, y: grad * _share(y, x)],
    cost=10,
)


def _share(mine: sw.Tensor, other: sw.Tensor) -> sw.Tensor:
    """Return e^mine / (e^mine + e^other): a half each for equal infinities too."""
    gap = sw.where((mine == other) & sw.isinf(mine), 0, other - mine)
    return sw.exp(-sw.logaddexp(gap, 0))


def _costly(
    on_values: Callable[..., Value], on_arrays: Callable[..., Any], *derivatives: Rule
) -> Elementwise:
    """Return a function that NumPy mostly computes an element at a time. Those of two are real."""
    rule = _FLOATS if len(derivatives) == 1 else in_floats("biuf")
    return Elementwise(on_values.__name__, rule, on_arrays, on_values, derivatives, cost=12)


def _expm1(x: NDArray) -> Any:
    """NumPy's complex expm1 makes NaNs of infinities for which the standard has values."""
    if x.dtype.kind != "c":
        return np.expm1(x)
    is_moderate = np.isfinite(x) & (np.abs(x.real) < 1) & (x != 0)
    return np.where(is_moderate, np.expm1(x), np.exp(x) - 1)


def _over_radius(x: sw.Tensor, radius: sw.Tensor) -> sw.Tensor:
    return x / sw.where(radius == 0, 1, radius)


def _over_squared_radius(x: sw.Tensor, y: sw.Tensor) -> sw.Tensor:
    radius = sw.hypot(x, y)
    return _over_radius(_over_radius(x, radius), radius)


expm1 = _costly(maths.expm1, _expm1, lambda grad, x: grad * sw.exp(x))
log2 = _costly(maths.log2, np.log2, lambda grad, x: grad / (x * math.log(2)))
log10 = _costly(maths.log10, np.log10, lambda grad, x: grad / (x * math.log(10)))
tan = _costly(maths.tan, np.tan, lambda grad, out: grad * (1 + out * out))
asin = _costly(angles.asin, np.arcsin, lambda grad, x: grad / sw.sqrt((1 - x) * (1 + x)))
acos = _costly(angles.acos, np.arccos, lambda grad, x: -grad / sw.sqrt((1 - x) * (1 + x)))
atan = _costly(angles.atan, np.arctan, lambda grad, x: grad / (1 + x * x))
sinh = _costly(angles.sinh, np.sinh, lambda grad, x: grad * sw.cosh(x))
cosh = _costly(angles.cosh, np.cosh, lambda grad, x: grad * sw.sinh(x))
asinh = _costly(angles.asinh, np.arcsinh, lambda grad, out: grad / sw.cosh(out))
acosh = _costly(angles.acosh, np.arccosh, lambda grad, out: grad / sw.sinh(out))
atanh = _costly(angles.atanh, np.arctanh, lambda grad, x: grad / ((1 - x) * (1 + x)))
atan2 = _costly(
    angles.atan2,
    np.arctan2,
    lambda grad, x, y: grad * _over_squared_radius(y, x),
    lambda grad, x, y: -grad * _over_squared_radius(x, y),
)
hypot = _costly(
    angles.hypot,
    np.hypot,
    lambda grad, x, out: grad * _over_radius(x, out),
    lambda grad, y, out: grad * _over_radius(y, out),
)
