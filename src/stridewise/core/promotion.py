"""Which dtype the result of mixed operands has."""

from functools import cache, lru_cache, reduce
from math import inf
from typing import Any

import numpy as np

from stridewise.core import dtypes
from stridewise.core.casting import cast_array
from stridewise.core.dtypes import DType, kind
from stridewise.core.errors import DTypeError

_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
DEFAULTS = {"b": dtypes.bool_, "i": dtypes.int64, "f": dtypes.float32, "c": dtypes.complex64}


@lru_cache(maxsize=1024)
def promote(*operands: DType) -> DType:
    """Return the dtype in which tensors of these dtypes meet."""
    for dtype in operands:
        if dtypes.is_float8(dtype):
            raise DTypeError(f"{dtype} is for storage only.\nCast it with x.astype(sw.float32).")
    # Integers never widen a float, not even two that would meet in float64.
    inexact = [dtype for dtype in operands if kind(dtype) in "fc"]
    return reduce(_promote_pair, inexact or operands)


def _promote_pair(first: DType, second: DType) -> DType:
    if first == second:
        return first
    return np.promote_types(dtypes.arithmetic_dtype(first), dtypes.arithmetic_dtype(second))


def floating(dtype: DType) -> DType:
    """Return the dtype of a floating-point function, such as `exp`, of `dtype`."""
    return dtype if kind(dtype) in "fc" else dtypes.float32


@cache
def scalar_dtype(scalar_kind: str, beside: DType) -> DType:
    """Return the dtype that a Python number takes beside a tensor: the tensor's, if it can."""
    if _RANK[scalar_kind] <= _RANK[kind(beside)]:
        return beside
    return promote(DEFAULTS[scalar_kind], beside)


def as_compared(number: Any, dtype: DType) -> Any:
    """Return the number that values of a float dtype are compared with.

    It is rounded as a write would round it, so that `x.fill(0.1) == 0.1`. But a number beyond the
    dtype's range stays as it is, or it would pass for zero or infinity.
    """
    if not is_within_range(number, dtype):
        return number
    return float(cast_array(np.array(float(number)), dtype))


def is_within_range(number: Any, dtype: DType) -> bool:
    """Whether a float dtype can hold a real number without making zero or infinity of it."""
    least, greatest = _magnitudes(dtype)
    size = abs(number.item() if isinstance(number, np.generic) else number)
    return not (0 < size < least or greatest < size < inf)


@cache
def _magnitudes(dtype: DType) -> tuple[float, float]:
    limits = dtypes.float_limits(dtype)
    return float(limits.smallest_subnormal), float(limits.max)


def keeps_kind(source: DType, destination: DType) -> bool:
    """Whether NumPy's "same_kind" rule lets a result be written into `destination`."""
    return "buifc".index(kind(source)) <= "buifc".index(kind(destination))
