"""Gathering, scattering, padding and joining."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.kernels.cpu import indexing, scatter_add
from tests.support import REAL_DTYPES, assert_same, dense, place, wide
from tests.sweep.values import around, whole_numbers

SOME = (sw.uint8, sw.bfloat16, sw.float32, sw.int64)
WIDTHS = around(2, indexing._SHORT_ROW, scatter_add._LEAST_ROW, scatter_add._COLUMNS)


def added(x, key, values):
    totals = wide(x).astype(np.float64)
    np.add.at(totals, key, wide(values).astype(np.float64))
    return totals.astype(np.int64).astype(x.dtype)


@pytest.mark.sweep(SOME)
def test_reading_and_writing_rows(rng, dtype):
    for width in [*WIDTHS, indexing._TASK + 1]:
        x, values = (whole_numbers(rng, (n, width), dtype) for n in (7, 19))
        rows, written = rng.integers(-7, 7, 19), dense(x)
        assert_same(written[dense(rows)], x[rows])
        written[dense(rows)] = dense(values)
        x[rows] = values
        assert_same(written, x)


@pytest.mark.sweep(REAL_DTYPES)
def test_adding_rows(rng, dtype):
    for width in WIDTHS:
        for count, picks in [(scatter_add._ROWS + 1, 23), (3 * scatter_add._SPARSE, 2)]:
            x, values = (whole_numbers(rng, (n, width), dtype) for n in (count, picks))
            rows = rng.integers(-count, count, picks)
            rows[-1] = rows[0]
            assert_same(sw.scatter_add(*map(dense, (x, rows, values))), added(x, rows, values))


@pytest.mark.sweep(SOME)
@pytest.mark.parametrize("axis", [0, 1])
def test_elements_along_an_axis(rng, dtype, axis):
    for shape in [(3, n) for n in around(indexing._TASK)] + [(indexing._TASK // 2 + 1, 2)]:
        x, values = (whole_numbers(rng, shape, dtype) for _ in range(2))
        at = rng.integers(-shape[axis], shape[axis], shape)
        key = [*np.indices(shape, sparse=True)]
        key[axis], written = at, dense(x)
        assert_same(sw.take_along_axis(written, dense(at), axis), x[*key])
        assert_same(sw.scatter_add(written, at, dense(values), axis), added(x, (*key,), values))
        sw.put_along_axis(written, at, dense(values), axis)
        x[*key] = values
        assert_same(written, x)


@pytest.mark.sweep((sw.int8, sw.uint16, sw.int32, sw.int64, sw.uint64))
def test_an_index_out_of_bounds_reaches_no_memory(rng, dtype):
    limits = np.iinfo(dtype)
    for shape in [(9,), (9, 3), (9, 40)]:
        before = whole_numbers(rng, shape, sw.float32)
        x = dense(before)
        for wrong in {9, limits.max, limits.min or 9, max(limits.min, -10) or 9}:
            rows = rng.integers(0, 9, 131).astype(dtype)
            rows[rng.integers(131)] = wrong
            for use in (sw.take, sw.scatter_add, sw.Tensor.__setitem__):
                with pytest.raises(sw.BoundsError, match=f"index {wrong} is out of bounds"):
                    use(x, dense(rows), 0)
        assert_same(x, before)


@pytest.mark.sweep((sw.float32,))
def test_any_layouts(rng, dtype):
    for _ in range(4):
        x = whole_numbers(rng, rng.choice([1, 3, 18], 4), dtype)
        axis = int(rng.integers(3))
        i, j = (rng.integers(0, x.shape[axis + n], shape) for n, shape in enumerate([(5, 1), 4]))
        for indices in [(i, j), (i[:, 0],)]:
            whole = (slice(None),) * axis
            key, ours = whole + indices, whole + tuple(place(rng, at) for at in indices)
            written, values = place(rng, x), whole_numbers(rng, x[key].shape, dtype)
            assert_same(written[ours], x[key])
            if len(indices) == 1:
                total = sw.scatter_add(written, ours[-1], place(rng, values), axis)
                assert_same(total, added(x, key, values))
            written = written.copy()
            written[ours], x[key] = place(rng, values), values
            assert_same(written, x)


@pytest.mark.sweep(SOME)
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_padding(rng, dtype, mode):
    x = whole_numbers(rng, (2, 5, 37), dtype)
    for widths in [[(0, 0), (1, 1), (1, 1)], [(0, 1), (4, 0), (36, 3)], [(2, 2), (5, 11), (0, 0)]]:
        assert_same(sw.pad(dense(x), widths, mode), np.pad(x, widths, mode))


@pytest.mark.sweep(SOME)
def test_triangles_stacks_and_classes(rng, dtype):
    x = whole_numbers(rng, (2, 35, 37), dtype)
    for k in (-(10**30), -3, 0, 36):
        assert_same(sw.tril(dense(x), k), np.tril(x, max(k, -99)))
        assert_same(sw.triu(dense(x), k), np.triu(x, max(k, -99)))
    for axis in (0, 2):
        assert_same(sw.stack(list(dense(x)), axis), np.stack(x, axis))
    classes = rng.integers(0, 37, (5, 3))
    assert_same(F.one_hot(dense(classes), 37), np.eye(37, dtype=np.int64)[classes])
