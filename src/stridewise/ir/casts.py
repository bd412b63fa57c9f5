"""Casts between dtypes inside kernels. `core/casting.py` says the same for NumPy arrays.

16-bit floats are stored as integers and converted here, so that LLVM never calls a helper routine
that the process may lack.
"""

from functools import lru_cache

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.ir.codes import decoded, encoded
from stridewise.ir.target import Target
from stridewise.ir.values import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    U8,
    U16,
    U32,
    Type,
    Value,
    greater,
    lesser,
    select,
)

_WIDENED = "widened"  # marks the float32 that a bfloat16 gives
_QUIET = 1 << 22  # the bit of a float32 NaN


@lru_cache(maxsize=1024)
def has_kernels(*operands: DType) -> bool:
    """Whether kernels can compute with these dtypes: all but complex numbers and float8."""
    return not any(dtype.kind == "c" or dtypes.is_float8(dtype) for dtype in operands)


def value_type(dtype: DType) -> Type:
    """Return the type in which kernels compute with `dtype`."""
    wide = dtypes.arithmetic_dtype(dtype)
    return BOOL if wide.kind == "b" else Type(wide.kind, 8 * wide.itemsize)


def storage_type(dtype: DType) -> Type:
    """Return the type in which `dtype` lies in memory."""
    return U8 if dtype.kind == "b" else U16 if _is_16_bit_float(dtype) else value_type(dtype)


def from_storage(stored: Value, dtype: DType, target: Target) -> Value:
    """Return the numbers that `stored` holds, in `value_type(dtype)`."""
    if not _is_16_bit_float(dtype):
        return stored.to(value_type(dtype))
    if dtype != dtypes.float16:
        return from_bfloat16(stored)
    return stored.reinterpret(F16).to(F32) if target.converts_float16 else _decode_float16(stored)


def from_bfloat16(stored: Value) -> Value:
    """Return as float32 the numbers whose 16 bits are given."""
    return Value("bitcast", F32.vector(stored.lanes), [stored.to(U32) << 16], _WIDENED)


def to_storage(value: Value, dtype: DType, target: Target) -> Value:
    """Cast `value` to `dtype` with one rounding, and return it as it will lie in memory."""
    if not _is_16_bit_float(dtype):
        return cast(value, value_type(dtype)).to(storage_type(dtype))
    exact_in_float32 = value.type.bits < 32 or value.type.vector(1) == F32
    single = value.to(F32) if exact_in_float32 else _round_to_odd(_to_float64(value))
    if dtype != dtypes.float16:
        return _encode_bfloat16(single, target)
    return single.to(F16).reinterpret(U16) if target.converts_float16 else _encode_float16(single)


def cast(value: Value, goal: Type) -> Value:
    """Convert each lane. Floats saturate to integers, NaN giving 0."""
    if value.type.kind != "f" or goal.kind not in "iu":
        return value.to(goal) if (exact := decoded(value, goal)) is None else exact
    if (code := encoded(value, goal)) is not None:
        return code
    limits = np.iinfo(f"{goal.kind}{goal.bits // 8}")
    if goal.bits < 32:  # a float holds its limits, and processors convert to 32 bits and more
        number = value if goal.kind == "u" else select(value.differs(value), 0, value)
        return lesser(greater(number, limits.min), limits.max).to(I32).narrowed(goal)
    result = select(value >= float(limits.max + 1), limits.max, value.to(goal))
    result = select(value <= float(limits.min), limits.min, result)
    return select(value.differs(value), 0, result)


def _is_16_bit_float(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtypes.kind(dtype) == "f"


def _to_float64(value: Value) -> Value:
    """Convert, keeping in one sticky bit whatever float64 cannot hold of a long integer."""
    if value.type.kind != "f" and value.type.bits == 64:
        sticky = (value | ((value & 0x7FF) + 0x7FF)) & ~0x7FF
        value = select(abs(value.to(F64)) >= 2.0**53, sticky, value)
    return value.to(F64)


def _round_to_odd(wide: Value) -> Value:
    """Narrow to float32 so that a second, coarser rounding gives what a single one would."""
    narrow = wide.to(F32)
    rounded_away, inexact = abs(narrow.to(F64)) > abs(wide), narrow.to(F64).differs(wide)
    return ((narrow.reinterpret(U32) - rounded_away.to(U32)) | inexact.to(U32)).reinterpret(F32)


def _drop_bits(bits: Value, count: int) -> Value:
    """Shift right, rounding to nearest with ties to even."""
    return _rounding_up(bits, count) >> count


def _rounding_up(bits: Value, count: int) -> Value:
    return bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)


def _encode_bfloat16(single: Value, target: Target) -> Value:
    bits = single.reinterpret(U32)
    if _is_bfloat16(single):
        return (bits >> 16).to(U16)
    is_plain = single.op in ("add", "sub", "mul") and all(map(_is_bfloat16, single.args))
    if is_plain and not target.is_gpu:  # a CPU's NaN from these has no low bits that could carry
        return _drop_bits(bits, 16).to(U16)
    rounded = select(single.differs(single), bits | _QUIET, _rounding_up(bits, 16))
    return (rounded >> 16).to(U16)


def _is_bfloat16(single: Value, patience: int = 3) -> bool:
    """Whether it is sure to need no rounding, as the ReLU of what has been rounded is."""
    if single.op == "select":
        return patience > 0 and all(_is_bfloat16(x, patience - 1) for x in single.args[1:])
    if single.op == "constant":
        return bool(single.detail == 0)
    return single.detail is _WIDENED


_EXPONENT_GAP = (127 - 15) << 23  # between the biases of float32 and float16


def _decode_float16(stored: Value) -> Value:
    bits = stored.to(U32)
    magnitude, sign = (bits & 0x7FFF).to(I32), (bits & 0x8000) << 16
    normal = (magnitude << 13) + _EXPONENT_GAP
    subnormal = (magnitude.to(F32) * 2.0**-24).reinterpret(I32)
    finite = select(magnitude < 0x400, subnormal, normal)
    unsigned = select(magnitude >= 0x7C00, normal | 0x7F800000, finite)
    return (unsigned.to(U32) | sign).reinterpret(F32)


def _encode_float16(single: Value) -> Value:
    magnitude, sign = abs(single), (single.reinterpret(U32) >> 16) & 0x8000
    normal = _drop_bits(magnitude.reinterpret(U32) - _EXPONENT_GAP, 13)
    # Floats just above 0.5 are 2^-24 apart, as float16's subnormals are, so the sum rounds for us.
    subnormal = (magnitude + 0.5).reinterpret(U32) & 0x7FF
    result = select(magnitude < 2.0**-14, subnormal, normal)
    result = select(magnitude >= 65520.0, 0x7C00, result)
    return (select(single.differs(single), 0x7E00, result) | sign).to(U16)
