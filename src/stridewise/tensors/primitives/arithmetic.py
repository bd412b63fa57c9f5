"""Elementwise arithmetic and rounding."""

import operator

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError
from stridewise.ir import arithmetic
from stridewise.ir.values import Value, library_call, select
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


add = Elementwise("add", _ANY, np.add, _add)
subtract = Elementwise("subtract", _NUMBERS, np.subtract, operator.sub)
multiply = Elementwise("multiply", _ANY, np.multiply, operator.mul)
divide = Elementwise("divide", in_floats(), np.divide, operator.truediv)
floor_divide = Elementwise("floor_divide", _REAL, np.floor_divide, arithmetic.floor_divide, cost=16)
remainder = Elementwise("remainder", _REAL, np.remainder, arithmetic.remainder, cost=16)
power = Elementwise(
    "pow", _NUMBERS, _power, lambda a, b: library_call("pow", a, b), cost=32, kernel_kinds="f"
)
negative = Elementwise("negative", _NUMBERS, np.negative, operator.neg)
positive = Elementwise("positive", _NUMBERS, np.positive, lambda x: x)
absolute = Elementwise("abs", magnitude, np.absolute, abs)
sign = Elementwise("sign", _NUMBERS, np.sign, arithmetic.sign)
square = Elementwise("square", _NUMBERS, np.square, lambda x: x * x)
sqrt = Elementwise("sqrt", in_floats(), np.sqrt, arithmetic.sqrt)
reciprocal = Elementwise("reciprocal", in_floats(), np.reciprocal, lambda x: 1 / x)

maximum = Elementwise("maximum", _ORDERED, np.maximum, arithmetic.maximum)
minimum = Elementwise("minimum", _ORDERED, np.minimum, arithmetic.minimum)
clip = Elementwise(
    "clip",
    _REAL,
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda x, low, high: arithmetic.minimum(arithmetic.maximum(x, low), high),
)
relu = Elementwise("relu", _REAL, lambda x: np.maximum(x, 0), lambda x: select(x <= 0, 0, x))

floor = Elementwise("floor", _ORDERED, np.floor, arithmetic.floor)
ceil = Elementwise("ceil", _ORDERED, np.ceil, arithmetic.ceil)
trunc = Elementwise("trunc", _ORDERED, np.trunc, arithmetic.trunc)
round_to_even = Elementwise("round", _NUMBERS, np.round, arithmetic.round_to_even)
