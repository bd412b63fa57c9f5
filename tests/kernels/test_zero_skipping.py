"""The gradient of a 3x3 weight, whichever operand has more zeros."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.kernels.cpu import zero_skipping
from tests.kernels import oracles
from tests.support import assert_same, dense, wide

pytestmark = pytest.mark.usefixtures("kernels")


def operands(rng, images, outputs, padding, shares):
    """Return pixels and a gradient of whole numbers, of which some shares are not zero."""
    results = (images[0], outputs, *(size + 2 * padding - 2 for size in images[2:]))
    return [
        (rng.integers(1, 9, shape) * (rng.random(shape) < share)).astype(np.float32)
        for shape, share in zip((images, results), shares, strict=True)
    ]


def assert_gradient(x, grad, padding, layout="NHWC"):
    weight = np.ones((grad.shape[1], x.shape[1], 3, 3), np.float32)
    tensor = dense(weight, layout)
    tensor.requires_grad = True
    F.conv2d(dense(x, layout), tensor, padding=padding).backward(dense(grad, layout))
    with np.errstate(invalid="ignore"):
        _, expected = oracles.conv2d_gradients(*map(wide, (grad, x, weight)), padding=padding)
    assert_same(wide(tensor.grad), expected)


@pytest.mark.parametrize("shares", [(0.2, 1), (1, 0.2), (1, 1), (0, 1)], ids=str)
@pytest.mark.parametrize(
    ("images", "outputs", "padding", "layout"),
    [
        ((1, 16, 1, 1), 16, 1, "NHWC"),
        ((5, 33, 9, 7), 21, 0, "NCHW"),
        ((2, 67, 5, 4), 131, 4, "NHWC"),
        ((2, 32, 37, 65), 16, 1, "NHWC"),
    ],
)
def test_values(rng, images, outputs, padding, layout, shares):
    assert_gradient(*operands(rng, images, outputs, padding, shares), padding, layout)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("shares", [(0.2, 1), (1, 0.2)], ids=str)
@pytest.mark.parametrize("operand", range(2))
def test_a_zero_times_what_is_not_finite_is_still_nan(rng, operand, shares, value):
    both = operands(rng, (2, 32, 6, 5), 16, 1, shares)
    both[operand][0, 3, 0, 0] = both[operand][1, 7, 3, 2] = value
    assert_gradient(*both, 1)


def test_more_blocks_than_a_part_may_have(rng, monkeypatch):
    monkeypatch.setattr(zero_skipping, "_MOST_BLOCKS", 1)
    assert_gradient(*operands(rng, (3, 16, 70, 61), 16, 1, (0.5, 1)), 1)


def test_an_empty_batch_gives_zeros():
    gradient = sw.grad(lambda weight: F.conv2d(sw.ones((0, 16, 5, 5)), weight).sum())
    assert_same(gradient(sw.ones((16, 16, 3, 3))).numpy(), np.zeros((16, 16, 3, 3), np.float32))
