"""The loss functions."""

import math

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.nn.twins import assert_twins

reductions = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
shapes = pytest.mark.parametrize("shape", [(4,), (9, 4), (2, 4, 3, 5)], ids=str)
weighting = pytest.mark.parametrize("weight", [None, np.array([0.5, 1, 2, 3])], ids=["even", "by"])


def agree(torch, name, x, target, weight, **options):
    theirs, factors = (
        getattr(torch.nn.functional, name),
        weight is not None and torch.tensor(weight),
    )
    assert_twins(
        torch,
        lambda *inputs: getattr(F, name)(*inputs, weight, **options),
        lambda *inputs: theirs(*inputs, None if weight is None else factors, **options),
        x,
        target,
    )


@reductions
@shapes
@weighting
@pytest.mark.parametrize("ignore_index", [-100, 2])
@pytest.mark.parametrize(
    ("name", "options"),
    [("cross_entropy", {}), ("cross_entropy", {"label_smoothing": 0.2}), ("nll_loss", {})],
    ids=["plain", "smoothed", "nll"],
)
def test_class_indices(torch, rng, name, options, shape, weight, ignore_index, reduction):
    target = np.array(1)
    if len(shape) > 1:
        target = rng.integers(4, size=(shape[0], *shape[2:]))
        target.flat[:2] = ignore_index, 0
    x = rng.standard_normal(shape)
    agree(torch, name, x, target, weight, ignore_index=ignore_index, reduction=reduction, **options)


@reductions
@shapes
@weighting
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_probabilities(torch, rng, shape, weight, smoothing, reduction):
    x, target = rng.standard_normal(shape), rng.random(shape)
    agree(torch, "cross_entropy", x, target, weight, reduction=reduction, label_smoothing=smoothing)


@reductions
def test_mse_loss(torch, rng, reduction):
    assert_twins(
        torch,
        sw.nn.MSELoss(reduction=reduction),
        torch.nn.MSELoss(reduction=reduction),
        *rng.standard_normal((2, 2, 3, 4, 5)),
    )


def test_the_cross_entropy_layer_passes_on_its_options(torch, rng):
    weight, options = rng.random(4), {"ignore_index": 1, "reduction": "sum", "label_smoothing": 0.1}
    ours = sw.nn.CrossEntropyLoss(weight, **options)
    theirs = torch.nn.CrossEntropyLoss(torch.tensor(weight), **options)
    assert_twins(torch, ours, theirs, rng.standard_normal((4, 4)), np.arange(4))
    assert list(ours.state_dict()) == ["weight"]


def test_impossible_classes_and_huge_logits_stay_finite(engine):
    x = sw.nn.Parameter([[1e4, 1e4, -math.inf], [0, -1e4, 0]])
    loss = F.cross_entropy(x, sw.asarray([0, 2], dtype=sw.uint8))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    np.testing.assert_allclose(x.grad, [[-0.25, 0.25, 0], [0.25, 0, -0.25]], atol=1e-7)


def test_the_mean_of_nothing_is_nan_with_no_gradient():
    x = sw.nn.Parameter(sw.ones((2, 3)))
    loss = F.cross_entropy(x, [-100, -100])
    loss.backward()
    assert math.isnan(loss.item())
    assert not x.grad.any()


def test_half_precision_is_summed_in_float32():
    x = sw.zeros((2000, 2), dtype=sw.float16)
    x[:, 0] = 100
    loss = F.cross_entropy(x, sw.ones(2000, dtype=sw.int64))
    assert (loss.item(), loss.dtype) == (100, sw.float16)
    assert F.mse_loss(np.float16([300, 0]), np.float16([0, 0])).item() == np.float16(45_000)


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: F.cross_entropy(X, [0, 1, 2]), "indices of shape (2,)"),
        (lambda: F.cross_entropy(X, [0.0, 1.0]), "must be integers"),
        (lambda: F.cross_entropy(X, [0, 1], [1, 2]), "weight must have shape (3,)"),
        (lambda: F.cross_entropy(X, [0, 1], reduction="avg"), "'avg'"),
        (lambda: F.cross_entropy(X, [0, 1], label_smoothing=2), "not 2"),
        (lambda: F.cross_entropy(1.0, 0), "not ()"),
        (lambda: F.nll_loss(X, [0, -100], ignore_index=1), "class -100"),
        (lambda: F.mse_loss(X[:, :1], X[:, 0]), "(2, 1), but target has (2,)"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(sw.Error) as caught:
        call()
    assert words in str(caught.value)
