"""Arithmetic and logic, on each element alone."""

from collections.abc import Callable
from functools import reduce
from typing import Literal

import stridewise as sw
from stridewise.core.dtypes import arithmetic_dtype, kind
from stridewise.onnx.registry import Scalar, rule
from stridewise.tensors.tensor import Tensor

_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Abs": sw.abs,
    "Acos": sw.acos,
    "Acosh": sw.acosh,
    "Asin": sw.asin,
    "Asinh": sw.asinh,
    "Atan": sw.atan,
    "Atanh": sw.atanh,
    "BitwiseNot": sw.bitwise_invert,
    "Ceil": sw.ceil,
    "Cos": sw.cos,
    "Cosh": sw.cosh,
    "Exp": sw.exp,
    "Expm1": sw.expm1,
    "Floor": sw.floor,
    "Log": sw.log,
    "Log1p": sw.log1p,
    "Neg": sw.negative,
    "Not": sw.logical_not,
    "Reciprocal": sw.reciprocal,
    "Round": sw.round,
    "Sign": sw.sign,
    "Sin": sw.sin,
    "Sinh": sw.sinh,
    "Sqrt": sw.sqrt,
    "Tan": sw.tan,
    "Tanh": sw.tanh,
}
_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": sw.add,
    "And": sw.logical_and,
    "BitwiseAnd": sw.bitwise_and,
    "BitwiseOr": sw.bitwise_or,
    "BitwiseXor": sw.bitwise_xor,
    "Equal": sw.equal,
    "Greater": sw.greater,
    "GreaterOrEqual": sw.greater_equal,
    "Less": sw.less,
    "LessOrEqual": sw.less_equal,
    "Mul": sw.multiply,
    "Or": sw.logical_or,
    "Sub": sw.subtract,
    "Xor": sw.logical_xor,
}


def _add_rules() -> None:
    """Our functions are wrapped, so that their options are not taken for attributes."""

    def unary(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        return lambda x: function(x)

    def binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
        return lambda a, b: function(a, b)

    for name, of_one in _UNARY.items():
        rule(name)(unary(of_one))
    for name, of_two in _BINARY.items():
        rule(name)(binary(of_two))


_add_rules()


def as_computed(x: Tensor) -> Tensor:
    """Return short floats as float32, to round several steps once, and all else as it is."""
    return x.to(dtype=arithmetic_dtype(x.dtype))


def as_floats(x: Tensor) -> Tensor:
    """Return floats `as_computed`, and integers as float64, which holds the most of them."""
    return as_computed(x) if kind(x.dtype) == "f" else x.to(dtype=sw.float64)


@rule("Div")
def div(a: Tensor, b: Tensor) -> Tensor:
    if kind(a.dtype) == "f":
        return a / b
    floored = a // b
    return floored + ((floored < 0) & (floored * b != a))  # towards zero


@rule("Mod", since=10)
def mod(a: Tensor, b: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    if not fmod:
        return a % b
    return sw.copysign(abs(a) % abs(b), a) if kind(a.dtype) == "f" else a - div(a, b) * b


@rule("Pow")
def power(base: Tensor, exponent: Scalar) -> Tensor:
    """The exponent may have any dtype, and the result has the base's."""
    is_whole = kind(exponent.dtype) != "f" if isinstance(exponent, Tensor) else exponent % 1 == 0
    if kind(base.dtype) != "f" and is_whole:
        return _integer_power(base, exponent)
    return (as_floats(base) ** exponent).to(dtype=base.dtype)


def _integer_power(base: Tensor, exponent: Scalar) -> Tensor:
    if not isinstance(exponent, Tensor) and exponent >= 0:
        return base ** int(exponent)
    counts = sw.asarray(exponent, dtype=sw.int64, device=base.device)
    is_fraction = (counts < 0) & (abs(base) != 1)
    return sw.where(is_fraction, 0, base ** abs(counts)).to(dtype=base.dtype)


@rule("BitShift", since=11)
def bit_shift(x: Tensor, counts: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << counts if direction == "LEFT" else x >> counts


@rule("Erf", since=9)
def erf(x: Tensor) -> Tensor:
    return sw.erf(x).to(dtype=x.dtype)


@rule("IsNaN", since=9)
def is_nan(x: Tensor) -> Tensor:
    return sw.isnan(as_computed(x))


@rule("IsInf", since=10)
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    x = as_computed(x)
    return sw.isinf(x) & sw.where(x < 0, bool(detect_negative), bool(detect_positive))


@rule("Where", since=9)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return sw.where(condition, a, b)


_LARGEST_FLOAT = sw.finfo(sw.float32).max


@rule("Clip", since=6)
def clip_by_attributes(
    x: Tensor, *, min: float = -_LARGEST_FLOAT, max: float = _LARGEST_FLOAT
) -> Tensor:
    return sw.clip(x, min, max)


@rule("Clip", since=11)
def clip(x: Tensor, min: Scalar | None = None, max: Scalar | None = None) -> Tensor:
    return sw.clip(x, min, max)


@rule("Max")
def maximum(first: Tensor, *others: Tensor) -> Tensor:
    return reduce(sw.maximum, others, first)


@rule("Min")
def minimum(first: Tensor, *others: Tensor) -> Tensor:
    return reduce(sw.minimum, others, first)


@rule("Sum")
def total(first: Tensor, *others: Tensor) -> Tensor:
    return reduce(sw.add, others, first)


@rule("Mean")
def mean(first: Tensor, *others: Tensor) -> Tensor:
    return (total(as_computed(first), *others) / (1 + len(others))).to(dtype=first.dtype)
