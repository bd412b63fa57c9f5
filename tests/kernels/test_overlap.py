"""A write never changes an element that its own operation has yet to read."""

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same, dense, random_values


def test_adding_a_matrix_to_its_transpose_in_place(engine):
    a = sw.asarray([[1, 5], [7, 2]])
    a += a.T
    assert a.tolist() == [[2, 12], [12, 4]]


def test_adding_a_vector_to_its_shifted_self_in_place(engine):
    v = sw.asarray([1, 2, 3, 4])
    v[1:] += v[:-1]
    assert v.tolist() == [1, 3, 5, 7]


def views_of_one_tensor(values):
    x = dense(values)
    return x, x


def imports_of_one_array(values):
    array = dense(values).numpy()
    return sw.asarray(array), sw.asarray(array)


OVERLAPS = {
    "same": (lambda x: x, lambda x: x),
    "transposed": (lambda x: x, lambda x: x.T),
    "ahead": (lambda x: x.reshape(-1)[1:], lambda x: x.reshape(-1)[:-1]),
    "behind": (lambda x: x.reshape(-1)[:-1], lambda x: x.reshape(-1)[1:]),
    "reversed": (lambda x: x, lambda x: x[::-1, ::-1]),
    "first row": (lambda x: x, lambda x: x[0]),
    "one element": (lambda x: x, lambda x: x[0, :1]),
}


@pytest.mark.parametrize("side", [2, 521])
@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("share", [views_of_one_tensor, imports_of_one_array])
def test_overlapping_operands_are_read_before_they_are_written(engine, rng, share, overlap, side):
    written, read = OVERLAPS[overlap]
    expected = random_values(rng, (side, side))
    first, second = share(expected)

    target = written(first)
    target += read(second)
    written(expected)[...] = written(expected) + read(expected)
    assert_same(first, expected)

    target[...] = read(second)
    written(expected)[...] = read(expected).copy()
    assert_same(first, expected)


def test_a_matrix_product_may_overwrite_its_operand(engine, rng):
    values = rng.integers(-9, 9, (67, 67)).astype(np.float32)
    x = dense(values)
    x @= x
    assert_same(x, values @ values)


def test_a_reduction_may_overwrite_part_of_its_input(engine, rng):
    values = rng.integers(-9, 9, (67, 67)).astype(np.float32)
    x = dense(values)
    assert_same(sw.sum(x, 1, out=x[-1]), values.sum(1))
