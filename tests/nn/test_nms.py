"""Non-maximum suppression against its definition."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F


def detections(rng, count):
    """Return boxes with whole corners, some of them empty, and scores with ties."""
    corners = rng.integers(0, 30, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(0, 20, (count, 2))])
    return boxes.astype(np.float32), rng.integers(50, size=count).astype(np.float32)


def survivors(boxes, scores):
    """Return the answer for a threshold of a quarter, from the cells that each box covers."""
    cells = [{(x, y) for x in range(a, c) for y in range(b, d)} for a, b, c, d in boxes.astype(int)]
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        if all(4 * len(cells[i] & cells[j]) <= len(cells[i] | cells[j]) for j in kept):
            kept.append(i)
    return np.array(kept, np.int64)


@pytest.mark.parametrize("dtype", [sw.int32, sw.float16, sw.float64])
@pytest.mark.parametrize("count", [0, 1, 150])
def test_the_boxes_that_stay(engine, rng, count, dtype):
    boxes, scores = detections(rng, count)
    found = F.nms(sw.asarray(boxes, dtype=dtype, layout="WH"), sw.nn.Parameter(scores), 0.25)
    np.testing.assert_array_equal(found, survivors(boxes, scores), strict=True)


def test_misuse_is_named():
    with pytest.raises(sw.ShapeError, match=r"not \(4, 2\) and \(2,\)"):
        F.nms(sw.ones((4, 2)), sw.ones(2), 0.5)
    with pytest.raises(sw.ArgumentError, match="from 0 to 1, not 50"):
        F.nms(sw.ones((2, 4)), sw.ones(2), 50)
    with pytest.raises(sw.TraceError):
        sw.compile(F.nms)(sw.ones((2, 4)), sw.ones(2), 0.5)
