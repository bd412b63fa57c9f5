"""A convolution that is fused with the depthwise one after it."""

import pytest

import stridewise as sw
from stridewise.kernels.cpu import bottleneck, ring, separable
from tests.kernels.separable import Block, Bottleneck
from tests.sweep.values import lanes

WIDE_FLOATS = [sw.float32, sw.float64]


@pytest.mark.sweep(WIDE_FLOATS)
def test_bands_and_ragged_panels(rng, dtype):
    tall = 2 * ring._HALO_SHARE
    for height, vectors, padding in [(1, 4, 1), (tall + 1, 7, 1), (4 * tall + 3, 8, (2 * tall, 1))]:
        Block(rng, dtype, (2, 5, height, 13), vectors * lanes(dtype), padding=padding).check()


@pytest.mark.sweep(WIDE_FLOATS)
def test_windows_of_both_convolutions(rng, dtype):
    widest, channels = ring._WIDEST_WINDOW, 3 * lanes(dtype)
    Block(rng, dtype, (1, 3, 55, 19), channels, (2, widest), 2, first_window=3).check()


@pytest.mark.sweep(WIDE_FLOATS)
def test_the_limits_of_fusing(rng, dtype):
    narrowest, deepest, channels = separable._NARROWEST, separable._DEEPEST, 4 * lanes(dtype)
    Block(rng, dtype, (1, deepest, 3, narrowest), channels).check()
    assert not Block(rng, dtype, (1, deepest + 1, 3, narrowest), channels).fuses()
    assert not Block(rng, dtype, (1, deepest, 3, narrowest - 1), channels).fuses()


@pytest.mark.sweep(WIDE_FLOATS)
def test_a_pointwise_convolution_after_them(rng, dtype):
    deepest, vector = bottleneck._DEEPEST, lanes(dtype)
    Bottleneck(rng, dtype, (3, 27, 9, 13), 7 * vector, 27).check()
    Bottleneck(rng, dtype, (2, 3, 45, 9), deepest, 72, stride=2, padding=(9, 1)).check()
    assert not Bottleneck(rng, dtype, (1, 3, 9, 9), deepest + vector, 8).fuses()


@pytest.mark.sweep([sw.float32])
def test_channels_that_end_in_half_a_vector(rng, dtype):
    Block(rng, dtype, (2, 5, 6, 9), 9 * ring.HALF, (5, 5), padding=2).check()
    Bottleneck(rng, dtype, (1, 8, 6, 9), 25 * ring.HALF, 8).check()
