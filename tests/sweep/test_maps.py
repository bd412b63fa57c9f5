"""Elementwise functions, changes of layout, streamed results and users' kernels."""

from itertools import product

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.cpu.device import CPU
from stridewise.ir.fission import STRIP
from stridewise.kernels.cpu import elementwise, relayout, streaming, tabulate
from stridewise.kernels.maps import FEW_CHANNELS
from tests.support import (
    FLOATS,
    REAL_DTYPES,
    UNSIGNED,
    assert_close,
    assert_same,
    dense,
    random_values,
    wide,
)
from tests.sweep.values import around, assert_exact, lanes, whole_numbers


@pytest.fixture(params=[False, True], ids=["cached", "streamed"])
def either_store(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(streaming, "pays", lambda target, out, inputs: True)


@pytest.mark.sweep(REAL_DTYPES)
def test_rows_of_any_length(rng, dtype, either_store):
    for columns in around(lanes(dtype), 4 * lanes(dtype), elementwise._BLOCK):
        for rows in around(elementwise._BLOCK // columns + 1):
            a, b = (whole_numbers(rng, shape, dtype) for shape in [(rows, columns), columns])
            assert_exact(dense(a) * dense(b), np.multiply, a, b)
            assert_exact(dense(a)[:, ::-1] * dense(b), np.multiply, a[:, ::-1], b)


@pytest.mark.sweep(REAL_DTYPES)
def test_operands_in_opposite_layouts(rng, dtype, either_store):
    side, few = elementwise._TRANSPOSED_SIDE, FEW_CHANNELS
    long = around(side, elementwise._INTERLEAVED_PIXELS, elementwise._BLOCK // (few + 1))
    for shape in product([few - 1, *around(few + 1, relayout.tile_side(dtype), side)[1:]], long):
        a, b = whole_numbers(rng, (2, *shape), dtype)
        assert_exact(dense(a) * dense(b, "WH"), np.multiply, a, b)
        assert_exact(dense(a, "WH") * dense(b), np.multiply, a, b)


@pytest.mark.sweep(UNSIGNED)  # a copy moves bits, whatever they mean
def test_copies_between_layouts(rng, dtype, either_store):
    widest, side = elementwise._NARROW_BYTES // dtype.itemsize, relayout.tile_side(dtype)
    for narrow in around(FEW_CHANNELS, side, widest):
        pixel_bytes = max(narrow, elementwise._TRANSPOSED_SIDE // 4) * dtype.itemsize
        blocks = CPU.target.caches.second // 4, CPU.target.caches.second // 2
        for length in around(side, *(nbytes // pixel_bytes for nbytes in blocks)):
            values = random_values(rng, (narrow, length), dtype)
            for source, goal in [("HW", "WH"), ("WH", "HW")]:
                assert_same(dense(values, source).to(layout=goal), values)


@pytest.mark.sweep([sw.uint8])
def test_the_least_result_that_is_streamed(rng, dtype):
    side = int((CPU.target.caches.last / 2) ** 0.5)
    values = random_values(rng, (side + 1, side), dtype)
    for part in (values[2:], values):
        assert np.array_equal(~dense(part), ~part)


@pytest.mark.sweep(REAL_DTYPES)
def test_casts_to_the_narrowest_and_the_widest(rng, dtype):
    for length in around(lanes(sw.uint8), elementwise._BLOCK):
        values = np.abs(whole_numbers(rng, length, dtype))
        for goal in (sw.uint8, sw.float16, sw.float64):
            assert_same(dense(values).astype(goal), wide(values).astype(goal))


@pytest.mark.sweep(FLOATS)
def test_long_chains_in_stages(rng, dtype):
    for length in around(elementwise._STAGED_REGISTERS * lanes(dtype), STRIP, elementwise._BLOCK):
        values = np.abs(random_values(rng, length, dtype))
        for name in ("tanh", "log"):
            expected = getattr(np, name)(wide(values))
            assert_close(getattr(sw, name)(dense(values)), expected, dtype, ulps=4)


@sw.kernel
def neighbours(k, x, steps):
    row, column = k.coordinates
    nearest = k.maximum(x[row - 1, column + 1], x.clamped[row, 2 * column - 1])
    return k.fold(steps, nearest, lambda i, best: k.maximum(best, x[row, column * column + i]))


def neighbours_in_numpy(x):
    rows, columns = np.indices(x.shape)
    padded, last = np.pad(x, [(1, 0), (0, 1)]), x.shape[1] - 1
    squares = [padded[rows + 1, np.minimum(columns**2 + i, last + 1)] for i in range(2)]
    return np.max([padded[:-1, 1:], x[rows, (2 * columns - 1).clip(0, last)], *squares], 0)


@pytest.mark.sweep(REAL_DTYPES[1:])
def test_a_users_kernel_that_reads_past_every_edge(rng, dtype):
    block = tabulate._BLOCK // tabulate._LOOP_TURNS
    for columns in around(FEW_CHANNELS + 1, lanes(sw.float32), block):
        values = whole_numbers(rng, (lanes(sw.float32) + 1, columns), dtype)
        assert_exact(neighbours(dense(values), 2), neighbours_in_numpy, values)
