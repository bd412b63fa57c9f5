"""Reads by logical coordinates, in and out of range, under both schedules."""

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same, dense, place, random_layout, random_values

pytestmark = pytest.mark.usefixtures("schedule")


def gathered(values, at, clamped):
    """Read arrays of coordinates with NumPy."""
    at = np.broadcast_arrays(*at)
    nearest = tuple(np.clip(i, 0, size - 1) for i, size in zip(at, values.shape, strict=True))
    inside = np.all([i == j for i, j in zip(at, nearest, strict=True)], axis=0)
    return np.where(inside | clamped, values[nearest], np.zeros((), values.dtype))


def reader(move, clamped=False):
    return sw.kernel(lambda k, x: (x.clamped if clamped else x)[move(*k.coordinates)])


MOVES = {
    "shifted": lambda i, j: (i - 1, j + 3),
    "mirrored": lambda i, j: (i, 40 - j),
    "strided": lambda i, j: (i, 2 * j - 5),
    "diagonal": lambda i, j: (j - i, -j * 1 + 37),
    "uniform": lambda i, j: (i, j - j + i),
    "irregular": lambda i, j: (i * j % 50 - 2, (j - 3) // 2),
    "wrapping": lambda i, j: (i, j * 2**62),
}


@pytest.mark.parametrize("clamped", [False, True])
@pytest.mark.parametrize("name", MOVES)
def test_reads_match_numpy(rng, name, clamped):
    move, values = MOVES[name], random_values(rng, (41, 45))
    read = reader(move, clamped)
    for x in (dense(values), dense(values[:, ::-1])[:, ::-1]):
        for shape in [(43, 67), (2, 13)]:
            assert_same(read(x, shape=shape), gathered(values, move(*np.indices(shape)), clamped))


def test_any_layouts_and_strides(rng):
    def move(c, h, w):
        return c, h + 1, w - 1

    read = reader(move)
    for shape in [(3, 17, 33), (19, 1, 5), (1, 1, 1), (2, 65, 2), (7, 9, 16), (33, 4, 18)]:
        values, layout = random_values(rng, shape), random_layout(rng, 3)
        result = read(place(rng, values), layout=layout)
        assert result.layout == layout
        assert_same(result, gathered(values, move(*np.indices(shape)), clamped=False))


@pytest.mark.parametrize("dtype", [sw.bool, sw.uint8, sw.int64, sw.float16, sw.bfloat16], ids=str)
def test_dtypes(rng, dtype):
    values = random_values(rng, (37,), dtype)
    expected = gathered(values, [np.arange(37) - 2], clamped=False)
    assert_same(reader(lambda i: i - 2)(dense(values)), expected)


@pytest.mark.parametrize("dtype", [sw.int8, sw.int64, sw.uint64], ids=str)
def test_wild_indices_stay_inside(rng, dtype):
    limits, table = np.iinfo(dtype), np.arange(1, 6, dtype=np.float32)
    indices = [limits.min, limits.max, 0, 4, 5, limits.max // 2 + 1] * 4
    both = sw.kernel(lambda k, x, at: x[at[k.offset]] * 10 + x.clamped[at[k.offset]])
    result = both(dense(table), dense(np.array(indices, dtype)), shape=24)
    expected = [(i + 1) * 11 if 0 <= i < 5 else 1 if i < 0 else 5 for i in indices]
    assert result.tolist() == expected


def test_empty_tensors_read_as_zero_and_keep_their_shape():
    probe = sw.kernel(lambda k, x, y: x[0, k.offset] + x.clamped[0, 0] + x.shape[1] + y[k.offset])
    assert probe(sw.empty((0, 7)), sw.ones(2), shape=3).tolist() == [8, 8, 7]
    assert probe(sw.empty((0, 5)), sw.empty(0), shape=20).tolist() == [5] * 20
    assert probe(sw.empty((0, 7)), sw.ones(2)).shape == (0, 7)


def test_no_axes_and_broadcast_axes():
    assert sw.kernel(lambda k, x: x[()] + k.offset + 1)(sw.asarray(2.0)).item() == 3
    x = sw.broadcast_to(sw.asarray([[1.0], [2.0]]), (2, 40))
    assert reader(lambda i, j: (i, j + 1))(x).tolist() == [[n] * 39 + [0] for n in (1, 2)]


def test_offset_and_unravel_reshape_in_any_layout(rng):
    reshape = sw.kernel(lambda k, x: x[k.unravel(k.offset, x.shape)])
    values = random_values(rng, (5, 6, 7))
    for layout in ([0, 1], [1, 0]):
        result = reshape(place(rng, values), shape=(11, 21), layout=layout)
        assert_same(result, np.append(values, np.zeros(21, np.float32)).reshape(11, 21))


def test_rows_longer_than_a_block(rng):
    read = reader(lambda i: i + 1, clamped=True)
    for size in (2047, 2049, 2048 + 7, 70_001):
        values = random_values(rng, (size,))
        assert_same(read(dense(values)), np.append(values[1:], values[-1]))


@pytest.mark.parametrize(("channels", "dtype"), [(2, sw.float16), (3, sw.uint8), (4, sw.float64)])
def test_interleaved_channels(rng, channels, dtype):
    def move(c, h, w):
        return c - 1, h, w + 1

    read, values = reader(move), random_values(rng, (channels, 3, 49), dtype)
    expected = gathered(values, move(*np.indices(values.shape)), clamped=False)
    assert_same(read(dense(values, "HWC")), expected)
