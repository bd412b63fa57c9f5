"""Max, average and adaptive average pooling."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.kernels import oracles
from tests.support import (
    FLOATS,
    INTEGERS,
    assert_close,
    assert_same,
    dense,
    floating,
    pick,
    random_operand,
    random_values,
    wide,
)

NAMES = ("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d")
USUAL = {
    "max_pool2d": {"kernel_size": 3, "stride": 2, "padding": 1},
    "avg_pool2d": {"kernel_size": 3, "stride": 2, "padding": 1},
    "adaptive_avg_pool2d": {"output_size": (3, 4)},
}


def random_problem(rng, name):
    """Return the shape of some images, and options that suit it."""

    def two(*choices):
        return pick(rng, choices), pick(rng, choices)

    leading = pick(rng, (1, 2, 3)), pick(rng, (1, 2, 3, 4, 5, 9, 17, 33, 67))
    if name == "adaptive_avg_pool2d":
        return (*leading, *two(1, 2, 5, 7, 13)), {"output_size": two(1, 1, 2, 3, 7, 9)}
    size, dilation = two(1, 2, 3, 3, 5), two(1, 1, 2, 3) if name == "max_pool2d" else (1, 1)
    padding = tuple(int(rng.integers(side // 2 + 1)) for side in size)
    options = {"kernel_size": size, "padding": padding, "ceil_mode": pick(rng, (False, True))}
    options["stride"] = pick(rng, (None, two(1, 2, 3), two(1, 2, 4)))
    if name == "max_pool2d":
        options["dilation"] = dilation
    else:
        options["count_include_pad"] = pick(rng, (False, True))
        options["divisor_override"] = pick(rng, (None, None, None, 3))
    sides = (np.array(size) - 1) * dilation + 1 + rng.integers(9, size=2)
    return (*leading, *sides.tolist()), options


def check(name, x, values, **options):
    result, oracle = getattr(F, name)(x, **options), getattr(oracles, name)
    assert result.layout == x.layout
    if name == "max_pool2d":
        assert_same(result, oracle(values, **options))
    else:
        expected, scale = oracle(wide(values), **options), oracle(np.abs(wide(values)), **options)
        assert_close(result, expected, floating(values.dtype), ulps=8, scale=scale)


@pytest.mark.parametrize("trial", range(4))
@pytest.mark.parametrize("name", NAMES)
def test_any_options_on_any_views(engine, rng, name, trial):
    for _ in range(5):
        shape, options = random_problem(rng, name)
        values, x = random_operand(rng, shape)
        check(name, x, values, **options)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_each_dtype(engine, rng, name, dtype):
    values = random_values(rng, (2, 67, 7, 9), dtype)
    check(name, dense(values, "NHWC"), values, **USUAL[name])


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", NAMES)
def test_images_large_enough_for_threads(engine, rng, name, layout):
    values = random_values(rng, (2, 67, 37, 41))
    check(name, dense(values, layout), values, **USUAL[name])


@pytest.mark.parametrize("dtype", [sw.int8, sw.float32], ids=str)
def test_padding_never_wins_a_maximum(engine, dtype):
    x = sw.full((1, 17, 3, 3), -5, dtype=dtype, layout="NHWC")
    assert_same(F.max_pool2d(x, 3, 1, 1), np.full((1, 17, 3, 3), -5, dtype))


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", NAMES)
def test_a_special_value_reaches_only_the_windows_that_cover_it(engine, rng, name, special):
    values = random_values(rng, (1, 35, 5, 7))
    values[0, np.eye(35, dtype=bool).reshape(35, 5, 7)] = special
    check(name, dense(values, "NHWC"), values, **USUAL[name])


@pytest.mark.parametrize("name", NAMES)
def test_one_image_needs_no_batch_axis(engine, rng, name):
    values, pool = random_values(rng, (5, 7, 9)), getattr(F, name)
    result = pool(dense(values, "HWC"), **USUAL[name])
    expected = getattr(oracles, name)(wide(values)[None], **USUAL[name])[0]
    assert_close(result, expected, sw.float32, ulps=8, scale=1.0)
    assert result.layout == "HWC"


@pytest.mark.parametrize("shape", [(0, 3, 7, 9), (2, 0, 7, 9)], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_no_images_or_no_channels(engine, name, shape):
    values = np.empty(shape, np.float32)
    check(name, dense(values), values, **USUAL[name])


def test_a_large_window_of_float16_neither_stalls_nor_overflows(engine):
    x = sw.full((1, 3, 70, 140), 1000.0, dtype=sw.float16, layout="NHWC")
    assert_same(F.avg_pool2d(x, 70), np.full((1, 3, 1, 2), 1000, np.float16))


def test_none_keeps_an_axis_in_adaptive_pooling(engine, rng):
    values = random_values(rng, (2, 5, 7, 9))
    result = F.adaptive_avg_pool2d(dense(values, "NHWC"), (None, 1))
    assert_close(result, wide(values).mean(3, keepdims=True), sw.float32, ulps=8, scale=1.0)


@pytest.mark.parametrize("name", NAMES)
def test_options_mean_what_they_do_in_pytorch(engine, rng, torch, name):
    for _ in range(40):
        shape, options = random_problem(rng, name)
        values = random_values(rng, shape, sw.float64)
        expected = getattr(torch.nn.functional, name)(torch.tensor(values), **options)
        result = getattr(F, name)(dense(values, "NHWC"), **options)
        assert_close(result, expected.numpy(), sw.float64, ulps=16, scale=4.0)


def test_a_dilated_window_that_covers_only_padding_agrees_with_pytorch(engine, torch):
    values, options = np.ones((1, 3, 2, 2)), {"kernel_size": 2, "padding": 1, "dilation": 3}
    expected = torch.nn.functional.max_pool2d(torch.tensor(values), **options)
    assert_same(F.max_pool2d(dense(values, "NHWC"), **options), expected.numpy())
