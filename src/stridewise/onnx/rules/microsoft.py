"""The operators of the domain com.microsoft that ONNX Runtime's quantisers write."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.errors import ShapeError
from stridewise.core.strides import ceil_div
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import Nature, Preparation, rule
from stridewise.onnx.rules.integer_products import matmul_integer
from stridewise.onnx.rules.pooling import average_pool, global_average_pool
from stridewise.onnx.rules.quantization import dynamic_quantize_linear
from stridewise.onnx.rules.recurrent import ActivationName, Direction, lstm
from stridewise.onnx.rules.windows import AutoPad, Sizes
from stridewise.ops.quantization import codes_of
from stridewise.tensors.tensor import Tensor

_rule = partial(rule, domain="com.microsoft")
_Zero = Tensor | None  # a zero point, which is 0 if it is left out


def _numbers(codes: Tensor, scale: Tensor, zero: _Zero) -> Tensor:
    return sw.dequantize(codes, widened(scale), 0 if zero is None else zero)


def _codes(x: Tensor, scale: Tensor, zero: _Zero, like: Tensor) -> Tensor:
    return sw.quantize(x, scale, 0 if zero is None else zero, dtype=like.dtype)


def _binary(operation: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def on_codes(
        a: Tensor,
        a_scale: Tensor,
        a_zero: _Zero,
        b: Tensor,
        b_scale: Tensor,
        b_zero: _Zero,
        y_scale: Tensor,
        y_zero: _Zero = None,
    ) -> Tensor:
        result = operation(_numbers(a, a_scale, a_zero), _numbers(b, b_scale, b_zero))
        return _codes(result, y_scale, y_zero, a)

    return on_codes


_rule("QLinearMul", untrained=(1, 4, 6))(_binary(sw.multiply))


@_rule("QLinearAdd", untrained=(1, 4, 6))
def qlinear_add(
    a: Tensor,
    a_scale: Tensor,
    a_zero: _Zero,
    b: Tensor,
    b_scale: Tensor,
    b_zero: _Zero,
    y_scale: Tensor,
    y_zero: _Zero = None,
) -> Tensor:
    step = widened(y_scale)  # dividing the scales spares a division of each element
    steps = _numbers(a, a_scale / step, a_zero) + _numbers(b, b_scale / step, b_zero)
    return codes_of(steps, None if y_zero is None else y_zero.reshape(()), a.dtype)


@_rule("QLinearWhere", untrained=(2, 5, 7))
def qlinear_where(condition: Tensor, *operands: Tensor) -> Tensor:
    return _binary(partial(sw.where, condition))(*operands)


@_rule("QLinearSigmoid", untrained=(1, 3))
def qlinear_sigmoid(
    x: Tensor, x_scale: Tensor, x_zero: _Zero, y_scale: Tensor, y_zero: _Zero = None
) -> Tensor:
    return _codes(F.sigmoid(_numbers(x, x_scale, x_zero)), y_scale, y_zero, x)


@_rule("QLinearLeakyRelu", untrained=(1, 3))
def qlinear_leaky_relu(
    x: Tensor,
    x_scale: Tensor,
    x_zero: _Zero,
    y_scale: Tensor,
    y_zero: _Zero = None,
    *,
    alpha: float = 0.01,
) -> Tensor:
    return _codes(F.leaky_relu(_numbers(x, x_scale, x_zero), alpha), y_scale, y_zero, x)


_SOFTMAX_OF_ONE_AXIS = 13  # the opset; before it, all axes from `axis` on count as one


@_rule("QLinearSoftmax", untrained=(1, 3))
def qlinear_softmax(
    x: Tensor,
    x_scale: Tensor,
    x_zero: _Zero,
    y_scale: Tensor,
    y_zero: _Zero = None,
    *,
    axis: int = -1,
    opset: int,
) -> Tensor:
    scores = _numbers(x, x_scale, x_zero)
    if opset < _SOFTMAX_OF_ONE_AXIS:
        scores, axis = sw.flatten(scores, axis), -1
    return _codes(F.softmax(scores, axis).reshape(x.shape), y_scale, y_zero, x)


@_rule("QLinearGlobalAveragePool", untrained=(1, 3))
def qlinear_global_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: _Zero,
    y_scale: Tensor,
    y_zero: _Zero = None,
    *,
    channels_last: int = 0,
) -> Tensor:
    means = _pooled(global_average_pool, _numbers(x, x_scale, x_zero), channels_last)
    return _codes(means, y_scale, y_zero, x)


@_rule("QLinearAveragePool", untrained=(1, 3))
def qlinear_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: _Zero,
    y_scale: Tensor,
    y_zero: _Zero = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    kernel_shape: Sequence[int],
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    pool = partial(
        average_pool,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _codes(_pooled(pool, _numbers(x, x_scale, x_zero), channels_last), y_scale, y_zero, x)


def _pooled(pool: Callable[[Tensor], Tensor], x: Tensor, channels_last: int) -> Tensor:
    return sw.moveaxis(pool(sw.moveaxis(x, -1, 1)), 1, -1) if channels_last else pool(x)


@_rule("QLinearConcat", untrained=(0,))
def qlinear_concat(y_scale: Tensor, y_zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    parts = zip(triples[::3], triples[1::3], triples[2::3], strict=True)
    return sw.concat([_codes(_numbers(*x), y_scale, y_zero, y_zero) for x in parts], axis=axis)


@_rule("QGemm", untrained=(1, 4, 7))
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: _Zero,
    b: Tensor,
    b_scale: Tensor,
    b_zero: _Zero = None,
    bias: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: _Zero = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    sums = matmul_integer(a.T if transA else a, b.T if transB else b, a_zero, b_zero)
    sums, factor = sums if bias is None else sums + bias, alpha * a_scale * b_scale
    if y_scale is None:
        return sums * factor
    return codes_of(sums * (factor / y_scale), y_zero, (a if y_zero is None else y_zero).dtype)


@_rule("MatMulIntegerToFloat", untrained=(2, 3))
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: _Zero = None,
    b_zero: _Zero = None,
    bias: Tensor | None = None,
) -> Tensor:
    result = matmul_integer(a, b, a_zero, b_zero) * (widened(a_scale) * b_scale)
    return (result if bias is None else result + bias).to(dtype=b_scale.dtype)


@_rule("DynamicQuantizeMatMul", untrained=(2,))
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: _Zero = None, bias: Tensor | None = None
) -> Tensor:
    codes, a_scale, a_zero = dynamic_quantize_linear(a)
    return matmul_integer_to_float(codes, b, a_scale, b_scale, a_zero, b_zero, bias)


def _gate_weights(codes: Tensor, scale: Tensor | None, zero: _Zero) -> Tensor:
    """Return (directions, inputs, gates), with a scale for each direction or each of its gates."""
    if scale is None:
        return codes
    by_gate = len(codes), 1, -1
    steps = codes.to(dtype=sw.float32) - (0 if zero is None else zero.reshape(by_gate))
    return steps * widened(scale).reshape(by_gate)


@_rule(
    "DynamicQuantizeLSTM",
    nature=Nature.EAGER,
    untrained=(8, 10),
    preparation=Preparation(_gate_weights, (2, 10, 11)),
)
def dynamic_quantize_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    sequence_lens: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero: _Zero,
    r_scale: Tensor | None,
    r_zero: _Zero,
    *,
    activations: list[ActivationName] | None = None,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
) -> tuple[Tensor, ...]:
    # How inputs and states are quantised is unspecified, so they stay floats.
    return lstm(
        x,
        _gate_weights(w, w_scale, w_zero).mT,
        _gate_weights(r, r_scale, r_zero).mT,
        b,
        sequence_lens,
        initial_h,
        initial_c,
        p,
        activations=activations,
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        clip=clip,
        direction=direction,
        hidden_size=hidden_size,
        input_forget=input_forget,
    )


def _unpacked(packed: Tensor, bits: int) -> Tensor:
    """Return the codes in each row of bytes, where the low bits come first."""
    shifts = sw.arange(0, 8, bits, dtype=sw.uint8, device=packed.device)
    return sw.flatten((packed[..., None] >> shifts) & (2**bits - 1), 1)


def _block_weights(
    b: Tensor,
    scales: Tensor | None = None,
    zeros: _Zero = None,
    *,
    K: int,
    N: int,
    bits: int = 4,
    block_size: int,
) -> Tensor:
    """Return the matrix (N, K) that packed blocks stand for."""
    if scales is None:
        return b
    blocks = ceil_div(K, block_size)
    if (b.size * 8, scales.size) != (N * blocks * block_size * bits, N * blocks):
        raise ShapeError(
            f"a matrix ({N}, {K}) in blocks of {block_size} codes of {bits} bits does not have "
            f"codes {b.shape} and scales {scales.shape}."
        )
    if zeros is not None and zeros.dtype == sw.uint8:
        zeros = _unpacked(zeros.reshape(N, -1), bits)[:, :blocks]
    codes = _unpacked(b.reshape(N, -1), bits).reshape(N, blocks, block_size).to(dtype=sw.float32)
    steps = codes - (2 ** (bits - 1) if zeros is None else zeros.reshape(N, blocks, 1))
    return sw.flatten(steps * scales.reshape(N, blocks, 1), 1)[:, :K].to(dtype=scales.dtype)


@_rule("MatMulNBits", untrained=(2, 3), preparation=Preparation(_block_weights, (1, 2, 3)))
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor | None = None,
    zeros: _Zero = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    accuracy_level: int = 0,  # the least precision allowed, and we use that of `a`
    bits: Literal[2, 4, 8] = 4,
    block_size: int,
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    if groups is not None:
        raise sw.UnsupportedError("its deprecated input g_idx is not honoured.")
    weight = _block_weights(b, scales, zeros, K=K, N=N, bits=bits, block_size=block_size)
    return F.linear(a, weight, bias)
