"""Layout is carried through every operation, and never changes an answer."""

import itertools

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.cpu.device import CPU
from tests.kernels import oracles
from tests.kernels.test_elementwise import CASES, public
from tests.support import assert_same, dense, random_values

PAIRS = list(itertools.product(["NCHW", "NHWC", "CHWN"], repeat=2))


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_one_input_channel_convolves_in_any_pair_of_layouts(engine, rng, first, second):
    ones = F.conv2d(sw.ones((1, 1, 5, 5), layout=first), sw.ones((4, 1, 3, 3), layout=second))
    assert_same(ones, np.full((1, 4, 3, 3), 9, np.float32))

    images, weight = random_values(rng, (1, 1, 5, 5)), random_values(rng, (4, 1, 3, 3))
    result = F.conv2d(dense(images, first), dense(weight, second))
    oracles.assert_sum_of_products(result, sw.float32, oracles.conv2d, images, weight)
    assert result.layout == first


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_one_channel_adds_and_multiplies_in_any_pair_of_layouts(engine, rng, first, second):
    for shape in [(1, 1, 5, 7), (2, 1, 5, 7), (2, 4, 5, 7)]:
        a, b = random_values(rng, (1, 1, 5, 7)), random_values(rng, shape)
        assert_same(dense(a, first) + dense(b, second), a + b)
        assert_same(dense(a, first) * dense(b, second), a * b)


@pytest.mark.parametrize("shape", [(2, 8, 4, 4), (2, 1, 4, 4)], ids=str)
def test_layout_survives_sizes_of_one_that_make_strides_ambiguous(engine, rng, shape):
    x = dense(random_values(rng, shape), "NHWC")
    means = x.mean((2, 3), keepdims=True)
    assert (means.shape, means.layout) == ((*shape[:2], 1, 1), "NHWC")
    assert (means * x).layout == "NHWC"
    assert (x * means).layout == "NHWC"


def assert_keeps_channels_last(function, values):
    result = function(dense(values, "NHWC"))
    assert (result.ndim, result.layout) == (4, "NHWC")
    assert result.numpy().transpose(0, 2, 3, 1).flags.c_contiguous


@pytest.mark.parametrize("name", CASES)
def test_elementwise_functions_keep_channels_last(engine, rng, name):
    case = CASES[name]
    values = random_values(rng, (2, 6, 5, 7), sw.float32 if "f" in case.kinds else sw.int32)
    assert_keeps_channels_last(lambda x: public(name)(*[x] * case.arity), values)


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all"]
)
def test_reductions_that_keep_their_axes_keep_channels_last(engine, rng, name):
    values = random_values(rng, (2, 6, 5, 7))
    assert_keeps_channels_last(lambda x: getattr(sw, name)(x, 0, keepdims=True), values)


OTHERS = {
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, (2, 3)),
    "astype": lambda x: x.astype(sw.float16),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 2),
    "batch_norm": lambda x: F.batch_norm(x, sw.zeros(6), sw.ones(6)),
    "batch_norm in training": lambda x: F.batch_norm(x, None, None, training=True),
    "conv2d": lambda x: F.conv2d(x, sw.ones((4, 6, 3, 3))),
    "copy of a flip": lambda x: sw.flip(x, 1).copy(),
    "copy of a slice": lambda x: x[:, 1:, ::2].copy(),
    "depthwise conv2d": lambda x: F.conv2d(x, sw.ones((6, 1, 3, 3)), groups=6),
    "global average": lambda x: F.adaptive_avg_pool2d(x, 1),
    "log_softmax": lambda x: F.log_softmax(x, 2),
    "max_pool2d": lambda x: F.max_pool2d(x, 2),
    "number first": lambda x: 1 - x,
    "per-channel operand first": lambda x: sw.ones((1, 6, 1, 1)) * x,
    "softmax": lambda x: F.softmax(x, 1),
    "zeros_like": sw.zeros_like,
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_operations_that_keep_the_rank_keep_channels_last(engine, rng, name):
    assert_keeps_channels_last(OTHERS[name], random_values(rng, (2, 6, 5, 7)))


def test_matrix_products_are_the_exception_and_are_row_major(engine, rng):
    x = dense(random_values(rng, (2, 6, 5, 7)), "NHWC")
    assert (x @ sw.ones((7, 3))).layout == "NCHW"
    assert F.linear(x, sw.ones((3, 7))).layout == "NCHW"


@pytest.mark.parametrize("side", [2, 64])
def test_the_spare_lanes_of_a_block_are_zero_even_in_recycled_memory(engine, monkeypatch, side):
    monkeypatch.delattr(CPU, "allocate")  # the real pool this time
    x = sw.full((1, 5, side, side), -2.0)
    spoiled = [sw.full((1, 8, side, side), np.nan) for _ in range(4)]
    del spoiled
    lanes = np.float32([-2] * 5 + [0] * 3)
    assert_same(x.physical("NCHW8c"), np.broadcast_to(lanes, (1, 1, side, side, 8)))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_channel_counts_that_fill_no_vector_pick_up_no_nan_from_new_memory(engine, layout):
    x = sw.full((1, 5, 2, 2), -2.0, layout=layout)
    convolved = F.conv2d(x, sw.ones((3, 5, 3, 3)), padding=1)
    assert_same(convolved, np.full((1, 3, 2, 2), -40, np.float32))
    assert_same(x * x, np.full((1, 5, 2, 2), 4, np.float32))
    assert_same(x.reshape(4, 5) @ sw.ones((5, 3)), np.full((4, 3), -10, np.float32))
