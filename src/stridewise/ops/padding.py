"""Padding, with NumPy's arguments."""

from typing import Any, Literal, get_args

import numpy as np

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.ops.creation import empty
from stridewise.ops.indexing import take
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.tensor import Tensor

Mode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


def pad(
    x: TensorLike, /, pad_width: Any, mode: Mode = "constant", *, constant_values: Any = 0
) -> Tensor:
    """Add elements at both ends of each axis, keeping the layout.

    `pad_width` and `constant_values` are one number, a pair (before, after), or a pair to an axis.
    `mode` is "constant", "edge", "reflect", "symmetric" or "wrap", as in NumPy.
    """
    x = as_tensor(x)
    if mode not in get_args(Mode):
        raise ArgumentError(f"pad: mode must be one of {get_args(Mode)}, not {mode!r}.")
    widths = _pairs(pad_width, x, "pad_width")
    if not all(isinstance(n, (int, np.integer)) and n >= 0 for pair in widths for n in pair):
        raise ArgumentError(f"pad: widths must be integers and not negative, not {pad_width!r}.")
    if mode == "constant":
        return _surrounded(x, widths, _pairs(constant_values, x, "constant_values"))
    padded = x
    for axis, (size, width) in enumerate(zip(x.shape, widths, strict=True)):
        if any(width) and size == 0:
            raise ShapeError(f"pad: axis {axis} of shape {x.shape} has nothing to repeat.")
        if any(width):
            padded = take(padded, np.pad(np.arange(size), width, mode), axis)
    return x.copy() if padded is x else padded


def _pairs(given: Any, x: Tensor, name: str) -> Any:
    try:
        return np.broadcast_to(np.array(given, object), (x.ndim, 2)).tolist()
    except ValueError:
        raise ShapeError(
            f"pad: {name}={given!r} gives no pair to each axis of {x.shape}."
        ) from None


def _surrounded(x: Tensor, widths: Any, values: Any) -> Tensor:
    shape = [size + sum(width) for size, width in zip(x.shape, widths, strict=True)]
    padded = empty(shape, dtype=x.dtype, device=x.device, layout=x.layout)
    middle = [slice(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)]
    padded[tuple(middle)] = x
    for axis, (inside, (before, after)) in enumerate(zip(middle, values, strict=True)):
        leading = (slice(None),) * axis
        padded[*leading, : inside.start], padded[*leading, inside.stop :] = before, after
    return padded
