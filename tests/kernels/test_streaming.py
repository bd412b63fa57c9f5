"""Large results, which are written past the cache: here at every size and alignment."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.kernels.cpu import streaming
from tests.support import assert_same, dense, random_values


@pytest.fixture(autouse=True)
def streams_everything(kernels, monkeypatch):
    asked = []
    monkeypatch.setattr(streaming, "pays", lambda target, out, inputs: asked.append(out) or True)
    yield
    assert asked


@pytest.mark.parametrize("dtype", [sw.uint8, sw.float16, sw.float32], ids=str)
@pytest.mark.parametrize(
    "shape", [(2, 3, 151, 149), (3, 72, 47, 45), (2, 21, 5, 3), (1, 700, 9, 61)]
)
def test_relayout(rng, shape, dtype):
    values = random_values(rng, shape, dtype)
    for source, goal in [("NCHW", "NHWC"), ("NHWC", "NCHW")]:
        assert_same(dense(values, source).to(layout=goal), values)


@pytest.mark.parametrize("shape", [(20_001,), (301, 161), (7, 9001)])
def test_maps_into_part_of_a_tensor(rng, shape):
    a, b = random_values(rng, shape), random_values(rng, shape[-1:], sw.uint8)
    assert_same(dense(a) - dense(b), a - b)
    whole = sw.zeros((*shape[:-1], shape[-1] + 5))
    sw.subtract(dense(a), dense(b), out=whole[..., 3:-2])
    assert_same(whole, np.pad(a - b, [(0, 0)] * (len(shape) - 1) + [(3, 2)]))


def test_overlapping_windows_do_not_outgrow_the_scratch(rng):
    values = random_values(rng, 9000)
    windows = sw.as_strided(dense(values), (3000, 2500), (4, 8))
    expected = np.lib.stride_tricks.as_strided(values, (3000, 2500), (4, 8))
    assert np.array_equal(windows.to(layout="HW", copy=True), expected)
