"""Stride arithmetic. Strides here count elements, and may be negative or zero."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from stridewise.core.errors import ShapeError
from stridewise.core.shapes import Shape

Strides: TypeAlias = tuple[int, ...]


class Span(NamedTuple):
    """The memory that a view reaches, from `low` up to `high`, relative to its first element."""

    low: int
    high: int
    low_byte: int
    high_byte: int

    @property
    def size(self) -> int:
        """The number of elements in the span, gaps included."""
        return self.high - self.low

    @property
    def nbytes(self) -> int:
        """The number of bytes in the span, gaps included."""
        return self.high_byte - self.low_byte


def span(shape: Shape, strides: Strides, item_bits: int) -> Span:
    """Return the span of a view. Items narrower than a byte are packed, and only run forwards."""
    if 0 in shape:
        return Span(0, 0, 0, 0)
    low, high = 0, 1
    for axis, stride in enumerate(strides):
        if stride < 0:
            low += (shape[axis] - 1) * stride
        else:
            high += (shape[axis] - 1) * stride
    if low and item_bits < 8:
        raise ShapeError(f"{item_bits}-bit items cannot have the negative strides {strides}.")
    return Span(low, high, low * item_bits // 8, ceil_div(high * item_bits, 8))


def ceil_div(amount: int, unit: int) -> int:
    """Return how many units it takes to hold `amount`."""
    return -(-amount // unit)


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Strides:
    """Return the strides that leave no gaps, with axes in `order` or else row-major."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= shape[axis] or 1
    return tuple(strides)


def is_dense(shape: Shape, strides: Strides, order: Sequence[int] | None = None) -> bool:
    """Whether the elements lie exactly where `dense_strides` would put them."""
    expected = dense_strides(shape, order)
    return 0 in shape or all(
        size == 1 or stride == dense
        for size, stride, dense in zip(shape, strides, expected, strict=True)
    )


def broadcast_strides(shape: Shape, strides: Strides, wanted: Shape) -> Strides:
    """Return the strides that repeat a view to fill the shape `wanted`."""
    if shape == wanted:
        return strides
    added = len(wanted) - len(shape)
    if added < 0 or any(size not in (1, wanted[axis]) for axis, size in enumerate(shape, added)):
        raise ShapeError(f"shape {shape} does not broadcast to {wanted}.")
    kept = zip(shape, strides, wanted[added:], strict=True)
    return (0,) * added + tuple(stride if size == goal else 0 for size, stride, goal in kept)


def merge_axes(shape: Shape, *operands: Strides) -> tuple[Shape, list[Strides]]:
    """Drop axes of size 1, and join neighbours that every operand walks with a single stride."""
    sizes: list[int] = []
    axes: list[int] = []  # the innermost of each run
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        joins = bool(axes)
        for strides in operands:
            joins = joins and strides[axes[-1]] == size * strides[axis]
        if joins:
            sizes[-1] *= size
            axes[-1] = axis
        else:
            sizes.append(size)
            axes.append(axis)
    return tuple(sizes), [tuple([strides[axis] for axis in axes]) for strides in operands]


def reshape_strides(shape: Shape, strides: Strides, wanted: Shape) -> Strides | None:
    """Return the strides that show the same elements as `wanted`, or None if only a copy can."""
    if prod(shape) <= 1:
        return dense_strides(wanted)
    runs, (run_strides,) = merge_axes(shape, strides)
    unused = list(zip(runs, run_strides, strict=True))
    result: list[int] = []
    remaining, stride = unused.pop()
    for size in reversed(wanted):
        if remaining == 1 and size != 1:
            remaining, stride = unused.pop()
        if remaining % size:
            return None
        result.append(stride)
        remaining, stride = remaining // size, stride * size
    return tuple(reversed(result))


def overlaps_itself(shape: Shape, strides: Strides) -> bool:
    """Whether two different indices of a view name the same element."""
    if 0 in shape:
        return False
    axes = sorted((abs(step), size) for size, step in zip(shape, strides, strict=True) if size > 1)
    reach, nested = 1, True
    for stride, size in axes:
        nested &= stride >= reach
        reach += (size - 1) * stride
    if nested:
        return False
    if prod(shape) > reach:
        return True
    # Axes that interleave without nesting are rare enough to settle by counting.
    offsets = sum(np.ix_(*(np.arange(size) * stride for stride, size in axes)))
    return np.unique(offsets).size < prod(shape)
