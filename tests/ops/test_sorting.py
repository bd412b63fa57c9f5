"""`sort`, `argsort` and `top_k`, against Python's stable sort and NumPy's."""

import math

import numpy as np
import pytest

import stridewise as sw
from tests.support import REAL_DTYPES, assert_same, place, random_operand, special_values


def stable_order(values, axis, descending):
    def order(line):
        keys = [(True, 0) if math.isnan(x) else (False, x) for x in line.tolist()]
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)

    return np.apply_along_axis(order, axis, values)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_ties_keep_their_order_and_nan_is_largest(rng, dtype, descending):
    values = rng.choice(special_values(dtype), (2, 37, 5))
    x = place(rng, values)
    for axis in (0, 1, -1):
        order = stable_order(values, axis, descending)
        ranked = np.take_along_axis(values, order, axis)
        top = sw.top_k(x, 2, axis=axis, largest=descending)
        for result, expected in [
            (sw.argsort(x, axis=axis, descending=descending), order),
            (sw.sort(x, axis=axis, descending=descending), ranked),
            (top.indices, order.take([0, 1], axis)),
            (top.values, ranked.take([0, 1], axis)),
        ]:
            assert_same(result, expected)
            assert result.layout == x.layout


def test_the_default_is_ascending_along_the_last_axis(rng):
    values, x = random_operand(rng, (3, 20_000))
    assert_same(sw.sort(x), np.sort(values))
    assert_same(sw.argsort(x), np.argsort(values, stable=True))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (3, 1)], ids=str)
def test_nothing_to_sort(shape):
    x = sw.ones(shape)
    assert_same(sw.sort(x, descending=True), np.ones(shape, np.float32))
    assert [part.shape for part in sw.top_k(x, 0)] == [(*shape[:-1], 0)] * 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sw.sort(x, axis=2), sw.AxisError, "2"),
        (lambda x: sw.argsort(x[0, 0]), sw.AxisError, "-1"),
        (lambda x: sw.sort(x * 1j), sw.DTypeError, "complex"),
        (lambda x: sw.top_k(x, 4), sw.ArgumentError, r"4.*\(2, 3\)"),
        (lambda x: sw.top_k(x, -1), sw.ArgumentError, "-1"),
        (lambda x: sw.top_k(x, 1.5), sw.DTypeError, "1.5"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(sw.zeros((2, 3)))
