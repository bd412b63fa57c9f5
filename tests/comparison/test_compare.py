"""`sw.compare` and `assert_close`: what matches, and the figures."""

import math
import tracemalloc

import numpy as np
import pytest

import stridewise as sw


def test_figures_agree_with_numpy_over_many_slabs_and_mixed_layouts(rng):
    expected = rng.normal(size=(2, 5, 91, 103)).astype(np.float32)
    actual = expected + rng.normal(scale=0.01, size=expected.shape).astype(np.float32)
    found = sw.compare(sw.asarray(actual, layout="NHWC"), expected, rtol=0.01, atol=0.005)
    a, e = actual.astype(float), expected.astype(float)
    errors = np.abs(a - e)
    failing = ~np.isclose(a, e, rtol=0.01, atol=0.005)
    assert not found and not found.ok and found.causes == ()
    assert (found.size, found.mismatches) == (e.size, failing.sum())
    assert found.max_error == errors.max()
    assert found.worst_index == np.unravel_index((errors * failing).argmax(), e.shape)
    assert found.worst_actual == a[found.worst_index]
    assert found.worst_expected == e[found.worst_index]
    assert found.sqnr == pytest.approx(10 * np.log10((e**2).sum() / (errors**2).sum()))
    cosine = (a * e).sum() / np.linalg.norm(a) / np.linalg.norm(e)
    assert found.cosine == pytest.approx(cosine, abs=1e-12)


def test_the_worst_element_is_one_that_fails():
    found = sw.compare([1001.0, 1.5], [1000.0, 1.0], rtol=0.01)
    assert (found.worst_index, found.max_error, found.mismatches) == ((1,), 1, 1)


@pytest.mark.parametrize(
    ("dtype", "passes", "fails"),
    [
        ("float64", 1e-8, 1e-6),
        ("float32", 1e-6, 1e-4),
        ("float16", 9e-4, 1e-2),
        ("bfloat16", 1e-2, 0.1),
    ],
)
def test_default_tolerances_follow_the_coarser_dtype(dtype, passes, fails):
    one = sw.ones(3, dtype=dtype)
    assert sw.compare(one, np.full(3, 1 + passes))
    assert not sw.compare(np.full(3, 1 + fails), one)
    assert not sw.compare(one, np.full(3, 1 + passes), exact=True)


def test_the_symmetric_form_is_pythons_isclose(rng):
    for a, b in rng.normal(size=(60, 2)).tolist():
        wanted = math.isclose(a, b, rel_tol=0.6, abs_tol=0.3)
        for pair in ((a, b), (b, a)):
            assert sw.compare(*pair, rtol=0.6, atol=0.3, symmetric=True).ok == wanted
    assert sw.compare(1.0, 2.0, rtol=0.5) and not sw.compare(2.0, 1.0, rtol=0.5)


def test_nans_are_counted_apart_from_the_statistics():
    found = sw.compare([0, 2, np.nan], [0, 2.5, np.nan])
    assert (found.ok, found.max_error, found.worst_index, found.causes) == (False, 0.5, (1,), ())
    assert (found.nonfinite_matches, found.nonfinite_mismatches) == (1, 0)
    assert found.cosine == pytest.approx(1) and found.sqnr == pytest.approx(20 * np.log10(5))
    assert sw.compare([np.nan, np.inf], [np.nan, np.inf], exact=True)


@pytest.mark.parametrize("pair", [(np.nan, 1), (1, np.nan), (np.inf, 1), (np.inf, -np.inf)])
def test_a_value_that_is_not_finite_on_one_side_always_fails(pair):
    found = sw.compare([3.0, pair[0]], [3.0, pair[1]], atol=np.inf)
    assert (found.ok, found.worst_index, found.causes) == (False, (1,), ("nonfinite",))


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        (np.uint8(1), np.uint8(2), 1),
        (np.int8(-128), np.int8(127), 255),
        (np.int64(2**62), np.int64(2**62 + 1), 1),
        (np.int64(-(2**63)), np.int64(2**63 - 1), 2.0**64),
        (np.uint64(2**64 - 1), np.uint64(2**64 - 2), 1),
        (np.uint64(2**64 - 1), np.int64(-1), 2.0**64),
        (np.int64(2**53 + 1), np.float64(2**53), 1),
        (np.True_, np.False_, 1),
        (np.complex64(3 + 4j), np.complex64(0), 5),
    ],
)
def test_errors_neither_wrap_nor_round(actual, expected, error):
    found = sw.compare(np.array([actual]), np.array([expected]), exact=True)
    assert (found.ok, found.max_error) == (False, error)
    assert (found.worst_actual, found.worst_expected) == (actual.item(), expected.item())


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_squares_that_leave_the_range_of_floats_spoil_nothing(size):
    found = sw.compare(np.array([3, 4]) * size, np.array([4, 3]) * size, exact=True)
    assert found.cosine == pytest.approx(24 / 25)
    assert found.sqnr == pytest.approx(10 * np.log10(25 / 2))


def test_shapes_are_never_broadcast():
    found = sw.compare(np.ones((2, 3)), np.ones(3))
    assert not found and found.sqnr is None
    assert str(found) == "the shape is (2, 3), expected (3,)"
    assert sw.compare(np.ones((0, 3)), np.ones((0, 3))) and not sw.compare(np.ones((0, 3)), [])


def test_lists_and_tensors_that_require_gradients_are_taken_as_they_are():
    x = sw.asarray([0.1, 0.2])
    x.requires_grad = True
    assert sw.compare(x * 1, [0.1, 0.2], exact=True)
    assert not sw.compare([0.1], [0.1 + 1e-12], exact=True)


@pytest.mark.parametrize("options", [{"rtol": -1}, {"atol": np.nan}, {"exact": True, "atol": 1}])
def test_senseless_tolerances_are_refused(options):
    with pytest.raises(sw.ArgumentError, match="tol"):
        sw.compare([1], [1], **options)


def test_large_tensors_take_little_memory(rng):
    expected = rng.random((4, 10, 250, 400), np.float32)
    actual = expected[..., ::-1].copy()
    tracemalloc.start()
    found = sw.compare(actual, expected)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.causes == ("flip",) and peak < expected.size * 4


def test_sparse_tensors_are_not_made_dense():
    shape = (10**6, 10**6)
    expected = sw.sparse.coo([[1, 999_999], [2, 5]], [1.0, 2.0], shape)
    actual = sw.sparse.coo([[1, 7, 999_999], [2, 8, 5]], [1.0, 0.5, 2.0], shape)
    found = sw.compare(actual, expected)
    assert (found.mismatches, found.worst_index, found.size) == (1, (7, 8), 10**12)
    assert sw.compare(expected, expected)


@pytest.mark.parametrize("side", [4, 2100])
def test_sparse_against_dense(side):
    dense = np.zeros((side, side), np.float32)
    dense[3, 1] = dense[-1, -1] = 2
    sparse = sw.sparse.coo([[3, side - 1], [1, side - 1]], [2.0, 3.0], dense.shape)
    found = sw.compare(sparse, dense)
    assert (found.mismatches, found.worst_index) == (1, (side - 1, side - 1))


def test_assert_close_says_where_and_why(rng):
    x = rng.normal(size=(1, 3, 4, 5))
    sw.testing.assert_close(x + 1e-4, x, atol=1e-3)
    with pytest.raises(
        AssertionError, match=r"(?s)48 of 60 .*worst at \(0, .*flip: flipped along W"
    ):
        sw.testing.assert_close(x[..., ::-1], x)
