"""Non-maximum suppression."""

import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.nn.test_nms import detections, survivors
from tests.sweep.values import around, lanes


@pytest.mark.sweep([sw.float32, sw.float64])
def test_nms(rng, dtype):
    for count in around(2, lanes(dtype), 3 * lanes(dtype)):
        boxes, scores = detections(rng, count)
        assert (
            F.nms(boxes.astype(dtype), scores, 0.25).tolist() == survivors(boxes, scores).tolist()
        )
