"""Resizing, and sampling at the points of a grid."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

import stridewise.nn.functional as F
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import as_axis
from stridewise.core.taps import Taps, filtering, picking
from stridewise.onnx.registry import Floats, Ints, rule
from stridewise.ops.importing import asarray
from stridewise.ops.searching import where
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.resampling import Resample
from stridewise.tensors.tensor import Tensor

_Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
_Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_CROPS = "tf_crop_and_resize"
_ROUNDINGS: dict[str, Callable[[NDArray], NDArray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_LONGEST = 1 << 26  # samples on an axis, whose tables take about 100 bytes each to make
_TIE_DECIMALS = 9  # so that float64's error does not move a sample off a pixel's edge or centre
_COMMON_SCALES = {"not_larger": min, "not_smaller": max}


@rule("Upsample", since=7)
@rule("Resize", since=10)
def upsample(
    x: Tensor, scales: Floats, *, mode: Literal["nearest", "linear", "bilinear"] = "nearest"
) -> Tensor:
    if mode != "nearest":
        return resize(x, None, scales, mode="linear", coordinate_transformation_mode="asymmetric")
    # Its text names no rounding. ONNX's cases and ONNX Runtime round up to shrink, and else down.
    growing, shrinking = [max(scale, 1) for scale in scales], [min(scale, 1) for scale in scales]
    if shrinking != [1] * len(scales):
        x = resize(
            x, None, shrinking, nearest_mode="ceil", coordinate_transformation_mode="asymmetric"
        )
    return resize(
        x, None, growing, nearest_mode="floor", coordinate_transformation_mode="asymmetric"
    )


@rule("Resize", since=11)
def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: _Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: _Rounding = "round_prefer_floor",
) -> Tensor:
    coordinates, policy = coordinate_transformation_mode, keep_aspect_ratio_policy
    axes = range(x.ndim) if axes is None else [as_axis(axis, x.ndim) for axis in axes]
    crop = roi if coordinates == _CROPS and roi else [0.0] * len(axes) + [1.0] * len(axes)
    if len(set(axes)) != len(axes) or len(crop) != 2 * len(axes):
        raise ArgumentError(f"the axes {list(axes)} must differ, and fit the roi {roi}.")
    lengths = _lengths_and_scales(
        [x.shape[axis] for axis in axes], scales or [], sizes or [], policy
    )
    cubic = cubic_coeff_a if mode == "cubic" else None
    how = _Filter(nearest_mode if mode == "nearest" else None, cubic, antialias, exclude_outside)
    found = {
        axis: _Axis(x.shape[axis], *lengths[i], coordinates, crop[i], crop[len(axes) + i])
        for i, axis in enumerate(axes)
    }
    changed = {axis: along for axis, along in found.items() if not along.stays()}
    shape = [found[axis].new if axis in found else old for axis, old in enumerate(x.shape)]
    if max(shape, default=0) > _LONGEST:
        raise ShapeError(f"an axis may have {_LONGEST} samples, so shape {shape} is too large.")
    result = apply(Resample(tuple(changed), tuple(_taps(a, how) for a in changed.values())), x)
    for axis, along in changed.items() if coordinates == _CROPS else ():
        inside = (along.centres() >= 0) & (along.centres() <= along.old - 1)
        if not inside.all():
            mask = asarray(inside.reshape(-1, *(1,) * (x.ndim - 1 - axis)), device=x.device)
            filling = asarray(np.float64(extrapolation_value), device=x.device, dtype=x.dtype)
            result = where(mask, result, filling)
    return result


def _lengths_and_scales(
    old: Sequence[int], scales: Sequence[float], sizes: Sequence[int], policy: str
) -> list[tuple[int, float]]:
    given = scales or sizes
    if (scales and sizes) or len(given) != len(old) or not all(0 <= x < np.inf for x in given):
        raise ArgumentError(
            f"give {len(old)} scales or sizes, none negative, not {scales} and {sizes}."
        )
    if scales:
        return [
            # In float32, where 10 times a scale of 0.7 is 7.
            (int(np.float32(length) * np.float32(scale)) if scale != 1 else length, scale)
            for length, scale in zip(old, scales, strict=True)
        ]
    if any(new and not length for length, new in zip(old, sizes, strict=True)):
        raise ShapeError(f"there is nothing in {tuple(old)} to make {tuple(sizes)} from.")
    ratios = [new / length if length else 1.0 for length, new in zip(old, sizes, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, ratios, strict=True))
    scale = _COMMON_SCALES[policy](ratios)
    return [(int(length * scale + 0.5), scale) for length in old]


class _Axis(NamedTuple):
    old: int
    new: int
    scale: float
    coordinates: str
    start: float  # of the crop, as a fraction
    end: float

    def stays(self) -> bool:
        return self.new == self.old and (self.scale, self.start, self.end) == (1, 0, 1)

    def centres(self) -> NDArray:
        """Return where the new samples lie among the old ones."""
        old, new, scale, coordinates, start, end = self
        samples = np.arange(new, dtype=np.float64)
        if coordinates == "asymmetric":
            return samples / scale
        if coordinates == "tf_half_pixel_for_nn":
            return (samples + 0.5) / scale
        if new == 1 and coordinates == _CROPS:
            return samples + (start + end) * (old - 1) / 2
        if new <= 1 and coordinates in ("align_corners", "pytorch_half_pixel"):
            return samples
        if coordinates in ("align_corners", _CROPS):
            return samples * (end - start) * (old - 1) / (new - 1) + start * (old - 1)
        shift = (old - new / scale) / 2 if coordinates == "half_pixel_symmetric" and new else 0
        return shift + (samples + 0.5) / scale - 0.5


class _Filter(NamedTuple):
    rounding: str | None
    cubic: float | None
    antialias: int
    exclude_outside: int


@lru_cache(256)
def _taps(axis: _Axis, how: _Filter) -> Taps:
    if how.rounding or not axis.new:
        centres = axis.centres().round(_TIE_DECIMALS)
        return picking(axis.old, _ROUNDINGS[how.rounding or "floor"](centres))
    stretch = max(1 / axis.scale, 1) if how.antialias else 1
    return filtering(axis.old, axis.centres(), how.cubic, stretch, bool(how.exclude_outside))


@rule("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    ours = f"bi{mode}" if mode in ("linear", "cubic") else mode
    return F.grid_sample(x, grid, ours, padding_mode, bool(align_corners)).to(dtype=x.dtype)


@rule("AffineGrid")
def affine_grid(theta: Tensor, size: Ints, *, align_corners: int = 0) -> Tensor:
    return F.affine_grid(theta, size, bool(align_corners))
