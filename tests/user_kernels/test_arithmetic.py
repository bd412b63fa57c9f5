"""Traced values compute what tensors do."""

import math
import operator

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same, dense, special_values, wide

FORMULAS = {
    "wraps": (sw.uint8, sw.uint8, lambda m, a, b: a * b + 200 - (a >> 1) ** 3 + b**0),
    "promotes": (sw.uint8, sw.int8, lambda m, a, b: (a + b) ^ (~a << 2) | b & 5),
    "integer division": (sw.int32, sw.int32, lambda m, a, b: a // b + 3 * (a % b) - 7 // b),
    "true division": (sw.uint8, sw.int16, lambda m, a, b: a / b + a / 1024),
    "float division": (sw.float32, sw.float32, lambda m, a, b: m.maximum(a // b, a % b)),
    "saturates": (sw.float32, sw.int8, lambda m, a, b: m.astype(a, sw.int8) - b),
    "rounds": (sw.int32, sw.float32, lambda m, a, b: m.astype(a, sw.float16) + b),
    "selects": (sw.float64, sw.int8, lambda m, a, b: m.where(b, m.clip(a, 0.1, 2), -abs(a))),
    "clips": (sw.int16, sw.int16, lambda m, a, b: m.clip(a, max=b) + m.clip(b, 1) + m.sign(a)),
    "classes": (sw.float16, sw.int8, lambda m, a, b: m.isinf(a) | m.isnan(a) ^ m.isfinite(b)),
    "bools": (sw.bool, sw.bool, lambda m, a, b: (a + b) * 2 + m.logical_not(a)),
}


def each(formula):
    return sw.kernel(lambda k, x, y: formula(k, x[k.offset], y[k.offset]))


def all_pairs(first, second):
    grids = np.meshgrid(special_values(first), special_values(second))
    return [dense(grid.reshape(-1)) for grid in grids]


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_match_tensors(name, schedule):
    *dtypes, formula = FORMULAS[name]
    x, y = all_pairs(*dtypes)
    if name == "integer division":
        y[y == 0] = 1
    expected = formula(sw, x, y)

    def checked(k, a, b):
        value = formula(k, a, b)
        assert value.dtype == expected.dtype
        return value

    np.testing.assert_array_equal(each(checked)(x, y, dtype=expected.dtype), expected)


def comparisons(m, a, b):
    relations = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
    results = [relation(*pair) for relation in relations for pair in ((a, b), (b, a))]
    return sum(result * 2**bit for bit, result in enumerate(results))


@pytest.mark.parametrize("dtype", [sw.int32, sw.int64, sw.uint64], ids=str)
def test_integers_compare_exactly_with_floats(dtype):
    x, y = all_pairs(dtype, sw.float32)
    assert_same(each(comparisons)(x, y, dtype=sw.int64), comparisons(sw, x, y))


def test_integers_compare_with_any_number():
    x = dense(special_values(sw.uint8))
    compared = sw.kernel(lambda k, x, number: comparisons(k, x[k.offset], number))
    for number in (-1, 7, 300, 2**70, -0.5, 2.5, 3.0, 255.5, 1 + 1e-12, math.inf, math.nan):
        assert_same(compared(x, number, dtype=sw.int64), comparisons(sw, x, number))


@pytest.mark.parametrize(
    "name", ["exp", "log", "tanh", "erf", "sin", "cos", "tan", "sqrt", "floor", "ceil", "round"]
)
def test_maths(rng, name):
    values = rng.uniform(0.1, 9, 21).astype(np.float32)
    result = sw.kernel(lambda k, x: getattr(k, name)(x[k.offset]))(dense(values))
    oracle = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
    np.testing.assert_allclose(result, oracle(wide(values)), rtol=1e-6, atol=1e-7)


def test_run_time_numbers_take_the_dtype_beside_them():
    scale = sw.kernel(lambda k, x, a: x[k.offset] * (1 - a))
    assert scale(sw.ones(1, dtype=sw.float64), 0.1).item() == 1 - 0.1
    assert scale(sw.full(1, 100, dtype=sw.uint8), -2, dtype=sw.int64).item() == 300 % 256
    assert scale(sw.full(1, 100, dtype=sw.uint8), np.float32(-2)).item() == 255
    with pytest.raises(sw.RangeError):
        scale(sw.ones(1, dtype=sw.uint8), 2)


def test_numpy_scalars_and_powers():
    formula = sw.kernel(lambda k, x, p: np.float64(2) * x[k.offset] ** p + k.pow(2, x[k.offset]))
    assert formula(sw.asarray([1.0, 4.0]), 0.5).tolist() == [4, 20]
