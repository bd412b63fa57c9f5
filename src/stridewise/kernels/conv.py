"""Two-dimensional convolution: a contraction over each window, Winograd's, or depthwise."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype
from stridewise.core.shapes import Shape
from stridewise.core.windows import Padding, Window
from stridewise.kernels.contraction import plan_contraction
from stridewise.kernels.depthwise import plan_depthwise
from stridewise.kernels.images import Padded, read_channels_last, write_channels_last
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.winograd.costs import choose_side
from stridewise.kernels.winograd.forward import plan_winograd

_LEAST_MASKED_RUN = 32  # channels; shorter runs do better merged across the taps of a padded copy
_MASK_BITS = 63


def plan_conv2d(
    plan: Plan,
    out: Operand,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    rows: Window,
    columns: Window,
    groups: int,
    winograd: bool,
) -> None:
    """Plan the convolution of (N, C, H, W) with (O, C / groups, KH, KW), in any layouts."""
    weight = weight.split(0, groups, weight.shape[0] // groups)
    source = padded_for(
        plan, x, weight, arithmetic_dtype(out.dtype), (rows.padding, columns.padding)
    )
    with write_channels_last(plan, out) as result:
        grouped_bias = bias.split(0, *weight.shape[:2]) if bias else None
        plan_correlation(plan, result, source, rows, columns, weight, grouped_bias, winograd)


def is_depthwise(weight: Operand) -> bool:
    """Whether a weight (G, O / G, C / G, KH, KW) fills vectors better across its groups."""
    groups, outputs, inputs = weight.shape[:3]
    return inputs == 1 and groups > outputs


def padded_for(
    plan: Plan, x: Operand, weight: Operand, dtype: DType, padding: tuple[Padding, Padding]
) -> Padded:
    """Pad `x` for a weight (G, O / G, C / G, KH, KW): by masks where that spares a copy."""
    (top, bottom), (left, right) = padding
    *_, inputs, window_height, window_width = weight.shape
    maskable = inputs >= _LEAST_MASKED_RUN and window_height * window_width <= _MASK_BITS
    maskable |= is_depthwise(weight) and not plan.target.is_gpu
    if not (maskable and x.strides[1] == 1 and x.dtype == dtype and top + bottom + left + right):
        return Padded(read_channels_last(plan, x, dtype, padding))
    _, _, height, width = x.shape
    pixels = x.permuted(0, 2, 3, 1).sliced(1, -top, height + bottom).sliced(2, -left, width + right)
    return Padded(pixels, (range(top, top + height), range(left, left + width)))


def plan_correlation(
    plan: Plan,
    result: Operand,
    source: Padded,
    rows: Window,
    columns: Window,
    weight: Operand,
    bias: Operand | None,
    winograd: bool,
) -> None:
    """Plan `result` (N, OH, OW, O) with a weight (G, O / G, C / G, KH, KW) and its bias."""
    groups, outputs, inputs = weight.shape[:3]
    side = choose_side(plan.target, source.pixels.dtype, (rows, columns), inputs, result.shape)
    if side and winograd and groups == 1:
        plan_winograd(plan, result, source, weight.at(0), bias.at(0) if bias else None, side)
        return
    patches = patches_of(source.pixels, result, rows, columns).split(5, groups, inputs)
    result = result.split(3, groups, outputs)
    if is_depthwise(weight):
        present = map(_present_taps, (rows, columns), result.shape[1:3], source.real)
        plan_depthwise(plan, result, patches, weight, bias, list(present))
        return
    plan_contraction(
        plan,
        result.permuted(3, 0, 1, 2, 4),
        patches.permuted(5, 0, 1, 2, 3, 4, 6),
        weight.permuted(0, 3, 4, 2, 1),
        bias.view((groups, 1, 1, 1, outputs), (bias.strides[0], 0, 0, 0, bias.strides[1]))
        if bias
        else None,
        batch_rank=1,
        b_is_weight=True,
        masks=_masks(plan, result.shape[:3], rows, columns, source.real) if source.real else (),
    )


def _masks(
    plan: Plan, shape: Shape, rows: Window, columns: Window, real: Sequence[range]
) -> list[Operand]:
    """Return, for each result row and for each column, a bit for every tap that is in the image."""
    bits = 1 << np.arange(rows.size * columns.size).reshape(rows.size, columns.size)
    masks = []
    for axis, (window, inside) in enumerate(zip((rows, columns), real, strict=True)):
        present = _present_taps(window, shape[1 + axis], inside)
        masks.append(plan.table(present @ bits.sum(1 - axis)).view(shape, (0, 1 - axis, axis)))
    return masks


def _present_taps(window: Window, count: int, inside: range) -> NDArray:
    """Return for each of `count` windows which of its taps are in the image."""
    taps = np.add.outer(np.arange(count) * window.stride, np.arange(window.size) * window.dilation)
    present: NDArray = (taps >= inside.start) & (taps < inside.stop)
    return present


def patches_of(pixels: Operand, result: Operand, rows: Window, columns: Window) -> Operand:
    """Return padded `pixels` as (N, OH, OW, KH, KW, C): the window under each pixel of `result`."""
    image, row, column, channel = pixels.strides
    steps = (
        row * rows.stride,
        column * columns.stride,
        row * rows.dilation,
        column * columns.dilation,
    )
    shape = (*result.shape[:3], rows.size, columns.size, pixels.shape[3])
    return pixels.view(shape, (image, *steps, channel))
