"""Products and convolutions of 8-bit codes, which are exact for any codes and zero points."""

from itertools import cycle, product

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.cpu.device import CPU
from stridewise.kernels.convolution import _LEAST_MASKED_RUN
from stridewise.kernels.cpu import blocking, contraction
from stridewise.kernels.cpu.microkernel import choose_tile_of_dots
from stridewise.kernels.cpu.ring_kernel import HALF
from stridewise.kernels.integers import _EXACT_TERMS
from stridewise.onnx.rules.integer_products import conv_integer, matmul_integer
from tests.compiler.support import explanation
from tests.kernels import oracles
from tests.support import dense
from tests.sweep.values import around, lanes

CODES = (sw.uint8, sw.int8)


def codes(rng, dtype, *shape):
    """Return codes of which half are extremes."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.asarray(rng.integers(low - 128, high + 128, shape).clip(low, high), dtype)


def assert_sums(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected.astype(np.int32), strict=True)


@pytest.mark.sweep(CODES)
def test_products_of_any_shape(rng, dtype):
    kind = CPU.target.dots[0]
    tile, block = (
        choose_tile_of_dots(CPU.target, kind, 1 << 20),
        contraction._cached_depth(CPU.target),
    )
    depths = cycle([1, 2, 7, 8, *around(kind.group * block), 4 * kind.group * block])
    for rows, columns in product([1, blocking.MOST_ROWS + 4], [1, *around(tile.columns), 256]):
        depth = next(depths)
        a, b = codes(rng, dtype, rows, depth), codes(rng, sw.int8, depth, columns)
        assert_sums(sw.matmul(dense(a), dense(b), dtype=sw.int32), a.astype(int) @ b)


@pytest.mark.sweep(CODES)
def test_batches_views_and_zero_points(rng, dtype):
    a, b = codes(rng, sw.int8, 2, 3, 10, 12), codes(rng, dtype, 3, 64, 9)
    a_zero, b_zero = codes(rng, sw.int8, 2, 3, 10, 1), codes(rng, dtype, 3, 1, 64)
    result = matmul_integer(dense(a)[..., 3:], dense(b).mT, dense(a_zero), dense(b_zero))
    assert_sums(result, (a[..., 3:].astype(int) - a_zero) @ (b.mT.astype(int) - b_zero))


@pytest.mark.sweep(CODES)
def test_padding_reads_as_the_zero_point(rng, dtype):
    masked, wide = _LEAST_MASKED_RUN, int(_EXACT_TERMS**0.5) + 1
    cases = [  # the channels of a group, the groups, the results, and the window's side
        *((inputs, 1, 64, 3) for inputs in (3, masked, masked + 1)),
        (6, 2, 128, 2),
        (1, 16, 16, 3),
        (1, 16, 16, wide),
    ]
    for (inputs, groups, outputs, side), stride in zip(cases, cycle([2, 1])):
        x = codes(rng, dtype, 2, inputs * groups, side + 3, side + 1)
        weight = codes(rng, sw.int8, outputs, inputs, side, side)
        zeros = codes(rng, dtype), codes(rng, sw.int8, outputs)
        centred = x - zeros[0].astype(float), weight - zeros[1].astype(float)[:, None, None, None]
        expected = oracles.conv2d(*centred, None, stride, (1, 2), 1, groups)
        options = {"pads": [1, 2, 1, 2], "strides": [stride] * 2, "group": groups}
        result = conv_integer(dense(x, "NHWC"), *map(dense, (weight, *zeros)), **options)
        assert_sums(result, expected)


@pytest.mark.sweep(CODES)
def test_a_compiled_separable_block(rng, dtype):
    channels = 5 * HALF if dtype == sw.uint8 else 3 * lanes(sw.float32)
    x, zero = codes(rng, dtype, 1, 8, 7, 9), int(codes(rng, dtype))
    wide, deep = codes(rng, sw.int8, channels, 8, 1, 1), codes(rng, sw.int8, channels, 1, 3, 3)

    @sw.compile
    def block(x, wide, deep):
        y = F.conv2d(sw.dequantize(x, 1, zero), sw.dequantize(wide, 1, 0))
        y = sw.dequantize(sw.quantize(y, 512, 100, dtype=sw.uint8), 1, 100)
        return F.conv2d(y, sw.dequantize(deep, 1, 0), padding=1, groups=channels)

    between = np.round(oracles.conv2d(x.astype(float) - zero, wide * 1.0) / 512).clip(-100, 155)
    expected = oracles.conv2d(between, deep * 1.0, padding=1, groups=channels)
    inputs = dense(x, "NHWC"), dense(wide), dense(deep)
    np.testing.assert_array_equal(block(*inputs), expected)
    assert "separable" in explanation(block, *inputs)

    @sw.compile
    def whole(x, wide, deep, narrow):
        y = sw.dequantize(sw.quantize(block(x, wide, deep), 256, 90, dtype=dtype), 1, 90)
        return F.conv2d(y, sw.dequantize(narrow, 1, 0))

    narrow, limits = codes(rng, sw.int8, 24, channels, 1, 1), np.iinfo(dtype)
    between = (np.round(expected / 256) + 90).clip(limits.min, limits.max) - 90
    inputs = *inputs, dense(narrow)
    np.testing.assert_array_equal(whole(*inputs), oracles.conv2d(between, narrow * 1.0))
    assert "bottleneck" in explanation(whole, *inputs)
