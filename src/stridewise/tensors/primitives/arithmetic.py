"""Elementwise arithmetic and rounding."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.casting import cast_array
from stridewise.core.dtypes import NDArray, arithmetic_dtype
from stridewise.core.errors import ArgumentError
from stridewise.ir import arithmetic, maths, values
from stridewise.ir.values import Value, constant, library_call, select
from stridewise.tensors.form import Form
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.signatures import in_floats, magnitude, promoting

_ANY, _NUMBERS, _ORDERED, _REAL = (promoting(kinds) for kinds in ("biufc", "iufc", "biuf", "iuf"))


def _add(a: Value, b: Value) -> Value:
    return a | b if a.type.kind == "b" else a + b


def _power(base: NDArray, exponent: NDArray) -> NDArray:
    if exponent.dtype.kind == "i" and exponent.min() < 0:
        raise ArgumentError(f"pow: integers cannot be raised to the power {exponent.min()}.")
    result: NDArray = np.power(base, exponent)
    return result


def _floor_divide(a: NDArray, b: NDArray) -> NDArray:
    """Beside an infinity the standard asks for the plain quotient, where NumPy has NaN or -1."""
    quotient: NDArray = np.floor_divide(a, b)
    return np.where(np.isinf(a) | np.isinf(b), a / b, quotient) if a.dtype.kind == "f" else quotient


class _InOwnPrecision(Elementwise):
    """A function whose result would be lost if 16-bit floats were computed in float32."""

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return result.dtype.itemsize > 2 and super().has_kernel(result, *inputs)

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        return lambda *arrays, out: self.on_arrays(
            *(cast_array(x, result.dtype) for x in arrays), out=out
        )


def _across_the_radius(grad: sw.Tensor, x: sw.Tensor, out: sw.Tensor) -> sw.Tensor:
    """The gradient of a complex sign, which moves only along the unit circle."""
    along_radius = sw.multiply(sw.real(sw.multiply(grad, out)), sw.conj(out))
    return sw.divide(sw.subtract(grad, along_radius), sw.abs(sw.where(sw.equal(x, 0), 1, x)))


def _like(grad: sw.Tensor, x: sw.Tensor) -> Any:
    """Return an operand at the precision in which its operation computed."""
    return x.to(dtype=arithmetic_dtype(grad.dtype))


def _share_of_extreme(
    grad: sw.Tensor, mine: sw.Tensor, other: sw.Tensor, loses: sw.Tensor
) -> sw.Tensor:
    return sw.where(loses, 0, sw.where(mine == other, grad / 2, grad))


_UNCHANGED, _NEGATED = (lambda grad: grad), (lambda grad: -grad)
_FLAT = lambda grad: sw.zeros_like(grad)  # noqa: E731

add = Elementwise("add", _ANY, np.add, _add, [_UNCHANGED, _UNCHANGED])
subtract = Elementwise("subtract", _NUMBERS, np.subtract, operator.sub, [_UNCHANGED, _NEGATED])
multiply = Elementwise(
    "multiply",
    _ANY,
    np.multiply,
    operator.mul,
    [lambda grad, y: grad * y, lambda grad, x: grad * x],
)
divide = Elementwise(
    "divide",
    in_floats(),
    np.divide,
    operator.truediv,
    [lambda grad, y: grad / y, lambda grad, x, y: -grad * (x / y / y)],
)
floor_divide = Elementwise(
    "floor_divide", _REAL, _floor_divide, arithmetic.floor_divide, [_FLAT, _FLAT], cost=16
)
remainder = Elementwise(
    "remainder",
    _REAL,
    np.remainder,
    arithmetic.remainder,
    [_UNCHANGED, lambda grad, x, y: -grad * (x // y)],
    cost=16,
)
power = Elementwise(
    "pow",
    _NUMBERS,
    _power,
    maths.pow,
    [
        lambda grad, x, y: grad * y * x ** sw.where((y == 0) & (x == 0), 1, _like(grad, y) - 1),
        lambda grad, x, out: grad * out * sw.log(sw.where(x == 0, 1, _like(grad, x))),
    ],
    cost=24,
    kernel_kinds="f",
)


def _root(m: Any, x: Any) -> Any:
    """Unlike `sqrt`, the power of a half is infinite at minus infinity, and +0 at -0."""
    return m.sqrt(m.where(x <= -math.inf, math.inf, x) + 0.0)


# What is many times faster than `pow`, and has its special values.
_SHORT_POWERS: dict[float, Callable[[Any, Any], Any]] = {
    0.5: _root,
    -0.5: lambda m, x: 1 / _root(m, x),
    -2: lambda m, x: (1 / x) * (1 / x),
    4: lambda m, x: (x * x) * (x * x),
}


def _short_power(exponent: float, formula: Callable[[Any, Any], Any]) -> Elementwise:
    on_values = partial(formula, SimpleNamespace(sqrt=arithmetic.sqrt, where=select))

    def derivative(grad: sw.Tensor, x: sw.Tensor) -> Any:
        return grad * exponent * _like(grad, x) ** (exponent - 1)

    return Elementwise("pow", in_floats(), partial(formula, np), on_values, [derivative], cost=2)


negative = Elementwise("negative", _NUMBERS, np.negative, operator.neg, [_NEGATED])
positive = Elementwise("positive", _NUMBERS, np.positive, lambda x: x, [_UNCHANGED])
absolute = Elementwise(
    "abs",
    magnitude,
    np.absolute,
    abs,
    [lambda grad, x: grad * sw.sign(x)],
    complex_derivatives=[lambda grad, x: grad * sw.conj(sw.sign(x))],
)
sign = Elementwise(
    "sign", _NUMBERS, np.sign, arithmetic.sign, [_FLAT], complex_derivatives=[_across_the_radius]
)
real = Elementwise("real", magnitude, np.real, lambda x: x, [_UNCHANGED])
imag = Elementwise(
    "imag",
    magnitude,
    np.imag,
    lambda x: constant(0, x.type),
    [_FLAT],
    complex_derivatives=[lambda grad: grad * -1j],
)
conj = Elementwise("conj", _ANY, lambda x: x.conj(), lambda x: x, [lambda grad: sw.conj(grad)])
copysign = Elementwise(
    "copysign",
    in_floats("biuf"),
    np.copysign,
    arithmetic.copysign,
    [lambda grad, x, out: grad * sw.sign(x) * sw.sign(out), _FLAT],
)
nextafter = _InOwnPrecision(
    "nextafter",
    in_floats("biuf"),
    np.nextafter,
    partial(library_call, "nextafter"),
    [_UNCHANGED, _FLAT],
    cost=16,
)
square = Elementwise("square", _NUMBERS, np.square, lambda x: x * x, [lambda grad, x: grad * x * 2])
cube = Elementwise(
    "cube", _NUMBERS, lambda x: x * x * x, lambda x: x * x * x, [lambda grad, x: grad * x * x * 3]
)
sqrt = Elementwise(
    "sqrt", in_floats(), np.sqrt, arithmetic.sqrt, [lambda grad, out: grad / (out * 2)]
)
reciprocal = Elementwise(
    "reciprocal", in_floats(), np.reciprocal, lambda x: 1 / x, [lambda grad, out: -grad * out * out]
)
# For each constant exponent that needs no logarithm, the function of a real float.
FLOAT_POWERS = {1: positive, 2: square, 3: cube, -1: reciprocal} | {
    exponent: _short_power(exponent, formula) for exponent, formula in _SHORT_POWERS.items()
}

maximum = Elementwise(
    "maximum",
    _ORDERED,
    np.maximum,
    arithmetic.maximum,
    [
        lambda grad, x, y: _share_of_extreme(grad, x, y, loses=x < y),
        lambda grad, x, y: _share_of_extreme(grad, y, x, loses=y < x),
    ],
)
minimum = Elementwise(
    "minimum",
    _ORDERED,
    np.minimum,
    arithmetic.minimum,
    [
        lambda grad, x, y: _share_of_extreme(grad, x, y, loses=x > y),
        lambda grad, x, y: _share_of_extreme(grad, y, x, loses=y > x),
    ],
)
multiply_add = Elementwise(
    "multiply_add",
    in_floats("biuf"),
    lambda x, y, z: np.multiply(x, y, dtype=np.float64) + z,  # float32 is then rounded only once
    values.multiply_add,
    [lambda grad, y: grad * y, lambda grad, x: grad * x, _UNCHANGED],
)
clip = Elementwise(
    "clip",
    _REAL,
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    arithmetic.clip,
    [
        lambda grad, x, y, z: sw.where((x >= y) & (x <= z), grad, 0),
        lambda grad, x, y, z: sw.where((x < y) & (y <= z), grad, 0),
        lambda grad, x, y, z: sw.where((x > z) | (y > z), grad, 0),
    ],
    cost=2,
)

floor = Elementwise("floor", _ORDERED, np.floor, arithmetic.floor, [_FLAT])
ceil = Elementwise("ceil", _ORDERED, np.ceil, arithmetic.ceil, [_FLAT])
trunc = Elementwise("trunc", _ORDERED, np.trunc, arithmetic.trunc, [_FLAT])
round_to_even = Elementwise("round", _NUMBERS, np.round, arithmetic.round_to_even, [_FLAT])
