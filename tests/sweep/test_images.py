"""Convolution and pooling, with their gradients."""

from functools import partial
from itertools import product

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.cpu.device import CPU
from stridewise.kernels import convolution, convolution_gradients, images
from stridewise.kernels.cpu import (
    blocking,
    contraction,
    depthwise,
    planar_depthwise,
    planar_pool,
    pool,
    ring,
    zero_skipping,
)
from stridewise.kernels.cpu.winograd import costs, forward, matrices
from tests.kernels import oracles
from tests.support import FLOATS, dense, random_values, wide
from tests.sweep.values import around, assert_exact, lanes, whole_numbers


def check_convolution(rng, dtype, image_shape, weight_shape, layout="NHWC", **options):
    x, weight = (whole_numbers(rng, shape, dtype) for shape in (image_shape, weight_shape))
    tensors = dense(x, layout), dense(weight)
    for tensor in tensors:
        tensor.requires_grad = True
    result = F.conv2d(*tensors, **options)
    assert_exact(result.detach(), partial(oracles.conv2d, **options), x, weight)
    grad = whole_numbers(rng, result.shape, dtype)
    result.backward(dense(grad, layout))
    expected = oracles.conv2d_gradients(wide(grad), wide(x), wide(weight), **options)
    for tensor, gradient in zip(tensors, expected, strict=True):
        assert_exact(tensor.grad, lambda _, gradient=gradient: gradient, grad)


@pytest.mark.sweep(FLOATS)
def test_padding_by_masks_and_by_a_copy(rng, dtype):
    least, outputs = convolution._LEAST_MASKED_RUN, convolution._LEAST_MASKED_RUN
    borders, deep = images._LEAST_CHANNELS_FOR_BORDERS, contraction._cached_depth(CPU.target)
    for channels in [borders - 1, borders, least - 1, least, deep, deep + 1]:
        shapes = (1, channels, 7, 9), (outputs, channels, 3, 2)
        check_convolution(rng, dtype, *shapes, padding=2, dilation=2)
    for taps in (convolution._MASK_BITS, convolution._MASK_BITS + 1):
        check_convolution(rng, dtype, (1, least, 3, taps), (outputs, least, 1, taps), padding=1)


@pytest.mark.sweep(FLOATS)
def test_strides_groups_and_parts_of_a_batch(rng, dtype):
    outputs = 2 * convolution._LEAST_MASKED_RUN
    for batch in around(convolution_gradients._MOST_PARTS):
        shapes = (batch, outputs, 5, 6), (outputs, outputs // 2, 3, 3)
        check_convolution(rng, dtype, *shapes, stride=2, padding=1, groups=2)
    for width in around(blocking.MOST_ROWS):
        check_convolution(rng, dtype, (1, 3, 1, 3 * width), (outputs, 3, 1, 2), "NCHW", stride=3)


@pytest.mark.sweep(FLOATS)
def test_depthwise(rng, dtype):
    widest = depthwise._WIDEST_UNROLLED
    for taps, stride in [(3, 1), (widest, 2), (widest + 1, 1)]:
        for groups, windows in product(around(2 * lanes(dtype)), around(depthwise._PIXELS)):
            shapes = (2, groups, taps, taps + (windows - 1) * stride), (groups, 1, taps, taps)
            check_convolution(rng, dtype, *shapes, stride=stride, padding=taps, groups=groups)


@pytest.mark.sweep(FLOATS)
def test_depthwise_on_planes(rng, dtype):
    for width in around(planar_depthwise._NARROWEST, planar_depthwise._VECTORS * lanes(dtype)):
        shapes = (2, 3, 5, width), (3, 1, 2, 3)
        check_convolution(rng, dtype, *shapes, "NCHW", padding=2, dilation=2, groups=3)


@pytest.mark.sweep(FLOATS)
def test_narrow_groups(rng, dtype):
    for groups, inputs, stride in [(3 * lanes(dtype) // 2, 3, 1), (lanes(dtype), 2, 2)]:
        shapes = (2, groups * inputs, 5, 9), (groups * 2, inputs, 3, 2)
        check_convolution(rng, dtype, *shapes, stride=stride, padding=1, groups=groups)


@pytest.mark.sweep(FLOATS)
def test_windows_over_a_ring_of_rows(rng, dtype):
    for group, width in [(ring._GROUPS[0], 2), (ring._GROUPS[-1], 19)]:
        channels = 3 * max(group, lanes(dtype))
        shapes = (2, channels, 21, width), (channels, group, 3, 3)
        x, weight = (whole_numbers(rng, shape, dtype) for shape in shapes)
        options = {"stride": 2, "padding": 4, "groups": channels // group}
        result = F.conv2d(dense(x, "NHWC"), dense(weight), **options)
        assert_exact(result, partial(oracles.conv2d, **options), x, weight)
    shapes = (1, 3 * lanes(dtype), 9, 7), (3 * lanes(dtype), 1, 2, ring._WIDEST_WINDOW)
    check_convolution(rng, dtype, *shapes, padding=5, groups=3 * lanes(dtype))


@pytest.mark.sweep([sw.float32])
@pytest.mark.parametrize("side", matrices.SIDES)
def test_winograd(rng, dtype, side, monkeypatch):
    choose_side, chosen = forward.choose_side, []

    def choose_ours(*arguments):
        chosen.append(choose_side(*arguments))
        return chosen[-1] and side

    monkeypatch.setattr(forward, "choose_side", choose_ours)
    monkeypatch.setattr(costs, "_LEAST_GAIN", 0)
    least, most, block = costs._LEAST_CHANNELS, costs._MOST_CHANNELS, costs.BLOCK_COLUMNS
    sizes = [(least - 1, least), (least, 2 * block + 1), (most, block), (most + 1, least)]
    for (channels, outputs), width in product(sizes, around(5 * side)):
        shapes = (2, channels, 2 * side + 1, width), (outputs, channels, 3, 3)
        x, weight = (random_values(rng, shape) for shape in shapes)
        result = F.conv2d(dense(x, "NHWC"), dense(weight), padding=1)
        expected, scale = (
            oracles.conv2d(f(wide(x)), f(wide(weight)), padding=1) for f in (np.positive, np.abs)
        )
        assert (np.abs(result.numpy() - expected) <= 1e-4 * scale).all()
    assert any(chosen) and not all(chosen)


@pytest.mark.sweep(FLOATS)
def test_gradients_that_skip_zeros(rng, dtype, monkeypatch):
    monkeypatch.setattr(forward, "choose_side", lambda *arguments: None)  # fewer kernels to compile
    least, widest = zero_skipping._LEAST_CHANNELS, zero_skipping._WIDEST_BLOCK
    groups = zero_skipping._LISTED_CHANNELS, zero_skipping._PACKED_CHANNELS
    cases = [((1, n, 3, 4), m) for n in around(least, *groups) for m in (least, groups[1] + 1)]
    cases += [((3, least, 45, width - 2), least) for width in around(widest, 3 * widest)]
    for (shape, outputs), sparser in product(cases, range(2)):
        shapes = shape, (shape[0], outputs, *shape[2:])
        x, grad = operands = [whole_numbers(rng, shape, dtype) for shape in shapes]
        operands[1 - sparser][operands[1 - sparser] == 0] = 1
        operands[sparser][..., 0, 0] = 0
        weight = sw.zeros((outputs, shape[1], 3, 3), dtype=dtype)
        weight.requires_grad = True
        F.conv2d(dense(x, "NHWC"), weight, padding=1).backward(dense(grad, "NHWC"))
        _, expected = oracles.conv2d_gradients(wide(grad), wide(x), np.zeros(weight.shape), 1, 1)
        assert_exact(weight.grad, lambda _, expected=expected: expected, grad)


def check_pooling(rng, dtype, shape, layout, *window):
    x = whole_numbers(rng, shape, dtype)
    for name, options in [("max_pool2d", {}), ("avg_pool2d", {"divisor_override": 1})]:
        tensor, formula = dense(x, layout), partial(getattr(oracles, name), **options)
        tensor.requires_grad = True
        result = getattr(F, name)(tensor, *window, **options)
        assert_exact(result.detach(), lambda x, formula=formula: formula(x, *window), x)
        grad = whole_numbers(rng, result.shape, dtype)
        result.backward(dense(grad, layout))
        # Each result is a sum of pixels of its own plane, so these two totals are the same.
        passed_on, received = wide(grad) * formula(wide(x), *window), wide(tensor.grad) * wide(x)
        np.testing.assert_array_equal(received.sum((2, 3)), passed_on.sum((2, 3)))


@pytest.mark.sweep([sw.uint8, sw.int8])
def test_max_pooling_of_codes_in_vectors_of_every_length(rng, dtype):
    for channels in 16, 6 * lanes(dtype) - 1:
        x = rng.integers(0, 256, (1, channels, 6, 8)).astype(dtype)
        expected = x.reshape(1, channels, 3, 2, 4, 2).max((3, 5))
        np.testing.assert_array_equal(F.max_pool2d(dense(x, "NHWC"), 2), expected)


@pytest.mark.sweep(FLOATS)
def test_pooling(rng, dtype):
    for channels in around(lanes(dtype), 4 * lanes(dtype), pool._CHANNELS):
        check_pooling(rng, dtype, (2, channels, 5, 6), "NHWC", 3, 2, 1)
    widest = planar_pool._WIDEST_WINDOW
    for width, windows, spare in product((2, widest, widest + 1), around(lanes(dtype)), (0, 1)):
        check_pooling(rng, dtype, (1, 2, width + spare, width * windows + spare), "NCHW", width)
