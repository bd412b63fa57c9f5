"""Gradients where finite differences say nothing: at ties, kinks and extremes, across dtypes."""

import math

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.gradients.support import leaf
from tests.support import assert_close, wide


def gradient(function, values, dtype=sw.float64):
    return sw.grad(lambda x: function(x).sum())(sw.asarray(values, dtype)).tolist()


def test_tied_extremes_share_the_gradient_equally(engine):
    values = [[2, 5, 5, 5, 5], [7, 7, 1, 1, 3]]
    assert gradient(lambda x: x.max(1), values) == [[0, *[0.25] * 4], [0.5, 0.5, 0, 0, 0]]
    assert gradient(sw.min, values) == [[0] * 5, [0, 0, 0.5, 0.5, 0]]


@pytest.mark.parametrize(
    ("function", "expected"), [(sw.maximum, [0, 0.5, 1]), (sw.minimum, [1, 0.5, 0])]
)
def test_equal_operands_of_maximum_and_minimum_get_half_each(engine, function, expected):
    x, y = leaf([1, 2, 3]), leaf([2, 2, 2])
    function(x, y).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == (expected, expected[::-1])


def test_the_gradient_of_max_goes_to_the_nan_that_it_returned(engine):
    assert gradient(sw.max, [1, math.nan, 3]) == [0, 1, 0]


@pytest.mark.parametrize("reduce", [sw.max, sw.mean])
def test_float16_shares_among_more_elements_than_it_can_count(reduce):
    x = leaf(np.ones(70_000), sw.float16)
    reduce(x).backward(1024)
    assert_close(x.grad, np.full(70_000, 1024 / 70_000), sw.float16, ulps=1)


@pytest.mark.parametrize("limits", [(0, 1), (0, None), (None, 1)], ids=str)
def test_clip_passes_the_gradient_at_a_limit_whether_or_not_it_has_another(limits):
    assert gradient(lambda x: sw.clip(x, *limits), [0, 0.5, 1]) == [1, 1, 1]


def test_kinks_follow_pytorch(engine):
    assert gradient(F.relu, [-1, 0, 1]) == [0, 0, 1]
    assert gradient(sw.abs, [-1, 0, 1]) == [-1, 0, 1]
    assert gradient(F.hardtanh, [-1, 0, 1]) == [0, 1, 0]
    assert gradient(sw.std, [2, 2, 2]) == [0, 0, 0]


def test_powers_of_zero_have_finite_gradients(engine):
    assert gradient(lambda x: x ** sw.arange(4), [0, 0, 0, 0]) == [0, 1, 0, 0]
    assert gradient(lambda y: 0**y, [0, 1, 2]) == [0, 0, 0]


def test_prod_has_a_gradient_at_zeros(engine):
    found = gradient(lambda x: x.prod(1), [[2, 3, 4], [2, 0, 4], [0, 3, 0]])
    assert found == [[12, 8, 6], [0, 8, 0], [0, 0, 0]]


@pytest.mark.parametrize("values", [[2, 0, 4], [0, 3, 0], [0, 0, 0]], ids=str)
def test_prod_has_second_derivatives_at_zeros(values):
    a, b, c = values
    rows = [gradient(lambda x, i=i: sw.grad(sw.prod)(x)[i], values) for i in range(3)]
    assert rows == [[0, c, b], [c, 0, a], [b, a, 0]]


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_masked_scores_get_no_gradient(engine, name):
    found = gradient(lambda x: getattr(F, name)(x, 0)[0], [0, -math.inf, 0])
    assert found == ([0.25, 0, -0.25] if name == "softmax" else [0.5, 0, -0.5])


SATURATING = {
    "sigmoid": F.sigmoid,
    "tanh": sw.tanh,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu by tanh": lambda x: F.gelu(x, approximate="tanh"),
}


@pytest.mark.parametrize("name", SATURATING)
def test_second_derivatives_of_activations_vanish_in_the_tails(name):
    first = sw.grad(lambda x: SATURATING[name](x).sum())
    np.testing.assert_allclose(gradient(first, [-100, -12, 12, 100], sw.float32), 0, atol=1e-4)


def test_each_gradient_has_the_dtype_of_its_own_tensor():
    x, y = leaf([1, 2], sw.float16), leaf([3, 4], sw.float64)
    (x * y * sw.asarray([2, 3]) + x.astype(sw.bfloat16)).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (sw.float16, [7, 13])
    assert (y.grad.dtype, y.grad.tolist()) == (sw.float64, [2, 6])


def test_no_gradient_flows_through_integers():
    x = leaf([1.5, 2.5])
    (x * x.astype(sw.int32)).sum().backward()
    assert x.grad.tolist() == [1, 2]


def test_a_path_may_lead_through_complex_numbers_but_not_end_there():
    x = leaf([1, -2])
    sw.abs(x * (3 + 4j)).sum().backward()
    assert x.grad.tolist() == pytest.approx([5, -5])
    with pytest.raises(sw.DTypeError, match="complex"):
        (x * 1j).sum().backward()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sw.linalg.eig(x).eigenvalues,
        sw.linalg.eigvals,
        lambda x: sw.linalg.svdvals(x * 1j),
        lambda x: sw.linalg.qr(x[:, :1], mode="complete").Q,
        lambda x: sw.linalg.svd(x[:, :1]).U,
    ],
)
def test_a_factorisation_without_a_gradient_says_so(function):
    with pytest.raises(sw.GradientError, match="no gradient"):
        abs(function(leaf([[1, 2], [3, 5]]))).sum().backward()


def test_a_singular_matrix_has_its_cofactors_as_the_determinants_gradient():
    x = leaf([[1, 2], [2, 4]])
    sw.linalg.det(x).backward()
    assert x.grad.ravel().tolist() == pytest.approx([4, -2, -2, 1], abs=1e-5)


def test_zeros_in_a_running_product_keep_their_gradients():
    x = leaf([2, 0, 3, 0, 5])
    sw.cumulative_prod(x).sum().backward()
    assert x.grad.tolist() == [1, 2 + 2 * 3, 0, 0, 0]


def test_a_norm_is_flat_at_zero():
    x = leaf([[0, 0], [3, 4]])
    sw.linalg.vector_norm(x, axis=1).sum().backward()
    assert x.grad.ravel().tolist() == pytest.approx([0, 0, 0.6, 0.8])


def test_batch_norm_of_integer_pixels_trains_its_parameters():
    pixels, weight = sw.asarray([[10], [20]], sw.uint8), leaf([1], sw.float32)
    F.batch_norm(pixels, sw.asarray([5.0]), sw.asarray([6.25]), weight, eps=0).sum().backward()
    assert weight.grad.tolist() == pytest.approx([(5 + 15) / 2.5])


@pytest.mark.parametrize("reduce", [sw.var, sw.std])
def test_float16_deviations_are_taken_from_an_unrounded_mean(reduce):
    values = np.array([1000, 1000.5, 1000.5, 1000])
    deviations = values - values.mean()
    expected = deviations / 2 if reduce is sw.var else deviations / 4 / values.std()
    np.testing.assert_allclose(wide(gradient(reduce, values, sw.float16)), expected, rtol=2e-3)


EMPTY = {
    "matmul": (sw.matmul, (0, 3), (3, 2)),
    "linear": (F.linear, (0, 3), (2, 3), (2,)),
    "conv2d": (F.conv2d, (0, 2, 4, 4), (3, 2, 3, 3), (3,)),
    "conv_transpose2d": (F.conv_transpose2d, (0, 2, 4, 4), (2, 3, 3, 3), (3,)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 2), (0, 2, 4, 4)),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 2), (0, 2, 4, 4)),
    "batch_norm": (F.batch_norm, (0, 2, 3), (2,), (2,), (2,), (2,)),
    "layer_norm": (lambda x, weight: F.layer_norm(x, 3, weight), (0, 3), (3,)),
    "group_norm": (lambda x, weight: F.group_norm(x, 2, weight), (0, 4, 3), (4,)),
    "softmax": (lambda x: F.softmax(x, 1), (0, 3)),
    "take": (lambda x: sw.take(x, [], axis=0), (2, 3)),
    "broadcast": (sw.multiply, (0, 3), (1, 3)),
}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_batch_gives_gradients_of_zero(engine, name):
    function, *shapes = EMPTY[name]
    leaves = [leaf(np.ones(shape)) for shape in shapes]
    function(*leaves).sum().backward()
    for x in leaves:
        np.testing.assert_array_equal(x.grad.numpy(), np.zeros(x.shape), strict=True)


@pytest.mark.parametrize(("dtype", "uses"), [("bfloat16", 600), ("float16", 2100)])
def test_the_many_shares_of_a_16_bit_tensor_do_not_stall(dtype, uses):
    def total(x):
        root = sw.sqrt(x)
        return sw.where(x > 0, sw.stack([root] * uses), 0).sum(dtype=sw.float32)

    found = sw.grad(total)(sw.asarray([0.25, 0], dtype))
    assert (found.tolist(), found.dtype.name) == ([uses, 0], dtype)
