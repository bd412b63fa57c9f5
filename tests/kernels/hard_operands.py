"""Images (N, C, H, W) and filters (O, C, 3, 3) on which Winograd's rounding is at its worst.

A check is most likely to be wrong where it only just passes. So the contrast between large and
small values is drawn from a range that spans the tolerance.
"""

import numpy as np


def _contrast(rng, shape):
    """Return a factor for each image or filter."""
    return 10 ** rng.uniform(-6, -1, (shape[0], 1, 1, 1))


def _among(rng, large, small, where):
    return np.where(where, large, small * _contrast(rng, small.shape))


def _places(rng, shape, share):
    """Return a mask that is the same in every channel."""
    return rng.random((shape[0], 1, *shape[2:])) < share


def normal(rng, shape):
    return rng.standard_normal(shape)


def positive(rng, shape):
    return rng.random(shape)


def sparse(rng, shape):
    return normal(rng, shape) * (rng.random(shape) < 10 ** rng.uniform(-3, -0.5))


def ill_scaled(rng, shape):
    return normal(rng, shape) * 10 ** rng.uniform(-4, 4, (1, shape[1], 1, 1))


def heavy_tailed(rng, shape):
    return normal(rng, shape) * np.exp(4 * normal(rng, shape))


def mask(rng, shape):
    return (rng.random(shape) < 10 ** rng.uniform(-3, -1)) * 1.0


def islands(rng, shape):
    return _among(rng, normal(rng, shape), normal(rng, shape), _places(rng, shape, 0.08))


def early_outliers(rng, shape):
    """Every later addition then rounds at the outlier's scale."""
    where = _places(rng, shape, 0.08) & (np.arange(shape[1]) == 0)[:, None, None]
    return _among(rng, -shape[1], positive(rng, shape), where)


def equal_channels(rng, shape):
    plane = (shape[0], 1, *shape[2:])
    image = _among(rng, positive(rng, plane), positive(rng, plane), _places(rng, shape, 0.08))
    return np.broadcast_to(image, shape)


def opposed_channels(rng, shape):
    signs = np.where(np.arange(shape[1]) < shape[1] // 2, 1, -1)[:, None, None]
    return _among(rng, signs, positive(rng, shape), _places(rng, shape, 0.08))


def periodic(rng, shape):
    """Every tile is the same."""
    cell = (1, shape[1], 4, 4)
    cell = _among(rng, normal(rng, cell), normal(rng, cell), _places(rng, cell, 0.1))
    return np.tile(cell, (shape[0], 1, shape[2] // 4 + 1, shape[3] // 4 + 1))[
        ..., : shape[2], : shape[3]
    ]


def one_tap(rng, shape):
    where = np.arange(9).reshape(3, 3) == rng.integers(9, size=(shape[0], 1, 1, 1))
    return _among(rng, positive(rng, shape), normal(rng, shape), where)


def constant(rng, shape):
    return np.broadcast_to(positive(rng, (shape[0], 1, 1, 1)), shape)


def binary(rng, shape):
    return constant(rng, shape) * (rng.random(shape) < 0.5)


def cancelling(rng, shape):
    """Equal windows build up over a third of the channels, and cancel over the rest."""
    third = shape[1] // 3
    factors = np.where(np.arange(shape[1]) < third, 1, third / (third - shape[1]))
    return normal(rng, (shape[0], 1, 3, 3)) * factors[:, None, None]


def drifting(rng, shape):
    weight = cancelling(rng, shape) * (1 + positive(rng, shape))
    return weight - weight.mean(1, keepdims=True)


def _by_name(*makers):
    return {maker.__name__: maker for maker in makers}


_EITHER = normal, positive, sparse, ill_scaled, heavy_tailed
IMAGES = _by_name(
    *_EITHER,
    mask,
    islands,
    early_outliers,
    equal_channels,
    opposed_channels,
    periodic,
)
FILTERS = _by_name(*_EITHER, one_tap, constant, binary, cancelling, drifting)
