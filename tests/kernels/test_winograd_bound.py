"""Winograd's bound: no result errs by more than 1e-4 of the sum of its own terms' magnitudes."""

from functools import wraps

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.ir.values import F32, constant
from stridewise.kernels.cpu.winograd import forward
from stridewise.kernels.cpu.winograd.doubts import Doubts
from tests.kernels import oracles
from tests.kernels.hard_operands import FILTERS, IMAGES
from tests.support import dense, wide

TOLERANCE = 1e-4


def three_passes(x, weight, grad):
    """Return a padded convolution, and the gradients of its input and its weight."""
    result = F.conv2d(x, weight, padding=1)
    gradients = sw.grad(lambda *both: (F.conv2d(*both, padding=1) * grad).sum(), (0, 1))(x, weight)
    return result, *gradients


def in_float64(x, weight, grad):
    x, weight, grad = map(wide, (x, weight, grad))
    return oracles.conv2d(x, weight, padding=1), *oracles.conv2d_gradients(grad, x, weight, 1, 1)


def worst_shares(x, weight, grad, passes=three_passes):
    """Return each pass's largest error as a share of its result's own terms."""
    found = passes(dense(x, "NHWC"), dense(weight), dense(grad, "NHWC"))
    exact, terms = in_float64(x, weight, grad), in_float64(*map(np.abs, (x, weight, grad)))
    return [
        np.nan_to_num(np.abs(wide(actual) - expected) / np.maximum(scale, 1e-300), nan=1).max()
        for actual, expected, scale in zip(found, exact, terms, strict=True)
    ]


def assert_exact(x, weight, grad, passes):
    found = passes(dense(x, "NHWC"), dense(weight), dense(grad, "NHWC"))
    for actual, expected in zip(found, in_float64(x, weight, grad), strict=True):
        np.testing.assert_array_equal(wide(actual), expected)


@pytest.fixture(params=["eager", "compiled"])
def passes(request):
    return sw.compile(three_passes) if request.param == "compiled" else three_passes


@pytest.mark.parametrize("factor", [1, 0.1])
def test_a_sparse_mask_keeps_its_zeros(rng, passes, factor):
    mask, grad = (rng.random((2, 1, 32, 56, 56)) < 0.002).astype(np.float32)
    weight = np.full((32, 32, 3, 3), factor, np.float32)
    assert (in_float64(mask, weight, grad)[0] == 0).mean() > 0.3
    assert max(worst_shares(mask, weight, grad, passes)) <= (0 if factor == 1 else TOLERANCE)


def test_whole_numbers_give_exact_results(rng, passes):
    pixels = rng.integers(0, 256, (1, 64, 56, 56)).astype(np.float32)
    weight = rng.integers(-20, 21, (64, 64, 3, 3)).astype(np.float32)
    assert_exact(pixels, weight, rng.integers(-9, 10, pixels.shape).astype(np.float32), passes)


def test_an_outlier_has_no_effect_outside_its_windows(rng, passes):
    x, grad = rng.standard_normal((2, 1, 64, 56, 56), np.float32)
    weight = rng.standard_normal((64, 64, 3, 3), np.float32)
    x[0, 5, 21, 30] = grad[0, 9, 0, 2] = -1e9
    assert max(worst_shares(x, weight, grad, passes)) <= 1e-5


def random_case(rng, images, filters):
    # Either the result or the input's gradient has long sums.
    channels, outputs = rng.permutation([32, rng.choice([32, 61, 128, 253])])
    batch, (height, width) = rng.integers(1, 4), rng.integers(1, 11, 2)
    gradients = rng.choice(list(IMAGES))
    x = IMAGES[images](rng, (batch, channels, height, width))
    grad = IMAGES[gradients](rng, (batch, outputs, height, width))
    weight = FILTERS[filters](rng, (outputs, channels, 3, 3))
    if outputs > channels:
        weight = FILTERS[filters](rng, (channels, outputs, 3, 3)).swapaxes(0, 1)
    if rng.random() < 0.3:  # scales that the weight makes up for
        scales = rng.choice([-1, 1], (channels, 1, 1)) * 2 ** rng.uniform(-15, 15, (channels, 1, 1))
        x, weight = x * scales, weight / scales
    return [a.astype(np.float32) for a in (x, weight, grad)]


@pytest.mark.parametrize("images", IMAGES)
def test_the_bound_holds_for_hard_operands(rng, side, images):
    for filters in FILTERS:
        assert max(worst_shares(*random_case(rng, images, filters))) <= TOLERANCE, filters


@pytest.mark.parametrize("scale", [1e-26, 1e-20, 1e-12, 1e12, 1e20, 1e26])
def test_the_bound_holds_where_squares_underflow_or_overflow(rng, side, scale):
    x, grad = IMAGES["islands"](rng, (4, 32, 9, 9)).astype(np.float32).reshape(2, 2, 32, 9, 9)
    weight = rng.standard_normal((32, 32, 3, 3), np.float32)
    assert max(worst_shares(x * scale, weight, grad)) <= TOLERANCE
    assert max(worst_shares(x, weight * scale, grad)) <= TOLERANCE


@pytest.mark.parametrize("channels", [128, 2048])
def test_the_bound_holds_where_only_the_pixels_signs_make_sums_drift(rng, side, channels):
    """Neither the weights nor the final sums show how large the partial ones were."""
    signs = rng.choice([-1, 1], (channels, 1, 1))
    half = 1 + 0.05 * rng.standard_normal((32, channels // 2, 3, 3))
    weight = rng.standard_normal((32, 1, 3, 3)) * np.concat([half, half[:, ::-1]], 1) * signs
    x = IMAGES["opposed_channels"](rng, (8, channels, 4, 4)) * signs
    grad = rng.standard_normal((8, 32, 4, 4))
    assert max(worst_shares(*(a.astype(np.float32) for a in (x, weight, grad)))) <= TOLERANCE


def test_ordinary_operands_are_not_summed_directly(rng, side, monkeypatch):
    """The bound would also hold if all were, but slowly. Whole weights show that the mark works."""

    def mark(doubts, height):
        doubts.square[0, 0, 0] = constant(np.nan, F32)

    monkeypatch.setattr(Doubts, "_sum_directly", mark)
    generator = forward.winograd  # under another name, so that its code is generated anew
    monkeypatch.setattr(forward, "winograd", wraps(generator)(lambda *a, **o: generator(*a, **o)))
    x = dense(np.maximum(rng.standard_normal((2, 96, 13, 11), np.float32), 0), "NHWC")
    weight = rng.standard_normal((32, 96, 3, 3), np.float32)
    assert sw.isfinite(F.conv2d(x, dense(weight), padding=1)).all()
    assert sw.isnan(F.conv2d(x, dense(np.round(weight)), padding=1)).any()
