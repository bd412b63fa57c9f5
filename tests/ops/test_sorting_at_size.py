"""Long lines are sorted by keys and by an unstable sort, and must still keep ties in order."""

import numpy as np
import pytest

import stridewise as sw
from tests.support import dense, kind, random_values, special_values

DTYPES = (sw.int32, sw.uint32, sw.int64, sw.uint64, sw.float16, sw.float32, sw.float64)


def with_ties(rng, shape, dtype):
    """Return repeats, the dtype's extremes, and for 64 bits, neighbours in the last place."""
    pool = np.concatenate([random_values(rng, 40, dtype), special_values(dtype)])
    if dtype.itemsize == 8:
        pool = np.concatenate([pool, (pool[:20].view(np.uint64) ^ 1).view(dtype)])
    return rng.choice(pool, shape)


def stable_order(values, descending):
    """Return the order that Python's own sort gives to each line, with NaN as the largest."""

    def order(line):
        keys = [(True, 0) if x != x else (False, x) for x in line]
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)

    exact = values.astype(np.float64) if kind(values.dtype) == "f" else values
    lines = exact.reshape(-1, values.shape[-1]).tolist()
    return np.array([*map(order, lines)]).reshape(values.shape)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ties_keep_their_order(rng, dtype, descending):
    values = with_ties(rng, (3, 700), dtype)
    order, x = stable_order(values, descending), dense(values, "WH")
    np.testing.assert_array_equal(sw.argsort(x, descending=descending), order)
    np.testing.assert_array_equal(sw.top_k(x, 100, largest=descending).indices, order[:, :100])
    ordered = sw.sort(x, descending=descending).numpy()
    assert ordered.tobytes() == np.take_along_axis(values, order, 1).tobytes()


def test_the_first_of_many_close_integers(rng):
    values = rng.integers(-500, 500, 3000)
    found = sw.top_k(dense(values), 100).indices
    np.testing.assert_array_equal(found, stable_order(values, True)[:100])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_unique_agrees_with_numpy(rng, dtype):
    values = with_ties(rng, (3, 700), dtype)
    expected = np.unique_all(values)
    for ours, theirs in zip(sw.unique_all(dense(values)), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    distinct, counts = sw.unique_counts(dense(values))
    np.testing.assert_array_equal(distinct, expected.values)
    np.testing.assert_array_equal(counts, expected.counts)
