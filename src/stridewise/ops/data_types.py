"""Casting, and asking about dtypes."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stridewise.backends.registry import DeviceLike
from stridewise.core import dtypes, promotion
from stridewise.core.dtypes import DType, DTypeLike, as_dtype
from stridewise.core.errors import ArgumentError, DTypeError
from stridewise.tensors.coercion import Scalar, TensorLike, scalar_kind, unrounded
from stridewise.tensors.tensor import Tensor

Kind: TypeAlias = DTypeLike | tuple[DTypeLike, ...]

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    """The limits of a floating-point dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def astype(
    x: TensorLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Tensor:
    """Cast, keeping the layout. Floats saturate when they become integers, and NaN gives 0."""
    return unrounded(x).to(device, dtype=as_dtype(dtype), copy=copy)


def result_type(*arrays_and_dtypes: Tensor | DTypeLike | Scalar) -> DType:
    """Return the dtype in which tensors, dtypes and numbers meet."""
    if not arrays_and_dtypes:
        raise ArgumentError("result_type needs at least one tensor, dtype or number.")
    numbers = [kind for kind in map(scalar_kind, arrays_and_dtypes) if kind]
    strong = [_dtype_of(x) for x in arrays_and_dtypes if not scalar_kind(x)]
    result = promotion.promote(*strong or [promotion.DEFAULTS[kind] for kind in numbers])
    for kind in numbers:
        result = promotion.scalar_dtype(kind, result)
    return result


def can_cast(from_: Tensor | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether promotion leads from one dtype to the other."""
    source, goal = _dtype_of(from_), as_dtype(to)
    if dtypes.is_float8(source) or dtypes.is_float8(goal):  # which do not promote
        return source == goal
    return promotion.promote(source, goal) == goal


def isdtype(dtype: DTypeLike, kind: Kind) -> bool:
    """Whether `dtype` is a given dtype or of a kind, such as "real floating", or any of a tuple."""
    if isinstance(kind, tuple):
        return any([isdtype(dtype, each) for each in kind])  # noqa: C419  (each one is checked)
    if not isinstance(kind, str):
        return as_dtype(dtype) == as_dtype(kind)
    if kind not in _KINDS:
        raise ArgumentError(f"{kind!r} is not a kind of dtype. Use one of {list(_KINDS)}.")
    return dtypes.kind(as_dtype(dtype)) in _KINDS[kind]


def finfo(type: Tensor | DTypeLike, /) -> FloatInfo:
    """Return `bits`, `eps`, `max`, `min` and `smallest_normal`; of a complex dtype, its parts'."""
    dtype = dtypes.real_dtype(_dtype_of(type))
    if dtypes.kind(dtype) != "f":
        raise DTypeError(f"finfo is for floating-point dtypes, not {dtype}. See iinfo.")
    info = dtypes.float_limits(dtype)
    eps, most, least, tiny = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo(info.bits, eps, most, least, tiny, dtype)


def iinfo(type: Tensor | DTypeLike, /) -> IntegerInfo:
    """Return `bits`, `max` and `min`."""
    dtype = _dtype_of(type)
    if dtypes.kind(dtype) not in "iu":
        raise DTypeError(f"iinfo is for integer dtypes, not {dtype}.")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def _dtype_of(x: Any) -> DType:
    return as_dtype(x if isinstance(x, type) else getattr(x, "dtype", x))
