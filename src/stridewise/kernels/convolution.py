"""Convolution, on any device: padding, and then a contraction over each window, or depthwise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype
from stridewise.core.shapes import Shape
from stridewise.core.strides import dense_strides
from stridewise.core.windows import Padding, Window
from stridewise.ir.target import Target
from stridewise.kernels.images import Padded, channels_last, read_channels_last, write_channels_last
from stridewise.plans.maps import WithEpilogue, biased, copied, plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation, Plan
from stridewise.plans.products import Contraction
from stridewise.plans.windows import Convolution, Convolving

_LEAST_MASKED_RUN = 32  # channels; shorter runs do better merged across the taps of a padded copy
_NARROW_GROUP = 8  # channels; wider groups make a contraction deep enough to pay
_MASK_BITS = 63


@dataclass(frozen=True)
class Correlation(Operation):
    """`out` (N, OH, OW, O) from padded images, a weight (G, O / G, C / G, KH, KW) and its bias."""

    source: Padded
    weight: Operand
    bias: Operand | None
    how: Convolving


@dataclass(frozen=True)
class Depthwise(WithEpilogue):
    """`out` (N, OH, OW, M, G) from `patches` (N, OH, OW, KH, KW, G) and `weights` (M, KH, KW, G).

    `taps` has the range of taps that are in memory, for each row and for each column.
    """

    patches: Operand
    weights: Operand
    taps: Sequence[NDArray]
    sliding: tuple[Padded, Convolving] | None = None  # what the patches are, if plain windows


def pad(plan: Plan, op: Convolution, masks_depthwise: bool = False) -> None:
    """Rewrite it as a `Correlation`."""
    weight, real = by_group(op.weight, op.how.groups), arithmetic_dtype(op.out.dtype)
    source = padded_for(plan, op.x, weight, real, op.how.padding, masks_depthwise)
    with write_channels_last(plan, op.out) as out:
        bias = by_group(op.bias, op.how.groups) if op.bias else None
        plan.add(Correlation(out, source, weight, bias, op.how))


def by_group(x: Operand, groups: int, axis: int = 0) -> Operand:
    """Return the view with an axis of channels split into groups."""
    return x.split(axis, groups, x.shape[axis] // groups)


def is_depthwise(weight: Operand) -> bool:
    """Whether a weight (G, O / G, C / G, KH, KW) fills vectors better across its groups."""
    groups, outputs, inputs = weight.shape[:3]
    return inputs == 1 and groups > outputs


def padded_for(
    plan: Plan,
    x: Operand,
    weight: Operand,
    dtype: DType,
    padding: tuple[Padding, Padding],
    masks_depthwise: bool = False,
) -> Padded:
    """Pad `x` for a weight (G, O / G, C / G, KH, KW): by masks where that spares a copy."""
    maskable = suits_masks(weight) or (masks_depthwise and is_depthwise(weight))
    if maskable and x.strides[1] == 1 and x.dtype == dtype and any(map(any, padding)):
        return masked(x, padding)
    return Padded(read_channels_last(plan, x, dtype, padding))


def suits_masks(weight: Operand) -> bool:
    """Whether a contraction with a weight (G, O / G, C / G, KH, KW) reads well through masks."""
    *_, inputs, height, width = weight.shape
    return inputs >= _LEAST_MASKED_RUN and height * width <= _MASK_BITS


def masked(x: Operand, padding: tuple[Padding, Padding]) -> Padded:
    """Return `x` with a border that is not in memory."""
    (top, bottom), (left, right) = padding
    _, _, height, width = x.shape
    pixels = channels_last(x).sliced(1, -top, height + bottom).sliced(2, -left, width + right)
    return Padded(pixels, (range(top, top + height), range(left, left + width)))


def as_contraction(plan: Plan, op: Correlation) -> None:
    """Rewrite it with a row for each pixel, and the window's taps and channels as the depth."""
    groups, (pixels, real) = op.how.groups, op.source
    contraction = Contraction(
        out=by_group(op.out, groups, 3).arranged("n y x g o -> g n y x o"),
        a=patches_of(pixels, op.out, op.how).arranged("n y x i j g c -> g n y x i j c"),
        b=op.weight.arranged("g o c i j -> g i j c o"),
        bias=op.bias.arranged("g o -> g n y x o") if op.bias else None,
        sums=pixels.dtype,
        batch_rank=1,
        b_is_weight=True,
        masks=masks_of(plan, op.out.shape[:3], op.how, real),
    )
    plan.add(contraction)


def has_depthwise_weight(op: Correlation, target: Target) -> bool:
    """Whether each result reads one channel."""
    return is_depthwise(op.weight)


def as_depthwise(plan: Plan, op: Correlation) -> None:
    """Rewrite it with the groups last."""
    by_tap = op.weight.arranged("g m c i j -> m i j g")
    weights = plan.derived(op.source.pixels.dtype, by_tap.shape, plan_copy, by_tap)
    plan.add(depthwise_of(op, weights))


def depthwise_of(op: Correlation, weights: Operand) -> Depthwise:
    """Return it as a `Depthwise`, given its weights as that takes them."""
    (rows, columns, groups, _), (pixels, real) = op.how, op.source
    out = by_group(op.out, groups, 3).arranged("n y x g m -> n y x m g")
    inside = real or [range(size) for size in pixels.shape[1:3]]
    present = map(_present_taps, (rows, columns), out.shape[1:3], inside)
    taps = [np.stack([x.argmax(1), x.argmax(1) + x.sum(1)], axis=1) for x in present]
    epilogue = biased(op.bias.arranged("g m -> m g") if op.bias else None, out)
    patches = patches_of(pixels, op.out, op.how).arranged("n y x i j g c -> n y x i j g")
    return Depthwise(out, epilogue, patches, weights, taps, (op.source, op.how))


def has_narrow_groups(op: Correlation, target: Target) -> bool:
    """Whether a group's results would not fill a vector, but the groups fill half ones."""
    (groups, outputs, inputs, _, _), half = (
        op.weight.shape,
        target.lanes(op.source.pixels.dtype) // 2,
    )
    is_narrow = outputs <= min(half, _NARROW_GROUP) and inputs <= _NARROW_GROUP
    return is_narrow and groups % max(half, 2) == 0 and op.how.columns.dilation == 1


def across_groups(plan: Plan, op: Correlation) -> None:
    """Rewrite it as depthwise, with a group's channels as further columns of the window."""
    (rows, columns, groups, _), pixels = op.how, op.source.pixels
    _, outputs, inputs, _, _ = op.weight.shape
    staged = copied(
        plan, by_group(pixels, groups, 3).arranged("n y x g c -> n y x c g"), pixels.dtype
    )
    image, row, column, channel, _ = staged.strides
    width = columns.size * inputs
    patches = staged.view(
        (*op.out.shape[:3], rows.size, width, groups),
        (image, row * rows.stride, column * columns.stride, row * rows.dilation, channel, 1),
    )
    by_tap = op.weight.arranged("g m c i j -> m i j c g")
    weights = plan.derived(pixels.dtype, by_tap.shape, plan_copy, by_tap)
    shape = (outputs, rows.size, width, groups)
    out = by_group(op.out, groups, 3).arranged("n y x g m -> n y x m g")
    taps = [
        np.tile((0, n), (count, 1)) for n, count in zip(shape[1:3], out.shape[1:3], strict=True)
    ]
    epilogue = biased(op.bias.arranged("g m -> m g") if op.bias else None, out)
    plan.add(Depthwise(out, epilogue, patches, weights.view(shape, dense_strides(shape)), taps))


def masks_of(plan: Plan, shape: Shape, how: Convolving, real: Sequence[range]) -> list[Operand]:
    """Return, for each result row and for each column, a bit for every tap that is in the image."""
    if not real:
        return []
    rows, columns = how.rows, how.columns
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


def patches_of(pixels: Operand, result: Operand, how: Convolving) -> Operand:
    """Return padded `pixels` as (N, OH, OW, KH, KW, G, C / G): the window under each result."""
    (image, row, column, channel), (rows, columns, groups, _) = pixels.strides, how
    between_windows = row * rows.stride, column * columns.stride
    between_taps = row * rows.dilation, column * columns.dilation
    shape = (*result.shape[:3], rows.size, columns.size, pixels.shape[3])
    return by_group(
        pixels.view(shape, (image, *between_windows, *between_taps, channel)), groups, 5
    )
