"""Choosing boxes, and pooling within them. Values decide the work, so all are eager."""

from itertools import product
from typing import Literal

import numpy as np

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.errors import ArgumentError, BoundsError, ShapeError
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import Float, Int, Nature, rule
from stridewise.onnx.rules.windows import listed
from stridewise.tensors.tensor import Tensor

_CANDIDATES_PER_BOX = 4  # tried at first for each box that is wanted, and the growth from there
_SAMPLES_AT_ONCE = 1 << 20  # elements, so that a few megabytes serve any number of regions
_MOST_SAMPLES = 1 << 26  # points in one region; its sides come from data, and may be anything


@rule("NonMaxSuppression", nature=Nature.EAGER)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Int | None = None,
    iou_threshold: Float | None = None,
    score_threshold: Float | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    if scores.ndim != 3 or boxes.shape != (len(scores), scores.shape[2], 4):
        raise ShapeError(
            "boxes and scores must be (N, boxes, 4) and (N, classes, boxes), "
            f"not {boxes.shape} and {scores.shape}."
        )
    sides, ranks = widened(boxes.detach()).to("cpu"), scores.detach().to("cpu")
    first, second = sides[..., :2], sides[..., 2:]
    if center_point_box:
        corners = sw.concat([first - second / 2, first + second / 2], axis=-1)
    else:
        corners = sw.concat([sw.minimum(first, second), sw.maximum(first, second)], axis=-1)
    passes = ranks == ranks if score_threshold is None else ranks > score_threshold
    rows, most = list[tuple[int, int, int]](), max(most_per_class or 0, 0)
    for image, label in zip(*(x.tolist() for x in sw.nonzero(passes.any(2))), strict=True):
        (passed,) = sw.nonzero(passes[image, label])
        own = ranks[image, label]
        order = passed[sw.argsort(own[passed], descending=True)]
        kept = _best(corners[image], own, order, most, iou_threshold or 0.0)
        rows += [(image, label, box) for box in kept.tolist()]
    return sw.asarray(np.array(rows, np.int64).reshape(-1, 3), device=boxes.device)


def _best(corners: Tensor, scores: Tensor, order: Tensor, most: int, threshold: float) -> Tensor:
    """Only better boxes decide whether one stays, so the worst need seldom be looked at."""
    count = most
    while True:
        count *= _CANDIDATES_PER_BOX
        tried = order[:count]
        kept = tried[F.nms(corners[tried], scores[tried], threshold)]
        if len(kept) >= most or count >= len(order):
            return kept[:most]


@rule("RoiAlign", nature=Nature.EAGER)
def roi_align_10(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    return roi_align(
        x,
        rois,
        images,
        coordinate_transformation_mode="output_half_pixel",
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


@rule("RoiAlign", since=16, nature=Nature.EAGER)
def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    if x.ndim != 4 or images.ndim != 1 or rois.shape != (len(images), 4):
        raise ShapeError(
            "its inputs must be (N, C, H, W), (regions, 4) and (regions,), "
            f"not {x.shape}, {rois.shape} and {images.shape}."
        )
    _check_images(images, len(x))
    bins = listed("the output's height and width", (output_height, output_width), 2, least=1)
    is_centred = coordinate_transformation_mode == "half_pixel"
    corners = sw.flip(widened(rois).reshape(-1, 2, 2), axis=2) * spatial_scale - is_centred / 2
    starts, sides = corners[:, 0], corners[:, 1] - corners[:, 0]
    steps = (sides if is_centred else sw.maximum(sides, 1)) / sw.asarray(bins, device=x.device)
    grids = sw.full_like(steps, sampling_ratio) if sampling_ratio > 0 else sw.ceil(steps)
    alike: dict[tuple[int, ...], list[int]] = {}
    for region, grid in enumerate(grids.to(dtype=sw.int64).tolist()):
        alike.setdefault(tuple(grid), []).append(region)
    pixels = widened(x).permute(0, 2, 3, 1).to(layout=sw.Layout((0, 1, 2, 3)))
    result = sw.zeros((len(rois), *bins, x.shape[1]), dtype=x.dtype, device=x.device)
    for grid, regions in alike.items():
        if min(grid) < 1:
            continue
        if (points := grid[0] * grid[1] * bins[0] * bins[1]) > _MOST_SAMPLES:
            raise ArgumentError(f"region {rois[regions[0]].tolist()} needs {points:,} samples.")
        count = max(_SAMPLES_AT_ONCE // max(points * x.shape[1], 1), 1)
        for first in range(0, len(regions), count):
            some = sw.asarray(regions[first : first + count], device=x.device)
            rows, columns = (
                _neighbours(starts[some, i], steps[some, i], bins[i], grid[i], x.shape[2 + i])
                for i in range(2)
            )
            result[some] = _binned(pixels, images[some], rows, columns, mode).to(dtype=x.dtype)
    return result.permute(0, 3, 1, 2)


def _neighbours(
    starts: Tensor, steps: Tensor, bins: int, samples: int, length: int
) -> tuple[Tensor, Tensor]:
    """Return the pixels beside each sample on one axis, and their weights: (R, bins, 2 * S)."""
    each_bin, each_sample = (sw.arange(n, device=starts.device) for n in (bins, samples))
    starts, steps = starts[:, None, None], steps[:, None, None]
    points = starts + each_bin[:, None] * steps + (each_sample + 0.5) * steps / samples
    is_near = (points >= -1) & (points <= length)
    points = sw.clip(sw.where(is_near, points, 0), 0, length - 1)
    before = sw.floor(points)
    places = sw.concat([before, sw.minimum(before + 1, length - 1)], axis=2).to(dtype=sw.int64)
    share = points - before
    return places, sw.concat([(1 - share) * is_near, share * is_near], axis=2)


def _binned(
    pixels: Tensor,
    images: Tensor,
    rows: tuple[Tensor, Tensor],
    columns: tuple[Tensor, Tensor],
    mode: str,
) -> Tensor:
    """Return (R, height, width, C) from images (N, H, W, C)."""
    batch, height, width, channels = pixels.shape
    ys, y_weights = (each[:, :, None, :, None] for each in rows)
    xs, x_weights = (each[:, None, :, None, :] for each in columns)
    places = sw.flatten((images.reshape(-1, 1, 1, 1, 1) * height + ys) * width + xs, 3)
    values = pixels.reshape(batch * height * width, channels)[places]
    weights = sw.flatten(y_weights * x_weights, 3)
    if mode == "max":  # of the weighted corners, not of their sums, as in ONNX's own cases
        return (values * weights[..., None]).max(3)
    corners_per_sample = 4
    return (weights[..., None, :] @ values)[..., 0, :] / (places.shape[3] // corners_per_sample)


@rule("MaxRoiPool", nature=Nature.EAGER)
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: list[int], spatial_scale: float = 1.0
) -> Tensor:
    if x.ndim != 4 or rois.shape[1:] != (5,):
        raise ShapeError(
            f"its inputs must be (N, C, H, W) and (regions, 5), not {x.shape} and {rois.shape}."
        )
    bins, images = listed("pooled_shape", pooled_shape, 2, least=1), rois[:, 0].to(dtype=sw.int64)
    _check_images(images, len(x))
    scaled = widened(rois[:, 1:].detach()) * spatial_scale
    corners = sw.trunc(scaled + sw.copysign(0.5, scaled)).to(dtype=sw.int32).tolist()
    result = sw.zeros((len(rois), x.shape[1], *bins), dtype=x.dtype, device=x.device)
    for region, (image, (left, top, right, bottom)) in enumerate(
        zip(images.tolist(), corners, strict=True)
    ):
        rows = _bins(top, bottom, bins[0], x.shape[2])
        for (i, ys), (j, xs) in product(rows, _bins(left, right, bins[1], x.shape[3])):
            result[region, :, i, j] = x[image, :, ys, xs].max((1, 2))
    return result


def _bins(first: int, last: int, count: int, length: int) -> list[tuple[int, slice]]:
    """Return the number and the pixels of each bin that has any."""
    edges = np.arange(count + 1, dtype=np.float32) * np.float32(max(last - first + 1, 1) / count)
    starts, stops = (
        (x.astype(np.int64) + first).clip(0, length).tolist()
        for x in (np.floor(edges[:-1]), np.ceil(edges[1:]))
    )
    return [(i, x) for i, x in enumerate(map(slice, starts, stops)) if x.start < x.stop]


def _check_images(images: Tensor, batch: int) -> None:
    if wrong := [image for image in images.tolist() if not 0 <= image < batch]:
        raise BoundsError(f"a region is in image {wrong[0]} of a batch of {batch}.")
