"""Views have NumPy's values and strides, and alias as NumPy's do."""

import math

import numpy as np
import pytest

import stridewise as sw
from tests.tensors.support import assert_same, counting, memory_order, random_basic_key, stored


def index(rng, x, array):
    key = random_basic_key(rng, array.shape)
    return x[key], array[key if ... in key else (*key, ...)]


def permute(rng, x, array):
    axes = rng.permutation(array.ndim).tolist()
    return sw.permute_dims(x, axes), array.transpose(axes)


def reshape(rng, x, array):
    shape, rest = [], array.size
    for _ in range(rng.integers(4)):
        shape.append(int(rng.choice([n for n in range(1, 13) if rest % n == 0])))
        rest //= shape[-1]
    shape.insert(rng.integers(len(shape) + 1), -1 if rng.random() < 0.5 else rest)
    return x.reshape(shape), array.reshape(shape)


def broadcast(rng, x, array):
    shape = [int(rng.integers(1, 3)) if size == 1 else size for size in array.shape]
    shape = [2] * int(rng.integers(2)) + shape
    return sw.broadcast_to(x, shape), np.broadcast_to(array, shape)


def squeeze(rng, x, array):
    axes = tuple(a for a, size in enumerate(array.shape) if size == 1 and rng.random() < 0.7)
    return x.squeeze(axes), array.squeeze(axes)


def expand(rng, x, array):
    axis = int(rng.integers(-array.ndim - 1, array.ndim + 1))
    return sw.expand_dims(x, axis), np.expand_dims(array, axis)


def flatten(rng, x, array):
    first, last = sorted(rng.integers(max(array.ndim, 1), size=2))
    sizes = array.shape
    shape = (*sizes[:first], math.prod(sizes[first : last + 1]), *sizes[last + 1 :])
    return sw.flatten(x, first, last), array.reshape(shape)


def random_chain(rng, rank):
    """Yield a tensor and its NumPy twin, and then each of several views, one of another."""
    shape = rng.choice([0, 1, 2, 3, 4], rank, p=[0.02, 0.23, 0.4, 0.25, 0.1]).tolist()
    order = rng.permutation(rank)
    array = counting(*(shape[axis] for axis in order)).transpose(np.argsort(order))
    x = stored(array, order)
    yield x, array
    for step in rng.choice(
        [index, index, permute, reshape, broadcast, squeeze, expand, flatten], 5
    ):
        x, array = step(rng, x, array)
        yield x, array


@pytest.mark.parametrize("rank", range(9))
def test_chains_of_views_match_numpy(rank, rng):
    for _ in range(40):
        for x, array in random_chain(rng, rank):
            assert_same(x, array)
            assert_same(x.copy(), array)
            assert x.layout.ndim == array.ndim
            if array.size:
                moving = [axis for axis, size in enumerate(array.shape) if size > 1]
                assert [x.strides[a] for a in moving] == [array.strides[a] for a in moving]
                assert x.writable == array.flags.writeable


@pytest.mark.parametrize("rank", range(9))
def test_writes_through_a_chain_reach_what_numpys_reach(rank, rng):
    for _ in range(25):
        chain = list(random_chain(rng, rank))
        for x, array in chain:
            if array.size and array.flags.writeable:
                x += 1000
                array += 1000
        for x, array in chain:
            assert_same(x, array)


@pytest.mark.parametrize("rank", range(2, 9))
def test_the_layout_of_a_view_agrees_with_its_strides(rank, rng):
    for _ in range(30):
        for x, _ in random_chain(rng, rank):
            order = memory_order(x)
            assert not x.size or [axis for axis in x.layout.order if axis in order] == order


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("flip", ()),
        ("flip", ((0, -1),)),
        ("swapaxes", (1, -1)),
        ("moveaxis", (0, -1)),
        ("moveaxis", ((0, 1), (3, 0))),
        ("expand_dims", ((0, -1, 2),)),
        ("squeeze", ()),
        ("matrix_transpose", ()),
    ],
)
def test_rearranging_functions_give_numpys_views(name, arguments):
    array = counting(2, 1, 4, 5)
    view = getattr(sw, name)(sw.asarray(array), *arguments)
    assert_same(view, getattr(np, name)(array, *arguments))
    assert np.shares_memory(view.numpy(), array)


@pytest.mark.parametrize("axes", [(), (None,), (1, 2, 0), ((1, 2, 0),), ([-1, 0, 1],)])
def test_transpose_takes_its_axes_as_numpy_does(axes):
    array = counting(2, 3, 4)
    assert_same(stored(array).transpose(*axes), array.transpose(*axes))


def test_reshape_copies_when_told_and_refuses_when_forbidden():
    array = counting(2, 3)
    x = sw.asarray(array)
    assert np.shares_memory(x.reshape(6, copy=False).numpy(), array)
    assert not np.shares_memory(x.reshape(6, copy=True).numpy(), array)
    with pytest.raises(sw.SharingError, match=r"\(6,\)"):
        x.T.reshape(6, copy=False)


def test_the_flatten_method_copies_and_the_function_does_not():
    array = counting(2, 3, 4, 5)
    x = sw.asarray(array)
    assert_same(x.flatten(start_axis=1, end_axis=-2), array.reshape(2, 12, 5))
    assert not np.shares_memory(x.flatten().numpy(), array)
    assert np.shares_memory(sw.flatten(x, 1).numpy(), array)


def test_broadcast_arrays_gives_views_of_one_shape():
    arrays = counting(3, 1), counting(2, 1, 4), counting()
    for view, expected in zip(
        sw.broadcast_arrays(*arrays), np.broadcast_arrays(*arrays), strict=True
    ):
        assert_same(view, expected)
    assert sw.broadcast_shapes((3, 1), (0,), ()) == (3, 0)


def test_sizes_beyond_32_bits_cost_nothing_as_views():
    x = sw.broadcast_to(sw.asarray([1, 2, 3]), (2**40, 3))
    assert x.size == 3 * 2**40
    assert x[2**39 :][::-1].T[:, 2**38].tolist() == [1, 2, 3]
    assert x.flat[3 * 2**40 - 2].item() == 2
