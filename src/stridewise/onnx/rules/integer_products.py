"""Products and convolutions of 8-bit codes, with exact 32-bit sums."""

import stridewise as sw
from stridewise.core.dtypes import is_float8
from stridewise.core.errors import DTypeError
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import Preparation, rule
from stridewise.onnx.rules.convolution import channels_last, convolve, filter_sizes
from stridewise.onnx.rules.quantization import spread
from stridewise.onnx.rules.windows import POINT, AutoPad, Sizes, windows_over
from stridewise.ops.linear_algebra import multiply_matrices
from stridewise.ops.quantization import codes_of
from stridewise.plans.windows import Convolving
from stridewise.tensors.conversion import relabel
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.integer_products import IntegerConv2d, IntegerMatMul, are_codes
from stridewise.tensors.tensor import Tensor


def _operands(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> list[Tensor]:
    """Return what the primitives take. They have less to do if `b` has no zero point."""
    for codes, zero in ((a, a_zero), (b, b_zero)):
        if not are_codes(codes.dtype):
            raise DTypeError(f"its codes must be int8 or uint8, not {codes.dtype}.")
        if zero is not None and zero.dtype != codes.dtype:
            raise DTypeError(f"codes of {codes.dtype} cannot have a zero point of {zero.dtype}.")
    if b_zero is None:
        return [a, b] if a_zero is None else [a, b, a_zero]
    return [a, b, sw.zeros((), dtype=a.dtype) if a_zero is None else a_zero, b_zero]


def _centred(codes: Tensor, zero_point: Tensor | None) -> Tensor:
    steps = codes.to(dtype=sw.float64)
    return steps if zero_point is None else steps - zero_point.to(dtype=sw.float64)


def _by_row(values: Tensor) -> Tensor:
    return values[:, None] if values.ndim == 1 and values.size > 1 else _lone(values)


def _lone(values: Tensor) -> Tensor:
    return values.reshape(()) if values.size == 1 else values


@rule("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero_point: Tensor | None = None, b_zero_point: Tensor | None = None
) -> Tensor:
    a_zero = None if a_zero_point is None else _by_row(a_zero_point)
    b_zero = None if b_zero_point is None else _lone(b_zero_point)
    _, _, *zeros = _operands(a, b, a_zero, b_zero)
    return multiply_matrices(IntegerMatMul(b_is_weight=b.ndim == 2), a, b, *zeros)


@rule("QLinearMatMul", untrained=(1, 4, 6))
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
    if is_float8(a.dtype) or is_float8(b.dtype):
        sums = (_centred(a, _by_row(a_zero_point)) @ _centred(b, b_zero_point)).to(dtype=sw.float32)
    else:
        sums = matmul_integer(a, b, a_zero_point, b_zero_point)
    factor = widened(_by_row(a_scale)) * _lone(b_scale) / _by_row(y_scale)
    return codes_of(sums * factor, _by_row(y_zero_point), y_zero_point.dtype)


@rule("ConvInteger")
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
    sizes = filter_sizes(x, weight, kernel_shape, group)
    windows = windows_over(x.shape[2:], sizes, strides, pads, dilations, auto_pad)
    x_zero = None if x_zero_point is None else x_zero_point.reshape(())
    w_zero = None if w_zero_point is None else spread(w_zero_point, weight, axis=0)
    operands = _operands(channels_last(x), weight, x_zero, w_zero)
    if len(windows) == 3:  # in which float64 is exact
        images, filters = _centred(x, x_zero), _centred(weight, w_zero)
        return convolve(images, filters, None, windows, group, winograd=False).to(dtype=sw.int32)
    if len(windows) == 2:
        return apply(IntegerConv2d(Convolving(windows[0], windows[1], group, False)), *operands)
    rows = [part[:, :, None] if part.ndim else part for part in operands]
    row = apply(IntegerConv2d(Convolving(POINT, windows[0], group, False)), *rows)
    return relabel(row[:, :, 0], operands[0].layout)


def _scale_of_sums(w_scale: Tensor, x_scale: Tensor, y_scale: Tensor) -> Tensor:
    return widened(x_scale.reshape(())) * w_scale / y_scale.reshape(())


@rule("QLinearConv", untrained=(1, 4, 6), preparation=Preparation(_scale_of_sums, (4, 1, 6)))
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor | None,
    x_zero_point: Tensor,
    weight: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor | None,
    y_scale: Tensor | None,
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
    if x_scale is not None and y_scale is not None:
        w_scale = _scale_of_sums(w_scale, x_scale, y_scale)
    factor = spread(w_scale, sums, axis=1)
    return codes_of(sums * factor, y_zero_point.reshape(()), y_zero_point.dtype)
