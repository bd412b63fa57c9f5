"""The span of memory that a view reaches, and `as_strided`, which is checked against it."""

import json

import numpy as np
import pytest

import stridewise as sw
from stridewise.core.strides import span
from tests.tensors.support import assert_same, counting, stored

ITEM_BITS = {"Float32": 32, "Int16": 16, "IntB1": 1, "IntB2": 2, "IntB4": 4}


def random_strides(rng):
    """Return a shape, strides in elements, and the offset of every element."""
    shape = tuple(rng.integers(1, 4, rng.integers(4)).tolist())
    strides = tuple(rng.integers(-7, 8, len(shape)).tolist())
    return shape, strides, [int(np.dot(index, strides)) for index in np.ndindex(shape)]


def test_span_matches_megengine(samples):
    cases = json.loads((samples / "megengine" / "span_cases.json").read_text())
    assert cases
    for case in cases:
        # MegEngine's rank 0 is an empty tensor, and ours holds one element.
        shape, strides = tuple(case["shape"] or [0]), tuple(case["stride"] or [1])
        if case.get("error"):
            with pytest.raises(sw.ShapeError, match="negative"):
                span(shape, strides, ITEM_BITS[case["dtype"]])
            continue
        found = span(shape, strides, ITEM_BITS[case["dtype"]])
        fields = ("low_elem", "high_elem", "low_byte", "high_byte", "dist_elem", "dist_byte")
        assert [*found, found.size, found.nbytes] == [case[field] for field in fields], case


def test_span_runs_from_the_lowest_element_to_past_the_highest(rng):
    for _ in range(200):
        shape, strides, offsets = random_strides(rng)
        low, high = min(offsets), max(offsets) + 1
        assert span(shape, strides, 16) == (low, high, 2 * low, 2 * high)


@pytest.mark.parametrize(("bits", "count", "nbytes"), [(1, 8, 1), (1, 9, 2), (2, 5, 2), (4, 3, 2)])
def test_span_of_packed_items_rounds_up_to_bytes(bits, count, nbytes):
    assert span((count,), (1,), bits).nbytes == nbytes


def test_a_tensor_reports_its_span():
    x = sw.zeros((4, 6))
    assert x.span == (0, 24, 0, 96)
    assert x[::-1, 1::2].span == (-18, 5, -72, 20)
    assert x[0, 0].span == (0, 1, 0, 4)
    assert x[:0].span == (0, 0, 0, 0)


def test_as_strided_allows_exactly_the_views_within_the_buffer(rng):
    memory = counting(24)
    x = stored(memory)[10:12]
    for _ in range(400):
        shape, strides, offsets = random_strides(rng)
        shift = int(rng.integers(-12, 16))
        positions = 10 + shift + np.reshape(offsets, shape)
        arguments = (x, shape, [4 * stride for stride in strides])
        if positions.min() < 0 or positions.max() >= 24:
            with pytest.raises(sw.BoundsError):
                sw.as_strided(*arguments, offset=4 * shift)
        else:
            view = sw.as_strided(*arguments, offset=4 * shift)
            assert_same(view, memory[positions])
            assert view.writable == (len(set(offsets)) == len(offsets))


def test_as_strided_writes_reach_the_source():
    x = sw.zeros((3, 3))
    sw.as_strided(x, (3,), (16,)).fill(1)
    assert_same(x, np.eye(3, dtype=np.float32))


@pytest.mark.parametrize("size", [10, 5000], ids=["small", "pooled"])
def test_as_strided_cannot_reach_one_element_past_an_allocation_or_an_import(size):
    for x in (sw.empty(size), sw.asarray(np.zeros(size + 2, np.float32)[1:-1])):
        for count, offset in [(size + 1, 0), (1, -4), (1, 4 * size)]:
            with pytest.raises(sw.BoundsError):
                sw.as_strided(x, (count,), (4,), offset=offset)


def test_as_strided_is_not_fooled_by_strides_that_wrap_in_64_bits():
    x = sw.arange(4)
    for stride in (2**62, 2**64, -(2**63)):
        with pytest.raises(sw.BoundsError):
            sw.as_strided(x, (5,), (stride,))
        assert sw.as_strided(x, (1, 2), (stride, 8)).tolist() == [[0, 1]]
    assert sw.as_strided(x, (0, 9), (8, 8), offset=2**70).shape == (0, 9)


@pytest.mark.parametrize(("strides", "offset"), [((3,), 0), ((4,), 2), ((4, 4), 0)])
def test_as_strided_needs_one_stride_of_whole_items_for_each_axis(strides, offset):
    with pytest.raises(sw.ShapeError):
        sw.as_strided(sw.zeros(8), (2,), strides, offset=offset)
