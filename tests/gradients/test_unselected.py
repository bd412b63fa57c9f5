"""The branch that `where` does not select contributes exactly nothing."""

import math

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.support import leaf


def trap(x):
    return sw.where(x > 0, sw.log(x), 3 * x).sum()


def by_backward(function):
    def gradient(x):
        x = leaf(x.numpy(), x.dtype)
        function(x).backward()
        return x.grad

    return gradient


WAYS = {
    "grad": sw.grad,
    "backward": by_backward,
    "compiled": lambda function: sw.compile(sw.grad(function)),
    "backward of compiled": lambda function: by_backward(sw.compile(function)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("repeats", [1, 10_000])
def test_an_infinite_derivative_is_silenced(way, repeats):
    assert WAYS[way](trap)(sw.asarray([0.0, 2.0] * repeats)).tolist() == [3, 0.5] * repeats


def test_nothing_else_is_silenced():
    def also_outside(x):
        root = sw.sqrt(x)
        return (sw.where(x > 0, root, 0) + root * 0).sum()

    def selected(x):
        return sw.where(x == 0, sw.sqrt(x) ** 2, 0).sum()

    for function in (lambda x: (sw.sqrt(x) ** 2).sum(), also_outside, selected):
        assert math.isnan(sw.grad(function)(sw.zeros(1)).item())


def written(x):
    y = sw.log(x)
    y[0] += 1
    y *= 2
    return y


def scattered(x):
    y = sw.zeros_like(x)
    y[[0, 1]] = sw.log(x)
    return y


# Each has an infinite derivative at 0, and the one given at 4.
BRANCHES = {
    "cast": (lambda x: sw.log(x.astype(sw.float64)).astype(sw.float16), 0.25),
    "used twice": (lambda x: (y := sw.sqrt(x)) * y + y, 1.25),
    "views": (lambda x: sw.log(x[::-1, None]).T.reshape(-1)[::-1], 0.25),
    "nested": (lambda x: sw.where(x < 9, sw.log(x), sw.sqrt(-x)), 0.25),
    "joined": (lambda x: sw.concat([sw.log(x[:1]), sw.sqrt(x[1:])]), 0.25),
    "gathered": (lambda x: sw.log(x[[1, 0]])[[1, 0]], 0.25),
    "summed": (lambda x: sw.broadcast_to(sw.log(x), (2, 2)).mean(0)[None].sum(0), 0.25),
    "complex": (lambda x: abs(sw.log(x) * 1j), 0.25),
    "written": (written, 0.5),
    "scattered": (scattered, 0.25),
    "a gradient": (sw.grad(lambda x: sw.sqrt(x).sum()), -1 / 32),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_the_silence_reaches_through(engine, name):
    branch, slope = BRANCHES[name]
    found = sw.grad(lambda x: sw.where(x <= 0, 0, branch(x)).sum())(sw.asarray([0.0, 4.0]))
    assert found.tolist() == [0, slope]


def test_parameters_that_broadcast_inside_the_branch():
    w, rows = leaf(2.0, sw.float64), leaf([[0.0], [4.0]], sw.float64)
    x = sw.asarray([[0.0, 0.0], [0.0, 1.0]], sw.float64)
    sw.where(x > 0, w * sw.log(x * math.e) * sw.sqrt(rows), 0).sum().backward()
    assert (w.grad.item(), rows.grad.tolist()) == (2, [[0], [0.5]])


def test_higher_derivatives_and_retained_gradients():
    x = sw.asarray([0.0, 2.0])
    second = sw.grad(lambda x: sw.grad(trap)(x).sum())
    assert second(x).tolist() == [0, -0.25]
    assert sw.grad(lambda x: second(x).sum())(x).tolist() == [0, 0.25]
    inner = leaf(x.numpy(), x.dtype) * 1
    inner.retain_grad()
    sw.where(x > 0, sw.log(inner), 0).sum().backward()
    assert inner.grad.tolist() == [0, 0.5]


def test_detect_nan_sees_only_the_nans_that_count():
    x = sw.asarray([0.0, 4.0])
    with sw.detect_nan():
        found = sw.grad(lambda x: sw.where(x > 0, sw.sqrt(x) ** 2, 0).sum())(x)
        assert found.tolist() == [0, 1]
        with pytest.raises(sw.NaNError, match="gradient of sqrt"):
            sw.grad(lambda x: sw.where(x < 1, sw.sqrt(x) ** 2, 0).sum())(x)


def random_formula(rng, depth):
    """Return `f(m, x, w)`: for tensors, or for one element with a `where` that is an `if`."""
    if depth == 0:
        return [lambda m, x, w: x, lambda m, x, w: x * w][rng.integers(2)]
    a, b = random_formula(rng, depth - 1), random_formula(rng, depth - 1)
    name = ["log", "sqrt", "reciprocal", "asin"][rng.integers(4)]

    def guarded(m, x, w):
        y = a(m, x, w)
        safe = (y > 0.1) & (y < 0.9)
        if m is sw:
            return sw.where(safe, getattr(sw, name)(y) * w, b(m, x, w))
        return getattr(m, name)(y) * w if safe else b(m, x, w)

    return guarded if rng.random() < 0.7 else lambda *args: a(*args) - b(*args)


def test_random_formulas_match_a_program_that_branches(rng, torch):
    for _ in range(25):
        formula = random_formula(rng, 3)
        arrays = rng.choice([-1.0, 0.0, 0.3, 0.7, 1.0], (3, 4)), rng.uniform(0.5, 1, (3, 1))
        x, w = (leaf(array, sw.float64) for array in arrays)
        formula(sw, x, w).sum().backward()
        xs, ws = (torch.tensor(array, requires_grad=True) for array in arrays)
        total = sum(formula(torch, xs[i, j], ws[i, 0]) for i, j in np.ndindex(3, 4))
        (total + 0 * ws.sum()).backward()
        np.testing.assert_allclose(x.grad.numpy(), xs.grad, atol=1e-12)
        np.testing.assert_allclose(0 if w.grad is None else w.grad.numpy(), ws.grad, atol=1e-12)
