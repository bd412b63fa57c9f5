"""`median`, `logsumexp`, `bincount`, `nan_to_num` and categorical draws."""

import numpy as np
import pytest
import scipy.special
import scipy.stats

import stridewise as sw
from tests.nn.twins import assert_twins

INF, NAN = np.inf, np.nan
ORACLES = {"median": np.median, "logsumexp": scipy.special.logsumexp}


@pytest.mark.parametrize("axis", [None, 0, -1, (2, 0), ()])
@pytest.mark.parametrize("name", ORACLES)
def test_reductions_along_any_axes(rng, name, axis):
    for shape, keepdims in [((3, 4, 301), True), ((4, 3, 300), False)]:
        values = rng.integers(-900, 900, shape)
        for x in (sw.asarray(values, layout="NWC"), sw.asarray(values, dtype=sw.float16)):
            result = getattr(sw, name)(x, axis, keepdims=keepdims)
            expected = ORACLES[name](values.astype(float), axis, keepdims=keepdims)
            assert (result.shape, result.itemsize) == (expected.shape, min(x.itemsize, 4))
            assert not keepdims or result.layout == x.layout
            np.testing.assert_allclose(result, expected, sw.finfo(result.dtype).eps, 1e-6)


@pytest.mark.parametrize("padding", [0, 200], ids=["sorted", "selected"])
def test_the_median_of_special_values(padding):
    rows = np.float32([[1, NAN, 0, 2], [3e38] * 4, [1e-45] * 4, [INF, INF, 0, INF], [1, 2, 4, 8]])
    rows = np.pad(rows, [(0, 0), (padding, padding)], constant_values=(-INF, INF))
    np.testing.assert_array_equal(sw.median(rows, 1), np.float32([NAN, 3e38, 1e-45, INF, 3]))
    assert sw.isnan(sw.median(sw.zeros((2, 0)), 1)).tolist() == [True, True]


def test_logsumexp_of_special_values(engine):
    rows = [[-INF, -INF], [INF, 0], [NAN, 0], [-INF, 2], [-3e38, 3e38]]
    np.testing.assert_array_equal(sw.logsumexp(rows, 1), np.float32([-INF, INF, NAN, 2, 3e38]))
    assert sw.logsumexp(sw.zeros((2, 0)), 1).tolist() == [-INF, -INF]


@pytest.mark.parametrize("dtype", [sw.float16, sw.float32, sw.float64, sw.int8, sw.complex64])
def test_nan_to_num_is_numpys(engine, dtype):
    values = np.array([1, -2] if dtype == sw.int8 else [NAN, INF, -INF, 1.5], dtype)
    for options in ({}, {"nan": 1, "posinf": 2.5, "neginf": -3}):
        expected = np.nan_to_num(values, **options)
        np.testing.assert_array_equal(sw.nan_to_num(values, **options), expected, strict=True)


def test_compiled_values_and_gradients_are_pytorchs(torch, rng):
    x, bins = rng.standard_normal((3, 5)), np.array([4, 0, 4, 1, 4])
    holes = np.where(x > 0, x, [NAN, INF, -INF, 0, 1])
    for ours, theirs, array in [
        (lambda x: sw.logsumexp(x, 1), lambda x: x.logsumexp(1), x),
        (lambda x: sw.median(x, 1), lambda x: x.median(1).values, x),
        (lambda x: sw.median(x[:2]), lambda x: x[:2].quantile(0.5), x),
        (lambda x: sw.nan_to_num(x, nan=2), lambda x: x.nan_to_num(2), holes),
        (
            lambda x: sw.bincount(bins, x, length=6),
            lambda x: x.new_zeros(6).index_add(0, torch.tensor(bins), x),
            x[0],
        ),
    ]:
        assert_twins(torch, sw.compile(ours), theirs, array)


@pytest.mark.parametrize("dtype", [sw.uint8, sw.int64])
def test_bincount_is_numpys(engine, rng, dtype):
    x, weights = rng.integers(256, size=3000).astype(dtype), rng.random(3000)
    for options in ({}, {"minlength": 300}, {"weights": weights}):
        np.testing.assert_allclose(
            sw.bincount(x, **options), np.bincount(x, **options), strict=True
        )
    assert sw.bincount([], minlength=2).tolist() == [0, 0]


@pytest.mark.parametrize("shared", [True, False], ids=["many draws", "many distributions"])
def test_classes_come_as_often_as_their_probabilities(engine, shared):
    logits = np.float32([[-INF, 900, 901, -INF, 898, -INF], [0, 1, 0, -1, 2, 0]])
    given = logits if shared else np.tile(logits, (4000, 1, 1))
    drawn = sw.random.Generator(0).categorical(given, (4000, 2)).numpy()
    for classes, chances in zip(
        drawn.T, scipy.special.softmax(logits.astype(float), 1), strict=True
    ):
        counts = np.bincount(classes, minlength=6)
        assert not counts[chances == 0].any()
        assert scipy.stats.chisquare(counts[chances > 0], 4000 * chances[chances > 0]).pvalue > 1e-3


def test_compiled_draws_follow_the_stream():
    first, second, logits = sw.random.Generator(1), sw.random.Generator(1), sw.zeros((5, 100))
    compiled = sw.compile(lambda x: first.categorical(x))
    for _ in range(3):
        assert compiled(logits).tolist() == second.categorical(logits).tolist()
    with pytest.raises(sw.ArgumentError, match="NaN"):
        compiled(logits * NAN)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sw.bincount([1, -2]), "bin -2 is out of range"),
        (lambda: sw.bincount([1, 5], length=5), "bin 5 is out of range"),
        (lambda: sw.bincount([1.0]), "must be integers"),
        (lambda: sw.bincount([1], [1.0, 2.0]), "(1,) and (2,)"),
        (lambda: sw.nan_to_num([1.0], nan=None), "must be numbers"),
        (lambda: sw.median([1j]), "complex64"),
        (lambda: sw.random.categorical([-INF, -INF]), "all -inf"),
        (lambda: sw.random.categorical([0, INF], 50), "NaN or inf"),
        (lambda: sw.random.categorical(sw.zeros((3, 2)), ()), "do not fit size ()"),
    ],
)
def test_bad_arguments_are_named(engine, call, words):
    with pytest.raises(sw.Error) as caught:
        call()
    assert words in str(caught.value)
