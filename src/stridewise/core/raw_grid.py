"""Where the elements of a raw file lie, given its layout and the pitch of its rows."""

from math import prod
from typing import NamedTuple

from stridewise.core.blocked import parse_blocked
from stridewise.core.layout import Layout
from stridewise.core.shapes import Shape
from stridewise.core.strides import ceil_div, dense_strides


class RawGrid(NamedTuple):
    """Rows of elements, each followed by any padding. Axes are in memory order."""

    shape: Shape
    strides: tuple[int, ...]  # in bytes
    rows: int
    row_bytes: int
    pitch: int

    @property
    def nbytes(self) -> int:
        """The bytes in all rows, with their padding."""
        return self.rows * self.pitch

    @property
    def reach(self) -> int:
        """The bytes up to the end of the last element."""
        return max(self.nbytes - self.pitch + self.row_bytes, 0)

    def fits(self, nbytes: int) -> bool:
        """Whether so many bytes are the grid, with or without the padding of its last row."""
        return nbytes in (self.nbytes, self.reach)


def raw_grid(shape: Shape, itemsize: int, layout: Layout | str, pitch: int | None) -> RawGrid:
    """Lay out a logical shape. A row is what lies inside H in memory, or else the last axis."""
    if blocked := parse_blocked(layout):
        batch, channels, height, width = shape
        sizes = (batch, ceil_div(channels, blocked.lanes), height, width)
        physical = (*(sizes[axis] for axis in blocked.order), blocked.lanes)
        split = blocked.order.index(2) + 1
    else:
        physical = tuple(shape[axis] for axis in Layout(layout).order)
        split = str(layout)[:-1].find("H") + 1 or max(len(shape) - 1, 0)
    outer, inner = physical[:split], physical[split:]
    row_bytes = prod(inner) * itemsize
    strides = tuple(step * itemsize for step in dense_strides(physical))
    if pitch is not None:
        strides = (*(step * pitch for step in dense_strides(outer)), *strides[split:])
    return RawGrid(physical, strides, prod(outer), row_bytes, pitch or row_bytes)
