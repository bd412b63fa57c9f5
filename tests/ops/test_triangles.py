"""`tril` and `triu`, against NumPy."""

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same, random_operand

pytestmark = pytest.mark.parametrize("name", ["tril", "triu"])


@pytest.mark.parametrize("dtype", [sw.bool, sw.uint64, sw.bfloat16, sw.complex64], ids=str)
def test_any_diagonal_of_any_matrices(rng, name, dtype):
    for shape in [(4, 7), (1, 1), (0, 3), (2, 3, 5, 4)]:
        values, x = random_operand(rng, shape, dtype)
        for k in (0, 1, -2, 9, -9):
            result = getattr(sw, name)(x, k=k)
            assert_same(result, getattr(np, name)(values, k))
            assert result.layout == x.layout


def test_what_is_masked_becomes_zero_even_if_it_was_nan(engine, name):
    values = np.full((17, 19), np.nan, np.float32)
    assert_same(getattr(sw, name)(values), getattr(np, name)(values))


def test_mistakes_are_named(name):
    with pytest.raises(sw.ShapeError, match=r"\(3,\)"):
        getattr(sw, name)(sw.ones(3))
    with pytest.raises(sw.DTypeError, match=r"0\.5"):
        getattr(sw, name)(sw.ones((3, 3)), k=0.5)
