"""A norm that its dtype can hold is found, however large or small the powers on the way."""

import math

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F

EXTREMES = [("float32", 1e30), ("float32", 1e-30), ("float64", 1e200), ("float64", 1e-200)]


@pytest.mark.parametrize(("dtype", "scale"), [*EXTREMES, ("complex64", 1e30)])
@pytest.mark.parametrize("order", [2, 3, -2, 20, 0.5])
def test_a_norm_scales_with_its_vector(engine, rng, dtype, scale, order):
    unit, scales = rng.uniform(0.5, 2, (3, 5)), np.array([scale, 1, 1 / scale])
    found = sw.linalg.vector_norm(sw.asarray(-unit * scales[:, None], dtype), axis=1, ord=order)
    np.testing.assert_allclose(found, np.linalg.norm(unit, order, 1) * scales, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "scale"), EXTREMES)
def test_what_is_built_on_norms(dtype, scale):
    x = sw.asarray([[3 * scale, 4 * scale]], dtype)
    for norm in (sw.linalg.matrix_norm, sw.compile(sw.linalg.vector_norm)):
        np.testing.assert_allclose(norm(x).item(), 5 * scale, rtol=1e-6)
    np.testing.assert_allclose(sw.grad(sw.linalg.vector_norm)(x), [[0.6, 0.8]], rtol=1e-6)
    np.testing.assert_allclose(F.normalize(x, eps=0), [[0.6, 0.8]], rtol=1e-6)
    weight = sw.nn.Parameter(x)
    weight.grad = x.copy()
    np.testing.assert_allclose(sw.nn.utils.clip_grad_norm_(weight, 1).item(), 5 * scale, rtol=1e-6)
    np.testing.assert_allclose(weight.grad, [[0.6, 0.8]] if scale > 1 else x, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_values(engine, dtype):
    x = sw.asarray([[0, 0], [math.inf, 1], [math.nan, 1], [3, 4]], dtype)
    np.testing.assert_array_equal(sw.linalg.vector_norm(x, axis=1), [0, math.inf, math.nan, 5])
    assert sw.grad(sw.linalg.vector_norm)(x[0]).tolist() == [0, 0]
    assert sw.linalg.vector_norm(x[:0]).item() == 0


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_euclidean_norm_across_the_whole_range(engine, rng, dtype):
    limits = sw.finfo(dtype)
    low, high = math.log2(limits.smallest_normal), math.log2(limits.max) - 6
    exponents = np.linspace(low, high, 1000)[:, None] + rng.uniform(0, 3, (1000, 21))
    x = sw.asarray(2.0**exponents * rng.choice([-1, 1], exponents.shape), dtype)
    expected = [math.hypot(*row) for row in x.tolist()]
    for found in (sw.linalg.vector_norm(x, axis=1), sw.linalg.vector_norm(x.T.copy(), axis=0)):
        np.testing.assert_allclose(found.tolist(), expected, rtol=4 * limits.eps)


@pytest.mark.parametrize("rows", [2, 600])
def test_normalising_values_whose_variance_is_out_of_range(rng, rows):
    unit = rng.normal(size=(rows, 32))
    x = sw.asarray(unit * 1e30, sw.float32)
    expected = (unit - unit.mean(1, keepdims=True)) / unit.std(1, keepdims=True)
    for found in (
        F.layer_norm(x, 32),
        F.group_norm(x, 1),
        F.batch_norm(x.T, None, None, training=True).T,
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_cross_product_of_16_bit_floats_rounds_once(engine):
    a, b = sw.asarray([[300, 301, 0], [301, 302, 0]], sw.float16)
    found = sw.linalg.cross(a, b)
    assert (found.tolist(), found.dtype) == ([0, 0, -1], sw.float16)
