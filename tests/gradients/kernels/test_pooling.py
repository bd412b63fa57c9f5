"""The gradients of max, average and adaptive pooling."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.gradients.kernels.oracle import DTYPES, check_function, stored
from tests.support import pick, place, random_values


def windows(rng):
    size = pick(rng, (1, 2, 3, 5)), pick(rng, (2, 3, 4))
    return {
        "kernel_size": size,
        "stride": (pick(rng, (1, 2, 3)), pick(rng, (1, 2, 5))),
        "padding": [int(rng.integers(side // 2 + 1)) for side in size],
        "ceil_mode": pick(rng, (False, True)),
    }


OPTIONS = {
    "max_pool2d": lambda rng: windows(rng) | {"dilation": (pick(rng, (1, 2)), pick(rng, (1, 2)))},
    "avg_pool2d": lambda rng: (
        windows(rng)
        | {"count_include_pad": rng.random() < 0.5, "divisor_override": pick(rng, (None, None, 7))}
    ),
    "adaptive_avg_pool2d": lambda rng: {"output_size": rng.integers(1, 16, size=2).tolist()},
}


def check(rng, torch, name, images, store, **options):
    options = options or OPTIONS[name](rng)
    check_function(rng, torch, lambda F, x: getattr(F, name)(x, **options), [images], store, ulps=4)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", OPTIONS)
def test_any_options(engine, rng, torch, name, layout):
    for channels in (1, 3, 17, 67, 131):
        shape = (2, channels, *rng.integers(9, 14, size=2))
        check(rng, torch, name, random_values(rng, shape), stored(layout))


@pytest.mark.parametrize("name", OPTIONS)
def test_any_views(engine, rng, torch, name):
    for shape in [(2, 19, 9, 11), (5, 13, 9)]:
        check(rng, torch, name, random_values(rng, shape), lambda x: place(rng, x))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", OPTIONS)
def test_each_dtype(engine, rng, torch, name, dtype):
    check(rng, torch, name, random_values(rng, (2, 17, 9, 11), dtype), stored("NHWC"))


@pytest.mark.parametrize("name", OPTIONS)
def test_sizes_that_threads_share(rng, torch, name):
    check(rng, torch, name, random_values(rng, (3, 83, 37, 41)), stored("NHWC"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_global_pooling(engine, rng, torch, dtype):
    images = random_values(rng, (2, 17, 9, 11), dtype)
    check(rng, torch, "adaptive_avg_pool2d", images, stored("NHWC"), output_size=1)


@pytest.mark.parametrize("choices", [(0, 1), (0.0, -0.0), (-np.inf, -np.inf, -np.inf, 1)], ids=str)
def test_the_first_of_tied_maxima_takes_the_whole_gradient(engine, rng, torch, choices):
    images = rng.choice(choices, (2, 17, 9, 11)).astype(sw.float32)
    for _ in range(4):
        check(rng, torch, "max_pool2d", images, stored("NHWC"))


def test_a_nan_takes_the_gradient_of_its_window(engine):
    images = sw.asarray([[[1, np.nan, 1, 2], [3, 2, 4, 3]]])
    found = sw.grad(lambda x: F.max_pool2d(x, 2).sum())(images)
    assert found.tolist() == [[[0, 1, 0, 0], [0, 0, 1, 0]]]
