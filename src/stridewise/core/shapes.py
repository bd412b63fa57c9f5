"""Checking the shapes and axes that users give, and cutting a shape into slabs."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from stridewise.core.errors import AxisError, DTypeError, ShapeError

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None

MAX_RANK = 64  # NumPy's limit
_SLAB = 1 << 13  # elements; larger temporaries are slower, as each takes fresh pages


def as_integer(value: Any, what: str) -> int:
    """Return `value` as an int, or say which argument was not one."""
    try:
        return operator.index(value)
    except TypeError:
        raise DTypeError(f"{what} must be an integer, not {value!r}.") from None


def as_integers(values: Any, what: str) -> tuple[int, ...]:
    """Return one integer or several as a tuple."""
    if type(values) is int:
        return (values,)
    several = type(values) in (tuple, list) or (
        isinstance(values, Iterable) and getattr(values, "ndim", 1) != 0
    )
    try:
        return tuple(map(operator.index, values if several else (values,)))
    except TypeError:
        raise DTypeError(f"{what} must be one or more integers, not {values!r}.") from None


def as_shape(sizes: ShapeLike) -> Shape:
    """Return `sizes` as a valid shape."""
    shape = as_integers(sizes, "a shape")
    if shape and min(shape) < 0:
        raise ShapeError(f"shape {shape} has a negative size.")
    return shape


def solve_shape(sizes: ShapeLike, current: Shape) -> Shape:
    """Return a shape with as many elements as `current`, working out one size given as -1."""
    shape = as_integers(sizes, "a shape")
    count, solved = prod(current), shape
    if shape.count(-1) == 1 and (known := -prod(shape)) > 0:
        axis = shape.index(-1)
        solved = (*shape[:axis], count // known, *shape[axis + 1 :])
    if (solved and min(solved) < 0) or prod(solved) != count:
        raise ShapeError(f"cannot reshape {current}, which has {count} elements, to {shape}.")
    return solved


def as_axis(axis: int, ndim: int) -> int:
    """Return `axis` counted from the front."""
    axis = axis if type(axis) is int else as_integer(axis, "an axis")
    if not -ndim <= axis < ndim:
        raise AxisError(f"axis {axis} is out of range for a tensor with {ndim} axes.")
    return axis % ndim


def as_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """Return distinct axes counted from the front, in the order given; None means all."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple([as_axis(axis, ndim) for axis in as_integers(axes, "axes")])
    if len(set(found)) != len(found):
        raise AxisError(f"axes {axes} name an axis twice.")
    return found


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape to which all of `shapes` broadcast."""
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return tuple(shapes[0])
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError(f"shapes {' and '.join(map(str, shapes))} do not broadcast.")
    return tuple(result)


def coordinates_of(position: int, shape: Shape) -> tuple[int, ...]:
    """Return the coordinates of a row-major position."""
    return tuple(position // prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


def slabs(shape: Shape, size: int = _SLAB) -> Iterator[tuple[slice, ...]]:
    """Yield a slice for every axis, of parts that cover `shape` in row-major order."""
    if 0 in shape:
        return
    cut = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= size)
    step = size // prod(shape[cut + 1 :])
    inner = (slice(None),) * (len(shape) - cut - 1)
    for outer in np.ndindex(shape[:cut]):
        for start in range(0, shape[cut], step):
            yield (*(slice(i, i + 1) for i in outer), slice(start, start + step), *inner)
