"""Changes of layout move every bit to its place, with or without a cast in the same pass."""

import itertools

import numpy as np
import pytest

import stridewise as sw
from tests.support import (
    REAL_DTYPES,
    UNSIGNED,
    assert_same,
    dense,
    pick,
    random_layout,
    random_operand,
    random_shape,
    random_values,
    random_window,
)


def assert_stored_as(x, values, layout):
    """Assert that the memory of `x` holds the very bits of `values`, in the layout's order."""
    assert (x.shape, x.dtype, x.layout) == (values.shape, values.dtype, layout)
    order, bits = sw.Layout(layout).order, f"u{min(values.itemsize, 8)}"
    memory = x.numpy().transpose(order)
    assert memory.flags.c_contiguous
    assert np.array_equal(memory.ravel().view(bits), values.transpose(order).ravel().view(bits))


def check_both_ways(values, first, second):
    there = dense(values, first).to(layout=second)
    assert_stored_as(there, values, second)
    assert_stored_as(there.to(layout=first), values, first)


def test_converting_moves_the_data_and_not_only_the_sizes(engine):
    x = sw.arange(24).reshape(1, 2, 3, 4).to(layout="NHWC")
    assert x.shape == (1, 2, 3, 4)
    assert x.physical().numpy().ravel()[:4].tolist() == [0, 12, 1, 13]


@pytest.mark.parametrize("rank", range(9))
def test_any_view_copies_into_any_layout(engine, rng, rank):
    for _ in range(5):
        dtype = pick(rng, (*REAL_DTYPES, sw.complex64, sw.complex128, sw.float8_e5m2))
        values, x = random_operand(rng, random_shape(rng, rank), dtype)
        layout = random_layout(rng, rank)
        assert_stored_as(x.to(layout=layout, copy=True), values, layout)


def test_every_pair_of_layouts_of_four_axes(engine, rng):
    values = random_values(rng, (2, 3, 9, 17))
    for first, second in itertools.combinations(itertools.permutations(range(4)), 2):
        check_both_ways(values, first, second)


@pytest.mark.parametrize("dtype", UNSIGNED, ids=str)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 16, 67])
def test_images_go_to_channels_last_and_back(engine, rng, channels, dtype):
    for height, width in [(1, 1), (3, 7), (5, 13), (25, 41), (61, 71)]:
        check_both_ways(random_values(rng, (2, channels, height, width), dtype), "NCHW", "NHWC")


@pytest.mark.parametrize("dtype", UNSIGNED, ids=str)
def test_transposes_with_sides_round_a_tile_or_a_block(engine, rng, dtype):
    sides = (1, 5, 8, 15, 16, 17, 33, 63, 64, 65, 129)
    for shape in [*itertools.combinations_with_replacement(sides, 2), (7, 4099), (67, 4097)]:
        check_both_ways(random_values(rng, shape, dtype), "HW", "WH")


@pytest.mark.parametrize("dtype", [sw.float16, sw.bfloat16, sw.float32, sw.float64], ids=str)
def test_the_payloads_of_nans_are_kept(engine, rng, dtype):
    bits = np.dtype(f"u{dtype.itemsize}")
    all_nan = random_values(rng, (19, 37), bits) | np.array(np.inf).astype(dtype).view(bits) | 1
    check_both_ways(all_nan.view(dtype), "HW", "WH")


@pytest.mark.parametrize("channels", [3, 19])
@pytest.mark.parametrize("layouts", ["NHWC NCHW", "NCHW NHWC"])
@pytest.mark.parametrize(
    ("source", "goal"),
    [
        (sw.uint8, sw.float32),
        (sw.float32, sw.uint8),
        (sw.float32, sw.float16),
        (sw.bfloat16, sw.float64),
        (sw.int64, sw.bool),
    ],
    ids=str,
)
def test_a_cast_shares_the_pass(engine, rng, source, goal, layouts, channels):
    values = rng.integers(100, size=(2, channels, 29, 37)).astype(source)
    first, second = layouts.split()
    result = dense(values, first).to(dtype=goal, layout=second)
    assert_stored_as(result, values.astype(goal), second)


@pytest.mark.parametrize("rank", range(1, 6))
def test_assigning_to_a_view_leaves_its_gaps_alone(engine, rng, rank):
    for _ in range(4):
        shape, dtype = random_shape(rng, rank), pick(rng, UNSIGNED)
        values, x = random_operand(rng, shape[pick(rng, (0, 0, 1)) :], dtype)
        sizes, key = random_window(rng, shape)
        expected = random_values(rng, sizes, dtype)
        whole = dense(expected, random_layout(rng, rank))
        whole[key], expected[key] = x, values
        assert_same(whole, expected)


def test_three_channels_of_four_are_read_and_written_without_the_fourth(engine, rng):
    values = random_values(rng, (2, 4, 29, 37), sw.uint8)
    x = dense(values, "NHWC")
    assert_stored_as(x[:, 2::-1].to(layout="NCHW"), values[:, 2::-1], "NCHW")
    colours = random_values(rng, (2, 3, 29, 37), sw.uint8)
    x[:, :3], values[:, :3] = dense(colours), colours
    assert_same(x, values)


def test_memory_that_is_not_aligned_to_its_elements_is_read_and_written(engine, rng):
    values = random_values(rng, (131, 67))
    odd = sw.empty((values.nbytes + 1,), dtype=sw.uint8).numpy()[1:].view(np.float32)
    x = sw.asarray(odd.reshape(values.shape), copy=False)
    x[...] = dense(values, "WH")
    assert_stored_as(x.to(layout="WH"), values, "WH")


@pytest.mark.parametrize("shape", [(0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 4, 0)], ids=str)
def test_empty_tensors_change_layout(engine, shape):
    check_both_ways(np.empty(shape, np.float32), "NCHW", "NHWC")


@pytest.mark.parametrize(
    ("shape", "dtype"), [((8, 64, 128, 128), sw.float32), ((8, 3, 512, 512), sw.uint8)], ids=str
)
def test_large_batches_go_to_channels_last_and_back_bit_for_bit(rng, shape, dtype):
    bits = random_values(rng, shape, np.dtype(f"u{dtype.itemsize}"))
    check_both_ways(bits.view(dtype), "NCHW", "NHWC")


@pytest.mark.parametrize("side", [4095, 4096, 4097])
def test_transposes_beyond_the_size_of_the_cache_are_exact(side):
    x = dense(np.arange(side * side, dtype=np.uint32).view(np.float32).reshape(side, side))
    transposed = x.T.to(layout="HW").numpy().view(np.uint32)
    steps = np.arange(side, dtype=np.uint32)
    assert transposed.flags.c_contiguous
    assert np.array_equal(transposed, steps[:, None] + side * steps)
