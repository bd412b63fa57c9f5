"""Batch, layer and group normalisation, forwards and backwards."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.gradients.kernels.oracle import DTYPES, check_function, stored
from tests.gradients.support import leaf
from tests.support import assert_close, dense, place, random_values, wide

# Each function of the input and its optional weight and bias, and the axes that those span.
NORMS = {
    "batch": (lambda F, x, *rest: F.batch_norm(x, None, None, *rest, training=True), slice(1, 2)),
    "layer": (lambda F, x, *rest: F.layer_norm(x, x.shape[-1:], *rest), slice(-1, None)),
    "image": (lambda F, x, *rest: F.layer_norm(x, x.shape[1:], *rest, eps=0.1), slice(1, None)),
    "group": (lambda F, x, *rest: F.group_norm(x, 3, *rest), slice(1, 2)),
}
IMAGES = (3, 18, 5, 19)


def check(rng, torch, name, x, store, parameters=2, dtype=None, ulps=16):
    call, axes = NORMS[name]
    rest = [random_values(rng, x.shape[axes], dtype or x.dtype) for _ in range(parameters)]
    check_function(rng, torch, call, [x, *rest], store, ulps)


@pytest.mark.parametrize("parameters", [0, 1, 2])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", NORMS)
def test_dense_images(engine, rng, torch, name, layout, parameters):
    check(rng, torch, name, random_values(rng, IMAGES), stored(layout), parameters)


@pytest.mark.parametrize("name", NORMS)
def test_any_views(engine, rng, torch, name):
    shape = {"batch": (7, 33), "layer": (2, 3, 17), "image": (2, 3, 2, 4, 5), "group": (2, 9, 7)}
    check(rng, torch, name, random_values(rng, shape[name]), lambda x: place(rng, x))


@pytest.mark.parametrize(
    ("dtype", "parameter_dtype"), [(sw.float16, sw.float32), (sw.bfloat16, sw.bfloat16)], ids=str
)
@pytest.mark.parametrize("name", ["batch", "layer", "group"])
def test_16_bit_floats_are_rounded_once(engine, rng, torch, name, dtype, parameter_dtype):
    check(rng, torch, name, random_values(rng, IMAGES, dtype), stored("NHWC"), 2, parameter_dtype)


@pytest.mark.parametrize("name", NORMS)
def test_large_images_with_a_large_mean(rng, torch, name):
    # Rounding a mean of 100 to float32 alone costs 32 units in the last place of 1.
    check(rng, torch, name, 100 + random_values(rng, (4, 66, 23, 29)), stored("NHWC"), ulps=128)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_batch_norm_by_running_statistics(engine, rng, torch, dtype):
    arrays = [random_values(rng, shape, dtype) for shape in (IMAGES, 18, 18)]
    statistics = rng.uniform(0.5, 2, (2, 18)).astype(dtype)

    def call(module, x, weight, bias):
        mean, variance = dense(statistics) if module is F else torch.tensor(wide(statistics))
        return module.batch_norm(x, mean, variance, weight, bias)

    check_function(rng, torch, call, arrays, stored("NHWC"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_running_statistics_follow_pytorch_and_stay_off_the_tape(engine, rng, torch, dtype):
    running = sw.zeros(18), sw.ones(18)
    expected = torch.zeros(18).double(), torch.ones(18).double()
    results = []
    for _ in range(3):
        x = (3 + random_values(rng, IMAGES)).astype(dtype)
        options = {"training": True, "momentum": 0.25}
        results.append(F.batch_norm(leaf(x, dtype, "NHWC"), *running, **options))
        torch.nn.functional.batch_norm(torch.tensor(wide(x)), *expected, **options)
    sum(results).sum().backward()  # later updates do not spoil earlier steps
    for actual, wanted in zip(running, expected, strict=True):
        assert_close(actual, wanted.numpy(), sw.float32, ulps=4)


@pytest.mark.parametrize("name", NORMS)
def test_a_constant_input_has_finite_gradients(engine, rng, torch, name):
    check(rng, torch, name, np.full(IMAGES, 2, sw.float32), stored("NHWC"), parameters=0)
