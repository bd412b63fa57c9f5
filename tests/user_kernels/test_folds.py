"""Loops whose counts are known only at run time."""

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same, dense, place, random_values

pytestmark = pytest.mark.usefixtures("schedule")


def test_a_matrix_product_widens_its_total(rng):
    @sw.kernel
    def product(k, a, b):
        i, j = k.coordinates
        return k.fold(a.shape[1], 0, lambda n, total: total + a[i, n] * b[n, j])

    for rows, depth, columns in [(5, 33, 70), (3, 0, 9)]:
        a, b = (random_values(rng, s, sw.float64) for s in ((rows, depth), (depth, columns)))
        result = product(dense(a), dense(b), shape=(rows, columns))
        np.testing.assert_allclose(result, a @ b, atol=1e-13)


def test_a_tuple_is_updated_all_at_once_and_counts_may_differ():
    @sw.kernel
    def fibonacci(k):
        return k.fold(k.offset - 2, (0, 1), lambda i, pair: (pair[1], pair[0] + pair[1]))[0]

    expected = [0, 0, 0, 1]
    while len(expected) < 70:
        expected.append(expected[-1] + expected[-2])
    assert fibonacci(shape=70, dtype=sw.int64).tolist() == expected


def test_nested_folds(rng):
    @sw.kernel
    def summed_area(k, x):
        h, w = k.coordinates
        return k.fold(h + 1, 0, lambda i, t: k.fold(w + 1, t, lambda j, t: t + x[i, j]))

    values = random_values(rng, (6, 19), sw.uint8)
    expected = values.astype(np.int64).cumsum(0).cumsum(1)
    assert_same(summed_area(place(rng, values), dtype=sw.int64), expected)


def test_a_carried_value_can_be_a_coordinate(rng):
    @sw.kernel
    def argmax(k, x):
        row = k.offset
        return k.fold(x.shape[1], 0, lambda i, best: k.where(x[row, i] > x[row, best], i, best))

    values = random_values(rng, (21, 9))
    assert_same(argmax(dense(values), shape=21, dtype=sw.int64), values.argmax(1))
