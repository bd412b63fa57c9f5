"""Winograd's convolution: its values and gradients, what is not finite, and the switch."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.kernels import oracles
from tests.support import assert_same, dense, place, wide

# The worst error, over the root mean square of the results, that the manual states.
BOUNDS = {2: 1e-5, 4: 4e-5}


@pytest.fixture
def switched_back():
    yield
    sw.set_winograd(True)


def operands(rng, images, outputs):
    shapes = images, (outputs, images[1], 3, 3), (outputs,)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def assert_within(actual, expected, bound):
    """Finite values are near, and all others are the same."""
    finite = np.isfinite(expected)
    assert_same(wide(actual)[~finite], expected[~finite])
    error = np.abs(wide(actual)[finite] - expected[finite]).max()
    assert error <= bound * np.sqrt(np.square(expected[finite]).mean())


def weight_gradient(x, grad, padding):
    padded = np.pad(wide(x), [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("noyx,ncyxij->ocij", wide(grad), windows)


@pytest.mark.parametrize(
    ("images", "outputs", "padding"),
    [
        ((2, 33, 9, 14), 21, 1),
        ((1, 5, 3, 3), 72, 0),
        ((3, 107, 11, 6), 130, 2),
        ((5, 16, 30, 31), 16, 1),
    ],
)
def test_results_and_gradients(rng, side, images, outputs, padding):
    x, weight, bias = operands(rng, images, outputs)
    tensors = [dense(x, "NHWC"), place(rng, weight), dense(bias)]
    for tensor in tensors:
        tensor.requires_grad = True
    result = F.conv2d(*tensors, padding=padding)
    expected = oracles.conv2d(*map(wide, (x, weight, bias)), padding=padding)
    assert_within(result.detach(), expected, BOUNDS[side])

    grad = rng.standard_normal(expected.shape, np.float32)
    result.backward(dense(grad))
    turned = wide(weight).transpose(1, 0, 2, 3)[..., ::-1, ::-1]
    assert_within(
        tensors[0].grad, oracles.conv2d(wide(grad), turned, padding=2 - padding), BOUNDS[side]
    )
    assert_within(tensors[1].grad, weight_gradient(x, grad, padding), BOUNDS[side])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_reaches_only_its_own_windows(rng, side, value):
    x, weight, bias = operands(rng, (2, 33, 9, 14), 21)
    x[0, 3, 0, 0] = x[0, 7, 4, 8] = x[1, 32, 8, 5] = value
    grad = rng.standard_normal((2, 21, 9, 14), np.float32)
    with np.errstate(invalid="ignore"):
        expected = oracles.conv2d(*map(wide, (x, weight, bias)), padding=1)
        of_weight = weight_gradient(x, grad, 1)

    def convolve(weight):
        return F.conv2d(dense(x, "NHWC"), weight, dense(bias), padding=1)

    assert_within(convolve(dense(weight)), expected, BOUNDS[side])
    found = sw.grad(lambda weight: (convolve(weight) * dense(grad)).sum())(dense(weight))
    assert_within(found, of_weight, BOUNDS[side])


def test_a_result_that_fits_is_not_lost_to_overflow_in_the_transforms(side):
    x, weight = sw.full((1, 16, 8, 8), 3e38), sw.full((16, 16, 3, 3), 2.0**-8)
    np.testing.assert_allclose(F.conv2d(x, weight).numpy(), 3e38 * 144 / 256, rtol=1e-5)


def test_an_epilogue_and_16_bit_operands(rng, side):
    x, weight, bias = (a.astype(np.float16) for a in operands(rng, (2, 21, 9, 14), 21))
    block = sw.compile(lambda x, weight, bias: F.relu(F.conv2d(x, weight, bias, padding=1) + x))
    expected = np.maximum(oracles.conv2d(*map(wide, (x, weight, bias)), padding=1) + x, 0)
    assert_within(block(dense(x, "NHWC"), dense(weight), dense(bias)), expected, 1e-2)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_switch_chooses_how_ordinary_results_are_rounded(rng, switched_back, compiled):
    x, weight, _ = operands(rng, (1, 64, 28, 28), 64)
    convolve = sw.compile(F.conv2d) if compiled else F.conv2d
    assert sw.get_winograd()
    transformed = convolve(dense(x), dense(weight)).numpy()
    sw.set_winograd(False)
    direct = convolve(dense(x), dense(weight)).numpy()
    assert (transformed != direct).mean() > 0.5
    oracles.assert_sum_of_products(direct, sw.float32, oracles.conv2d, x, weight)


def test_large_transformed_weights_are_kept_only_once_they_are_used_again(rng, side):
    x, weight, _ = (sw.asarray(a, copy=True) for a in operands(rng, (1, 160, 6, 6), 160))

    def kept_bytes():
        F.conv2d(x, weight)
        return sum(buffer.nbytes for _, buffer in weight._buffer._derived.values() if buffer)

    assert kept_bytes() == 0
    assert kept_bytes() > 1.5 * weight.nbytes
    weight += 1
    assert kept_bytes() == 0
