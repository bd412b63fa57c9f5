"""The numbers have the distributions, and the bounds, that they should."""

import itertools
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

import stridewise as sw
from stridewise.random import Generator
from tests.support import FLOATS, INTEGERS, wide

COUNT, UNLIKELY = 100_000, 1e-4


@pytest.fixture
def generator(rng):
    return Generator(int(rng.integers(2**63)))


@pytest.mark.parametrize("dtype", [sw.float32, sw.float64], ids=str)
@pytest.mark.parametrize(
    ("name", "expected"),
    [("uniform", stats.uniform(-2, 5)), ("normal", stats.norm(-2, 3))],
    ids=["uniform", "normal"],
)
def test_floats_follow_their_distribution_independently(engine, generator, name, expected, dtype):
    drawn = getattr(generator, name)(-2.0, 3.0, COUNT, dtype=dtype)
    assert drawn.dtype == dtype
    assert stats.kstest(wide(drawn), expected.cdf).pvalue > UNLIKELY
    shares = expected.cdf(wide(drawn))
    pairs, _, _ = np.histogram2d(shares[::2], shares[1::2], 16, [[0, 1], [0, 1]])
    assert stats.chisquare(pairs.ravel()).pvalue > UNLIKELY


def test_normal_deviates_have_their_tails(generator):
    drawn = np.abs(generator.normal(size=40 * COUNT).numpy())
    assert stats.binomtest(int((drawn > 4).sum()), drawn.size, 2 * stats.norm.sf(4)).pvalue > 1e-4
    assert drawn.max() < 6.8


@pytest.mark.parametrize("dtype", [sw.float16, sw.bfloat16], ids=str)
def test_16_bit_floats_have_their_moments(generator, dtype):
    for name, moments in [("uniform", (0.5, 12**-0.5)), ("normal", (0, 1))]:
        drawn = getattr(generator, name)(size=COUNT, dtype=dtype)
        assert drawn.dtype == dtype
        assert (wide(drawn).mean(), wide(drawn).std()) == pytest.approx(moments, abs=0.015)


def test_normal_takes_tensors_that_broadcast(generator):
    loc, scale = sw.asarray([[0.0], [100.0]]), sw.asarray([0.0, 1.0, 5.0])
    assert generator.normal(loc, scale).shape == (2, 3)
    drawn = wide(generator.normal(loc, scale, (10_000, 2, 3)))
    np.testing.assert_allclose(drawn.mean(0), [[0] * 3, [100] * 3], atol=0.25)
    np.testing.assert_allclose(drawn.std(0), [[0, 1, 5]] * 2, rtol=0.05)


def test_neighbouring_seeds_are_unrelated():
    first, second = (wide(Generator(seed).uniform(size=COUNT)) for seed in (0, 1))
    assert stats.pearsonr(first, second).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rounding_never_reaches_the_upper_bound(engine, generator, dtype):
    step = float(ml_dtypes.finfo(dtype).eps)
    for low, high, values in [
        (1, 1 + 2 * step, [1, 1 + step]),
        (-1 - 2 * step, -1, [-1 - 2 * step, -1 - step]),
    ]:
        assert np.unique(wide(generator.uniform(low, high, 1000, dtype=dtype))).tolist() == values
    for low, high in [(0, 1), (0.1, 0.3)]:
        drawn = wide(generator.uniform(low, high, COUNT, dtype=dtype))
        assert low <= drawn.min() < drawn.max() < high


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_uniform_spans_a_dtypes_whole_range(generator, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    drawn = wide(generator.uniform(-largest, largest, 1000, dtype=dtype)) / largest
    assert stats.kstest(drawn, stats.uniform(-1, 2).cdf).pvalue > UNLIKELY


def test_equal_bounds_and_no_size_give_that_one_number(generator):
    assert generator.uniform(2.5, 2.5).tolist() == 2.5
    assert generator.integers(-3, -2).tolist() == -3


@pytest.mark.parametrize(("low", "high"), [(0, 2), (-7, 6), (2**62, 2**62 + 10)])
def test_integers_are_equally_likely_and_stop_below_the_bound(engine, generator, low, high):
    values, counts = np.unique(generator.integers(low, high, COUNT), return_counts=True)
    assert values.tolist() == list(range(low, high))
    assert stats.chisquare(counts).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_span_a_dtypes_whole_range(generator, dtype):
    limits = np.iinfo(dtype)
    drawn = generator.integers(limits.min, limits.max + 1, 1000, dtype=dtype)
    counts, _ = np.histogram(wide(drawn), 16, (float(limits.min), float(limits.max + 1)))
    assert drawn.dtype == dtype
    assert stats.chisquare(counts).pvalue > UNLIKELY


def test_a_range_near_64_bits_favours_no_part_of_itself(generator):
    counts = np.bincount(generator.integers(3 << 61, size=10_000).numpy() >> 61)
    assert stats.chisquare(counts).pvalue > UNLIKELY


def test_every_permutation_is_equally_likely(generator):
    counts = Counter(tuple(generator.permutation(4).tolist()) for _ in range(1200))
    assert sorted(counts) == list(itertools.permutations(range(4)))
    assert stats.chisquare(list(counts.values())).pvalue > UNLIKELY


def test_permutation_of_a_tensor_shuffles_a_copy_by_whole_rows(generator):
    rows = sw.arange(60).reshape(20, 3)
    shuffled = generator.permutation(rows).tolist()
    assert sorted(shuffled) == rows.tolist() != shuffled
    assert generator.permutation(0).tolist() == []
