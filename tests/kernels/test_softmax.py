"""Softmax and its logarithm."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.kernels.oracles import assert_softmax
from tests.support import (
    FLOATS,
    assert_close,
    assert_same,
    dense,
    floating,
    pick,
    random_operand,
    random_shape,
    random_values,
)

pytestmark = pytest.mark.parametrize("name", ["softmax", "log_softmax"])


def check(name, x, values, axis):
    result = getattr(F, name)(x, axis)
    assert_softmax(result, floating(values.dtype), values, axis, logarithm=name == "log_softmax")
    assert result.layout == x.layout


@pytest.mark.parametrize("dtype", [*FLOATS, sw.int8, sw.bool], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_each_dtype(engine, rng, name, axis, dtype):
    values = random_values(rng, (37, 67), dtype)
    check(name, dense(values), values, axis)


@pytest.mark.parametrize("rank", range(1, 9))
def test_any_axis_of_any_view(engine, rng, name, rank):
    for _ in range(3):
        values, x = random_operand(rng, random_shape(rng, rank), pick(rng, FLOATS[1:3]))
        check(name, x, values, int(rng.integers(-rank, rank)))


@pytest.mark.parametrize("axis", [0, 1])
def test_every_length_up_to_a_few_vectors(engine, rng, name, axis):
    for length in range(1, 71):
        values = 10 * random_values(rng, (3, length))
        check(name, dense(values), values, axis)


@pytest.mark.parametrize("shape", [(257, 1031), (3, 100_003), (100_003, 3)], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_long_axes_and_many_rows(engine, rng, name, shape, axis):
    values = random_values(rng, shape)
    check(name, dense(values), values, axis)


@pytest.mark.parametrize("layout", ["HW", "WH"])
def test_large_scores_neither_overflow_nor_underflow(engine, rng, name, layout):
    values = random_values(rng, (4, 37)) * np.float32([[1], [1], [40], [1e30]])
    values += np.float32([[1e4], [-1e4], [0], [0]])
    check(name, dense(values, layout), values, 1)


@pytest.mark.parametrize("layout", ["HW", "WH"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_a_special_value_at_any_position_affects_only_its_row(engine, rng, name, special, layout):
    values = random_values(rng, (39, 37))
    values[range(37), range(37)] = values[37] = special
    check(name, dense(values, layout), values, 1)


def test_a_masked_score_gets_exactly_no_weight(engine, name):
    result = getattr(F, name)(dense(np.float32([-np.inf] * 36 + [3])), 0)
    masked, kept = (0, 1) if name == "softmax" else (-np.inf, 0)
    assert_same(result, np.float32([masked] * 36 + [kept]))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)], ids=str)
def test_empty_scores(engine, name, shape):
    assert_same(getattr(F, name)(sw.empty(shape), 1), np.empty(shape, np.float32))


def test_a_single_number_is_certain(engine, name):
    assert_same(getattr(F, name)(sw.asarray(3.0), 0), np.float32(name == "softmax"))


@pytest.mark.filterwarnings("ignore:Implicit dimension choice")
@pytest.mark.parametrize("rank", range(6))
@pytest.mark.parametrize("dim", [None, 0, -1])
def test_options_mean_what_they_do_in_pytorch(engine, rng, torch, name, dim, rank):
    values = random_values(rng, (2, 3, 4, 5, 7)[:rank])
    expected = getattr(torch.nn.functional, name)(torch.tensor(values), dim, dtype=torch.float64)
    result = getattr(F, name)(dense(values), dim, dtype=sw.float64)
    assert_close(result, expected.numpy(), sw.float64, ulps=16, scale=4.0)
