"""`take`, `take_along_axis`, `put_along_axis` and `scatter_add`, against NumPy."""

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same, place, random_operand, random_values

SHAPE = (2, 3, 4, 5)
DTYPES = (sw.bool, sw.uint8, sw.int64, sw.bfloat16, sw.float32, sw.complex64)
AXES = (0, 1, 2, -1)


def indices_along(rng, axis, count):
    shape = list(SHAPE)
    shape[axis] = count
    return rng.integers(-SHAPE[axis], SHAPE[axis], shape)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("axis", [*AXES, None])
def test_take(rng, axis, dtype):
    values, x = random_operand(rng, SHAPE, dtype)
    for shape in [(), (0,), (7,), (2, 3)]:
        indices = np.asarray(rng.integers(-2, 2, shape))
        result = sw.take(x, place(rng, indices), axis=axis)
        assert_same(result, np.take(values, indices, axis))
        assert not np.shares_memory(result, x)
        assert result.ndim != x.ndim or result.layout == x.layout


@pytest.mark.parametrize("dtype", [sw.int8, sw.uint8, sw.int32, sw.uint64], ids=str)
def test_indices_may_have_any_integer_dtype(dtype):
    x, indices = sw.arange(300), sw.asarray([127, 0, 127], dtype)
    assert sw.take(x, indices).tolist() == sw.take_along_axis(x, indices).tolist() == [127, 0, 127]
    assert sw.scatter_add(x, indices, 1)[[0, 127]].tolist() == [1, 129]
    sw.put_along_axis(x, indices, [7, 8, 9])
    assert x[[0, 127]].tolist() == [8, 9]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("axis", AXES)
def test_take_along_axis(rng, axis, dtype):
    values, x = random_operand(rng, SHAPE, dtype)
    full = indices_along(rng, axis, 7)
    for indices in (full, full[:1, :, :1], indices_along(rng, axis, 0)):
        result = sw.take_along_axis(x, place(rng, indices), axis=axis)
        assert_same(result, np.take_along_axis(values, indices, axis))
        assert result.layout == x.layout


def test_take_along_axis_broadcasts_the_tensor_too():
    assert sw.take_along_axis([[5, 6, 7]], [[0], [2]], axis=1).tolist() == [[5], [7]]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("axis", AXES)
def test_put_along_axis_keeps_the_last_of_repeated_positions(rng, axis, dtype):
    expected, indices = random_values(rng, SHAPE, dtype), indices_along(rng, axis, 7)
    x, (values, source) = place(rng, expected), random_operand(rng, indices.shape, dtype)
    assert sw.put_along_axis(x, place(rng, indices), source, axis=axis) is None
    np.put_along_axis(expected, indices, values, axis)
    assert_same(x, expected)


def test_put_along_axis_may_read_its_own_tensor():
    x = sw.asarray([1, 2, 0])
    sw.put_along_axis(x, x, x)
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", [sw.bool, sw.uint8, sw.int64, sw.complex128], ids=str)
@pytest.mark.parametrize("axis", AXES)
def test_scatter_add_adds_up_repeated_positions(rng, axis, dtype):
    (start, x), indices = random_operand(rng, SHAPE, dtype), indices_along(rng, axis, 7)
    values, source = random_operand(rng, indices.shape, dtype)
    slices = rng.integers(SHAPE[axis], size=7)
    each = list(np.indices(indices.shape))
    each[axis] = indices
    for given, key in [(indices, tuple(each)), (slices, (*[slice(None)] * (axis % 4), slices))]:
        expected, result = start.copy(), sw.scatter_add(x, given, source, axis=axis)
        np.add.at(expected, key, values)
        if dtype == sw.complex128:
            np.testing.assert_allclose(result, expected, atol=1e-14)
        else:
            assert_same(result, expected)
        assert result.layout == x.layout
    assert_same(x, start)


def test_scatter_add_rounds_float16_once():
    total = sw.scatter_add(sw.zeros(2, dtype=sw.float16), [1] * 4000, 1)
    assert_same(total, np.array([0, 4000], np.float16))


def test_scatter_add_of_nothing_copies():
    assert sw.scatter_add(sw.ones(2), [], []).tolist() == [1, 1]


FUNCTIONS = {
    "take": lambda x, indices, axis: sw.take(x, indices, axis=axis),
    "take_along_axis": lambda x, indices, axis: sw.take_along_axis(x, indices, axis=axis),
    "put_along_axis": lambda x, indices, axis: sw.put_along_axis(x, indices, 1, axis=axis),
    "scatter_add": lambda x, indices, axis: sw.scatter_add(x, indices, 1, axis=axis),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("indices", "axis", "error", "message"),
    [
        ([[0, 3]], 1, sw.BoundsError, "3.*size 3"),
        ([[0, -4]], 1, sw.BoundsError, "-4.*size 3"),
        (np.array([[2**64 - 1]], np.uint64), 1, sw.BoundsError, str(2**64 - 1)),
        ([[0.0]], 1, sw.BoundsError, "float32"),
        ([[True]], 1, sw.BoundsError, "bool"),
        ([[0]], 2, sw.AxisError, "2"),
    ],
)
def test_bad_indices_are_named_and_nothing_is_written(name, indices, axis, error, message):
    x = sw.zeros((2, 3))
    with pytest.raises(error, match=message):
        FUNCTIONS[name](x, indices, axis)
    assert not x.any()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: sw.take(x[:0], [0], axis=0), sw.BoundsError),
        (lambda x: sw.take_along_axis(x, [0], axis=1), sw.ShapeError),
        (lambda x: sw.take_along_axis(x, [[0]] * 3, axis=1), sw.ShapeError),
        (lambda x: sw.put_along_axis(x, [[0]], [1, 2, 3], axis=1), sw.ShapeError),
        (lambda x: sw.put_along_axis(sw.broadcast_to(x, (2, 3)), [[0]], 1), sw.ReadOnlyError),
        (lambda x: sw.put_along_axis(x.numpy(), [[0]], 1), sw.DTypeError),
        (lambda x: sw.put_along_axis(x.tolist(), [[0]], 1), sw.DTypeError),
        (lambda x: sw.scatter_add(x, [0, 1], sw.ones((3, 3))), sw.ShapeError),
        (lambda x: sw.scatter_add(x.astype(sw.int32), [0], x[:1]), sw.DTypeError),
        (lambda x: sw.scatter_add(x.astype(sw.int32), [0], 0.5), sw.DTypeError),
    ],
)
def test_operands_that_do_not_fit_are_refused(call, error):
    with pytest.raises(error):
        call(sw.zeros((2, 3)))
