"""Convolutions, plain, transposed and deformable, and the folding of columns into images."""

from collections.abc import Sequence
from itertools import product
from math import prod

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.errors import ShapeError, UnsupportedError
from stridewise.core.windows import Window
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import Ints, rule
from stridewise.onnx.rules.windows import POINT, AutoPad, Sizes, listed, shared, windows_over
from stridewise.tensors.conversion import relabel
from stridewise.tensors.dispatch import apply
from stridewise.tensors.modes import settings
from stridewise.tensors.primitives.convolution import Conv2d, ConvTranspose2d
from stridewise.tensors.tensor import Tensor


@rule("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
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
    return convolve(channels_last(x), weight, bias, windows, group, settings.winograd)


def channels_last(x: Tensor) -> Tensor:
    """Every operation follows its input's layout, so this spares the next ones a copy too."""
    return x.to(layout=sw.Layout((0, *range(2, x.ndim), 1)))


def filter_sizes(x: Tensor, weight: Tensor, kernel_shape: Sizes, group: int) -> Sequence[int]:
    """Return the sizes of a weight's window, if it suits the input and the attributes."""
    sizes = weight.shape[2:]
    if x.ndim != weight.ndim or tuple(kernel_shape or sizes) != sizes or group < 1:
        raise ShapeError(
            f"a weight {weight.shape} does not suit an input {x.shape}, with group={group} and "
            f"kernel_shape={kernel_shape}."
        )
    if len(sizes) > 3:
        raise UnsupportedError(f"a convolution has at most 3 axes after (N, C), not {len(sizes)}.")
    return sizes


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    windows: Sequence[Window],
    group: int,
    winograd: bool,
) -> Tensor:
    """Return a convolution whose padding may differ between the ends of an axis."""
    if len(windows) == 1:
        row = convolve(x[:, :, None], weight[:, :, None], bias, [POINT, *windows], group, winograd)
        return relabel(row[:, :, 0], x.layout)
    if len(windows) == 2:
        operands = (x, weight) if bias is None else (x, weight, bias)
        return apply(Conv2d(windows[0], windows[1], group, winograd), *operands)
    _, strides, paddings, dilations, _ = zip(*windows, strict=True)
    margins = [min(padding) for padding in paddings]
    rest = [(before - n, after - n) for (before, after), n in zip(paddings, margins, strict=True)]
    x = sw.pad(x, [(0, 0), (0, 0), *rest]) if any(map(any, rest)) else x
    return F.conv3d(x, weight, bias, strides, margins, dilations, group)


@rule("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    sizes, counts, rank = filter_sizes(x, weight, kernel_shape, group), x.shape[2:], x.ndim - 2
    windows = windows_over(counts, sizes, strides, None if auto_pad == "VALID" else pads, dilations)
    extras = listed("output_padding", output_padding or [0] * rank, rank, least=0)
    spans = [
        (n - 1) * w.stride + w.extent + e for n, w, e in zip(counts, windows, extras, strict=True)
    ]
    if output_shape or auto_pad.startswith("SAME"):
        same = [n * w.stride for n, w in zip(counts, windows, strict=True)]
        lengths = output_shape[2:] if output_shape and len(output_shape) == x.ndim else output_shape
        lengths = listed("output_shape", lengths or same, rank, least=1)
        cuts = [shared(span - n, auto_pad) for span, n in zip(spans, lengths, strict=True)]
        windows = [w._replace(padding=cut) for w, cut in zip(windows, cuts, strict=True)]
    else:
        lengths = [span - sum(w.padding) for span, w in zip(spans, windows, strict=True)]
    if min(*lengths, *counts) < 1:
        raise ShapeError(f"nothing is left of an input {x.shape} after pads={pads}.")
    x = channels_last(x)
    if bias is None:
        return _spread(x, weight, windows, group, lengths)
    unrounded = _spread(widened(x), weight, windows, group, lengths)
    return (unrounded + bias.reshape(unrounded.shape[1], *(1,) * rank)).to(dtype=x.dtype)


def _spread(
    x: Tensor, weight: Tensor, windows: Sequence[Window], group: int, lengths: Sequence[int]
) -> Tensor:
    if len(windows) == 1:
        row = _spread(x[:, :, None], weight[:, :, None], [POINT, *windows], group, [1, *lengths])
        return relabel(row[:, :, 0], x.layout)
    if len(windows) == 2:
        image = x._form.fresh((len(x), weight.shape[1] * group, *lengths))
        primitive = ConvTranspose2d(windows[0], windows[1], group, settings.winograd, image)
        return apply(primitive, x, weight)
    _, strides, paddings, dilations, _ = zip(*windows, strict=True)
    whole = F.conv_transpose3d(x, weight, None, strides, groups=group, dilation=dilations)
    axes = zip(paddings, lengths, whole.shape[2:], strict=True)
    changes = [(-cut, length + cut - span) for (cut, _), length, span in axes]
    return F.pad(whole, [amount for pair in changes[::-1] for amount in pair])


@rule("DeformConv")
def deform_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    offset_group: int = 1,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    sizes, (batch, channels, *lengths) = filter_sizes(x, weight, kernel_shape, group), x.shape
    windows = windows_over(lengths, sizes, strides, pads, dilations)
    counts = [window.count(length) for window, length in zip(windows, lengths, strict=True)]
    rank, taps, places, images = len(sizes), prod(sizes), prod(counts), batch * offset_group
    if offset.shape != (expected := (batch, offset_group * taps * rank, *counts)):
        raise ShapeError(f"offset must have shape {expected}, not {offset.shape}.")
    shifts = widened(offset).reshape(images, taps, rank, places)
    origins = _tap_positions(windows, counts, x)
    points = [sw.flatten(shifts[:, :, axis] + along, 1) for axis, along in enumerate(origins)]
    grouped = widened(x).reshape(images, channels // offset_group, *lengths)
    columns = _interpolated(grouped, points).reshape(*grouped.shape[:2], taps, places)
    if mask is not None:
        columns = columns * mask.reshape(images, 1, taps, places)
    columns = columns.reshape(batch, channels * taps, places)
    result = F.conv1d(columns, sw.flatten(weight, 1)[:, :, None], bias, groups=group)
    return result.reshape(batch, len(weight), *counts).to(dtype=x.dtype)


def _interpolated(x: Tensor, points: Sequence[Tensor]) -> Tensor:
    """Return (N, C, P) for points (N, P) in pixels, which `grid_sample`'s units would round."""
    pixels, total = sw.flatten(x, 2), sw.zeros((), dtype=x.dtype, device=x.device)
    for corner in product((0, 1), repeat=len(points)):
        index, share = sw.zeros_like(points[0], dtype=sw.int64), sw.ones_like(points[0])
        for point, side, length in zip(points, corner, x.shape[2:], strict=True):
            near = sw.floor(point) + side
            is_inside = (near >= 0) & (near < length)
            index = index * length + sw.where(is_inside, near, 0).to(dtype=sw.int64)
            share = share * sw.where(is_inside, point - near + 1 if side else near + 1 - point, 0)
        total = total + sw.take_along_axis(pixels, index[:, None], axis=2) * share[:, None]
    return total


@rule("Col2Im")
def col2im(
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    windows = windows_over(image_shape, block_shape, strides, pads, dilations)
    counts = [window.count(length) for window, length in zip(windows, image_shape, strict=True)]
    taps, places, size = prod(block_shape), prod(counts), prod(image_shape)
    if x.ndim != 3 or x.shape[1] % taps or x.shape[2] != places:
        raise ShapeError(f"its input must be (N, C * {taps}, {places}), not {x.shape}.")
    targets = sw.zeros((taps, places), dtype=sw.int64, device=x.device)
    is_padding = targets != 0
    for along, length in zip(_tap_positions(windows, counts, x), image_shape, strict=True):
        targets, is_padding = targets * length + along, is_padding | (along < 0) | (along >= length)
    # What falls on the padding is gathered in one spare row.
    targets, channels = sw.where(is_padding, size, targets).reshape(-1), x.shape[1] // taps
    rows = x.reshape(len(x) * channels, taps * places).T
    totals = sw.zeros((size + 1, rows.shape[1]), dtype=x.dtype, device=x.device)
    return sw.scatter_add(totals, targets, rows)[:size].T.reshape(len(x), channels, *image_shape)


def _tap_positions(windows: Sequence[Window], counts: Sequence[int], like: Tensor) -> list[Tensor]:
    """Return for each axis where each tap of each window lies on it, as (taps, windows)."""

    def indices(sizes: Sequence[int]) -> tuple[Tensor, ...]:
        return tuple(sw.meshgrid(*(sw.arange(n, device=like.device) for n in sizes), indexing="ij"))

    return [
        tap.reshape(-1, 1) * window.dilation + place.reshape(-1) * window.stride - window.padding[0]
        for window, tap, place in zip(
            windows, indices([x.size for x in windows]), indices(counts), strict=True
        )
    ]
