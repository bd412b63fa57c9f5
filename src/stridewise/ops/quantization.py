"""Linear quantisation: numbers as the codes of a small dtype, with a scale and a zero point."""

import numpy as np

from stridewise.core.dtypes import (
    DType,
    DTypeLike,
    arithmetic_dtype,
    as_dtype,
    float32,
    float64,
    float_limits,
    int64,
    is_float8,
    kind,
)
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import as_axis
from stridewise.ops.elementwise import clip, round
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors
from stridewise.tensors.tensor import Tensor

_WIDEST_CODE = 4  # bytes; the codes pass through a float
_WIDEST_IN_FLOAT32 = 2  # the others' zero points would be rounded there


def quantize(
    x: TensorLike,
    scale: TensorLike,
    zero_point: TensorLike,
    *,
    dtype: DTypeLike,
    axis: int | None = None,
) -> Tensor:
    """Return the codes `round(x / scale) + zero_point`. Halves go to even, and codes saturate.

    Args:
        x: Real numbers. They are divided in float32 at least. NaN gives the integer code 0.
        scale: The step between codes: one number, or one for each position along `axis`.
        zero_point: The code of 0, likewise.
        dtype: An integer of up to 32 bits; or a float8, which is rounded to its own steps instead.
        axis: The axis that has a scale or a zero point for each position, if any has.

    Example:
        >>> sw.quantize([-1.0, 0.25, 0.75, 99.0], 0.5, 100, dtype=sw.uint8).tolist()
        [98, 100, 102, 255]
        >>> sw.quantize([[1.0, 1.0]], [0.5, 0.1], 0, dtype=sw.int8, axis=1).tolist()
        [[2, 10]]
    """
    x, target = _real(as_tensor(x), "quantize"), as_dtype(dtype)
    if not (is_float8(target) or (kind(target) in "iu" and target.itemsize <= _WIDEST_CODE)):
        raise DTypeError(f"quantize: dtype must be float8 or up to 32-bit integers, not {target}.")
    x = x.to(dtype=arithmetic_dtype(floating(x.dtype)))
    steps = x / _along(x, scale, axis, "quantize: scale")
    if target.itemsize > _WIDEST_IN_FLOAT32:
        steps = steps.to(dtype=float64)
    zero = _along(steps, zero_point, axis, "quantize: zero_point")
    _check_numbers(scale, zero_point, target)
    return codes_of(steps, zero, target)


def dequantize(
    q: TensorLike, scale: TensorLike, zero_point: TensorLike, *, axis: int | None = None
) -> Tensor:
    """Return the numbers `(q - zero_point) * scale`, in the float dtype of `scale`.

    Args:
        q: Codes: integers, or float8.
        scale, zero_point, axis: As for `quantize`. A Python number as the scale gives float32.

    Example:
        >>> sw.dequantize(sw.asarray([98, 100, 255], dtype=sw.uint8), 0.5, 100).tolist()
        [-1.0, 0.0, 77.5]
    """
    q, dtype = _real(as_tensor(q), "dequantize"), floating(as_tensor(scale).dtype)
    is_wide = kind(q.dtype) in "iu" and _WIDEST_IN_FLOAT32 < q.dtype.itemsize <= _WIDEST_CODE
    q = q.to(dtype=int64 if is_wide else arithmetic_dtype(dtype))
    steps = q - _along(q, zero_point, axis, "dequantize: zero_point")
    steps = steps.to(dtype=arithmetic_dtype(dtype)) if is_wide else steps
    return (steps * _along(q, scale, axis, "dequantize: scale")).to(dtype=dtype)


def codes_of(steps: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    """Return the codes of numbers that are already divided by their scale."""
    steps = steps.to(dtype=promote(steps.dtype, float32))
    steps = steps if is_float8(dtype) else round(steps)
    if zero_point is not None:
        steps = steps + _beside(zero_point, steps.dtype)
    if is_float8(dtype):  # a cast to an integer saturates by itself
        largest = float(float_limits(dtype).max)
        steps = clip(steps, -largest, largest)
    return steps.to(dtype=dtype)


def _check_numbers(scale: TensorLike, zero_point: TensorLike, dtype: DType) -> None:
    """Refuse what no codes can have. A tensor's values may lie on a GPU, or be unknown as yet."""
    if not isinstance(scale, Tensor) and not (np.isfinite(scale) & np.not_equal(scale, 0)).all():
        raise ArgumentError(f"quantize: scale must be finite and not 0, but is {scale}.")
    if not isinstance(zero_point, Tensor) and kind(dtype) in "iu":
        zero, limits = np.asarray(zero_point, float64), np.iinfo(dtype)
        if (zero.round().clip(limits.min, limits.max) != zero).any():
            raise ArgumentError(
                f"quantize: zero_point must be a code of {dtype}, a whole number from "
                f"{limits.min} to {limits.max}, but is {zero_point}."
            )


def _beside(x: Tensor, real: DType) -> Tensor:
    """Return an operand for arithmetic in a float. Integers stay, so kernels know them as whole."""
    return x if kind(x.dtype) in "iu" else x.to(dtype=real)


def _real(x: Tensor, name: str) -> Tensor:
    if kind(x.dtype) not in "iuf":
        raise DTypeError(f"{name} takes integers or real floats, not {x.dtype}.")
    return x.to(dtype=float32) if is_float8(x.dtype) else x


def _along(x: Tensor, given: TensorLike, axis: int | None, name: str) -> Tensor:
    """Return a scale or a zero point as numbers that broadcast against `x`."""
    position = None if axis is None else as_axis(axis, x.ndim)
    values = _real(as_tensors(x, given)[1], name)
    values = _beside(values, promote(x.dtype, values.dtype))
    if values.size == 1:
        return values.reshape(())
    if position is None or values.shape != (x.shape[position],):
        raise ShapeError(
            f"{name} must be one number, or one for each position along an axis. "
            f"It has shape {values.shape}, for axis={axis} of shape {x.shape}."
        )
    return values.reshape(len(values), *(1,) * (x.ndim - 1 - position))
