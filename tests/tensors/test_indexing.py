"""`x[key]` and `x[key] = value`, against NumPy."""

import numpy as np
import pytest

import stridewise as sw
from tests.tensors.support import assert_same, counting, random_basic_key, random_slice, stored

SHAPE = (2, 3, 4, 5)
ADVANCED_KEYS = [
    np.s_[[1, 0, -1]],
    np.s_[:, [2, 0]],
    np.s_[:, [2, 0], [1, 3]],
    np.s_[:, [2, 0], :, [1, 3]],
    np.s_[0, :, [1, 2]],
    np.s_[:, 1, [1, 2]],
    np.s_[:, [[0], [2]], [1, 2, 3]],
    np.s_[:, [0, 1], None, [1, 2]],
    np.s_[:, [0, 1], ..., [1, 2], :],
    np.s_[None, ..., ::-1, [4, 0]],
    np.s_[[]],
    np.s_[:, [], []],
    np.s_[:, (0, 2)],
    np.s_[:, range(2)],
    np.s_[:, np.array(1)],
    np.s_[:, np.uint64([2, 0])],
    np.s_[..., np.int8([-1, -5])],
    np.s_[:, [True, False, True]],
    np.s_[:, [True, False, True], :, [0, 4]],
    np.s_[counting(*SHAPE) % 3 == 0],
    np.s_[:, counting(3, 4) > 99],
    np.s_[..., counting(4, 5) > 12],
    np.s_[True],
    np.s_[:, False],
    np.s_[0, :, True, [1, 2]],
]


def random_advanced_key(rng, shape):
    """Return a key with index arrays that broadcast, or with a mask."""
    key = [random_slice(rng, size) for size in shape]
    for axis in rng.permutation(len(shape))[: rng.integers(1, 4)]:
        index_shape = [(), (3,), (1,), (2, 1), (2, 3)][rng.integers(5)]
        key[axis] = rng.integers(-shape[axis], shape[axis], index_shape)
    if rng.random() < 0.25:
        axis = rng.integers(len(shape))
        key = [*(random_slice(rng, n) for n in shape[:axis]), rng.random(shape[axis:][:2]) < 0.5]
    if rng.random() < 0.3:
        key.insert(rng.integers(len(key) + 1), None)
    return tuple(key)


def check_read_and_write(array, layout, key):
    x, expected = stored(array, layout), array.copy()
    assert_same(x[key], array[key])
    # A repeated position gets one value, so the order of the writes does not matter.
    x[key] = expected[key] = -array[key]
    assert_same(x, expected)
    x[key] = expected[key] = 7
    assert_same(x, expected)


@pytest.mark.parametrize("rank", range(7))
def test_random_basic_keys_match_numpy(rank, rng):
    for _ in range(50):
        array = counting(*rng.integers(1, 5, rank))
        check_read_and_write(array, rng.permutation(rank), random_basic_key(rng, array.shape))


@pytest.mark.parametrize("rank", range(1, 6))
def test_random_advanced_keys_match_numpy(rank, rng):
    for _ in range(60):
        array = counting(*rng.integers(1, 5, rank))
        check_read_and_write(array, rng.permutation(rank), random_advanced_key(rng, array.shape))


@pytest.mark.parametrize("key", ADVANCED_KEYS)
def test_advanced_keys_place_their_axes_as_numpy_does(key):
    check_read_and_write(counting(*SHAPE), "NHWC", key)


def test_tensors_serve_as_indices_masks_and_bounds():
    array = counting(*SHAPE)
    x = stored(array, "CHWN")
    assert_same(x[:, sw.asarray([2, 0], sw.uint8)], array[:, [2, 0]])
    assert_same(x[x > 100], array[array > 100])
    assert_same(x[sw.asarray(1), : sw.asarray(2)], array[1, :2])


def test_an_advanced_read_is_a_copy_even_of_a_read_only_tensor():
    x = sw.broadcast_to(sw.arange(3), (2, 3))
    picked = x[[0]]
    picked += 5
    assert (picked.tolist(), x.tolist()) == ([[5, 6, 7]], [[0, 1, 2]] * 2)


def test_the_last_of_repeated_positions_wins_and_an_update_counts_once():
    x = sw.zeros(3)
    x[[0, 2, 0]] = [1, 2, 3]
    x[[1, 1, 1]] += 1
    assert x.tolist() == [3, 1, 2]


@pytest.mark.parametrize("key", [np.s_[:, 1], np.s_[:, [2, 0], 1], np.s_[[1], :, [3]]])
@pytest.mark.parametrize("value", [2.9, [1, 2, 3, 4, 5], np.ones((1, 1, 1, 1, 5)) * 3.5, True])
def test_assigned_values_broadcast_and_cast(key, value):
    expected = counting(*SHAPE, dtype=np.int32)
    x = stored(expected, "NHWC")
    x[key] = expected[key] = value
    assert_same(x, expected)


@pytest.mark.parametrize(
    "key",
    [
        2,
        -3,
        (0, 3),
        (0, 0, 0),
        (..., ...),
        2**70,
        [0, 2],
        [-3],
        [2**70],
        np.uint64([2**64 - 1]),
        ([0, 1], [0, 1, 2]),
        ([0], 3),
        [True],
        np.ones((2, 2), bool),
        1.0,
        [0.0],
        "a",
    ],
    ids=repr,
)
def test_a_bad_index_raises_and_writes_nothing(key):
    x = stored(counting(2, 3))
    with pytest.raises(sw.BoundsError):
        x[key]
    with pytest.raises(sw.BoundsError):
        x[key] = 0
    assert_same(x, counting(2, 3))


@pytest.mark.parametrize(("shape", "key"), [((0,), 0), ((0,), [0]), ((3, 0), [7]), ((0, 3), [0])])
def test_indices_into_an_empty_tensor_are_checked(shape, key):
    x = sw.zeros(shape)
    with pytest.raises(sw.BoundsError):
        x[key]
    with pytest.raises(sw.BoundsError):
        x[key] = 1


def test_slices_are_clipped_however_far_they_reach():
    x = sw.arange(4)
    assert x[-(2**70) : 2**70].tolist() == [0, 1, 2, 3]
    assert x[:: -(2**70)].tolist() == [3]
    assert x[9:][::-1].tolist() == []


def test_iteration_gives_views_along_the_first_axis():
    x = stored(counting(3, 2), (1, 0))
    for row in x:
        row *= 2
    assert len(x) == 3
    assert [row.tolist() for row in reversed(x)] == [[10, 12], [6, 8], [2, 4]]
    assert 12 in x
    assert 5 not in x
