"""Resizing, with PyTorch's conventions for where the new samples lie."""

import math
from collections.abc import Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import Shape, as_integers
from stridewise.core.taps import Taps, averaging, filtering, picking
from stridewise.nn.functional.arguments import check_choice
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.resampling import Resample
from stridewise.tensors.tensor import Tensor

_ANY_RANK = ("nearest", "nearest-exact", "area")
_FILTER_RANKS = {"linear": 3, "bilinear": 4, "bicubic": 4, "trilinear": 5}
_MODES = (*_ANY_RANK, *_FILTER_RANKS)
_CUBIC, _ANTIALIASED_CUBIC = -0.75, -0.5  # the coefficients of OpenCV and of Pillow


def interpolate(
    input: TensorLike,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the axes after (N, C), to `size` or by `scale_factor`, keeping the dtype and layout.

    Args:
        input: Floats, or integers of 8 or 16 bits, which are rounded and saturate. The nearest
            modes take any dtype.
        size: The new lengths, or one for all axes.
        scale_factor: Factors in place of `size`. The lengths are rounded down.
        mode: "nearest", "nearest-exact" (which samples at the centres of pixels) or "area"; or by
            the rank "linear", "bilinear", "bicubic" or "trilinear".
        align_corners: Whether the linear and cubic modes keep the outermost values.
        recompute_scale_factor: Whether samples are placed by the rounded lengths, not the factors.
        antialias: Whether the linear and cubic modes widen their filter to shrink, as Pillow does.

    Example:
        >>> row = sw.asarray([[[0, 40, 80, 240]]], dtype=sw.uint8)
        >>> F.interpolate(row, 2, mode="linear").tolist()
        [[[20, 160]]]
        >>> F.interpolate(row, 2, mode="linear", antialias=True).tolist()
        [[[29, 143]]]
    """
    x = as_tensor(input)
    check_choice("interpolate: mode", mode, _MODES)
    if (size is None) == (scale_factor is None):
        raise ArgumentError(
            f"interpolate: give one of size and scale_factor, not {size} and {scale_factor}."
        )
    sizes = None if size is None else as_integers(_positive(size, "size"), "size")
    factors = None if scale_factor is None else _positive(scale_factor, "scale_factor")
    how = _Method(mode, align_corners and bool(align_corners), bool(antialias))
    return apply(_resampling(x.shape, sizes, factors, how, bool(recompute_scale_factor)), x)


class _Method(NamedTuple):
    mode: str
    align_corners: bool | None
    antialias: bool

    def check(self, shape: Shape) -> None:
        mode, rank = self.mode, len(shape)
        if rank < 3 or rank != _FILTER_RANKS.get(mode, rank) or 0 in shape[2:]:
            raise ShapeError(
                f"interpolate: mode {mode!r} needs (N, C, ...) with "
                f"{_FILTER_RANKS.get(mode, '3 or more')} axes and some pixels, not {shape}."
            )
        if mode in _ANY_RANK and (self.antialias or self.align_corners is not None):
            option = "antialias" if self.antialias else "align_corners"
            raise ArgumentError(f"interpolate: {option} has no meaning in mode {mode!r}.")

    def taps(self, old: int, new: int, step: float) -> Taps:
        """Return the taps of an axis whose new samples are `step` old ones apart."""
        if self.mode == "area":
            return averaging(old, new)
        if self.mode in _ANY_RANK:
            # PyTorch finds positions in float32, and its rounding decides which pixel is taken.
            places = np.arange(new, dtype=np.float32) + (self.mode == "nearest-exact") / 2
            return picking(old, places * np.float32(step))
        if self.align_corners:
            step = (old - 1) / (new - 1) if new > 1 else 0
        centres = (np.arange(new) + 0.5) * step - 0.5
        is_cubic = self.mode == "bicubic"
        if self.antialias:
            cubic = _ANTIALIASED_CUBIC if is_cubic else None
            return filtering(old, centres, cubic, max(step, 1), excludes_outside=True)
        centres = np.linspace(0, old - 1, new) if self.align_corners else centres
        return filtering(old, centres, _CUBIC if is_cubic else None)


@lru_cache(256)
def _resampling(
    shape: Shape,
    sizes: tuple[int, ...] | None,
    factors: tuple[float, ...] | None,
    how: _Method,
    recomputes: bool,
) -> Resample:
    how.check(shape)
    name, given = ("size", sizes) if sizes is not None else ("scale_factor", factors or ())
    if len(given) not in (1, len(shape) - 2):
        raise ArgumentError(
            f"interpolate: {name} must be 1 or {len(shape) - 2} numbers, not {given}."
        )
    found = {}
    for axis, old in enumerate(shape[2:], 2):
        number = float(given[(axis - 2) % len(given)])
        new = int(number if sizes else old * number)
        if not new:
            raise ShapeError(f"interpolate: scale_factor {given} leaves nothing of shape {shape}.")
        if new != old or (factors and how.mode == "bicubic" and not how.antialias):
            found[axis] = how.taps(old, new, old / new if sizes or recomputes else 1 / number)
    return Resample(tuple(found), tuple(found.values()), clips=how.mode == "bicubic")


def _positive(given: Any, name: str) -> tuple[Any, ...]:
    numbers = tuple(given) if isinstance(given, (tuple, Sequence)) else (given,)
    for number in numbers:
        if not (isinstance(number, (int, float, Real)) and 0 < float(number) < math.inf):
            raise ArgumentError(f"interpolate: {name} must be positive numbers, not {given!r}.")
    return numbers
