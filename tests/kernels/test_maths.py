"""The accuracy of transcendental functions, over the whole range of their dtypes."""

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
OTHERS = ["expm1", "log1p", "log2", "log10", "tan", "asin", "acos", "atan"]
OTHERS += ["sinh", "cosh", "asinh", "acosh", "atanh"]
OF_TWO = ["pow", "atan2", "hypot", "remainder"]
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


def test_gelu_is_within_2_ulp_of_its_input_and_vanishes_on_the_left(kernels):
    x = np.arange(0, 1 << 32, 2039).astype(np.uint32).view(np.float32)
    x = x[np.isfinite(x)]
    result = sw.nn.functional.gelu(dense(x))
    assert_close(result, wide(x) * scipy.special.ndtr(wide(x)), sw.float32, ulps=2, scale=abs(x))
    assert not result.numpy()[x < -11].any()


def test_the_logarithm_of_one_is_positive_zero(engine):
    assert_same(sw.log(dense(np.ones(19, np.float32))), np.zeros(19, np.float32))


@pytest.mark.parametrize("name", ["tanh", "erf", "sin", "cos"])
def test_bounded_functions_never_leave_their_bounds(kernels, name):
    x = neighbours([math.pi / 2, math.pi, 3 * math.pi / 2, 2 * math.pi, 3.9, 9], 20_000)
    assert np.abs(getattr(sw, name)(dense(x)).numpy()).max() == 1


def scattered(rng, dtype, count):
    """Return numbers of any bit pattern, of the sizes that matter, and next to 1."""
    anything = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    moderate = rng.standard_normal(4 * count) * rng.choice([0.01, 0.5, 3, 40, 400], 4 * count)
    return np.concatenate([anything, moderate.astype(dtype), (1 + moderate / 64).astype(dtype)])


def assert_like_numpy(name, *operands):
    """Compare with NumPy in long doubles. A zero must have the right sign."""
    dtype = operands[0].dtype
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(*(x.astype(np.longdouble) for x in operands))
        actual, rounded = getattr(sw, name)(*map(dense, operands)).numpy(), exact.astype(dtype)
        is_special = ~np.isfinite(rounded) | (exact == 0)
        assert_same(dense(actual[is_special]), rounded[is_special])
        assert (np.abs(actual - exact) / np.spacing(np.abs(rounded)))[~is_special].max() < 4


@pytest.mark.parametrize("dtype", [sw.float32, sw.float64], ids=str)
@pytest.mark.parametrize("name", [*OTHERS, "exp", "log", "tanh", "sin", "cos", *OF_TWO])
def test_within_4_ulp_in_both_precisions_with_the_ieee_special_values(kernels, rng, name, dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.5, 1, 2, 3, 88.5, 709.5, 745, limits.max, INF, NAN]
    special = np.array([*sizes, *np.negative(sizes)], dtype)
    grids = np.meshgrid(*[special] * (2 if name in OF_TWO else 1))
    parts = [(grid.ravel(), scattered(rng, dtype, 1000)) for grid in grids]
    assert_like_numpy(name, *map(np.concatenate, parts))


def test_whole_powers_and_their_logarithms_are_exact(kernels):
    counts = np.arange(11, dtype=np.float32)
    assert sw.pow(10.0, dense(counts)).tolist() == [10.0**n for n in range(11)]
    assert sw.log10(dense(10**counts)).tolist() == counts.tolist()
    assert sw.log2(dense(2 ** (counts * -13))).tolist() == (counts * -13).tolist()
    bases, exponents = (x.ravel() for x in np.meshgrid(np.arange(-15.0, 16), np.arange(7.0)))
    assert_same(
        sw.pow(*(dense(np.float32(x)) for x in (bases, exponents))), np.float32(bases**exponents)
    )


@pytest.mark.parametrize("exponent", [1, -1, 0.5, -0.5, -2, 4.0])
def test_constant_exponents_give_what_pow_does(engine, exponent):
    x = np.float32([0.0, -0.0, INF, -INF, NAN, 0.25, -0.25, 16.0] * 5)
    with np.errstate(all="ignore"):
        assert_same(dense(x) ** exponent, np.power(x, np.full_like(x, exponent)))
    slopes = sw.grad(lambda x: (x**exponent).sum())(sw.asarray([0.25, 16.0]))
    assert slopes.tolist() == [exponent * base ** (exponent - 1) for base in (0.25, 16.0)]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_of_any_length_are_divided_exactly(kernels, rng, dtype):
    limits = np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, limits.bits, 8, 64), dtype, endpoint=True)
    a >>= np.arange(limits.bits, dtype=dtype)[:, None, None]
    b >>= np.arange(limits.bits // 8 - 1, limits.bits, limits.bits // 8, dtype=dtype)[:, None]
    b[b == 0] = 1
    with np.errstate(all="ignore"):
        for top in (a, a // b * b, a // b * b - 1):
            assert_same(dense(top) // dense(b), top // b)
            assert_same(dense(top) % dense(b), top % b)
