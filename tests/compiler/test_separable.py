"""Windows over a ring of rows, alone and fused with the convolution before, against PyTorch."""

from functools import partial

import numpy as np
import pytest
import torch

import stridewise as sw
import stridewise.nn.functional as F
from tests.compiler.support import explanation
from tests.kernels.separable import Block, Bottleneck
from tests.support import dense


@pytest.mark.parametrize(("window", "stride", "group"), [((3, 3), (1, 1), 1), ((2, 5), (3, 2), 4)])
def test_random_sizes_and_padding(rng, window, stride, group):
    for _ in range(8):
        batch, inputs, height = rng.integers(1, [3, 40, 70]).tolist()
        width, channels = int(rng.integers(24, 27)), 96 * int(rng.integers(1, 3))
        padding = tuple(rng.integers(0, [7, 2]).tolist())
        image = batch, inputs + 1, height + window[0], width
        Block(rng, sw.float32, image, channels, window, stride, padding, group=group).check()


@pytest.mark.parametrize("kind", [Block, partial(Bottleneck, outputs=24)])
def test_the_number_of_threads_changes_no_bit(rng, kind):
    block, before = kind(rng, sw.float32, (2, 24, 70, 24), 96), sw.get_num_threads()
    block.check()
    fast, x = sw.compile(block), dense(rng.standard_normal(block.x.shape, np.float32), "NHWC")
    results = set()
    try:
        for count in (1, 2, 5):
            sw.set_num_threads(count)
            results.add(fast(x).numpy().tobytes())
    finally:
        sw.set_num_threads(before)
    assert len(results) == 1


@pytest.mark.parametrize(("group", "side"), [(1, 7), (2, 3), (8, 3), (16, 3)])
def test_a_ring_of_copied_rows_can_add_to_its_result(rng, group, side):
    def add(m, x, weight, total):
        total += m.conv2d(x, weight, padding=side // 2, groups=x.shape[1] // group)
        return total

    for _ in range(4):
        batch, units, height = rng.integers(1, [3, 5, 40]).tolist()
        image = (
            batch,
            max(8, 16 * (group > 1)) * (1 + units),
            1 + height,
            int(rng.choice([13, 19, 20])),
        )
        shapes = image, (image[1], group, side, side), image
        arrays = [rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes]
        tensors = [dense(x, "NHWC") for x in arrays]
        fast = sw.compile(lambda *tensors: add(F, *tensors))
        assert "ring_windows" in explanation(fast, *tensors)
        expected = add(torch.nn.functional, *map(torch.tensor, arrays))
        np.testing.assert_array_equal(fast(*tensors).numpy(), expected.numpy())


def pointwise(m, x, weight):
    return m.conv2d(x, weight)


def depthwise(m, x, weight, **options):
    return m.conv2d(x, weight, groups=32, **{"padding": 1, **options})


def written_between(m, x, first, second):
    x = x + 0
    between = pointwise(m, x, first)
    x[:, :, 1:] += 1
    return depthwise(m, between, second) + x


def written_over_its_input(m, x, first, second):
    x = x + 0
    part = x[:, :, 1:]  # a write to the whole would be given new memory
    part[...] = depthwise(m, pointwise(m, part, first), second)
    return x


SHAPES = (1, 32, 9, 12), (32, 32, 1, 1), (32, 1, 3, 3)
APART = {
    "read again": lambda m, x, a, b: depthwise(m, y := pointwise(m, x, a), b) + y,
    "cropped": lambda m, x, a, b: depthwise(m, pointwise(m, x, a)[:, :, :-1], b),
    "dilated": lambda m, x, a, b: depthwise(m, pointwise(m, x, a), b, dilation=2),
    "a residual between": lambda m, x, a, b: depthwise(m, pointwise(m, x, a) + x, b),
    "written between": written_between,
    "written over its input": written_over_its_input,
}


def check_apart(rng, function, kernel):
    arrays = [rng.integers(-3, 4, shape).astype(np.float32) for shape in SHAPES]
    tensors = dense(arrays[0], "NHWC"), *map(dense, arrays[1:])
    fast = sw.compile(lambda *tensors: function(F, *tensors))
    assert kernel in explanation(fast, *tensors)
    expected = function(torch.nn.functional, *map(torch.tensor, arrays))
    np.testing.assert_array_equal(fast(*tensors).numpy(), expected.numpy())


@pytest.mark.parametrize("function", APART.values(), ids=APART)
def test_pairs_that_must_stay_apart(rng, function):
    check_apart(rng, function, "depthwise")


def shifted_over_its_input(m, x, first, second):
    x = x + 0
    x[:, :, 1:] = pointwise(m, depthwise(m, pointwise(m, x[:, :, :-1], first), second), first)
    return x


def after(function):
    return lambda m, x, a, b: function(m, depthwise(m, pointwise(m, x, a), b), a)


LAST_APART = {
    "read again": after(lambda m, y, weight: pointwise(m, y, weight) + y),
    "strided": after(lambda m, y, weight: m.conv2d(y, weight, stride=(1, 2))),
    "cropped": after(lambda m, y, weight: pointwise(m, y[:, :, 1:], weight)),
    "of some channels": after(lambda m, y, weight: pointwise(m, y[:, :16], weight[:, :16])),
    "written over its input": shifted_over_its_input,
}


@pytest.mark.parametrize("function", LAST_APART.values(), ids=LAST_APART)
def test_last_convolutions_that_must_stay_apart(rng, function):
    check_apart(rng, function, "separable")
