"""The further layers of mobile, language, detection and volumetric networks, and summaries."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

import stridewise as sw
from benchmarks.everyday.rows import (
    MATRIX,
    PAIR,
    Row,
    Size,
    images,
    integers,
    layer,
    named,
    nhwc_images,
    normal,
    uniform,
    with_gradient,
)

Operands = Callable[[Size], list[Any]]


def _signals(size: Size) -> list[np.ndarray]:
    batch, channels, height, width = size.images
    return [normal(batch, channels, height * width)]


def _volumes(size: Size) -> list[np.ndarray]:
    batch, channels, height, width = size.images
    return [normal(max(batch // 2, 1), channels // 2, 8, height // 2, width // 2)]


def _even(given: Operands) -> Operands:
    def operands(size: Size) -> list[np.ndarray]:
        batch, channels, height, width = size.images
        return given(size._replace(images=(batch, channels, height // 2 * 2, width // 2 * 2)))

    return operands


def _with_filters(given: Operands, *window: int) -> Operands:
    def operands(size: Size) -> list[np.ndarray]:
        (x,) = given(size)
        return [x, normal(x.shape[1], x.shape[1], *window), normal(x.shape[1])]

    return operands


def _function(name: str, operands: Operands, *options: Any, suffix: str = "", **more: Any) -> Row:
    title = f"{name} {suffix}".strip()
    return layer(title, operands, lambda F, *x: getattr(F, name)(*x, *options, **more))


def _detections(size: Size) -> list[np.ndarray]:
    """A few objects, each found many times."""
    count = 4 * size.rows
    objects = uniform(0, 600, count // 16, 2)[integers(0, count // 16, count)]
    corners = objects + uniform(0, 20, count, 2)
    return [np.hstack([corners, corners + uniform(60, 90, count, 2)]), uniform(0, 1, count)]


def _greedy_nms(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The loop that NumPy's users write. PyTorch has none without torchvision."""
    left, kept = np.argsort(-scores, kind="stable"), []
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        box, others = boxes[best], boxes[left]
        sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
        common = np.maximum(sides, 0).prod(1)
        left = left[common / (areas[best] + areas[left] - common) <= 0.5]
    return np.array(kept)


@cache
def _attention(library: Any, width: int) -> Any:
    attention = library.nn.MultiheadAttention(width, 4, batch_first=True).eval()
    if library is sw:
        attention.load_state_dict(_attention(torch, width).state_dict())
    return attention.requires_grad_(False)


def _attend(library: Any) -> Callable[[Any], Any]:
    return lambda x: _attention(library, x.shape[-1])(x, x, x, need_weights=False)[0]


_ACTIVATIONS = [
    _function(name, MATRIX)
    for name in ("relu6", "hardsigmoid", "hardswish", "leaky_relu", "elu", "softplus", "mish")
]
_TRAINED = [
    _function("prelu", lambda s: [*images(s), normal(s.images[1])]),
    layer(
        "rms_norm",
        lambda s: [*MATRIX(s), normal(s.columns)],
        lambda F, x, weight: F.rms_norm(x, weight.shape, weight, 1e-6),
    ),
    _function("pixel_shuffle", images, 2),
    _function("unfold", images, 3, padding=1),
    _function("conv3d", _with_filters(_volumes, 3, 3, 3), padding=1),
    _function("max_pool3d", _volumes, 2),
    _function("smooth_l1_loss", PAIR),
    _function(
        "binary_cross_entropy_with_logits", lambda s: [*MATRIX(s), uniform(0, 1, s.rows, s.columns)]
    ),
]

ROWS = [
    *_ACTIVATIONS,
    *_TRAINED,
    *map(with_gradient, [*_ACTIVATIONS[2:], *_TRAINED]),
    _function("instance_norm", images),
    _function("instance_norm", nhwc_images, suffix="NHWC"),
    _function("pixel_shuffle", nhwc_images, 2, suffix="NHWC"),
    _function("pixel_unshuffle", _even(images), 2),
    _function("conv_transpose1d", _with_filters(_signals, 4), stride=2),
    _function("conv_transpose3d", _with_filters(_volumes, 2, 2, 2), stride=2),
    _function("max_pool1d", _signals, 2),
    _function("max_pool1d", _signals, 3, 2, 1, suffix="that overlaps"),
    _function("avg_pool1d", _signals, 4),
    _function("avg_pool3d", _volumes, 2),
    _function("adaptive_avg_pool1d", _signals, 16),
    _function("adaptive_avg_pool3d", _volumes, 2),
    _function("adaptive_max_pool2d", images, 7),
    _function("l1_loss", PAIR),
    Row("nms", _detections, lambda *x: sw.nn.functional.nms(*x, 0.5), None, _greedy_nms),
    Row(
        "MultiheadAttention",
        lambda s: [normal(s.images[0], s.images[2] * 4, s.images[1] * 4)],
        *map(_attend, (sw, torch)),
    ),
    named("nan_to_num", MATRIX),
    named("bincount", lambda s: [integers(0, 256, s.count)]),
    Row("logsumexp", MATRIX, lambda x: sw.logsumexp(x, 1), lambda x: x.logsumexp(1)),
    Row("median", MATRIX, sw.median, None, np.median),
    Row(
        "median of rows",
        lambda s: [normal(s.rows, s.columns | 1)],
        lambda x: sw.median(x, 1),
        lambda x: x.median(1).values,
        lambda x: np.median(x, 1),
    ),
    Row(
        "categorical",
        MATRIX,
        sw.random.categorical,
        lambda x: x.softmax(1).multinomial(1)[:, 0],
        tolerance=None,
    ),
    Row(
        "categorical, many draws",
        lambda s: [normal(s.columns), s.count],
        sw.random.categorical,
        lambda x, count: x.softmax(0).multinomial(count, replacement=True),
        tolerance=None,
    ),
]
