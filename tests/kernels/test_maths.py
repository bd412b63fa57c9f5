"""The accuracy of transcendental functions, over the whole range of float32."""

import math

import numpy as np
import pytest
import scipy.special

import stridewise as sw
from tests.support import assert_close, assert_same, dense, wide

ORACLES = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "erf": scipy.special.erf,
    "sin": np.sin,
    "cos": np.cos,
}
INF, NAN = math.inf, math.nan


def exact(name, x):
    with np.errstate(all="ignore"):
        return ORACLES[name](wide(x))


def assert_within_4_ulp(name, x):
    # The half ulp of the last rounding is part of the four.
    assert_close(getattr(sw, name)(dense(x)), exact(name, x), sw.float32, ulps=3.5)


def neighbours(centres, reach):
    """Return the float32 numbers within `reach` steps of each centre, with both signs."""
    bits = np.float32(centres).view(np.int32)[:, None] + np.arange(-reach, reach, dtype=np.int32)
    near = bits.ravel().view(np.float32)
    return np.concatenate([near, -near])


@pytest.mark.parametrize("name", ORACLES)
def test_within_4_ulp_on_a_dense_sample_of_all_bit_patterns(kernels, name):
    assert_within_4_ulp(name, np.arange(0, 1 << 32, 2039).astype(np.uint32).view(np.float32))


@pytest.mark.parametrize("name", ORACLES)
def test_within_4_ulp_where_formulas_change_and_results_leave_the_range(kernels, name):
    limits = [87.33655, 88.72284, 103.97208, 2.0**-126, 2.0**20, 0.5**0.5, 2**0.5]
    assert_within_4_ulp(name, neighbours([*limits, *np.arange(1, 110) / 10], 300))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_within_4_ulp_next_to_the_multiples_of_half_pi(kernels, name):
    assert_within_4_ulp(name, neighbours(np.arange(1, 700_000) * (math.pi / 2), 1))


@pytest.mark.parametrize("name", ORACLES)
def test_the_numpy_path_is_within_4_ulp_too(engine, name):
    assert_within_4_ulp(name, np.arange(0, 1 << 32, 200_003).astype(np.uint32).view(np.float32))


@pytest.mark.parametrize("dtype", [sw.float16, sw.bfloat16], ids=str)
@pytest.mark.parametrize("name", ORACLES)
def test_every_16_bit_float_is_computed_in_float32_and_rounded_once(kernels, name, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    assert_close(getattr(sw, name)(dense(x)), exact(name, x), dtype, ulps=4)


@pytest.mark.parametrize("repeats", [1, 19])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exp", [1.0, 1.0, INF, 0.0, NAN]),
        ("log", [-INF, -INF, INF, NAN, NAN]),
        ("tanh", [0.0, -0.0, 1.0, -1.0, NAN]),
        ("erf", [0.0, -0.0, 1.0, -1.0, NAN]),
        ("sin", [0.0, -0.0, NAN, NAN, NAN]),
        ("cos", [1.0, 1.0, NAN, NAN, NAN]),
    ],
)
def test_zeros_infinities_and_nan_give_the_ieee_results(engine, name, expected, repeats):
    x = dense(np.float32([0.0, -0.0, INF, -INF, NAN] * repeats))
    assert_same(getattr(sw, name)(x), np.float32(expected * repeats))


def test_the_logarithm_of_one_is_positive_zero(engine):
    assert_same(sw.log(dense(np.ones(19, np.float32))), np.zeros(19, np.float32))


@pytest.mark.parametrize("name", ["tanh", "erf", "sin", "cos"])
def test_bounded_functions_never_leave_their_bounds(kernels, name):
    x = neighbours([math.pi / 2, math.pi, 3 * math.pi / 2, 2 * math.pi, 3.9, 9], 20_000)
    assert np.abs(getattr(sw, name)(dense(x)).numpy()).max() == 1
