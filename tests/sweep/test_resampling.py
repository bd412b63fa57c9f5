"""Resizing and grid sampling, with their gradients, against the references in float64."""

import math
from functools import partial
from itertools import product

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.grid_sampling import FILTERS, PADDINGS
from stridewise.kernels.maps import FEW_CHANNELS
from stridewise.tensors.calls import kernels_from
from tests.support import FLOATS, dense, wide
from tests.sweep.values import lanes, whole_numbers

TOLERANCES = {
    "uint8": 1,
    "int16": 1,
    "float16": 2e-3,
    "bfloat16": 2e-2,
    "float32": 1e-4,
    "float64": 1e-12,
}


def results(function, x, layout, dtype):
    """Return the function of `x`, and for floats the gradient of half its square."""
    x = dense(x.astype(dtype), layout)
    x.requires_grad = np.dtype(dtype).kind not in "iu"
    result = function(x)
    if x.requires_grad:
        result.backward(sw.reshape(sw.arange(result.size) % 5 - 2, result.shape).astype(dtype))
    return [wide(y.detach()) for y in (result, x.grad) if y is not None]


def check(function, x, layout):
    is_integer = x.dtype.kind in "iu"
    with kernels_from(math.inf):
        expected = results(function, x, layout, x.dtype if is_integer else np.float64)
    tolerance = TOLERANCES[x.dtype.name]
    for actual, right in zip(results(function, x, layout, x.dtype), expected, strict=True):
        np.testing.assert_allclose(actual, right, 0 if is_integer else tolerance, tolerance)


def sample(request, cases, step):
    """Each case has kernels of its own, so only the full sweep takes them all."""
    return [*cases][:: 1 if request.config.getoption("full_sweep") else step]


@pytest.mark.sweep([*FLOATS, sw.uint8, sw.int16])
def test_resizing_by_lines_and_by_pixels(request, rng, dtype):
    odd = lanes(sw.float32) + 1
    methods = [{"mode": "nearest"}, {"mode": "bilinear"}, {"mode": "bicubic", "antialias": True}]
    widths = [(7, 2 * odd), (2 * odd, odd), (151, odd), (9, 5), (40, 2)]
    channels = [1, 2, 3, FEW_CHANNELS, FEW_CHANNELS + 1, 4 * odd]
    for method, (old, new), count in sample(request, product(methods, widths, channels), 37):
        x = rng.integers(-128 * (dtype != sw.uint8), 256, (2, count, odd, old)).astype(dtype)
        x = x if dtype.kind in "iu" else whole_numbers(rng, x.shape, dtype)
        check(partial(F.interpolate, size=(4 if new < old else 2 * odd, new), **method), x, "NHWC")


@pytest.mark.sweep([sw.uint8, sw.float32])
def test_planes_too_narrow_for_a_vector(rng, dtype):
    x = whole_numbers(rng, (2, lanes(sw.float32) + 1, 5, 3), dtype)
    check(partial(F.interpolate, size=2, mode="area"), x, "NCHW")


@pytest.mark.sweep([sw.uint8])
def test_shrinking_frames_in_fixed_point(request, rng, dtype):
    cases = product(["bilinear", "bicubic"], [3, 1, 2, 4], [1, -1], [(19, 701), (35, 130)])
    for mode, channels, step, size in sample(request, cases, 16):
        x = rng.integers(256, size=(2, channels, *size), dtype=dtype)
        shrink = partial(F.interpolate, size=(5, 37), mode=mode, antialias=True)
        check(lambda x, shrink=shrink, step=step: shrink(x[:, ::step]), x, "NHWC")


@pytest.mark.sweep([sw.uint8, *FLOATS])
def test_resizing_views_of_volumes(rng, dtype):
    x = whole_numbers(rng, (2, 3, 4, 5, 12), dtype)
    check(lambda x: F.interpolate(x[..., ::-2], (7, 3, 9), mode="trilinear"), x, "NCDHW")


@pytest.mark.sweep([sw.uint8, sw.float32, sw.float64])
def test_sampling_at_points_in_and_around_an_image(request, rng, dtype):
    x, real = whole_numbers(rng, (2, 3, 5, 7), dtype), np.result_type(dtype, sw.float32)
    grid = rng.normal(0, 1, (2, 2, lanes(real) + 1, 2)).astype(real)
    for mode, padding in sample(request, product(FILTERS, PADDINGS), 9):
        warp = partial(F.grid_sample, mode=mode, padding_mode=padding)
        check(partial(warp, grid=grid), x, "NHWC")
        if dtype == real:
            check(partial(warp, x), grid, None)
