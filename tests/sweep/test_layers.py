"""Non-maximum suppression, categorical draws, and pooling along rows."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.nn.test_nms import detections, survivors
from tests.support import assert_same, dense, random_values
from tests.sweep.values import around, lanes


@pytest.mark.sweep([sw.float32, sw.float64])
def test_nms(rng, dtype):
    for count in around(2, lanes(dtype), 3 * lanes(dtype)):
        boxes, scores = detections(rng, count)
        assert (
            F.nms(boxes.astype(dtype), scores, 0.25).tolist() == survivors(boxes, scores).tolist()
        )


@pytest.mark.sweep([sw.float16, sw.float32, sw.float64])
def test_categorical_finds_the_only_class_that_is_possible(dtype):
    for count in (1, 2, 3, 7, 8, 9):
        logits = dense(np.where(np.eye(count), 5, -np.inf).astype(dtype))
        assert sw.random.categorical(logits, (3, count)).tolist() == [[*range(count)]] * 3


@pytest.mark.sweep([sw.float16, sw.float32, sw.float64])
def test_max_pooling_along_long_rows(rng, dtype):
    for size, stride, dilation in [(3, 1, 2), (3, 2, 1), (5, 4, 1)]:
        for width in around(2 * stride * lanes(dtype), 5 * stride * lanes(dtype)):
            x, margin = random_values(rng, (1, 2, 3, width), dtype), size // 2
            x[0, 0, 1, width // 2] = np.nan
            padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (margin, margin)], constant_values=-np.inf)
            extent = (size - 1) * dilation + 1
            windows = np.lib.stride_tricks.sliding_window_view(padded, (2, extent), (2, 3))
            result = F.max_pool2d(dense(x), (2, size), (1, stride), (1, margin), (1, dilation))
            assert_same(result, windows[:, :, :, ::stride, :, ::dilation].max((4, 5)))
