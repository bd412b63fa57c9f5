"""Elementwise operations and reductions, against NumPy on dense twins."""

import operator

import numpy as np
import pytest

import stridewise as sw
from tests.sparse.support import assert_dense, assert_sparse, twins

SHAPES = [
    ((4, 5), (4, 5)),
    ((3, 4, 5), (4, 1)),
    ((5,), (2, 3, 5)),
    ((4, 1), (1, 5)),
    ((0, 2), (2,)),
]


@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.ne, np.maximum])
def test_sums_and_comparisons_of_two_sparse_operands(rng, function):
    (x, a), (y, b) = twins(rng, (4, 5)), twins(rng, (1, 4, 5))
    assert_sparse(function(x, y), function(a, b))
    assert_sparse(function(x, x * 2), function(a, a * 2))
    assert function(x, y).nnz == np.count_nonzero(abs(a) + abs(b))


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_scaling_by_a_sparse_operand(rng, shapes):
    (x, a), (y, b) = (twins(rng, shape, 0.6) for shape in shapes)
    assert_sparse(x * y, a * b)
    assert (x * y).nnz == np.count_nonzero(a * b)
    with np.errstate(all="ignore"):
        assert_sparse(x / y, np.where(a == 0, 0, a / b))


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize("kind", [np.asarray, sw.asarray])
def test_scaling_by_a_dense_operand_stays_sparse(rng, shapes, kind):
    (x, a), b = twins(rng, shapes[0]), rng.uniform(1, 2, shapes[1])
    assert_sparse(x * kind(b), a * b)
    assert_sparse(kind(b) * x, a * b)
    assert_sparse(x / kind(b), a / b)


@pytest.mark.parametrize("kind", [np.asarray, sw.asarray])
def test_a_sum_with_a_dense_operand_of_its_shape_is_dense(rng, kind):
    (x, a), b = twins(rng, (4, 5)), rng.normal(size=(2, 4, 5))
    for function in (operator.add, operator.sub, operator.ge):
        assert_dense(function(x, kind(b)), function(a, b))
        assert_dense(function(kind(b), x), function(b, a))


def test_numbers_and_functions_that_keep_zero(rng):
    x, a = twins(rng, (4, 5), dtype=np.int8)
    for function in [
        lambda x: -abs(x) * 2, lambda x: np.float32(0.5) * x, lambda x: x / 4, lambda x: x**3,
        lambda x: sum([x, x]), lambda x: x > 1, lambda x: x == 2, lambda x: np.maximum(x, 0),
        lambda x: x > x.max() - 1, lambda x: np.tanh(x * np.float32(1)), np.square, np.isnan,
    ]:  # fmt: skip
        assert_sparse(function(x), function(a))
    assert [y.dtype for y in (x * 2, x * 0.5, x / x, x > 0)] == ["int8", "f4", "f4", "bool"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1, lambda x: 1 - x, lambda x: 1 / x, lambda x: x**0, lambda x: x**-1,
        lambda x: 2**x, lambda x: x == 0, lambda x: x == x, lambda x: x < 1, lambda x: x + np.nan,
        lambda x: x + sw.ones(3), lambda x: x + sw.ones(()), lambda x: sw.ones((2, 3)) / x,
        np.cos, np.log, lambda x: x[:, :0].mean(1), lambda x: x[:0].prod(0),
        lambda x: x[:0].all(0), lambda x: x.var(0, correction=2), lambda x: x - x.mean(0),
    ],
)  # fmt: skip
def test_what_would_fill_the_absent_elements_is_refused(function):
    with pytest.raises(sw.ArgumentError, match=r"(?s)absent elements of sparse .*to_dense\(\)"):
        function(sw.sparse.coo([[0], [1]], [2.0], (2, 3)))


def test_operands_that_do_not_fit_are_refused():
    x = sw.sparse.zeros((2, 3))
    for function in (lambda: x * sw.ones(2), lambda: x + x.T, lambda: bool(x)):
        with pytest.raises(sw.ShapeError, match=r"\(2, 3\)"):
            function()
    with pytest.raises(TypeError):
        x * "2"


def test_an_absent_element_ignores_nan_and_infinity_but_a_stored_zero_does_not(engine):
    x = sw.sparse.from_keys([0, 3], [2.0, 0.0], (2, 2))
    special = sw.asarray([1.0, np.inf])
    assert_sparse(x * special, [[2, 0], [0, np.nan]])
    assert_sparse(x / 0, [[np.inf, 0], [0, np.nan]])
    assert_dense(x @ special, [2, np.nan])


def test_operators_in_place_write_in_place():
    x = alias = sw.sparse.from_dense([1.0, 0.0, 0.0])
    values = x.values
    x *= 3
    assert values.tolist() == [3]
    x += sw.sparse.from_dense(np.array([0.0, 2.0, 0.0]))
    assert (x is alias, x.dtype) == (True, sw.float32)
    dense = sw.ones(3)
    view = dense[:]
    dense -= x
    assert view.tolist() == [-2, -1, 1]
    with pytest.raises(sw.DTypeError, match="dense result"):
        x += dense
    with pytest.raises(sw.ShapeError):
        x *= sw.ones((2, 3))
    with pytest.raises(sw.DTypeError):
        x *= 1j
    assert_sparse(x, [3, 2, 0])


REDUCTIONS = ["sum", "prod", "mean", "var", "std", "max", "min", "any", "all"]


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("density", [0, 0.3, 0.9, 1])
def test_reductions_count_the_absent_zeros(rng, name, density):
    x, array = twins(rng, (3, 4, 5), density)
    assert_dense(getattr(x, name)(), getattr(array, name)())
    for axis, keepdims in [(0, False), (-1, True), ((2, 0), False), ((), False), (None, True)]:
        expected = getattr(array, name)(axis, keepdims=keepdims)
        assert_sparse(getattr(x, name)(axis, keepdims=keepdims), expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "complex64"])
def test_reductions_have_the_dense_dtypes_and_values(dtype):
    dense = sw.asarray([[1, 2, 3], [0, 2, 0], [0, 0, 0]]).astype(dtype)
    for name in set(REDUCTIONS) - ({"max", "min"} if dtype == "complex64" else set()):
        found, expected = (getattr(x, name)(1) for x in (sw.sparse.from_dense(dense), dense))
        assert (found.dtype, found.to_dense().tolist()) == (expected.dtype, expected.tolist())


def test_reductions_of_nothing_and_of_nan():
    empty, x = sw.sparse.zeros((0, 3)), sw.sparse.from_dense([[np.nan, 0], [-1, 0]])
    assert (empty.sum(), empty.prod(), empty.all(), empty.max(1).shape) == (0, 1, True, (0,))
    assert sw.isnan(empty.mean())
    with pytest.raises(sw.ShapeError, match="no elements"):
        empty.max(0)
    assert_sparse(x.max(1), [np.nan, 0])
    assert_sparse(x.prod(1), [np.nan, 0])


def test_variance_is_accurate_far_from_zero(rng):
    array = (1e4 + rng.normal(size=(2, 500))).astype(np.float32)
    found = sw.sparse.from_dense(array).var(1, correction=1)
    assert_sparse(found, array.astype(np.float64).var(1, ddof=1))
