"""Where the elements of a raw file lie, given its layout and the pitches of rows and channels."""

from typing import NamedTuple

from stridewise.core.blocked import parse_blocked
from stridewise.core.errors import LayoutError
from stridewise.core.layout import Layout
from stridewise.core.shapes import Shape
from stridewise.core.strides import ceil_div


class RawGrid(NamedTuple):
    """Elements in rows and channels, each followed by any padding. Axes are in memory order."""

    shape: Shape
    strides: tuple[int, ...]  # in bytes
    nbytes: int  # with all padding
    reach: int  # the bytes up to the end of the last element
    row_bytes: int  # before the padding of a row
    channel_bytes: int | None  # and of a channel, or of a block of them; None if none lies apart

    def fits(self, nbytes: int) -> bool:
        """Whether so many bytes are the grid, with or without the padding at its end."""
        return nbytes in (self.nbytes, self.reach)


def raw_grid(
    shape: Shape,
    itemsize: int,
    layout: Layout | str,
    row_pitch: int | None,
    channel_pitch: int | None,
) -> RawGrid:
    """Lay out a logical shape. A row is what lies inside H in memory, or else the last axis."""
    if blocked := parse_blocked(layout):
        batch, channels, height, width = shape
        sizes = (batch, ceil_div(channels, blocked.lanes), height, width)
        physical = (*(sizes[axis] for axis in blocked.order), blocked.lanes)
        row, channel = blocked.order.index(2) + 1, blocked.order.index(1) + 1
    else:
        physical = tuple(shape[axis] for axis in Layout(layout).order)
        row = str(layout)[:-1].find("H") + 1 or max(len(shape) - 1, 0)
        channel = str(layout)[:-1].find("C") + 1
    if channel_pitch is not None and not channel:
        raise LayoutError(f"channel_pitch needs a layout such as NCHW, not {layout} {shape}.")

    # spans[i] is the bytes in the axes from i inwards, which is the stride of the axis before.
    spans, span, channel_bytes = [], itemsize, None
    for start in range(len(physical), -1, -1):
        span *= physical[start] if start < len(physical) else 1
        if start == row:
            row_bytes, span = span, row_pitch or span
        if channel and start == channel:
            channel_bytes, span = span, channel_pitch or span
        spans.append(span)
    nbytes, *strides = reversed(spans)
    last = sum((size - 1) * stride for size, stride in zip(physical, strides, strict=True))
    reach = 0 if 0 in physical else last + itemsize
    return RawGrid(physical, tuple(strides), nbytes, reach, row_bytes, channel_bytes)
