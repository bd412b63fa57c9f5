"""Casts of NumPy arrays under our rules. `ir/casts.py` says the same for generated kernels."""

import contextvars

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray, kind
from stridewise.core.errors import DTypeError

# `silence.copy().run(f)` runs f without NumPy's floating-point warnings, at a third of the cost
# of `np.errstate`. The copy is there because a context admits one caller at a time.
silence = contextvars.Context()
silence.run(np.seterr, all="ignore")


def check_castable(source: DType, dtype: DType) -> None:
    """Refuse the one cast that would drop half of each number."""
    if kind(source) == "c" and kind(dtype) not in "cb":
        raise DTypeError(f"casting {source} to {dtype} would discard the imaginary parts.")


def cast_array(array: NDArray, dtype: DType) -> NDArray:
    """Cast with one rounding; floats saturate to integers, NaN giving 0. Run it under `silence`."""
    if array.dtype == dtype:
        return array
    check_castable(array.dtype, dtype)
    array = np.asarray(array, dtypes.arithmetic_dtype(array.dtype))
    if kind(array.dtype) == "f" and kind(dtype) in "iu":
        return _saturate(array, dtype)
    if dtypes.is_extended(dtype) and array.dtype != dtypes.float32:
        array = _round_to_odd(_to_float64(array))
    return array.astype(dtype, copy=False)


def _saturate(array: NDArray, dtype: DType) -> NDArray:
    limits = np.iinfo(dtype)
    too_low, too_high = array <= float(limits.min), array >= float(limits.max + 1)
    result = np.where(too_low | too_high | np.isnan(array), 0, array).astype(dtype)
    result[too_low] = limits.min
    result[too_high] = limits.max
    return result


def _to_float64(array: NDArray) -> NDArray:
    """Convert, keeping in one sticky bit whatever float64 cannot hold of a long integer."""
    if array.dtype.kind in "iu" and array.itemsize == 8:
        sticky = (array | ((array & 0x7FF) + 0x7FF)) >> 11 << 11
        array = np.where(np.abs(array.astype(np.float64)) >= 2.0**53, sticky, array)
    return array.astype(np.float64)


def _round_to_odd(wide: NDArray) -> NDArray:
    """Narrow to float32 so that a second, coarser rounding gives what a single one would."""
    narrow = wide.astype(np.float32)
    bits = narrow.view(np.uint32)
    inexact, rounded_away = narrow != wide, np.abs(narrow) > np.abs(wide)
    bits -= rounded_away
    bits |= inexact
    return narrow
