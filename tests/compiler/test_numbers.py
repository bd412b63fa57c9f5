"""Constants keep every bit, and fusing rounds as storing would."""

import math

import numpy as np
import pytest

import stridewise as sw
from tests.compiler.support import explanation, figure, vector
from tests.support import assert_same, random_values, special_values


def test_zeros_keep_their_signs():
    def function(x):
        return sw.stack([x * 0.0, x * -0.0, x + -0.0, x + 0.0, sw.full(2, -0.0)])

    x = vector(-0.0, 1)
    assert_same(sw.compile(function)(x), function(x))


def test_a_nan_keeps_its_payload():
    bits = [0x7FC01234, 0xFFC04321]
    fast = sw.compile(lambda: sw.asarray(np.array(bits, np.uint32).view(np.float32)).copy())
    assert fast().numpy().view(np.uint32).tolist() == bits


@pytest.mark.parametrize(
    ("dtype", "number"), [(sw.int64, 2**62 + 1), (sw.uint64, 2**64 - 3), (sw.float64, 0.1)]
)
def test_long_numbers_are_exact(dtype, number):
    fast = sw.compile(lambda x: x + number)
    assert fast(sw.asarray([0, 1], dtype)).tolist() == [number, number + 1]


def test_constants_with_the_same_bytes_keep_their_dtypes():
    fast = sw.compile(lambda x, n: (x + 1.0, n + 0x3F800000))
    assert [y.item() for y in fast(vector(1), sw.asarray([1], sw.int32))] == [2, 0x3F800001]


def test_special_values_survive_fusion():
    def function(x):
        return sw.maximum(x * 0, 1) + (x - x)

    x = sw.asarray(special_values(sw.float32))
    assert_same(sw.compile(function)(x), function(x))
    assert math.isnan(sw.compile(lambda x: (x * 0).max())(vector(1, math.inf, 2)).item())


@pytest.mark.parametrize("dtype", [sw.float16, sw.bfloat16])
def test_each_fused_16_bit_operation_rounds(rng, dtype):
    def function(x):
        return (x * 0.1 + 300) - 300

    fast, x = sw.compile(function), sw.asarray(random_values(rng, 100, dtype)) * 30
    assert_same(fast(x), function(x))
    assert figure(explanation(fast, x), "kernels") == 1


def test_fused_casts_saturate_and_fused_integers_wrap():
    fast = sw.compile(lambda x: (x.to(dtype=sw.uint8) + 10).to(dtype=sw.float32))
    assert fast(vector(-5, 2.7, 250, 1e9, math.nan)).tolist() == [10, 12, 4, 9, 10]


@pytest.mark.parametrize("dtype", [sw.complex64, sw.float8_e4m3fn])
def test_dtypes_without_kernels_are_steps_of_their_own(dtype):
    def function(x):
        return (x * 2).to(dtype=dtype).T.copy().to(dtype=sw.complex64) * 1j

    x = sw.arange(6.0).reshape(2, 3)
    assert_same(sw.compile(function)(x), function(x))


def test_empty_tensors_pass_through():
    def function(x):
        return x * 2, (x + 1).sum(0), sw.concat([x, sw.ones((1, 3))]), x.T @ x, sw.empty(0)

    x = sw.zeros((0, 3))
    for actual, expected in zip(sw.compile(function)(x), function(x), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bytes_over_one_number_are_the_true_quotients(rng, dtype):
    special = [255, 127.5, -3, 0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-39, -1e-30, 1e30]
    divisors = np.float32([*special, *rng.lognormal(0, 10, 500)])[:, None]
    pixels = np.tile(np.arange(256).astype(dtype), (len(divisors), 1))
    divide = sw.compile(lambda x, divisors: x.astype(sw.float32) / divisors)
    with np.errstate(all="ignore"):
        assert_same(divide(pixels, divisors), pixels.astype(np.float32) / divisors)
