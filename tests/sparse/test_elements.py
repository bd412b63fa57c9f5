"""Reading, writing and rearranging."""

import itertools

import numpy as np
import pytest

import stridewise as sw
from stridewise.sparse.pattern import Pattern
from tests.sparse.support import assert_dense, assert_sparse, twins


def test_any_mix_of_reads_and_writes_follows_a_dense_twin(rng):
    x, array = twins(rng, (4, 5, 6), density=0.1)
    for step in range(300):
        at = tuple(rng.integers(-size, size) for size in array.shape)
        many = tuple(rng.integers(size, size=7) for size in array.shape)
        if step % 29 == 0:
            x[many] = array[many] = rng.integers(-1, 2, 7)
        elif step % 47 == 0:
            assert_dense(x[many], array[many])
        elif step % 2:
            x[at] = array[at] = rng.integers(3)
        else:
            x[at] += 1
            array[at] += 1
        assert x[at] == array[at]
    count = x.nnz
    assert_sparse(x, array)
    assert count == len(x.keys)


def test_insertions_wait_for_one_merge(rng, monkeypatch):
    x, merges, original = sw.sparse.zeros((10**6, 10**6)), [], Pattern.__init__
    monkeypatch.setattr(Pattern, "__init__", lambda *a: merges.append(original(*a)))
    for count, row in enumerate(rng.permutation(500).tolist(), 1):
        x[row, 7] = row + 1
        assert (x.nnz, x[row, 7].item()) == (count, row + 1)
    assert x.values.tolist() == list(range(1, 501))
    assert (x.keys[3], len(merges)) == (3_000_007, 1)


def test_a_product_sees_every_change():
    x, ones = sw.sparse.from_dense(sw.eye(2)), sw.ones(2)
    assert (x @ ones).tolist() == [1, 1]
    x[0, 1] = 5
    assert (x @ ones).tolist() == [6, 1]
    x.values *= 2
    assert (x @ ones).tolist() == [12, 2]
    x[1, 0] = 1
    x.clear()
    assert ((x @ ones).tolist(), x.nnz, x.shape, x.dtype) == ([0, 0], 0, (2, 2), sw.float32)


def test_a_zero_is_not_inserted_and_does_not_remove():
    x = sw.sparse.from_dense([1, 0, 2])
    x[0] = x[1] = 0
    assert (x.keys.tolist(), x.without_zeros().keys.tolist()) == ([0, 2], [2])


@pytest.mark.parametrize(
    ("index", "value", "error"),
    [
        ((2, 0), 1, sw.BoundsError),
        ((0, -4), 1, sw.BoundsError),
        (([0, 2], [0, 0]), 1, sw.BoundsError),
        ((0, 0, 0), 1, sw.BoundsError),
        ((0, 1.0), 1, sw.BoundsError),
        ((0, True), 1, sw.BoundsError),
        ((0, None), 1, sw.BoundsError),
        (0, 1, sw.BoundsError),
        ((0, 1), 300, sw.RangeError),
        ((0, 1), [1, 2], sw.ShapeError),
        (([0, 1], [0, 1, 2]), 1, sw.ShapeError),
        (([0, 1], [0, 1]), [1, 2, 3], sw.ShapeError),
    ],
)
def test_a_bad_write_changes_nothing(index, value, error):
    array = np.int8([[4, 0, 0], [0, 0, 0]])
    x = sw.sparse.from_dense(array)
    with pytest.raises(error):
        x[index] = value
    assert_sparse(x, array)


PARTS = [
    np.s_[2], np.s_[-1, 1], np.s_[...], np.s_[..., 3], np.s_[1:4, :, ::2], np.s_[::-2, 2, 4:0:-3],
    np.s_[3:1], np.s_[:, 9:], np.s_[[4, 0, -1]], np.s_[np.array([[1, 2], [2, 0]]), 1:], np.s_[[]],
    np.s_[[3, 1], 2],
]  # fmt: skip


@pytest.mark.parametrize("index", PARTS, ids=str)
def test_parts_are_numpys(rng, index):
    x, array = twins(rng, (5, 4, 6))
    assert_sparse(x[index], array[index])


def test_rows_can_be_picked_by_a_tensor_or_iterated(rng):
    x, array = twins(rng, (3, 4))
    assert_sparse(x[sw.asarray([2, 0])], array[[2, 0]])
    for row, expected in zip(x, array, strict=True):
        assert_sparse(row, expected)
    with pytest.raises(sw.BoundsError, match="only the first axis"):
        x[:, [0]]


def test_reshape_and_permute(rng):
    x, array = twins(rng, (2, 3, 4))
    for axes in itertools.permutations(range(3)):
        assert_sparse(x.permute(axes).reshape(4, -1), array.transpose(axes).reshape(4, -1))
    assert_sparse(x.mT, array.mT)
    assert_sparse(x.transpose(), array.T)
    assert_sparse(x.transpose(1, -1, 0), array.transpose(1, -1, 0))
    with pytest.raises(sw.ShapeError):
        x.reshape(5, 5)
    for axes in [(0, 1), (0, 1, 1), (0, 1, 3)]:
        with pytest.raises(sw.AxisError):
            x.permute(axes)


def test_results_are_never_views():
    x = sw.sparse.from_dense([[1.0, 2.0]])
    for result in (x.reshape(1, 2), x.T, x[:], +x, x.copy(), x + 0, x * 1, x.sum(())):
        result.values.fill(9)
    x[0, 0].fill(9)
    x.to_dense().fill(9)
    assert_sparse(x, [[1, 2]])
