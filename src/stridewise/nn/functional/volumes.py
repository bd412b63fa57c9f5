"""Convolution of volumes, as a sum of convolutions of their slices: one for each tap in depth.

With depth outermost in memory, the slices that a tap reaches are one batch of images.
"""

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.errors import ShapeError
from stridewise.core.layout import Layout
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import as_integer
from stridewise.core.strides import ceil_div
from stridewise.core.windows import Padding, Window
from stridewise.nn.functional.arguments import Pair, as_batch, per_axis, together
from stridewise.nn.functional.convolution import (
    conv2d,
    conv_transpose2d,
    paddings_for,
    transposed_length,
)
from stridewise.ops.creation import zeros_like
from stridewise.ops.joining import stack
from stridewise.ops.manipulation import flatten
from stridewise.ops.padding import pad
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.conversion import relabel
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

_SLICES = Layout((0, 1, 3, 4, 2))  # of (D, N, C, H, W) with its channels last


@replayed
def conv3d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate volumes with filters. The result has the input's layout.

    Args:
        input: Volumes of shape (N, C, D, H, W) or (C, D, H, W), in any layout.
        weight: Filters of shape (out, C / groups, depth, height, width).
        bias: A vector of shape (out,).
        stride, padding, dilation, groups: As for `conv2d`, with three numbers in place of two.

    Example:
        >>> F.conv3d(sw.ones((1, 2, 2, 3)), sw.ones((1, 1, 2, 2, 2))).tolist()
        [[[[8.0, 8.0]]]]
    """
    x, weight, bias = together(input, weight, bias)
    dtype = _result_dtype(x, weight, bias, "conv3d")
    strides, dilations = per_axis(stride, "stride", 3), per_axis(dilation, "dilation", 3)
    paddings = paddings_for(padding, weight.shape[2:], strides, dilations)
    window = Window(weight.shape[2], strides[0], paddings[0], dilations[0])
    volumes = _volumes(x, weight.shape[1] * as_integer(groups, "groups"), "conv3d")
    slices = _padded_slices(volumes, window.padding, dtype)
    count = window.count(x.shape[-3])
    margins = padding if isinstance(padding, str) else [before for before, _ in paddings[1:]]

    def share(tap: int, bias: Tensor | None = None) -> Tensor:
        images = flatten(slices[window.positions(tap, count)], 0, 1)
        return conv2d(images, weight[:, :, tap], bias, strides[1:], margins, dilations[1:], groups)

    total = sum(map(share, range(1, window.size)), start=share(0, bias))
    return _as_volumes(total.reshape(count, slices.shape[1], *total.shape[1:]), dtype, like=x)


@replayed
def conv_transpose3d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: Pair = 1,
) -> Tensor:
    """Spread each element over a window: the gradient of `conv3d` by its input.

    Args:
        input: Volumes of shape (N, C, D, H, W) or (C, D, H, W), in any layout.
        weight: Filters of shape (C, out / groups, depth, height, width).
        bias: A vector of shape (out,).
        stride, groups, dilation: As for `conv3d`.
        padding: How much is cut from both ends of each axis of the result.
        output_padding: How much is then added to the far end.

    Example:
        >>> F.conv_transpose3d(sw.ones((4, 3, 3, 3)), sw.ones((4, 1, 2, 2, 2)), stride=2).shape
        (1, 6, 6, 6)
    """
    x, weight, bias = together(input, weight, bias)
    dtype = _result_dtype(x, weight, bias, "conv_transpose3d")
    strides, dilations = per_axis(stride, "stride", 3), per_axis(dilation, "dilation", 3)
    cuts = per_axis(padding, "padding", 3, least=0)
    extras = per_axis(output_padding, "output_padding", 3, least=0)
    window = Window(weight.shape[2], strides[0], (cuts[0], cuts[0]), dilations[0])
    slices = _padded_slices(_volumes(x, len(weight), "conv_transpose3d"), (0, 0), dtype)
    depth = transposed_length(window, len(slices), extras[0])
    options = strides[1:], cuts[1:], extras[1:], groups, dilations[1:]
    images, rounds = flatten(slices, 0, 1), ceil_div(depth + 2 * cuts[0], window.stride)
    # The result's slices take turns among `stride` phases, and each tap adds to only one of those.
    phases: dict[int, Tensor] = {}
    for tap in range(window.size):
        start, phase = divmod(tap * window.dilation, window.stride)
        share = conv_transpose2d(images, weight[:, :, tap], None, *options)
        share = relabel(share.reshape(*slices.shape[:2], *share.shape[1:]), _SLICES)
        share = _padded(share, (start, rounds - start - len(slices)))
        phases[phase] = phases[phase] + share if phase in phases else share
    turns = [phases[p] if p in phases else zeros_like(share) for p in range(window.stride)]
    total = flatten(stack(turns, 1), 0, 1) if window.stride > 1 else turns[0]
    total = total[cuts[0] : cuts[0] + depth]
    if bias is not None and bias.shape != total.shape[2:3]:
        raise ShapeError(
            f"conv_transpose3d: bias must have shape {total.shape[2:3]}, not {bias.shape}."
        )
    return _as_volumes(total if bias is None else total + bias[:, None, None], dtype, like=x)


def _result_dtype(x: Tensor, weight: Tensor, bias: Tensor | None, operation: str) -> DType:
    if weight.ndim != 5 or 0 in weight.shape[2:]:
        raise ShapeError(
            f"{operation}: weight must have 5 axes and a window, not shape {weight.shape}."
        )
    return floating(promote(*(given.dtype for given in (x, weight, bias) if given is not None)))


def _volumes(x: Tensor, channels: int, operation: str) -> Tensor:
    volumes = as_batch(x, 3, operation)
    if volumes.shape[1] != channels:
        raise ShapeError(
            f"{operation}: input of shape {x.shape} has {volumes.shape[1]} channels, but the "
            f"weight and groups expect {channels}."
        )
    return volumes


def _padded_slices(x: Tensor, padding: Padding, dtype: DType) -> Tensor:
    """Return (D, N, C, H, W), wide enough that the sum over the taps rounds once."""
    slices, real = x.permute(2, 0, 1, 3, 4), arithmetic_dtype(dtype)
    if not any(padding):
        return slices.to(dtype=real, layout=_SLICES)
    return _padded(relabel(slices.to(dtype=real), _SLICES), padding)


def _padded(slices: Tensor, padding: Padding) -> Tensor:
    return pad(slices, [padding, *[(0, 0)] * 4]) if any(padding) else slices


def _as_volumes(slices: Tensor, dtype: DType, like: Tensor) -> Tensor:
    volumes = slices.permute(1, 2, 0, 3, 4)
    return (volumes if like.ndim == 5 else volumes[0]).to(dtype=dtype, layout=like.layout)
