"""Two-dimensional convolution: dense, grouped and depthwise."""

from functools import partial

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.kernels import oracles
from tests.support import (
    FLOATS,
    assert_close,
    assert_same,
    dense,
    pick,
    random_operand,
    random_values,
)

# The choices of groups, of inputs to a group, and of outputs to a group.
GROUPINGS = {
    "dense": ((1,), (1, 2, 3, 4, 5, 17), (1, 2, 3, 5, 8, 17, 33)),
    "grouped": ((2, 3, 5), (2, 3, 9), (1, 2, 5, 17)),
    "depthwise": ((2, 3, 5, 8, 17, 33, 67), (1,), (1,)),
    "multiplier": ((2, 3, 9, 17), (1,), (2, 3, 5)),
}


def random_problem(rng, grouping):
    """Return the shapes of the input, the weight and perhaps the bias, and the options."""
    groups, inputs, outputs = (pick(rng, choices) for choices in GROUPINGS[grouping])
    size, stride, padding, dilation = (
        (pick(rng, choices), pick(rng, choices))
        for choices in [(1, 2, 3, 3, 5), (1, 1, 2, 3), (0, 0, 1, 2, 4), (1, 1, 2, 3)]
    )
    least = np.maximum((np.array(size) - 1) * dilation + 1 - 2 * np.array(padding), 1)
    sides = (least + rng.integers(12, size=2)).tolist()
    shapes = [(pick(rng, (1, 2, 3)), groups * inputs, *sides), (groups * outputs, inputs, *size)]
    shapes += [(groups * outputs,)] * pick(rng, (0, 1))
    return shapes, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}


def check(values, tensors, dtype=sw.float32, **options):
    result = F.conv2d(*tensors, **options)
    oracles.assert_sum_of_products(result, dtype, partial(oracles.conv2d, **options), *values)
    assert result.layout == tensors[0].layout


def check_dense(rng, shapes, layout, dtype=sw.float32, **options):
    values = [random_values(rng, shape, dtype) for shape in shapes]
    check(values, [dense(values[0], layout), *map(dense, values[1:])], dtype, **options)


@pytest.mark.parametrize("trial", range(5))
@pytest.mark.parametrize("grouping", GROUPINGS)
def test_any_options_on_any_views(engine, rng, grouping, trial):
    shapes, options = random_problem(rng, grouping)
    check(*zip(*(random_operand(rng, shape) for shape in shapes), strict=True), **options)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("grouping", GROUPINGS)
def test_any_options_on_dense_images(engine, rng, grouping, layout):
    for _ in range(8):
        shapes, options = random_problem(rng, grouping)
        check_dense(rng, shapes, layout, **options)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("inputs", "groups"), [(17, 1), (1, 17)])
def test_each_dtype(engine, rng, inputs, groups, dtype):
    shapes = [(2, 17, 7, 9), (17, inputs, 3, 3), (17,)]
    check_dense(rng, shapes, "NHWC", dtype, padding=1, groups=groups)


def test_pixels_of_uint8_meet_float_weights(engine, rng):
    values = random_values(rng, (2, 3, 7, 9), sw.uint8), random_values(rng, (17, 3, 3, 3))
    check(values, [dense(values[0], "NHWC"), dense(values[1])], padding=1)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("images", "weight", "options"),
    [
        ((1, 3, 67, 71), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((2, 64, 28, 28), (64, 64, 3, 3), {"padding": 1}),
        ((1, 64, 29, 31), (128, 64, 3, 3), {"stride": 2, "padding": 1}),
        ((2, 64, 14, 14), (128, 64, 1, 1), {"stride": 2}),
        ((1, 256, 7, 7), (256, 256, 3, 3), {"padding": 1}),
        ((3, 131, 13, 17), (137, 131, 3, 3), {}),
        ((1, 401, 5, 7), (33, 401, 1, 1), {}),
        ((2, 67, 37, 41), (67, 1, 3, 3), {"padding": 1, "groups": 67}),
    ],
    ids=str,
)
def test_the_shapes_of_real_networks(engine, rng, images, weight, options, layout):
    check_dense(rng, [images, weight, weight[:1]], layout, **options)


@pytest.mark.parametrize(("inputs", "groups"), [(64, 1), (1, 64)])
def test_an_infinity_reaches_only_the_windows_that_cover_it(engine, inputs, groups):
    images = np.zeros((1, 64, 28, 28), np.float32)
    images[0, :, 9, 27] = np.inf
    result = F.conv2d(dense(images, "NHWC"), sw.ones((64, inputs, 3, 3)), padding=1, groups=groups)
    images[0, :, 8:11, 26:] = np.inf
    np.testing.assert_array_equal(result.numpy(), images)


def test_one_image_needs_no_batch_axis(engine, rng):
    image, weight = random_values(rng, (3, 7, 9)), random_values(rng, (17, 3, 3, 3))
    result = F.conv2d(dense(image, "HWC"), dense(weight))
    oracles.assert_sum_of_products(result[None], sw.float32, oracles.conv2d, image[None], weight)
    assert result.layout == "HWC"


@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_empty_operands(engine, rng, batch, inputs, outputs):
    check_dense(rng, [(batch, inputs, 5, 7), (outputs, inputs, 3, 3), (outputs,)], "NHWC")


def test_same_padding_puts_the_odd_pixel_at_the_end(engine):
    result = F.conv2d(sw.ones((1, 1, 2, 3)), sw.ones((1, 1, 2, 2)), padding="same")
    assert result.tolist() == [[[[4, 4, 2], [2, 2, 1]]]]


@pytest.mark.parametrize(("inputs", "groups"), [(17, 1), (1, 17)])
def test_a_weight_that_changed_since_it_was_packed_is_packed_again(kernels, inputs, groups):
    x, weight = sw.ones((1, 17, 3, 3)), sw.ones((17, inputs, 3, 3))
    for factor in (1, 2):
        expected = np.full((1, 17, 1, 1), 9 * inputs * factor, np.float32)
        assert_same(F.conv2d(x, weight, groups=groups), expected)
        weight += 1


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["numbers", "same", "valid"])
@pytest.mark.parametrize("grouping", GROUPINGS)
def test_options_mean_what_they_do_in_pytorch(engine, rng, torch, grouping, padding):
    for _ in range(2):
        shapes, options = random_problem(rng, grouping)
        if padding != "numbers":
            shapes[0] = (*shapes[0][:2], 14, 17)
            options |= {"padding": padding, "stride": 1}
        values = [random_values(rng, shape) for shape in shapes]
        expected = torch.nn.functional.conv2d(
            *(torch.tensor(x).double() for x in values), **options
        )
        result = F.conv2d(*map(dense, values), **options)
        assert_close(result, expected.numpy(), sw.float32, ulps=16, scale=values[1][0].size + 16.0)
