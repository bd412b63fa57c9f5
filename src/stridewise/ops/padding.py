"""Padding, with NumPy's arguments."""

from functools import lru_cache
from typing import Any, Literal, TypeAlias, cast, get_args

import numpy as np

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.ops.indexing import take
from stridewise.tensors.coercion import TensorLike, as_tensor, operand_number, scalar_kind
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.padding import Pad
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

Mode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
Widths: TypeAlias = tuple[tuple[int, int], ...]

_pad = lru_cache(Pad)


@replayed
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
    widths = tuple((int(before), int(after)) for before, after in widths)
    if mode != "constant":
        return extended(x, widths, mode)
    if scalar_kind(constant_values):
        return surrounded(x, widths, constant_values)
    padded, values = x, _pairs(constant_values, x, "constant_values")
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, values, strict=True)):
        for pair, value in [((before, 0), first), ((0, after), last)]:
            padded = surrounded(padded, _only(axis, pair, x), value)
    return x.copy() if padded is x else padded


def surrounded(x: Tensor, widths: Widths, value: Any) -> Tensor:
    """Return `x` amid a constant."""
    is_plain = type(value) in (int, float)
    constant = operand_number(value, x.dtype) if is_plain else as_tensor(value, x.dtype)
    if constant.dtype != x.dtype:
        constant = constant.to(dtype=x.dtype)
    return apply(_pad(widths, "constant", is_plain and value == 0), x, constant)


def extended(x: Tensor, widths: Widths, mode: str) -> Tensor:
    """Return `x` amid repetitions of its own elements."""
    for axis, (size, pair) in enumerate(zip(x.shape, widths, strict=True)):
        if size == 0 and any(pair):
            raise ShapeError(f"pad: axis {axis} of shape {x.shape} has nothing to repeat.")
        if mode != "edge" and max(pair) > size - (mode == "reflect") and any(pair):
            x = take(x, np.pad(np.arange(size), pair, cast("Mode", mode)), axis)
            widths = (*widths[:axis], (0, 0), *widths[axis + 1 :])
    return apply(_pad(widths, mode), x)


def _only(axis: int, pair: tuple[int, int], x: Tensor) -> Widths:
    return tuple(pair if i == axis else (0, 0) for i in range(x.ndim))


def _pairs(given: Any, x: Tensor, name: str) -> Any:
    if type(given) is int:
        return [(given, given)] * x.ndim
    try:
        pairs = np.array(given, object)
        return (
            pairs if pairs.shape == (x.ndim, 2) else np.broadcast_to(pairs, (x.ndim, 2))
        ).tolist()
    except ValueError:
        raise ShapeError(
            f"pad: {name}={given!r} gives no pair to each axis of {x.shape}."
        ) from None
