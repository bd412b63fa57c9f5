"""Joining, splitting and repeating, against NumPy."""

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same, dense, random_operand, random_values

SHAPE = (2, 3, 6, 5)
AXES = (0, 1, 2, -1)
DTYPES = (sw.bool, sw.int16, sw.bfloat16, sw.float32, sw.complex128)


def check_concat(rng, axis, sizes, dtype=sw.float32):
    shapes = [(*SHAPE[: axis % 4], size, *SHAPE[axis % 4 + 1 :]) for size in sizes]
    arrays, parts = zip(*(random_operand(rng, shape, dtype) for shape in shapes), strict=True)
    result = sw.concat(parts, axis=axis)
    assert_same(result, np.concatenate(arrays, axis))
    assert result.layout == parts[0].layout
    assert not np.shares_memory(result, parts[0])


@pytest.mark.parametrize("axis", AXES)
def test_concat_of_any_views(engine, rng, axis):
    for sizes in [(3,), (1, 17, 2), (0, 2, 0)]:
        check_concat(rng, axis, sizes)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_concat_of_each_dtype(engine, rng, dtype):
    check_concat(rng, 1, (2, 3), dtype)


def test_concat_moves_large_integers_and_float8_exactly(engine):
    for values in (np.array([2**63 + 1, 3], np.uint64), np.array([1.5, -448], sw.float8_e4m3fn)):
        assert_same(sw.concat([dense(values), dense(values)]), np.tile(values, 2))


def test_concat_promotes(engine):
    parts = [sw.asarray([True]), sw.asarray([300], sw.int16), sw.asarray([0.5], sw.float16)]
    assert_same(sw.concat(parts), np.array([1, 300, 0.5], np.float16))


def test_concat_without_an_axis_flattens_in_logical_order(rng):
    values, x = random_operand(rng, SHAPE)
    assert_same(sw.concat([x, x[0, 0, 0, 0]], axis=None), np.append(values, values.flat[0]))


@pytest.mark.parametrize("axis", [*AXES, 4, -5])
def test_unstack_undoes_stack_with_views(rng, axis):
    arrays, parts = zip(*(random_operand(rng, SHAPE) for _ in range(3)), strict=True)
    stacked = sw.stack(iter(parts), axis=axis)
    assert_same(stacked, np.stack(arrays, axis))
    for view, array in zip(sw.unstack(stacked, axis=axis), arrays, strict=True):
        assert_same(view, array)
        assert np.shares_memory(view, stacked)
        assert view.layout == parts[0].layout


def test_stack_of_numbers():
    assert_same(sw.stack([sw.asarray(1.0), 2.0]), np.array([1, 2], np.float32))


@pytest.mark.parametrize(
    "sections",
    [1, 3, np.int64(6), [], [2], (1, 1, 4), [-2], [4, 2], [9], np.array([1, 5])],
    ids=str,
)
def test_split_gives_views(rng, sections):
    values, x = random_operand(rng, SHAPE)
    pieces = zip(sw.split(x, sections, axis=-2), np.split(values, sections, -2), strict=True)
    for piece, expected in pieces:
        assert_same(piece, expected)
        assert piece.layout == x.layout
        assert np.shares_memory(piece, x) or not piece.size


@pytest.mark.parametrize(
    ("repeats", "axis"),
    [(2, None), (0, 1), (3, -1), ([2], 0), ([2, 0, 1], 1), (sw.asarray([1, 4], sw.uint8), 0)],
    ids=range(6),
)
def test_repeat(rng, repeats, axis):
    values, x = random_operand(rng, SHAPE)
    result = sw.repeat(x, repeats, axis=axis)
    assert_same(result, np.repeat(values, np.asarray(repeats), axis))
    assert axis is None or result.layout == x.layout


@pytest.mark.parametrize("repetitions", [(), (1,), 2, (3, 1, 2), (2, 0), (2, 1, 1, 2, 1)], ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), SHAPE], ids=str)
def test_tile_gives_a_writable_copy(rng, shape, repetitions):
    values = random_values(rng, shape)
    x = dense(values, "NHWC" if shape == SHAPE else None)
    result = sw.tile(x, repetitions)
    assert_same(result, np.tile(values, repetitions))
    assert result.writable
    assert not np.shares_memory(result, x)
    assert result.ndim != x.ndim or result.layout == x.layout


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sw.concat([]), sw.ArgumentError, "no tensors"),
        (lambda x: sw.concat([x, x.T]), sw.ShapeError, r"(?s)\(2, 3\).*\(3, 2\)"),
        (lambda x: sw.concat([x, x[0]], axis=1), sw.ShapeError, r"\(3,\)"),
        (lambda x: sw.concat([x, x], axis=2), sw.AxisError, "2"),
        (lambda x: sw.concat([x[0, 0], x[0, 0]]), sw.AxisError, "0"),
        (lambda x: sw.stack([]), sw.ArgumentError, "no tensors"),
        (lambda x: sw.stack([x, x[:1]]), sw.ShapeError, r"\(1, 3\)"),
        (lambda x: sw.stack([x], axis=3), sw.AxisError, "3"),
        (lambda x: sw.unstack(x[0, 0]), sw.AxisError, "0"),
        (lambda x: sw.split(x, 2, axis=1), sw.ShapeError, "2 equal sections"),
        (lambda x: sw.split(x, 0), sw.ShapeError, "0 equal sections"),
        (lambda x: sw.split(x, [0.5]), sw.DTypeError, "0.5"),
        (lambda x: sw.repeat(x, -1), sw.ShapeError, "-1"),
        (lambda x: sw.repeat(x, [1, 2], axis=1), sw.ShapeError, r"\(1, 2\)"),
        (lambda x: sw.repeat(x, 1.5), sw.DTypeError, "1.5"),
        (lambda x: sw.tile(x, (-1, 2)), sw.ShapeError, "-1"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(sw.zeros((2, 3)))


@pytest.mark.parametrize("dtype", [sw.bool, sw.bfloat16, sw.float32, sw.complex64], ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3)], ids=str)
def test_stacking_many_small_tensors(rng, dtype, shape):
    values = rng.integers(0, 9, (40, *shape)).astype(dtype)
    for whole in (values, values[..., ::-1]):
        np.testing.assert_array_equal(sw.stack(list(sw.asarray(whole))).numpy(), whole)
