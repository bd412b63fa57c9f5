"""The dtypes that tensors may have: NumPy's own objects, and a few from ml_dtypes."""

import sys
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from stridewise.core.errors import DTypeError

DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = DType | type | str
NDArray: TypeAlias = np.ndarray[Any, Any]

bool_: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

_INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
_STANDARD = {d: d for d in (bool_, *_INTEGERS, float16, float32, float64, complex64, complex128)}
_known = dict(_STANDARD)  # and the extended ones that have been asked for
ARRAY_API_DTYPES = tuple(dtype for dtype in _STANDARD if dtype != float16)
EXTENDED_NAMES = ("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")


@cache
def extended_dtype(name: str) -> DType:
    """Return one of the `EXTENDED_NAMES` as a dtype."""
    import ml_dtypes  # takes several times as long to import as NumPy

    dtype: DType = np.dtype(getattr(ml_dtypes, name))
    return _known.setdefault(dtype, dtype)


def float_limits(dtype: DType) -> Any:
    """Return NumPy's `finfo`, or that of ml_dtypes for one of its floats."""
    return (sys.modules["ml_dtypes"] if is_extended(dtype) else np).finfo(dtype)


def as_dtype(spec: DTypeLike) -> DType:
    """Return the supported dtype that `spec` names, in this machine's byte order."""
    if isinstance(spec, np.dtype) and spec in _known:
        return _known[spec]
    if isinstance(spec, str) and spec in EXTENDED_NAMES:
        return extended_dtype(spec)
    try:
        dtype = np.dtype("None" if spec is None else spec)  # NumPy reads None as float64
    except (TypeError, ValueError, SyntaxError):
        raise DTypeError(f"{spec!r} is not a dtype.") from None
    standard = _STANDARD.get(dtype if dtype.isnative else dtype.newbyteorder())
    if standard is not None:
        return standard
    if dtype.name in EXTENDED_NAMES:
        return extended_dtype(dtype.name)
    raise DTypeError(
        f"dtype {dtype} is not supported. Tensors hold bool, integers of 8 to 64 bits, float16, "
        f"float32, float64, complex64, complex128, {', '.join(EXTENDED_NAMES)}."
    )


def is_extended(dtype: DType) -> bool:
    """Whether a supported dtype comes from ml_dtypes."""
    return dtype not in _STANDARD


def kind(dtype: DType) -> str:
    """Return NumPy's letter for the kind, one of "biufc", with "f" for the extended floats."""
    return dtype.kind if dtype in _STANDARD else "f"


def is_float8(dtype: DType) -> bool:
    """Whether `dtype` is one of the 8-bit floats, which serve for storage and casts only."""
    return dtype.itemsize == 1 and kind(dtype) == "f"


def arithmetic_dtype(dtype: DType) -> DType:
    """Return the dtype in which values of `dtype` are computed: float32 for narrower floats."""
    return float32 if dtype.itemsize < 4 and kind(dtype) == "f" else dtype


def real_dtype(dtype: DType) -> DType:
    """Return the dtype of one component of a complex dtype; any other is returned as it is."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def bits_dtype(dtype: DType) -> DType:
    """Return the unsigned integer as wide as `dtype`, which moves its values bit for bit."""
    return np.dtype(f"u{dtype.itemsize}")
