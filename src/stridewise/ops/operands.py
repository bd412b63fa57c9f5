"""Preparing the operands of elementwise functions, where numbers take a tensor's dtype."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from stridewise.core import dtypes, promotion
from stridewise.core.dtypes import DType, kind
from stridewise.core.errors import RangeError
from stridewise.tensors.calls import recent
from stridewise.tensors.coercion import (
    TensorLike,
    as_tensor,
    as_tensors,
    operand_number,
    scalar_kind,
    scalar_tensor,
)
from stridewise.tensors.dispatch import apply, run
from stridewise.tensors.primitives.elementwise import Elementwise, rounding_to
from stridewise.tensors.tensor import Tensor


def as_operands(*values: Any, widen: Callable[[DType], DType] | None = None) -> list[Tensor]:
    """Return tensors. Numbers take the dtype of the others, or what `widen` makes of that."""
    kinds = [None if isinstance(value, Tensor) else scalar_kind(value) for value in values]
    strong = as_tensors(*(x for x, number in zip(values, kinds, strict=True) if not number))
    given = [x.dtype for x in strong] or [promotion.DEFAULTS[number] for number in kinds if number]
    beside = given[0] if len(given) == 1 else promotion.promote(*given)
    beside = widen(beside) if widen else beside
    return [
        scalar_tensor(x, promotion.scalar_dtype(number, beside)) if number else strong.pop(0)
        for x, number in zip(values, kinds, strict=True)
    ]


def unary(primitive: Elementwise, x: TensorLike, out: Tensor | None) -> Tensor:
    """Apply a function of one operand."""
    x = x if isinstance(x, Tensor) else as_operands(x)[0]
    if out is None and (call := recent.get((primitive, x._form))):
        return run(call, (x,))
    return apply(primitive, x, out=out)


def binary(
    primitive: Elementwise,
    x1: TensorLike,
    x2: TensorLike,
    out: Tensor | None,
    widen: Callable[[DType], DType] | None = None,
) -> Tensor:
    """Apply a function of two operands. Beside 16-bit floats, a number enters as float32."""
    if isinstance(x1, Tensor):
        if type(x2) is float or type(x2) is int:
            primitive, dtype = _with_number(primitive, widen, x1._form.dtype, type(x2) is int)
            return apply(primitive, x1, operand_number(x2, dtype), out=out)
        if isinstance(x2, Tensor):
            return apply(primitive, x1, x2, out=out)
    elif isinstance(x2, Tensor) and (type(x1) is float or type(x1) is int):
        primitive, dtype = _with_number(primitive, widen, x2._form.dtype, type(x1) is int)
        return apply(primitive, operand_number(x1, dtype), x2, out=out)
    a, b = as_operands(x1, x2, widen=widen)
    if a.itemsize == 2 and kind(a.dtype) == "f" and a.dtype == b.dtype:
        primitive = rounding_to(a.dtype, primitive)
        a, b = as_operands(x1, x2, widen=dtypes.arithmetic_dtype)
    return apply(primitive, a, b, out=out)


@lru_cache(maxsize=1024)
def _with_number(
    primitive: Elementwise, widen: Callable[[DType], DType] | None, beside: DType, is_int: bool
) -> tuple[Elementwise, DType]:
    """Return what to apply to a tensor and a Python int or float, and the dtype for the number."""
    dtype = promotion.scalar_dtype("i" if is_int else "f", widen(beside) if widen else beside)
    if dtype.itemsize == 2 and kind(dtype) == "f":
        return rounding_to(dtype, primitive), dtypes.float32
    return primitive, dtype


def compare(primitive: Elementwise, x1: TensorLike, x2: TensorLike, out: Tensor | None) -> Tensor:
    """Apply a comparison."""
    if isinstance(x1, Tensor):
        if isinstance(x2, Tensor):
            return apply(primitive, x1, x2, out=out)
        if type(x2) is float or type(x2) is int:
            dtype = _comparison_dtype(x1._form.dtype, x2)
            if dtype is not None:
                return apply(primitive, x1, operand_number(x2, dtype), out=out)
    return apply(primitive, *comparable(x1, x2), out=out)


@lru_cache(maxsize=256, typed=True)
def _comparison_dtype(dtype: DType, number: float) -> DType | None:
    """Return the dtype in which `comparable` holds a number, or None if it holds another."""
    try:
        goal = _dtype_beside(dtype, number)
        scalar_tensor(number, goal)
    except RangeError:
        return None
    return goal


def comparable(x1: TensorLike, x2: TensorLike) -> list[Tensor]:
    """Return tensors. They may be compared with any number, whether or not it fits them."""
    if scalar_kind(x2):
        return _beside_number(as_operands(x1)[0] if scalar_kind(x1) else as_tensor(x1), x2)
    if scalar_kind(x1):
        return _beside_number(as_tensor(x2), x1)[::-1]
    a, b = as_tensors(x1, x2)
    if (a is x1 and b is x2) or not {a.dtype.kind, b.dtype.kind} & {"i", "u"}:
        return [a, b]
    return as_tensors(x1, x2, beside=dtypes.float64)


def _beside_number(x: Tensor, number: Any) -> list[Tensor]:
    dtype = _dtype_beside(x.dtype, number)
    try:
        return [x, scalar_tensor(number, dtype)]
    except RangeError:
        if kind(dtype) in "fc":
            raise
        return [x, _beyond_range(number)]


def _dtype_beside(dtype: DType, number: Any) -> DType:
    """Floats meet a number as they would store it, unless it is beyond their range."""
    number_kind = scalar_kind(number)
    if kind(dtype) in "biu":
        dtype = dtypes.float64 if number_kind in ("f", "c") else dtype
    elif number_kind != "c" and not promotion.is_within_range(number, dtypes.real_dtype(dtype)):
        fits = promotion.is_within_range(number, dtypes.float32)
        dtype = dtypes.float32 if fits else dtypes.float64
    return promotion.scalar_dtype(number_kind, dtype)


def _beyond_range(number: Any) -> Tensor:
    """Return what compares as an integer does that lies beyond all of a dtype's values."""
    return scalar_tensor(float("inf") if number > 0 else float("-inf"), dtypes.float32)
