"""The functions that networks are made of, and some of their gradients."""

import numpy as np

from benchmarks.everyday.rows import (
    MATRIX,
    PAIR,
    channels_last,
    images,
    integers,
    layer,
    nhwc_images,
    normal,
    uniform,
    with_gradient,
)


def _layer_norm(dtype, suffix="", tolerance=1e-4):
    def operands(s):
        return [normal(*shape, dtype=dtype) for shape in ((s.rows, s.columns), *[(s.columns,)] * 2)]

    def call(F, x, weight, bias):
        return F.layer_norm(x, weight.shape, weight, bias)

    return layer(f"layer_norm{suffix}", operands, call, tolerance=tolerance)


def _per_channel(source, count):
    return lambda s: [*source(s), *(uniform(0.5, 2, s.images[1]) for _ in range(count))]


def _convolution(title, window, group_width=None, nhwc=False, **options):
    def operands(size):
        channels = size.images[1]
        x = [normal(*size.images), normal(channels, group_width or channels, window, window)]
        return list(map(channels_last, x)) if nhwc else x

    def call(F, x, weight):
        groups = x.shape[1] // weight.shape[1]
        return F.conv2d(x, weight, padding=window // 2, groups=groups, **options)

    return layer(f"conv2d {title}", operands, call)


def _transposed_operands(size):
    return [*images(size), normal(size.images[1], size.images[1] // 2, 2, 2)]


_GELU = layer("gelu", MATRIX, lambda F, x: F.gelu(x))
_CONVOLUTION = _convolution("3x3", 3)
_MAX_POOL = layer("max_pool2d", images, lambda F, x: F.max_pool2d(x, 2))
_CROSS_ENTROPY = layer(
    "cross_entropy",
    lambda s: [*MATRIX(s), integers(0, s.columns, s.rows)],
    lambda F, x, labels: F.cross_entropy(x, labels),
)
_LINEAR = layer(
    "linear and relu", PAIR, lambda F, x, weight: F.relu(F.linear(x, weight)), tolerance=1e-2
)

ROWS = [
    layer("relu", MATRIX, lambda F, x: F.relu(x)),
    layer("sigmoid", MATRIX, lambda F, x: F.sigmoid(x)),
    layer("silu", MATRIX, lambda F, x: F.silu(x)),
    _GELU,
    layer("softmax of rows", MATRIX, lambda F, x: F.softmax(x, -1)),
    layer("softmax of channels", images, lambda F, x: F.softmax(x, 1)),
    layer("log_softmax", MATRIX, lambda F, x: F.log_softmax(x, -1)),
    _layer_norm(np.float32),
    _layer_norm(np.float16, " float16", 1e-2),
    layer("batch_norm", _per_channel(images, 4), lambda F, *x: F.batch_norm(*x)),
    layer("batch_norm, training", _per_channel(images, 4), lambda F, *x: F.batch_norm(*x, True)),
    layer("group_norm", _per_channel(images, 2), lambda F, x, *y: F.group_norm(x, 4, *y)),
    layer("group_norm NHWC", _per_channel(nhwc_images, 2), lambda F, x, *y: F.group_norm(x, 4, *y)),
    layer("normalize", MATRIX, lambda F, x: F.normalize(x)),
    layer("dropout", MATRIX, lambda F, x: F.dropout(x, 0.1), tolerance=None),
    layer("mse_loss", PAIR, lambda F, x, y: F.mse_loss(x, y)),
    _CROSS_ENTROPY,
    _CONVOLUTION,
    _convolution("3x3 NHWC", 3, nhwc=True),
    _convolution("3x3, stride 2", 3, stride=2),
    _convolution("1x1", 1),
    _convolution("3x3 in groups of 4", 3, 4),
    _convolution("3x3 in groups of 4 NHWC", 3, 4, nhwc=True),
    _convolution("3x3 depthwise", 3, 1),
    _convolution("7x7 depthwise", 7, 1),
    _convolution("7x7 depthwise NHWC", 7, 1, nhwc=True),
    layer("conv_transpose2d", _transposed_operands, lambda F, *x: F.conv_transpose2d(*x, stride=2)),
    _MAX_POOL,
    layer("avg_pool2d NHWC", nhwc_images, lambda F, x: F.avg_pool2d(x, 2)),
    layer("adaptive_avg_pool2d", images, lambda F, x: F.adaptive_avg_pool2d(x, 1)),
    *map(with_gradient, (_GELU, _LINEAR, _CROSS_ENTROPY, _CONVOLUTION, _MAX_POOL)),
]
