"""Products of bfloat16 on a widening dot product, in vectors and in matrix registers."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.ir.matrices import SIDE
from stridewise.kernels.cpu.attention.blocks import KEYS
from stridewise.kernels.cpu.matrix.microkernel import TILE
from stridewise.kernels.cpu.matrix.rows import DEEPEST, MOST_ROWS
from tests.checked import checked_build
from tests.kernels import attention, oracles
from tests.support import dense, wide
from tests.sweep.values import assert_exact, whole_numbers


@pytest.fixture(params=["avx512", "amx"])
def schedule(request, kernels):
    with checked_build(request.param):
        yield request.param


def whole(rng, *shapes):
    return [whole_numbers(rng, shape, sw.bfloat16) for shape in shapes]


def test_products_are_exact_at_every_edge_of_a_tile(schedule, rng):
    step = 2 * SIDE
    for rows, depth, columns in [
        (TILE + 1, 2 * step, 2 * TILE - 1),
        (TILE + SIDE + 1, step, 5 * TILE + 1),
        (MOST_ROWS + SIDE, 3 * step - 2, 2 * TILE),
        (5 * TILE, 9 * step, 8 * TILE),
        (2 * MOST_ROWS + 1, step, 3 * TILE),
        (TILE + 1, 2 * DEEPEST - 1, 2 * TILE),
    ]:
        a, b = whole(rng, (rows, depth), (depth, columns))
        assert_exact(dense(a) @ dense(b), np.matmul, a, b)


def test_a_compiled_convolution_reads_its_padding_as_zeros(schedule, rng):
    @sw.compile
    def layer(x, weight, bias):
        return F.relu(F.conv2d(x, weight, bias, stride=(1, 2), padding=1))

    def formula(x, weight, bias):
        return np.maximum(oracles.conv2d(x, weight, bias, (1, 2), 1), 0)

    for channels, height in [(3, 7), (34, MOST_ROWS // 9)]:
        x, weight, bias = whole(rng, (2, channels, height, 9), (TILE + 8, channels, 3, 3), TILE + 8)
        assert_exact(layer(dense(x, "NHWC"), dense(weight), dense(bias)), formula, x, weight, bias)


def test_an_infinity_reaches_only_its_own_row_and_column(schedule, rng):
    a, b = (np.abs(x) + 1 for x in whole(rng, (TILE + 1, 2 * SIDE + 1), (2 * SIDE + 1, TILE + 1)))
    a, b = a.astype(sw.bfloat16), b.astype(sw.bfloat16)
    a[1, 0] = a[2, -1] = b[-1, 3] = np.inf
    expected = (a.astype(float)[..., None] * b.astype(float)).sum(1).astype(sw.bfloat16)
    np.testing.assert_array_equal(np.asarray(dense(a) @ dense(b)), expected)


def test_attention_rounds_only_its_weights(schedule, rng):
    for queries, keys, depth, columns in [(70, KEYS + 5, 35, 19), (65, 2 * KEYS + 33, 64, 64)]:
        q, k, v = attention.operands(rng, queries, keys, depth, columns, sw.bfloat16)
        k[1, keys - 2 :] = v[1, keys - 2 :] = np.nan  # which must not be read
        options = {"is_causal": depth % 2 == 0, "key_length": np.array([keys, keys - 2])}
        result = F.scaled_dot_product_attention(*map(dense, (q, k, v)), **options)
        grad = np.zeros(result.shape)
        exact, sizes = (attention.expected(grad, q, k, x, **options)[0] for x in (v, abs(v)))
        assert np.all(abs(wide(np.asarray(result)) - exact) <= 2**-8 * (sizes + abs(exact)))


def test_expanded_matrix_registers_give_the_same_sums(kernels, rng):
    a, b = whole(rng, (TILE + SIDE + 1, 4 * SIDE), (4 * SIDE, TILE + 1))
    codes = np.full(a.shape, 255, np.uint8), rng.choice(np.int8([-128, 127]), b.shape)
    with checked_build("amx", has_matrix_unit=False):
        assert_exact(dense(a) @ dense(b), np.matmul, a, b)
        sums = sw.matmul(*map(dense, codes), dtype=sw.int32)
    np.testing.assert_array_equal(sums, codes[0].astype(int) @ codes[1])
