"""Batch normalisation, with given statistics and with the batch's own."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.kernels.oracles import assert_batch_norm
from tests.support import (
    FLOATS,
    assert_close,
    dense,
    floating,
    place,
    random_operand,
    random_shape,
    random_values,
    wide,
)


def random_parameters(rng, channels, dtype=sw.float32):
    """Return a mean, a variance, a weight and a bias."""
    mean, variance, weight, bias = random_values(rng, (4, channels), dtype)
    return mean, np.abs(variance), weight, bias


@pytest.mark.parametrize("rank", range(2, 9))
def test_any_views(engine, rng, rank):
    for _ in range(2):
        values, x = random_operand(rng, random_shape(rng, rank))
        parameters = random_parameters(rng, x.shape[1])
        result = F.batch_norm(x, *(place(rng, each) for each in parameters))
        assert_batch_norm(result, sw.float32, values, *parameters)
        assert result.layout == x.layout


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 67])
def test_dense_images(engine, rng, channels, layout):
    values, parameters = random_values(rng, (2, channels, 29, 37)), random_parameters(rng, channels)
    result = F.batch_norm(dense(values, layout), *map(dense, parameters), eps=0.25)
    assert_batch_norm(result, sw.float32, values, *parameters, eps=0.25)


@pytest.mark.parametrize(
    ("dtype", "parameter_dtype"),
    [*zip(FLOATS, FLOATS, strict=True), (sw.float16, sw.float32), (sw.uint8, sw.float32)],
    ids=str,
)
def test_each_dtype(engine, rng, dtype, parameter_dtype):
    values = random_values(rng, (2, 17, 5, 7), dtype)
    parameters = random_parameters(rng, 17, parameter_dtype)
    result = F.batch_norm(dense(values, "NHWC"), *map(dense, parameters))
    assert_batch_norm(result, floating(dtype), values, *parameters)


@pytest.mark.parametrize("given", [(), ("weight",), ("bias",)], ids=str)
def test_weight_and_bias_are_optional(engine, rng, given):
    values, (mean, variance, *_) = random_values(rng, (2, 17, 5, 7)), random_parameters(rng, 17)
    options = {name: random_values(rng, 17) for name in given}
    tensors = {name: dense(each) for name, each in options.items()}
    result = F.batch_norm(dense(values), dense(mean), dense(variance), **tensors)
    assert_batch_norm(result, sw.float32, values, mean, variance, **options)


def test_a_large_mean_is_subtracted_before_scaling(engine, rng):
    deviations = rng.integers(-8, 9, (2, 17, 5, 7)) / 4
    x = dense((1e6 + deviations).astype(np.float32))
    result = F.batch_norm(x, sw.full((17,), 1e6), sw.full((17,), 9.0), eps=0.0)
    assert_close(result, deviations / 3, sw.float32, ulps=2)


def test_an_empty_batch(engine):
    assert F.batch_norm(sw.empty((0, 3, 5, 7)), sw.zeros(3), sw.ones(3)).shape == (0, 3, 5, 7)


@pytest.mark.parametrize("dtype", [sw.float16, sw.float32], ids=str)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_training_uses_the_batchs_statistics_and_moves_the_running_ones(engine, rng, layout, dtype):
    values, parameters = random_values(rng, (2, 17, 5, 7), dtype), random_parameters(rng, 17)
    tensors = [dense(each) for each in parameters]
    result = F.batch_norm(dense(values, layout), *tensors, training=True, momentum=0.25)

    exact, axes = wide(values), (0, 2, 3)
    assert_batch_norm(result, dtype, values, exact.mean(axes), exact.var(axes), *parameters[2:])
    for i, current in enumerate([exact.mean(axes), exact.var(axes, ddof=1)]):
        expected = 0.75 * wide(parameters[i]) + 0.25 * current
        assert_close(tensors[i], expected, sw.float32, ulps=4, scale=2.0)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("shape", [(9, 5), (3, 5, 7), (2, 5, 3, 7), (2, 5, 3, 4, 7)], ids=str)
def test_options_mean_what_they_do_in_pytorch(engine, rng, torch, shape, training):
    values = random_values(rng, shape, sw.float64), *random_parameters(rng, 5, sw.float64)
    ours, theirs = [dense(x) for x in values], [torch.tensor(x) for x in values]
    ours.append(F.batch_norm(*ours, training, 0.3, 0.01))
    theirs.append(torch.nn.functional.batch_norm(*theirs, training, 0.3, 0.01))
    for actual, expected in zip(ours, theirs, strict=True):
        assert_close(actual, expected.numpy(), sw.float64, ulps=16, scale=32.0)
