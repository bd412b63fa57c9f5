"""Matrix products: dense, with fused epilogues, and sparse."""

from itertools import cycle, product

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import arithmetic_dtype
from stridewise.kernels.cpu import blocking, contraction, few_rows, sparse
from stridewise.kernels.cpu.microkernel import choose_tile
from stridewise.kernels.cpu.panels import FEW_ROWS
from stridewise.kernels.sparse import _RUN
from tests.kernels import oracles
from tests.support import FLOATS, INTEGERS, dense
from tests.sweep.values import around, assert_exact, lanes, whole_numbers

NUMBERS = (*INTEGERS, *FLOATS)


def widest_tile(dtype):
    return choose_tile(CPU.target, arithmetic_dtype(dtype), 1 << 20)


def factors(rng, dtype, rows, depth, columns):
    return whole_numbers(rng, (rows, depth), dtype), whole_numbers(rng, (depth, columns), dtype)


@pytest.mark.sweep(NUMBERS)
def test_results_of_any_shape(rng, dtype):
    tile, most = widest_tile(dtype), blocking.MOST_ROWS
    heights = [1, FEW_ROWS, FEW_ROWS + 1, *around(most), 2 * most + 1]
    widths = around(
        tile.columns,
        contraction._LONGEST_UNPACKED_ROW,
        contraction._NARROWEST_BLOCK,
        contraction._WIDEST_BLOCK,
    )
    depths = cycle([*around(contraction._SHALLOW_BLOCK), 37])
    for rows, columns in product(heights, [1, *widths]):
        a, b = factors(rng, dtype, rows, next(depths), columns)
        assert_exact(dense(a) @ dense(b), np.matmul, a, b)


@pytest.mark.sweep(NUMBERS)
def test_depths_of_one_block_and_of_many(rng, dtype):
    tile, block = widest_tile(dtype), contraction._cached_depth(CPU.target)
    shapes = [
        (rows, depth, panels * tile.columns - 1)
        for rows, panels in [(tile.rows, 1), (blocking.MOST_ROWS + 1, 4)]
        for depth in around(block, 3 * block)
    ]
    if arithmetic_dtype(dtype) == sw.float32:
        deepest = 3 * block * contraction._MOST_BLOCKS_IN_FLOAT32
        shapes += [(1, depth, 2) for depth in (deepest, deepest + 1)]
    for shape in shapes:
        a, b = factors(rng, dtype, *shape)
        assert_exact(dense(a) @ dense(b), np.matmul, a, b)


@pytest.mark.sweep(NUMBERS)
def test_full_blocks_of_batches_and_transposed_factors(rng, dtype):
    tile, few = widest_tile(dtype), FEW_ROWS
    # With so many tasks, no block is made smaller for the threads' sake.
    shape = (contraction._ENOUGH_TASKS, blocking.MOST_ROWS // tile.rows * tile.rows, 3)
    most_columns = (
        CPU.target.caches.second
        // contraction._SUMS_SHARE
        // arithmetic_dtype(dtype).itemsize
        // blocking.MOST_ROWS
    )
    a = whole_numbers(rng, shape, dtype)
    b = whole_numbers(rng, (len(a), 3, most_columns), dtype)
    assert_exact(dense(a) @ dense(b), np.matmul, a, b)
    for rows in (few, few + 1):
        a, b = factors(rng, dtype, rows, 19, 4 * tile.columns)
        assert_exact(dense(a, "WH") @ dense(b, "WH"), np.matmul, a, b)


@pytest.mark.sweep(FLOATS)
def test_kept_weights_and_a_fused_epilogue(rng, dtype):
    layer = sw.compile(lambda x, weight, bias, skip: F.relu(F.linear(x, weight, bias) + skip))

    def formula(x, weight, bias, skip):
        return np.maximum(oracles.linear(x, weight, bias) + skip, 0)

    for rows, columns in product(around(blocking.MOST_ROWS), around(widest_tile(dtype).columns)):
        shapes = (rows, 5), (columns, 5), columns, (rows, columns)
        values = [whole_numbers(rng, shape, dtype) for shape in shapes]
        assert_exact(layer(*map(dense, values)), formula, *values)


@pytest.mark.sweep((sw.int8, sw.uint8, sw.int16, sw.float16, sw.bfloat16, sw.float32))
@pytest.mark.parametrize("layout", ["HW", "WH"])
def test_few_rows_times_a_matrix_where_it_lies(rng, dtype, layout):
    vector, tile = lanes(sw.float32), few_rows._MOST_TILE_ROWS
    depths = cycle([*around(vector, 2 * few_rows._LINES_AT_ONCE, 4 * vector), 3, 200])
    widths = around(few_rows._LINES_IN_TASK, 4 * vector, 2 * few_rows._LONGEST_STRETCH)
    sizes = [(next(depths), n) for n in (2, *widths, 2 * few_rows._WIDEST_BLOCK)]
    sizes += [(few_rows._TASK_BYTES // 50, 131), (131, 2 * few_rows._WIDEST_BLOCK + 1)]
    for rows, (depth, columns) in product([1, 2 * tile - 1, FEW_ROWS], sizes):
        a = whole_numbers(rng, (rows, depth), sw.float32)
        b = whole_numbers(rng, (depth, columns), dtype)
        assert_exact(dense(a) @ dense(b, layout), np.matmul, a, b)


@pytest.mark.sweep((sw.int8, sw.float16, sw.bfloat16))
def test_a_packed_weight_that_is_widened_block_by_block(rng, dtype):
    tile, block = widest_tile(sw.float32), contraction._cached_depth(CPU.target)
    for depth, panels in product([5, block + 1, 3 * block, 3 * block + 1], [1, 5]):
        x = whole_numbers(rng, (blocking.MOST_ROWS + 1, depth), sw.float32)
        weight = whole_numbers(rng, (panels * tile.columns - 1, depth), dtype)
        assert_exact(F.linear(dense(x), dense(weight)), lambda x, y: x @ y.T, x, weight)


@pytest.mark.sweep(FLOATS)
def test_sparse_products_and_the_gradient_of_their_values(rng, dtype):
    widths = [1, *around(lanes(dtype), sparse._VECTORS * lanes(dtype), _RUN)]
    for columns, depth in zip(widths, cycle(around(_RUN, 2 * sparse._TASK))):
        a, b = factors(rng, dtype, 7, depth, columns)
        a[0], a[3], a[-1] = 1, 0, 0  # a full row, and empty ones
        matrix = sw.sparse.from_dense(a)
        matrix.values.requires_grad = True
        result, grad = matrix @ dense(b), whole_numbers(rng, (len(a), columns), dtype)
        assert_exact(result.detach(), np.matmul, a, b)
        result.backward(dense(grad))
        assert_exact(matrix.values.grad, lambda g, b, a: (g @ b.T)[a != 0], grad, b, a)
