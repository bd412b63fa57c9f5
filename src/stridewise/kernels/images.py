"""Channels-last staging for kernels on images, whose vectors run along the channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from stridewise.core.dtypes import DType
from stridewise.core.windows import Padding
from stridewise.plans.maps import plan_copy, plan_zero
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan

_LEAST_CHANNELS_FOR_BORDERS = 8  # narrower side borders fill no vector,
_LEAST_WIDTH_FOR_BORDERS = 64  # so in rows with fewer pixels one sweep over all is quicker


class Padded(NamedTuple):
    """Padded images (N, H, W, C). If `real` names rows and columns, only those are in memory."""

    pixels: Operand
    real: tuple[range, ...] = ()

    @property
    def bounds(self) -> list[int]:
        """The top, bottom, left and right of what is in memory."""
        real = self.real or map(range, self.pixels.shape[1:3])
        extents = zip(real, self.pixels.shape[1:3], strict=True)
        return [end for inside, size in extents for end in (inside.start, min(inside.stop, size))]

    def from_corner(self, top: int, left: int) -> Padded:
        """Return the part below and to the right of a pixel."""
        _, height, width, _ = self.pixels.shape
        real = [
            range(r.start - cut, r.stop - cut)
            for r, cut in zip(self.real, (top, left), strict=False)
        ]
        return Padded(self.pixels.sliced(1, top, height).sliced(2, left, width), tuple(real))


def channels_last(x: Operand) -> Operand:
    """Return (N, C, H, W) as (N, H, W, C), on the same memory."""
    return x.arranged("n c y x -> n y x c")


def channels_are_adjacent(x: Operand) -> bool:
    """Whether (N, C, H, W) needs no copy to be read in vectors of channels."""
    return x.shape[1] == 1 or x.strides[1] == 1


def read_channels_last(
    plan: Plan, x: Operand, dtype: DType, padding: tuple[Padding, Padding] = ((0, 0), (0, 0))
) -> Operand:
    """Return (N, H, W, C) with adjacent channels and a border of zeros: `x`, or else a copy."""
    (top, bottom), (left, right) = padding
    pixels = channels_last(x)
    if x.dtype == dtype and channels_are_adjacent(x) and not (top or bottom or left or right):
        return pixels
    batch, height, width, channels = pixels.shape
    padded = plan.temporary(dtype, (batch, top + height + bottom, left + width + right, channels))
    for border in borders_of(padded, padding):
        plan_zero(plan, border)
    plan_copy(plan, padded.sliced(1, top, top + height).sliced(2, left, left + width), pixels)
    return padded


def borders_of(padded: Operand, padding: Sequence[Padding]) -> list[Operand]:
    """Return views of (N, H, W, C) that cover its padding, and perhaps more."""
    (rows, columns), (_, height, width, channels) = map(max, padding), padded.shape
    is_small = channels < _LEAST_CHANNELS_FOR_BORDERS and width < _LEAST_WIDTH_FOR_BORDERS
    if is_small or 2 * rows > height or 2 * columns > width:
        return [padded] if rows or columns else []
    middle = padded.sliced(1, rows, height - rows)
    return [_both_ends(padded, 1, rows), _both_ends(middle, 2, columns)]


def _both_ends(x: Operand, axis: int, count: int) -> Operand:
    """Return the first and the last `count` along an axis, told apart by a new first axis."""
    first, distance = x.sliced(axis, 0, count), (x.shape[axis] - count) * x.strides[axis]
    return first.view((2, *first.shape), (distance, *first.strides))


@contextmanager
def write_channels_last(plan: Plan, out: Operand, dtype: DType | None = None) -> Iterator[Operand]:
    """Yield (N, H, W, C) memory with adjacent channels, whose contents end up in `out`."""
    pixels = channels_last(out)
    dtype = out.dtype if dtype is None else dtype
    if channels_are_adjacent(out) and dtype == out.dtype:
        yield pixels
    else:
        staged = plan.temporary(dtype, pixels.shape)
        yield staged
        plan_copy(plan, pixels, staged)
