"""Elementwise exponentials, logarithms and trigonometry."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray
from stridewise.ir import maths
from stridewise.ir.values import library_call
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
    "log1p", _FLOATS, np.log1p, maths.log1p, [lambda grad, x: grad / (x + 1)], cost=6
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


def _from_c(name: str, on_arrays: Callable[..., Any], *derivatives: Rule) -> Elementwise:
    """Return a function that kernels leave to the C library. Those of two inputs are real."""
    rule = _FLOATS if len(derivatives) == 1 else in_floats("biuf")
    return Elementwise(name, rule, on_arrays, partial(library_call, name), derivatives, cost=32)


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


expm1 = _from_c("expm1", _expm1, lambda grad, x: grad * sw.exp(x))
log2 = _from_c("log2", np.log2, lambda grad, x: grad / (x * math.log(2)))
log10 = _from_c("log10", np.log10, lambda grad, x: grad / (x * math.log(10)))
tan = _from_c("tan", np.tan, lambda grad, out: grad * (1 + out * out))
asin = _from_c("asin", np.arcsin, lambda grad, x: grad / sw.sqrt((1 - x) * (1 + x)))
acos = _from_c("acos", np.arccos, lambda grad, x: -grad / sw.sqrt((1 - x) * (1 + x)))
atan = _from_c("atan", np.arctan, lambda grad, x: grad / (1 + x * x))
sinh = _from_c("sinh", np.sinh, lambda grad, x: grad * sw.cosh(x))
cosh = _from_c("cosh", np.cosh, lambda grad, x: grad * sw.sinh(x))
asinh = _from_c("asinh", np.arcsinh, lambda grad, out: grad / sw.cosh(out))
acosh = _from_c("acosh", np.arccosh, lambda grad, out: grad / sw.sinh(out))
atanh = _from_c("atanh", np.arctanh, lambda grad, x: grad / ((1 - x) * (1 + x)))
atan2 = _from_c(
    "atan2",
    np.arctan2,
    lambda grad, x, y: grad * _over_squared_radius(y, x),
    lambda grad, x, y: -grad * _over_squared_radius(x, y),
)
hypot = _from_c(
    "hypot",
    np.hypot,
    lambda grad, x, out: grad * _over_radius(x, out),
    lambda grad, y, out: grad * _over_radius(y, out),
)
