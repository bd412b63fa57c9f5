"""Products and convolutions of 8-bit codes, with exact 32-bit sums.

They run on the kernels for float32, over parts of the depth so short that no sum is rounded.
"""

from collections.abc import Callable
from math import prod

import stridewise as sw
from stridewise.core.dtypes import is_float8
from stridewise.core.errors import DTypeError, ShapeError
from stridewise.core.strides import ceil_div
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import Preparation, rule
from stridewise.onnx.rules.convolution import convolve, filter_sizes
from stridewise.onnx.rules.quantization import spread
from stridewise.onnx.rules.windows import AutoPad, Sizes, windows_over
from stridewise.ops.quantization import codes_of
from stridewise.tensors.tensor import Tensor

# float32 holds every integer up to 2 ** 24, and a code is within 255 of its zero point.
_EXACT_TERMS = 2**24 // 255**2


def centred(codes: Tensor, zero_point: Tensor | None = None) -> Tensor:
    """Return codes less their zero point, which broadcasts, as float32."""
    if codes.dtype.itemsize > 1 and codes.dtype.kind in "iu":
        raise DTypeError(f"its codes must have 8 bits, not be {codes.dtype}.")
    steps = codes.to(dtype=sw.float32)
    return steps if zero_point is None else steps - zero_point.to(dtype=sw.float32)


def centred_filters(codes: Tensor, zero_point: Tensor | None = None) -> Tensor:
    """Return `centred` codes, whose zero points may go with the first axis."""
    return centred(codes, None if zero_point is None else spread(zero_point, codes, axis=0))


def _exact_sum(part: Callable[[slice], Tensor], depth: int, most: int) -> Tensor:
    """Return the int32 sum of a product's parts, each over up to `most` of the depth."""
    step = ceil_div(depth, ceil_div(depth, most)) if depth else 1
    starts = range(0, depth or 1, step)
    parts = (part(slice(start, start + step)).to(dtype=sw.int32) for start in starts)
    return sum(parts, start=next(parts))


def _by_row(values: Tensor) -> Tensor:
    return values[:, None] if values.ndim == 1 and values.size > 1 else _lone(values)


def _lone(values: Tensor) -> Tensor:
    return values.reshape(()) if values.size == 1 else values


@rule("MatMulInteger", preparation=Preparation(centred, (1, 3)))
def matmul_integer(
    a: Tensor, b: Tensor, a_zero_point: Tensor | None = None, b_zero_point: Tensor | None = None
) -> Tensor:
    left = centred(a, None if a_zero_point is None else _by_row(a_zero_point))
    right = centred(b, b_zero_point)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ShapeError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied.")

    def part(depth: slice) -> Tensor:
        return left[..., depth] @ (right[..., depth, :] if b.ndim > 1 else right[depth])

    return _exact_sum(part, a.shape[-1], _EXACT_TERMS)


def _centred_matrix(codes: Tensor, zero_point: Tensor | None = None) -> Tensor:
    """Return `centred` integers. Codes of float8 become float64, which tells them apart."""
    if not is_float8(codes.dtype):
        return codes if codes.dtype == sw.float64 else centred(codes, zero_point)
    return centred(codes, zero_point).to(dtype=sw.float64)


@rule("QLinearMatMul", untrained=(1, 4, 6), preparation=Preparation(_centred_matrix, (3, 5)))
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor | None,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    b = _centred_matrix(b, b_zero_point)
    if is_float8(a.dtype) or b.dtype == sw.float64:
        sums = (centred(a, _by_row(a_zero_point)) @ b).to(dtype=sw.float32)
    else:
        sums = matmul_integer(a, b, a_zero_point)
    factor = widened(_by_row(a_scale)) * _lone(b_scale) / _by_row(y_scale)
    return codes_of(sums * factor, _by_row(y_zero_point), y_zero_point.dtype)


@rule("ConvInteger", preparation=Preparation(centred_filters, (1, 3)))
def conv_integer(
    x: Tensor,
    weight: Tensor,
    x_zero_point: Tensor | None = None,
    w_zero_point: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    sizes, channels = filter_sizes(x, weight, kernel_shape, group), weight.shape[1]
    windows = windows_over(x.shape[2:], sizes, strides, pads, dilations, auto_pad)
    if x.shape[1] != channels * group:
        raise ShapeError(f"a weight {weight.shape} in {group} groups does not suit {x.shape}.")
    images = centred(x, None if x_zero_point is None else x_zero_point.reshape(()))
    filters, most = centred_filters(weight, w_zero_point), _EXACT_TERMS // prod(sizes)
    if not most or len(sizes) == 3:  # which float32 might leave to Winograd's algorithm
        images, filters, most = images.to(dtype=sw.float64), filters.to(dtype=sw.float64), channels
    grouped = images.reshape(len(x), group, channels, *x.shape[2:])

    def part(depth: slice) -> Tensor:
        some = images if channels <= most else sw.flatten(grouped[:, :, depth], 1, 2)
        return convolve(some, filters[:, depth], None, windows, group, winograd=False)

    return _exact_sum(part, channels, most)


@rule("QLinearConv", untrained=(1, 4, 6), preparation=Preparation(centred_filters, (3, 5)))
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    weight: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor | None,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    sums = conv_integer(
        x,
        weight,
        x_zero_point,
        w_zero_point,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    if bias is not None:
        sums = sums + spread(bias, sums, axis=1)
    factor = widened(x_scale.reshape(())) * spread(w_scale, sums, axis=1) / y_scale.reshape(())
    return codes_of(sums * factor, y_zero_point.reshape(()), y_zero_point.dtype)
