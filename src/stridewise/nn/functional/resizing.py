"""Resizing. Positions and weights depend on shapes alone, so NumPy works them out."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from stridewise.core.dtypes import NDArray, arithmetic_dtype, kind
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.shapes import Shape, as_integers
from stridewise.nn.functional.arguments import check_choice
from stridewise.ops.importing import asarray
from stridewise.ops.indexing import take
from stridewise.ops.manipulation import broadcast_to, expand_dims
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.tensor import Tensor

_NEAREST = ("nearest", "nearest-exact")
_LINEAR_RANKS = {"linear": 3, "bilinear": 4, "trilinear": 5}


def interpolate(
    input: TensorLike,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resize the axes after (N, C), to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact" (which samples at the centres of pixels), or by the rank
    "linear", "bilinear" or "trilinear". With `align_corners`, these keep the outermost values.
    """
    x = as_tensor(input)
    _check_mode(x, mode, align_corners)
    result = x if mode in _NEAREST else x.to(dtype=arithmetic_dtype(x.dtype))
    for axis, (length, step) in enumerate(_lengths_and_steps(x.shape, size, scale_factor), 2):
        if length == x.shape[axis]:
            continue
        if mode in _NEAREST:
            result = _nearest(result, axis, length, step, 0.5 if mode == "nearest-exact" else 0.0)
        else:
            result = _linear(result, axis, length, step, bool(align_corners))
    return result.to(dtype=x.dtype, layout=x.layout, copy=result is x)


def _check_mode(x: Tensor, mode: str, align_corners: bool | None) -> None:
    check_choice("interpolate: mode", mode, (*_NEAREST, *_LINEAR_RANKS))
    if x.ndim < 3 or x.ndim != _LINEAR_RANKS.get(mode, x.ndim) or 0 in x.shape[2:]:
        raise ShapeError(
            f"interpolate: mode {mode!r} needs (N, C, ...) with "
            f"{_LINEAR_RANKS.get(mode, '3 or more')} axes and some pixels, not {x.shape}."
        )
    if mode in _NEAREST and align_corners is not None:
        raise ArgumentError(f"interpolate: align_corners has no meaning in mode {mode!r}.")
    if mode not in _NEAREST and kind(x.dtype) != "f":
        raise DTypeError(f"interpolate: mode {mode!r} needs floats, not {x._form}.")


def _lengths_and_steps(
    shape: Shape, size: int | Sequence[int] | None, scale_factor: float | Sequence[float] | None
) -> list[tuple[int, float]]:
    """Return each axis's new length, and the distance between its samples in old pixels."""
    if (size is None) == (scale_factor is None):
        raise ArgumentError(
            f"interpolate: give one of size and scale_factor, not {size} and {scale_factor}."
        )
    name, given = ("scale_factor", scale_factor) if size is None else ("size", size)
    old = shape[2:]
    numbers = list(given) if isinstance(given, Sequence) else [given] * len(old)
    if len(numbers) != len(old) or not all(
        isinstance(number, Real) and 0 < float(number) < math.inf for number in numbers
    ):
        raise ArgumentError(
            f"interpolate: {name} must be 1 or {len(old)} positive numbers, not {given!r}."
        )
    if size is not None:
        return [(new, now / new) for new, now in zip(as_integers(numbers, name), old, strict=True)]
    factors = np.array(numbers, np.float64).tolist()
    found = [(int(now * factor), 1 / factor) for factor, now in zip(factors, old, strict=True)]
    if not all(length for length, _ in found):
        raise ShapeError(f"interpolate: scale_factor {given} leaves nothing of shape {shape}.")
    return found


def _nearest(x: Tensor, axis: int, length: int, step: float, offset: float) -> Tensor:
    size = x.shape[axis]
    # PyTorch finds positions in float32, and its rounding decides which pixel is taken.
    exact = (np.arange(length, dtype=np.float32) + offset) * np.float32(step)
    positions = np.minimum(exact.astype(np.int64), size - 1)
    copies = length // size
    if not np.array_equal(positions, np.arange(size).repeat(copies)):
        return _take(x, positions, axis)
    # Plain repetition is a broadcast, whose gradient is a sum and needs no scattering.
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    spread = broadcast_to(expand_dims(x, axis + 1), (*before, size, copies, *after))
    return spread.copy().reshape((*before, length, *after))


def _linear(x: Tensor, axis: int, length: int, step: float, align_corners: bool) -> Tensor:
    last = x.shape[axis] - 1
    if align_corners:
        positions = np.linspace(0, last, length)
    else:
        positions = ((np.arange(length) + 0.5) * step - 0.5).clip(0, last)
    below = positions.astype(np.int64)
    fractions = (positions - below).reshape(length, *(1,) * (x.ndim - 1 - axis))
    near, far = (asarray(w, dtype=x.dtype, device=x.device) for w in (1 - fractions, fractions))
    return _take(x, below, axis) * near + _take(x, np.minimum(below + 1, last), axis) * far


def _take(x: Tensor, positions: NDArray, axis: int) -> Tensor:
    return take(x, asarray(positions, device=x.device), axis)
