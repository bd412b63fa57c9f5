"""Preparing the operands of elementwise functions, where numbers take a tensor's dtype."""

from collections.abc import Callable
from typing import Any

from stridewise.core import dtypes, promotion
from stridewise.core.dtypes import DType, kind
from stridewise.core.errors import RangeError
from stridewise.tensors.coercion import (
    TensorLike,
    as_tensor,
    operand_number,
    scalar_kind,
    scalar_tensor,
)
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.tensor import Tensor


def as_operands(*values: Any, widen: Callable[[DType], DType] | None = None) -> list[Tensor]:
    """Return tensors. Numbers take the dtype of the others, or what `widen` makes of that."""
    kinds = [None if type(value) is Tensor else scalar_kind(value) for value in values]
    tensors = [
        value if number else as_tensor(value) for value, number in zip(values, kinds, strict=True)
    ]
    strong = [x.dtype for x, number in zip(tensors, kinds, strict=True) if not number]
    strong = strong or [promotion.DEFAULTS[number] for number in kinds if number]
    beside = strong[0] if len(strong) == 1 else promotion.promote(*strong)
    beside = widen(beside) if widen else beside
    return [
        scalar_tensor(x, promotion.scalar_dtype(number, beside)) if number else x
        for x, number in zip(tensors, kinds, strict=True)
    ]


def unary(primitive: Elementwise, x: TensorLike, out: Tensor | None) -> Tensor:
    """Apply a function of one operand."""
    return apply(primitive, x if type(x) is Tensor else as_operands(x)[0], out=out)


def binary(primitive: Elementwise, x1: TensorLike, x2: TensorLike, out: Tensor | None) -> Tensor:
    """Apply a function of two operands."""
    if type(x1) is Tensor:
        if type(x2) is Tensor:
            return apply(primitive, x1, x2, out=out)
        if type(x2) is float or type(x2) is int:
            dtype = promotion.scalar_dtype("i" if type(x2) is int else "f", x1._form.dtype)
            return apply(primitive, x1, operand_number(x2, dtype), out=out)
    return apply(primitive, *as_operands(x1, x2), out=out)


def compare(primitive: Elementwise, x1: TensorLike, x2: TensorLike, out: Tensor | None) -> Tensor:
    """Apply a comparison."""
    return apply(primitive, *comparable(x1, x2), out=out)


def comparable(x1: TensorLike, x2: TensorLike) -> list[Tensor]:
    """Return tensors. Integers may be compared with any number, whether or not it fits them."""
    if "f" in (scalar_kind(x1), scalar_kind(x2)):
        return as_operands(x1, x2, widen=_exact_float)
    try:
        return as_operands(x1, x2)
    except RangeError:
        if any(not scalar_kind(x) and kind(as_tensor(x).dtype) in "fc" for x in (x1, x2)):
            raise
        return [_beyond_range(x) if scalar_kind(x) else as_tensor(x) for x in (x1, x2)]


def _exact_float(dtype: DType) -> DType:
    return dtype if kind(dtype) in "fc" else dtypes.float64


def _beyond_range(number: Any) -> Tensor:
    """Return what compares as an integer does that lies beyond all of a dtype's values."""
    return scalar_tensor(float("inf") if number > 0 else float("-inf"), dtypes.float32)
