"""Turning numbers into codes, and back."""

from typing import Literal

import stridewise as sw
from stridewise.core.dtypes import DType, is_float8, kind
from stridewise.core.errors import DTypeError, ShapeError
from stridewise.core.shapes import as_axis
from stridewise.core.strides import ceil_div
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import ElementType, rule
from stridewise.ops.quantization import codes_of
from stridewise.tensors.tensor import Tensor

_UINT8_STEPS = 255


@rule("QuantizeLinear", untrained=(1, 2))
@rule("QuantizeLinear", domain="com.microsoft", untrained=(1, 2))
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: ElementType | None = None,
    precision: ElementType | None = None,
    saturate: Literal[0, 1] = 1,
) -> Tensor:
    dtype = sw.uint8 if zero_point is None else zero_point.dtype
    if output_dtype is not None:
        if zero_point is not None and dtype != output_dtype:
            raise DTypeError(f"output_dtype is {output_dtype}, but the zero point is of {dtype}.")
        dtype = output_dtype
    real = _float_of(scale) if precision is None else precision
    steps = x.to(dtype=real) / spread(scale.to(dtype=real), x, axis, block_size)
    if zero_point is not None:
        zero_point = zero_point.to(dtype=sw.float32) if is_float8(dtype) else zero_point
        zero_point = spread(zero_point, x, axis, block_size)
    if is_float8(dtype) and not saturate:
        return (steps if zero_point is None else steps + zero_point).to(dtype=dtype)
    return codes_of(steps, zero_point, dtype)


@rule("DequantizeLinear", untrained=(0, 1, 2))
@rule("DequantizeLinear", domain="com.microsoft", untrained=(0, 1, 2))
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: ElementType | None = None,
) -> Tensor:
    if block_size:
        steps = x.to(dtype=sw.float32)
        if zero_point is not None:
            steps = steps - spread(zero_point.to(dtype=sw.float32), x, axis, block_size)
        result = steps * spread(scale, x, axis, block_size)
    else:
        zero = 0 if zero_point is None else zero_point
        result = sw.dequantize(x, widened(scale), zero, axis=_axis_of(scale, x, axis))
    return result.to(dtype=scale.dtype if output_dtype is None else output_dtype)


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    lowest, highest = (x.min(), x.max()) if x.size else (x.sum(), x.sum())
    lowest, highest = sw.minimum(widened(lowest), 0), sw.maximum(widened(highest), 0)
    scale = sw.where(highest == lowest, 1, (highest - lowest) / _UINT8_STEPS)
    zero_point = sw.quantize(-lowest, scale, 0, dtype=sw.uint8)
    return sw.quantize(x, scale, zero_point, dtype=sw.uint8), scale, zero_point


def spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Return scales or zero points of a tensor, an axis or blocks, to broadcast against `x`."""
    if values.size == 1 and not (block_size and values.ndim):
        return values.reshape(())
    axis = as_axis(axis if x.ndim > 1 else 0, x.ndim)
    length = x.shape[axis]
    if block_size <= 0:
        if block_size or values.shape != (length,):
            raise ShapeError(
                f"with block_size={block_size}, scales and zero points of shape {values.shape} do "
                f"not suit axis {axis} of {x.shape}."
            )
        return values.reshape(length, *(1,) * (x.ndim - 1 - axis))
    expected = (*x.shape[:axis], ceil_div(length, block_size), *x.shape[axis + 1 :])
    if values.shape != expected:
        raise ShapeError(
            f"blocks of {block_size} along axis {axis} of {x.shape} need scales and zero points "
            f"of shape {expected}, not {values.shape}."
        )
    return sw.take(values, sw.arange(length, device=x.device) // block_size, axis=axis)


def _axis_of(scale: Tensor, x: Tensor, axis: int) -> int | None:
    return None if scale.size == 1 else axis if x.ndim > 1 else 0


def _float_of(scale: Tensor) -> DType:
    return scale.dtype if kind(scale.dtype) == "f" else sw.float32
