"""Composed functions in the places where composition goes wrong: compiled, narrow and empty."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.nn.twins import assert_twins, leaf

SIGNALS, IMAGES, VOLUMES = (2, 4, 9), (2, 4, 4, 6), (2, 4, 3, 4, 5)

# A function of F, written to serve PyTorch too, and the shapes of its arguments.
CASES = {
    "relu6": (lambda F, x: F.relu6(x), IMAGES),
    "prelu": (lambda F, x, slopes: F.prelu(x, slopes), IMAGES, (4,)),
    "rms_norm": (lambda F, x, weight: F.rms_norm(x, (6,), weight, 1e-3), IMAGES, (6,)),
    "instance_norm": (lambda F, x: F.instance_norm(x), IMAGES),
    "pixel_shuffle": (lambda F, x: F.pixel_shuffle(x, 2), IMAGES),
    "pixel_unshuffle": (lambda F, x: F.pixel_unshuffle(x, 2), IMAGES),
    "unfold": (lambda F, x: F.unfold(x, 2, padding=1), IMAGES),
    "conv3d": (lambda F, x, w: F.conv3d(x, w, padding=1), VOLUMES, (2, 4, 2, 3, 1)),
    "conv_transpose3d": (lambda F, x, w: F.conv_transpose3d(x, w), VOLUMES, (4, 2, 2, 1, 2)),
    "max_pool3d": (lambda F, x: F.max_pool3d(x, 2), VOLUMES),
    "avg_pool3d": (lambda F, x: F.avg_pool3d(x, 2, 1), VOLUMES),
    "adaptive_max_pool1d": (lambda F, x: F.adaptive_max_pool1d(x, 4), SIGNALS),
    "l1_loss": (lambda F, x, y: F.l1_loss(x, y, reduction="sum"), SIGNALS, SIGNALS),
    "smooth_l1_loss": (lambda F, x, y: F.smooth_l1_loss(x, y, beta=0.7), SIGNALS, SIGNALS),
    "binary cross-entropy": (
        lambda F, x, y: F.binary_cross_entropy_with_logits(
            x, F.sigmoid(y), abs(y[0, 0].detach()), pos_weight=abs(y[1].detach()), reduction="none"
        ),
        *(SIGNALS, SIGNALS),
    ),
}


def problem(rng, name, library=F):
    function, *shapes = CASES[name]
    return lambda *xs: function(library, *xs), [rng.standard_normal(shape) for shape in shapes]


@pytest.mark.parametrize("name", CASES)
def test_compiled_values_and_gradients_are_pytorchs(torch, rng, name):
    ours, arrays = problem(rng, name)
    theirs, _ = problem(rng, name, torch.nn.functional)
    assert_twins(torch, sw.compile(ours), theirs, *arrays)


@pytest.mark.parametrize("name", CASES)
def test_float16_is_rounded_once(rng, name):
    function, arrays = problem(rng, name)
    narrow = [sw.asarray(x, dtype=sw.float16) for x in arrays]
    result, exact = function(*narrow), function(*(x.astype(sw.float64) for x in narrow))
    assert result.dtype == sw.float16
    inner_rounding = name == "binary cross-entropy"  # of the case's own sigmoid
    np.testing.assert_allclose(result, exact, 2**-11 + 1e-6, 1e-2 if inner_rounding else 1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if "entropy" not in name])
def test_a_batch_may_be_empty(rng, name):
    function, arrays = problem(rng, name)
    shape = function(*map(sw.asarray, arrays)).shape
    inputs = [leaf(x[:0] if x.shape == arrays[0].shape else x) for x in arrays]
    result = function(*inputs)
    assert result.shape == ((0, *shape[1:]) if shape else ())
    result.sum().backward()
    assert not any(x.grad.any() for x in inputs)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("name", ["relu6", "hardsigmoid", "hardswish", "leaky_relu", "elu", "mish"])
def test_slopes_at_the_bends_and_in_the_tails(torch, name, inplace):
    def function(library):
        return lambda x: getattr(library, name)(x * 1, inplace=inplace)

    places = np.array([-800, -30, -3, 0, 3, 6, 30, 800.0])
    assert_twins(torch, function(F), function(torch.nn.functional), places, tolerance=1e-7)


@pytest.mark.parametrize("name", ["L1Loss", "SmoothL1Loss", "BCEWithLogitsLoss"])
def test_losses_at_their_bends_and_in_their_tails(torch, name):
    x, target = np.array([-200, 0, 0, 1, 0.5, 200]), np.array([1, 0, 1, 0, 0.5, 0])
    assert_twins(torch, getattr(sw.nn, name)(), getattr(torch.nn, name)(), x, target)


@pytest.mark.parametrize(("name", "size"), [("max_pool3d", 2), ("adaptive_max_pool3d", 1)])
def test_the_first_of_tied_maxima_takes_the_gradient(torch, rng, name, size):
    def function(library):
        return lambda x: getattr(library, name)(x, size)

    ties = rng.integers(2, size=VOLUMES).astype(float)
    assert_twins(torch, function(F), function(torch.nn.functional), ties)


def test_rms_norm_of_integers_has_a_gradient_by_its_weight(engine):
    of_weight = sw.grad(lambda weight: F.rms_norm([[3, -3]], 2, weight).sum())
    np.testing.assert_allclose(of_weight(sw.ones(2)), [1, -1], 1e-6)


def test_the_gradient_of_unfold_in_16_bits_counts_the_windows(engine):
    count = sw.grad(lambda x: F.unfold(x, (1, 3)).sum())
    assert count(sw.ones((1, 1, 5), dtype=sw.bfloat16)).tolist() == [[[1, 2, 3, 2, 1]]]


def test_rms_norm_of_values_whose_squares_overflow(engine):
    np.testing.assert_allclose(F.rms_norm([[3e30, -3e30], [0, 0]], 2), [[1, -1], [0, 0]], 1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: F.prelu(sw.ones((2, 3)), sw.ones(2)), "a vector of 3"),
        (lambda: F.elu([1.0], "1"), "alpha must be a number"),
        (lambda: F.softplus([1.0], 0), "beta must not be 0"),
        (lambda: F.smooth_l1_loss([1.0], [1.0], beta=-1), "not -1"),
        (lambda: F.l1_loss([1.0], [[1.0]]), "target has (1, 1)"),
        (lambda: F.binary_cross_entropy_with_logits([1.0], [1.0], [1.0, 2]), "weight (2,)"),
        (lambda: F.rms_norm(sw.ones((2, 3)), 2), "does not end in (2,)"),
        (lambda: F.instance_norm(sw.ones((2, 3, 1))), "several values"),
        (lambda: F.pixel_shuffle(sw.ones((3, 2, 2)), 2), "(3, 2, 2)"),
        (lambda: F.pixel_unshuffle(sw.ones((3, 2, 3)), 2), "(3, 2, 3)"),
        (lambda: F.unfold(sw.ones((1, 2, 2)), 3), "does not fit"),
        (lambda: F.conv3d(sw.ones(SIGNALS), sw.ones((1, 4, 1, 1, 1))), "(N, C, D, H, W)"),
        (lambda: F.conv3d(sw.ones(VOLUMES), sw.ones((1, 4, 1, 1))), "5 axes"),
        (lambda: F.conv3d(sw.ones(VOLUMES), sw.ones((1, 3, 1, 1, 1))), "conv3d: input of shape"),
        (lambda: F.max_pool3d(sw.ones(VOLUMES), (2, 2)), "or 3 of them, not (2, 2)"),
        (lambda: F.avg_pool1d(sw.ones(IMAGES), 2), "(N, C, L)"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(sw.Error) as caught:
        call()
    assert words in str(caught.value)
