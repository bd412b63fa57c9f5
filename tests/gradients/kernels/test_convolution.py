"""The gradients of convolutions, by their data and by their weights."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.gradients.kernels.oracle import DTYPES, check_sums, stored
from tests.gradients.support import leaf
from tests.kernels.test_conv import GROUPINGS, random_problem
from tests.support import assert_close, pick, place, random_values


def check(rng, torch, name, shapes, store, dtype=sw.float32, **options):
    arrays = [random_values(rng, shape, dtype) for shape in shapes]
    check_sums(rng, torch, lambda F, *tensors: getattr(F, name)(*tensors, **options), arrays, store)


def transposed_problem(rng, grouping):
    """Return the problem whose result has the shape of a random convolution's input, or more."""
    (images, weight, *_), options = random_problem(rng, grouping)
    result = F.conv2d(sw.zeros((0, *images[1:])), sw.zeros(weight), **options)
    limits = np.maximum(options["stride"], options["dilation"])
    sides = np.array(result.shape[2:]) + 2 * np.array(options["padding"])
    shapes = [(images[0], weight[0], *sides.tolist()), weight, images[1:2]]
    return shapes[: pick(rng, (2, 3))], options | {"output_padding": rng.integers(limits).tolist()}


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("grouping", GROUPINGS)
def test_conv2d_with_any_options(engine, rng, torch, grouping, layout):
    for _ in range(3):
        shapes, options = random_problem(rng, grouping)
        check(rng, torch, "conv2d", shapes, stored(layout), **options)


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_conv_transpose2d_with_any_options(engine, rng, torch, grouping):
    for layout in ("NCHW", "NHWC"):
        shapes, options = transposed_problem(rng, grouping)
        check(rng, torch, "conv_transpose2d", shapes, stored(layout), **options)


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize(
    ("name", "problem"), [("conv2d", random_problem), ("conv_transpose2d", transposed_problem)]
)
def test_any_views(engine, rng, torch, name, problem, grouping):
    shapes, options = problem(rng, grouping)
    check(rng, torch, name, shapes, lambda x: place(rng, x), **options)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("inputs", "groups"), [(17, 1), (1, 17)])
@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
def test_each_dtype(engine, rng, torch, name, inputs, groups, dtype):
    shapes = [(2, 17, 7, 9), (17, inputs, 3, 3), (17,)]
    check(rng, torch, name, shapes, stored("NHWC"), dtype, stride=2, padding=1, groups=groups)


@pytest.mark.parametrize(
    ("images", "weight", "options"),
    [
        ((16, 3, 32, 32), (32, 3, 3, 3), {"padding": 1}),
        ((1, 3, 67, 71), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((3, 64, 29, 31), (67, 64, 3, 3), {"stride": 2, "padding": 1}),
        ((2, 64, 14, 14), (128, 64, 1, 1), {"stride": 2}),
        ((2, 131, 7, 7), (137, 131, 3, 3), {"padding": 1}),
        ((5, 67, 37, 41), (67, 1, 3, 3), {"padding": 1, "groups": 67}),
    ],
    ids=str,
)
def test_the_shapes_of_real_networks(rng, torch, images, weight, options):
    check(rng, torch, "conv2d", [images, weight, weight[:1]], stored("NHWC"), **options)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("signal", "weight", "layout", "options"),
    [
        ((2, 5, 19), (7, 5, 3), "NCW", {"stride": 2, "padding": 3}),
        ((2, 6, 19), (4, 3, 4), "NWC", {"padding": "same", "dilation": (3,), "groups": 2}),
        ((5, 19), (5, 1, 2), None, {"stride": 3, "groups": 5}),
    ],
    ids=str,
)
def test_conv1d(engine, rng, torch, signal, weight, layout, options):
    check(rng, torch, "conv1d", [signal, weight, weight[:1]], stored(layout), **options)


def test_a_weights_gradient_stays_accurate_over_a_million_pixels():
    weight = leaf(np.ones((2, 2, 1, 1)), sw.float32)
    F.conv2d(sw.full((1, 2, 1024, 1024), 0.1, layout="NHWC"), weight).sum().backward()
    expected = np.full(weight.shape, float(np.float32(0.1)) * 2**20)
    assert_close(weight.grad, expected, sw.float32, ulps=256)


@pytest.mark.parametrize(("inputs", "groups"), [(17, 1), (1, 17)])
def test_the_backward_pass_sees_a_weight_that_was_updated(kernels, inputs, groups):
    weight = sw.ones((17, inputs, 3, 3))
    gradient = sw.grad(lambda x: F.conv2d(x, weight, groups=groups).sum())
    for factor in (1, 2):
        np.testing.assert_array_equal(gradient(sw.ones((1, 17, 3, 3))), inputs * factor)
        weight += 1
