"""Flat offsets: `x.flat`, and the way to and from coordinates."""

import numpy as np
import pytest

import stridewise as sw
from tests.tensors.support import assert_same, counting, stored

SHAPE = (2, 3, 4, 5)
OFFSETS = [
    7,
    -1,
    np.int8(-100),
    ...,
    np.s_[3:50:7],
    np.s_[::-1],
    np.s_[5:5],
    [119, 0, -2],
    [],
    np.uint8([[1, 2], [100, 4]]),
    np.arange(120) % 7 == 0,
]


@pytest.fixture(params=["NCHW", "NHWC"])
def x(request):
    """A tensor that a view can flatten, and one that it cannot."""
    return stored(counting(*SHAPE), request.param)


@pytest.mark.parametrize("offsets", OFFSETS)
def test_flat_reads_and_writes_in_row_major_order(x, offsets):
    expected = counting(120)
    assert_same(x.flat[offsets], expected[offsets])
    x.flat[offsets] = expected[offsets] = -expected[offsets]
    assert_same(x, expected.reshape(SHAPE))


def test_flat_reads_a_copy(x):
    x.flat[:10].fill(0)
    assert_same(x, counting(*SHAPE))


def test_flat_writes_reach_the_base_of_a_view(x):
    expected = counting(*SHAPE)
    x[:, ::-1, 1:3].flat[4:30:5] = expected[:, ::-1, 1:3].flat[4:30:5] = 0
    assert_same(x, expected)


@pytest.mark.parametrize("offsets", [120, -121, [0, 120], 1.5, (1, 2), [True, False]], ids=repr)
def test_flat_refuses_bad_offsets_in_every_layout(x, offsets):
    with pytest.raises(sw.BoundsError):
        x.flat[offsets]
    with pytest.raises(sw.BoundsError):
        x.flat[offsets] = 0
    assert_same(x, counting(*SHAPE))


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_flat_has_a_length_and_iterates(shape):
    array = counting(*shape)
    flat = stored(array).T.flat
    assert len(flat) == array.size
    assert [value.item() for value in flat] == list(array.T.flat)


def test_offsets_and_coordinates_match_numpy(rng):
    offsets = rng.integers(120, size=(3, 7), dtype=np.uint8)
    expected = np.unravel_index(offsets, SHAPE)
    for found, wanted in zip(sw.unravel_index(offsets, SHAPE), expected, strict=True):
        assert_same(found, wanted)
    assert_same(sw.ravel_multi_index(expected, SHAPE), offsets.astype(np.int64))


@pytest.mark.parametrize("layout", ["NHWC", "CHWN"])
def test_offsets_in_a_layout_name_positions_in_memory(layout):
    array = counting(*SHAPE)
    memory = array.transpose(["NCHW".index(letter) for letter in layout]).ravel()
    coordinates = sw.unravel_index(sw.arange(120), SHAPE, layout=layout)
    assert_same(sw.asarray(array)[coordinates], memory)
    assert_same(sw.ravel_multi_index(coordinates, SHAPE, layout=layout), np.arange(120))


def test_coordinates_broadcast_and_offsets_have_64_bits():
    assert sw.ravel_multi_index(([[0], [1]], [0, 2]), (2, 3)).tolist() == [[0, 2], [3, 5]]
    shape = (2**30, 2**30)
    assert sw.ravel_multi_index(np.int32([2**30 - 1, 5]), shape).item() == 2**60 - 2**30 + 5
    assert [int(i) for i in sw.unravel_index(2**60 - 2, shape)] == [2**30 - 1, 2**30 - 2]


@pytest.mark.parametrize("position", [-1, 6])
def test_positions_outside_the_shape_are_refused(position):
    with pytest.raises(sw.BoundsError, match=f"{position} is out of bounds"):
        sw.unravel_index([0, position], (2, 3))
    with pytest.raises(sw.BoundsError, match=f"{position} is out of bounds"):
        sw.ravel_multi_index((0, position), (2, 6))
