"""Resizing and warping."""

from itertools import product
from typing import Any

import numpy as np

from benchmarks.everyday.rows import (
    Row,
    Size,
    channels_last,
    images,
    integers,
    layer,
    nhwc_images,
    uniform,
    with_gradient,
)

_LAYOUTS = {"NCHW": images, "NHWC": nhwc_images}


def _resize(mode: str, factor: float, layout: str = "NCHW", **options: Any) -> Row:
    title = " ".join([f"interpolate {mode} by {factor}", *options, layout])
    return layer(
        title, _LAYOUTS[layout], lambda F, x: F.interpolate(x, None, factor, mode, **options)
    )


def _frames(size: Size) -> list[np.ndarray]:
    return [channels_last(integers(0, 256, 1, 3, size.rows, size.columns, dtype=np.uint8))]


def _images_and_points(size: Size) -> list[np.ndarray]:
    batch, _, *picture = size.images
    return [*images(size), uniform(-1.1, 1.1, batch, *picture, 2)]


_PLAIN = [_resize(*case) for case in product(("nearest", "bilinear"), (2, 0.6), _LAYOUTS)]
_WARP = layer(
    "grid_sample", _images_and_points, lambda F, *x: F.grid_sample(*x, align_corners=False)
)

ROWS = [
    *_PLAIN,
    _resize("bicubic", 1.5),
    _resize("bicubic", 0.4, antialias=True),
    _resize("area", 0.4),
    layer(
        "interpolate uint8 frames",
        _frames,
        lambda F, x: F.interpolate(x, scale_factor=0.6, mode="bilinear"),
        tolerance=1e-2,
    ),
    _WARP,
    layer(
        "affine_grid",
        lambda size: [uniform(-1, 1, size.images[0], 2, 3), size.images],
        lambda F, theta, shape: F.affine_grid(theta, shape, align_corners=False),
    ),
    *map(with_gradient, (*_PLAIN, _WARP)),
]
