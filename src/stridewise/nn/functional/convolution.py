"""Convolutions."""

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import Shape, as_integer, as_integers
from stridewise.core.windows import Padding, Window
from stridewise.nn.functional.arguments import Pair, apply_to_images, as_pair, per_axis, present
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.conversion import relabel
from stridewise.tensors.dispatch import apply
from stridewise.tensors.modes import settings
from stridewise.tensors.primitives.convolution import Conv2d, ConvTranspose2d
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
def conv2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate images with filters. The result has the input's layout.

    Args:
        input: Images of shape (N, C, H, W) or (C, H, W), in any layout.
        weight: Filters of shape (out, C / groups, height, width).
        bias: A vector of shape (out,).
        stride: The step between windows. This and the next two are a number or (height, width).
        padding: How many zeros to add on both sides, or "valid" or "same".
        dilation: The step between a window's elements.
        groups: How many separate convolutions the channels are divided among.

    Example:
        >>> F.conv2d(sw.ones((1, 3, 3)), sw.ones((1, 1, 3, 3)), padding="same").tolist()
        [[[4.0, 6.0, 4.0], [6.0, 9.0, 6.0], [4.0, 6.0, 4.0]]]
    """
    x, weight, *biases = present(input, weight, bias)
    _check_weight(weight, groups, "conv2d")
    sizes = weight.shape[2:]
    strides, dilations = as_pair(stride, "stride"), as_pair(dilation, "dilation")
    paddings = paddings_for(padding, sizes, strides, dilations)
    rows, columns = map(Window, sizes, strides, paddings, dilations)
    convolution = Conv2d(rows, columns, int(groups), settings.winograd)
    return apply_to_images(convolution, x, weight, *biases)


def paddings_for(
    padding: Pair | str, sizes: Shape, strides: tuple[int, ...], dilations: tuple[int, ...]
) -> list[Padding]:
    """Return what each axis gains before and after, for windows of some sizes."""
    if not isinstance(padding, str):
        return [(amount, amount) for amount in per_axis(padding, "padding", len(sizes), least=0)]
    if padding == "valid":
        return [(0, 0)] * len(sizes)
    if padding != "same" or max(strides) > 1:
        raise ArgumentError(
            f'padding must be numbers, "valid", or "same" with stride 1, '
            f"not {padding!r} with stride {strides}."
        )
    totals = [(size - 1) * dilation for size, dilation in zip(sizes, dilations, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


@replayed
def conv1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate (N, C, L) or (C, L) with a weight of shape (out, in / groups, length)."""
    x, weight, *_ = present(input, weight, bias)
    if x.ndim not in (2, 3) or weight.ndim != 3:
        raise ShapeError(
            f"conv1d: input must be (N, C, L) or (C, L), and weight (out, in, length), "
            f"not {x.shape} and {weight.shape}."
        )
    stride, dilation = (1, *as_integers(stride, "stride")), (1, *as_integers(dilation, "dilation"))
    padding = padding if isinstance(padding, str) else (0, *as_integers(padding, "padding"))
    rows = conv2d(x[..., None, :], weight[:, :, None], bias, stride, padding, dilation, groups)
    return relabel(rows[..., 0, :], x.layout)


@replayed
def conv_transpose2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: Pair = 1,
) -> Tensor:
    """Spread each pixel over a window: the gradient of `conv2d` by its input.

    `weight` is (in, out / groups, height, width). `padding` is cut from both ends of the result,
    and `output_padding` is added to the far end.
    """
    x, weight, *biases = present(input, weight, bias)
    _check_weight(weight, groups, "conv_transpose2d")
    if x.ndim == 3:
        return conv_transpose2d(
            x[None], weight, bias, stride, padding, output_padding, groups, dilation
        )[0]
    if x.ndim != 4:
        raise ShapeError(
            f"conv_transpose2d: input must be (N, C, H, W) or (C, H, W), not {x.shape}."
        )
    paddings = [(amount, amount) for amount in as_pair(padding, "padding", least=0)]
    strides, dilations = as_pair(stride, "stride"), as_pair(dilation, "dilation")
    rows, columns = map(Window, weight.shape[2:], strides, paddings, dilations)
    extras = as_pair(output_padding, "output_padding", least=0)
    sizes = map(transposed_length, (rows, columns), x.shape[2:], extras)
    image = x._form.fresh((len(x), weight.shape[1] * groups, *sizes))
    primitive = ConvTranspose2d(rows, columns, int(groups), settings.winograd, image)
    if bias is None:
        return apply(primitive, x, weight)
    if (bias := biases[0]).shape != image.shape[1:2]:
        raise ShapeError(
            f"conv_transpose2d: bias must have shape {image.shape[1:2]}, not {bias.shape}."
        )
    dtype = floating(promote(x.dtype, weight.dtype, bias.dtype))
    unrounded = apply(primitive, x.to(dtype=arithmetic_dtype(dtype)), weight)
    return (unrounded + bias[:, None, None]).to(dtype=dtype)


@replayed
def conv_transpose1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: Pair = 1,
) -> Tensor:
    """Spread each element over a window: the gradient of `conv1d` by its input.

    Args:
        input: Signals of shape (N, C, L) or (C, L), in any layout.
        weight: Filters of shape (C, out / groups, length).
        bias: A vector of shape (out,).
        stride, groups, dilation: As for `conv2d`.
        padding: How much is cut from both ends of the result.
        output_padding: How much is then added to the far end.

    Example:
        >>> F.conv_transpose1d([[1.0, 2.0]], sw.ones((1, 1, 2)), stride=2).tolist()
        [[1.0, 1.0, 2.0, 2.0]]
    """
    x, weight, *_ = present(input, weight, bias)
    if x.ndim not in (2, 3) or weight.ndim != 3:
        raise ShapeError(
            f"conv_transpose1d: input must be (N, C, L) or (C, L), and weight (in, out, length), "
            f"not {x.shape} and {weight.shape}."
        )
    rows = conv_transpose2d(
        x[..., None, :],
        weight[:, :, None],
        bias,
        (1, *per_axis(stride, "stride", 1)),
        (0, *per_axis(padding, "padding", 1, least=0)),
        (0, *per_axis(output_padding, "output_padding", 1, least=0)),
        groups,
        (1, *per_axis(dilation, "dilation", 1)),
    )
    return relabel(rows[..., 0, :], x.layout)


def transposed_length(window: Window, count: int, extra: int) -> int:
    """Return the length that `count` windows are spread over, given the output padding."""
    if extra >= max(window.stride, window.dilation):
        raise ArgumentError(
            f"output_padding {extra} must be below stride {window.stride} "
            f"or dilation {window.dilation}."
        )
    length = (count - 1) * window.stride + window.extent - sum(window.padding) + extra
    if length < 1 or count < 1:
        raise ShapeError(f"an axis of {count} leaves nothing after padding {window.padding[0]}.")
    return length


def _check_weight(weight: Tensor, groups: int, operation: str) -> None:
    if weight.ndim != 4 or 0 in weight.shape[2:]:
        raise ShapeError(
            f"{operation}: weight must have 4 axes and a window, not shape {weight.shape}."
        )
    if as_integer(groups, "groups") < 1:
        raise ArgumentError(f"{operation}: groups must be at least 1, not {groups}.")
