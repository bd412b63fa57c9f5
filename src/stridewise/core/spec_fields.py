"""Checking what users give for the fields of a `Spec`."""

from math import isfinite, prod
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from stridewise.core.blocked import parse_blocked
from stridewise.core.dtypes import DTypeLike
from stridewise.core.errors import ArgumentError, DTypeError, LayoutError, ShapeError
from stridewise.core.layout import Layout, LayoutLike, as_layout
from stridewise.core.shapes import MAX_RANK, Shape, ShapeLike, as_axis, as_integers

UNKNOWN = -1

PerChannel: TypeAlias = float | tuple[float, ...]  # one number for all, or one for each channel


def as_open_shape(sizes: ShapeLike, itemsize: int) -> Shape:
    """Return a shape that a tensor could have, once any unknown sizes are known."""
    shape = as_integers(sizes, "a shape")
    if len(shape) > MAX_RANK:
        raise ShapeError(f"a tensor may have {MAX_RANK} axes, not {len(shape)}.")
    if any(size < UNKNOWN for size in shape):
        raise ShapeError(f"shape {shape} has a negative size; only -1 means unknown.")
    if prod(max(size, 1) for size in shape) * itemsize >= 1 << 63:
        raise ShapeError(f"shape {shape} is too large for 64-bit offsets.")
    return shape


def as_any_layout(layout: LayoutLike | None, shape: Shape) -> Layout | str:
    """Return a layout for `shape`, or the name of a blocked one in its usual letter case."""
    if not parse_blocked(layout):
        return as_layout(layout, shape)
    if len(shape) != 4:
        raise LayoutError(f"layout {layout} needs the 4 axes (N, C, H, W), not shape {shape}.")
    name = str(layout).upper()
    return f"{name[:-1]}c" if name.endswith("C") else name


def as_byte_order(given: str | None, dtype: DTypeLike) -> str:
    """Return the byte order that was given, or that a dtype such as ">f4" implies."""
    if given not in (None, "little", "big"):
        raise ArgumentError(f'byte_order must be "little" or "big", not {given!r}.')
    # Only NumPy's own dtypes can be big-endian, and only their names start so.
    big = str(dtype).startswith(">") and not np.dtype(dtype).isnative
    if big and given == "little":
        raise ArgumentError(f'dtype {dtype} is big-endian, but byte_order is "little".')
    return given or ("big" if big else "little")


def as_per_channel(value: Any, what: str) -> PerChannel:
    """Return one finite number, or a tuple of them from a list, an array or a tensor."""
    listed = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(listed, (list, tuple)):
        return as_finite(listed, what)
    numbers = tuple(as_finite(number, f"each {what}") for number in listed)
    return numbers[0] if len(numbers) == 1 else numbers


def as_zero_point(value: Any) -> PerChannel:
    """Return it with whole numbers as integers, as they are written."""
    found = as_per_channel(value, "zero_point")
    if isinstance(found, tuple):
        return tuple(int(zero) if zero.is_integer() else zero for zero in found)
    return int(found) if found.is_integer() else found


def as_scale_axis(
    axis: int | None, shape: Shape, layout: Layout | str, **fields: PerChannel | None
) -> int | None:
    """Return the axis that has a scale or a zero point for each index, if there are several."""
    counts = {name: len(value) for name, value in fields.items() if isinstance(value, tuple)}
    if not counts:
        return None
    if axis is None:
        letters = "NCHW" if isinstance(layout, str) else layout.axes
        axis = next((at for at, letter in enumerate(letters) if letter in "OC"), None)
    if axis is None and len(shape) != 1:
        raise ArgumentError(f"shape {shape} has no axis called C or O, so give scale_axis.")
    axis = as_axis(axis or 0, len(shape))
    for name, count in counts.items():
        if count != shape[axis]:
            raise ShapeError(
                f"{name} has {count} values, but axis {axis} of shape {shape} has {shape[axis]}. "
                "If they are for another axis, give scale_axis."
            )
    return axis


def as_finite(value: Any, what: str) -> float:
    """Return one finite number, which may come as an array or a tensor with no axes."""
    number = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(number, Real):
        raise DTypeError(f"{what} must be one number, not {value!r}.")
    if not isfinite(number):
        raise ArgumentError(f"{what} must be finite, not {value}.")
    return float(number)
