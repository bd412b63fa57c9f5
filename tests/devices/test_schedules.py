"""The GPU's schedules on both sides of their thresholds, against NumPy.

Sizes are passed at run time, so the many shapes of each test share a few kernels.
"""

from math import isqrt

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.kernels.gpu.products import tiled
from tests.support import assert_same


def whole_numbers(rng, *shape):
    """Return floats whose sums are exact in any order."""
    return rng.integers(-4, 5, shape).astype(np.float32)


def assert_multiplies(device, a, b):
    product = sw.asarray(a, device=device) @ sw.asarray(b, device=device)
    np.testing.assert_array_equal(product.numpy(), a @ b)


@pytest.mark.parametrize("depth", [15, 16, 17, 128, 129, 700])
def test_tiles_at_their_edges_and_in_pieces(device, rng, depth):
    side = 4 * isqrt(device.target.group_size)
    for rows, columns in [(9, 9), (side + 9, 2 * side + 1)]:
        a, b = whole_numbers(rng, rows, depth), whole_numbers(rng, depth, columns)
        assert_multiplies(device, a, b)


def test_a_deep_tile_is_summed_in_two_levels(device, monkeypatch):
    monkeypatch.setattr(tiled, "ENOUGH_GROUPS", 1)  # so that the depth stays whole
    a = np.full((9, 20_001), 0.1, np.float32)
    product = sw.asarray(a, device=device) @ sw.ones((20_001, 12), device=device)
    np.testing.assert_allclose(product.numpy(), 2000.1, rtol=1e-5)  # one level is off by 2e-4


@pytest.mark.parametrize("depth", [17, 130, 1023, 9001])
def test_thin_products(device, rng, depth):
    matrix, vector = whole_numbers(rng, 37, depth), whole_numbers(rng, depth)
    assert_multiplies(device, matrix, vector)
    assert_multiplies(device, whole_numbers(rng, 3, depth), matrix.T.copy())


def test_a_long_dot_product_stays_accurate(device):
    x = sw.full(1_000_003, 0.1, device=device)
    assert (x @ x).item() == pytest.approx(1_000_003 * float(np.float32(0.1)) ** 2, rel=1e-6)


def test_padding_and_spare_lines_do_not_spread_an_infinity(device, rng):
    a, b = whole_numbers(rng, 10, 19), np.ones((19, 11), np.float32)
    a[-1, -1] = a[0, 0] = np.inf
    with np.errstate(invalid="ignore"):  # NumPy's own padding meets it
        assert_multiplies(device, a, b)


@pytest.mark.parametrize("length", [31, 33, 1027, 8193, 70_001])
def test_running_sums(device, rng, length):
    x = whole_numbers(rng, 3, length)
    x[0, :2] = -0.0
    assert_same(sw.cumulative_sum(sw.asarray(x, device=device), axis=1), x.cumsum(1))


def test_a_running_product_stays_zero_where_a_part_of_it_would_overflow(device):
    x = np.float32([0, *[1e30] * 9000])
    assert not sw.cumulative_prod(sw.asarray(x, device=device)).numpy().any()


@pytest.mark.parametrize("count", [1, 3, 64, 512, 513, 1025, 3001])
def test_top_k_is_the_start_of_a_stable_sort(device, rng, count):
    for length in (count, count + 6, 3001 + count):
        x = rng.integers(-50, 50, (3, length)).astype(np.float32)
        x[0, ::7], x[1, ::5], x[2, ::2] = np.nan, -0.0, -np.inf
        order = np.argsort(-np.where(np.isnan(x), np.inf, x), kind="stable")[:, :count]
        assert_same(sw.top_k(sw.asarray(x, device=device), count).indices, order)


@pytest.mark.parametrize(
    ("queries", "keys", "length"), [(70, 130, 130), (17, 300, 131), (70, 140, 3)]
)
def test_attention_reads_only_the_keys_that_count(device, rng, queries, keys, length):
    query, key, value = (rng.standard_normal((2, n, 19), np.float32) for n in (queries, keys, keys))
    key[:, length:] = value[:, length:] = np.nan
    heads = [sw.asarray(x, device=device) for x in (query, key, value)]
    lengths = sw.asarray(length, device=device)
    found = F.scaled_dot_product_attention(*heads, is_causal=True, key_length=lengths)

    counts = np.tri(queries, length, length - queries)
    weights = counts * np.exp(query.astype(np.float64) @ key[:, :length].mT / np.sqrt(19))
    expected = weights @ value[:, :length] / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    np.testing.assert_allclose(found.numpy(), expected, atol=2e-6)


def linear_weights(old, new):
    """Return the matrix that resizes an axis by a triangle, which widens as the axis shrinks."""
    distances = (np.arange(new)[:, None] + 0.5) * old / new - (np.arange(old) + 0.5)
    weights = np.maximum(1 - abs(distances) / max(old / new, 1), 0)
    return weights / weights.sum(1, keepdims=True)


@pytest.mark.parametrize(("old", "new"), [((61, 53), (7, 9)), ((7, 9), (61, 53))])
def test_resizing_one_axis_at_a_time(device, rng, old, new):
    images, grad = whole_numbers(rng, 2, 3, *old), whole_numbers(rng, 2, 3, *new)
    x = sw.nn.Parameter(sw.asarray(images, device=device))
    resized = F.interpolate(x, new, mode="bilinear", antialias=True)
    resized.backward(sw.asarray(grad, device=device))

    rows, columns = map(linear_weights, old, new)
    np.testing.assert_allclose(resized.detach().numpy(), rows @ images @ columns.T, atol=2e-5)
    np.testing.assert_allclose(x.grad.numpy(), rows.T @ grad @ columns, atol=2e-5)


def test_scatter_add_keeps_subnormals_and_the_signs_of_zeros(device):
    x = np.float32([0, 1e-40, -0.0, -0.0, 1e-40, 2e-38])
    values = np.float32([1e-40, 0, 0, -0.0, 1, -1.9e-38])
    found = sw.scatter_add(
        sw.asarray(x, device=device), [*range(6)], sw.asarray(values, device=device)
    )
    assert_same(found, x + values)
