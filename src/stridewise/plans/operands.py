"""`Operand`: a strided view of memory that a plan knows only by number."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import compress
from math import prod
from typing import NamedTuple

from stridewise.core.dtypes import DType, int64
from stridewise.core.shapes import Shape
from stridewise.core.strides import Strides, broadcast_strides, dense_strides, span

POSITIONS = -1  # the slot of no memory, in which each element's value is its own offset


class Operand(NamedTuple):
    """A strided view of the memory in one of a plan's slots. `offset` is in bytes."""

    slot: int
    dtype: DType
    shape: Shape
    strides: Strides
    offset: int = 0

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    @property
    def footprint(self) -> int:
        """The bytes of memory that its elements take, counting a repeated one once."""
        count = prod(compress(self.shape, self.strides))
        return 0 if self.slot == POSITIONS else count * self.dtype.itemsize

    @property
    def order(self) -> list[int]:
        """The axes, from the longest stride to the shortest."""
        lengths = [*map(abs, self.strides)]
        return sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)

    def may_overlap(self, other: Operand) -> bool:
        """Whether the two lie in one slot, and neither ends before the other starts."""
        ours, theirs = (span(x.shape, x.strides, 8 * x.dtype.itemsize) for x in (self, other))
        distance = other.offset - self.offset
        return (
            self.slot == other.slot
            and distance + theirs.low_byte < ours.high_byte
            and ours.low_byte < distance + theirs.high_byte
        )

    def view(self, shape: Iterable[int], strides: Iterable[int]) -> Operand:
        """Return another view from the same origin."""
        return Operand(self.slot, self.dtype, tuple(shape), tuple(strides), self.offset)

    def permuted(self, *axes: int) -> Operand:
        """Return the view whose axis i is `axes[i]`."""
        return self.view(map(self.shape.__getitem__, axes), map(self.strides.__getitem__, axes))

    def arranged(self, pattern: str) -> Operand:
        """Return the view that a pattern such as "n c y x -> n y x c" names.

        An axis that is left out gives its first position, and a new one has size 1.
        """
        before, after = map(str.split, pattern.split("->"))
        axes = dict(zip(before, zip(self.shape, self.strides, strict=True), strict=True))
        return self.view(*zip(*(axes.get(name, (1, 0)) for name in after), strict=True))

    def without(self, axes: Collection[int]) -> Operand:
        """Return the first position of some axes, without them."""
        return self.permuted(*(axis for axis in range(len(self.shape)) if axis not in axes))

    def broadcast(self, shape: Shape) -> Operand:
        """Return the view repeated to fill `shape`."""
        if shape == self.shape:
            return self
        return self.view(shape, broadcast_strides(self.shape, self.strides, shape))

    def sliced(self, axis: int, start: int, stop: int, step: int = 1) -> Operand:
        """Return the positions `range(start, stop, step)` of one axis."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(range(start, stop, step)), strides[axis] * step
        offset = self.offset + start * self.strides[axis] * self.dtype.itemsize
        return Operand(self.slot, self.dtype, tuple(shape), tuple(strides), offset)

    def picked(self, axis: int, positions: range) -> Operand:
        """Return some positions of one axis."""
        return self.sliced(axis, positions.start, positions.stop, positions.step)

    def at(self, index: int) -> Operand:
        """Return one position of the first axis, without that axis."""
        return self.sliced(0, index, index + 1).view(self.shape[1:], self.strides[1:])

    def split(self, axis: int, outer: int, inner: int) -> Operand:
        """Return the view with one axis divided in two."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis : axis + 1] = outer, inner
        strides.insert(axis, strides[axis] * inner)
        return self.view(shape, strides)


def positions(shape: Shape) -> Operand:
    """Return an operand that takes no memory and holds each element's row-major position."""
    return Operand(POSITIONS, int64, shape, dense_strides(shape))
