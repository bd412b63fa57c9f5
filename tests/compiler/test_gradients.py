"""A compiled call is recorded as the eager one would be."""

import pytest

import stridewise as sw
from stridewise import nn
from tests.compiler.support import counted, leaf, vector


def test_each_call_keeps_what_its_own_gradient_needs():
    fast, runs = counted(lambda x: x * x * x)
    x, y = leaf(1, 2), leaf(3, 4)
    (fast(x * 1) + fast(y * 1)).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([3, 12], [27, 48])
    assert len(runs) == 1


def test_gradients_of_a_compiled_function_differentiate_again():
    cube = sw.compile(lambda x: (x * x * x).sum())
    second = sw.grad(lambda x: sw.grad(cube)(x).sum())
    assert [second(vector(x)).item() for x in (2, 5)] == [12, 30]


def test_a_view_of_an_argument_leads_back_to_its_leaf():
    fast, x = sw.compile(lambda x: (x[1:], x[:1] * 2)), leaf(1, 2, 3)
    for part in (x[:2], x[1:]):
        sum(fast(part)).sum().backward()
    assert x.grad.tolist() == [2, 3, 1]


def test_freezing_a_captured_leaf_is_seen():
    w = leaf(2)
    fast = sw.compile(lambda x: x * w)
    for w.requires_grad in (True, False, True):
        assert fast(vector(1)).requires_grad == w.requires_grad


def test_a_compiled_write_is_caught_by_a_gradient_that_needed_the_old_values():
    fast, x = sw.compile(lambda x: x.fill(0)), vector(2)
    fast(vector(1))
    loss = (leaf(3) * x).sum()
    fast(x)
    with pytest.raises(sw.GradientError, match="since been written"):
        loss.backward()


def test_an_operand_overwritten_inside_is_caught_outside():
    @sw.compile
    def function(w, x):
        y = w * x
        x += 1
        return y.sum()

    with pytest.raises(sw.GradientError, match="since been written"):
        function(leaf(3), vector(2)).backward()


def test_a_custom_gradient_runs_outside_and_inside():
    @sw.custom_gradient(lambda grad, out, x, k: (grad * k, None))
    def sharp(x, k):
        return x * 2

    outside = sw.compile(lambda x, k: sharp(x, k).sum())
    inside = sw.compile(sw.grad(lambda x, k: sharp(x, k).sum()))
    for k in (5, 7):
        assert sw.grad(outside)(vector(1), vector(k)).item() == k
        assert inside(vector(1), vector(k)).item() == k


@pytest.mark.parametrize("make", [nn.Parameter, lambda x: leaf(3)])
def test_a_leaf_made_inside_is_new_at_each_call(make):
    @sw.compile
    def function(x):
        w = make(x)
        (w * w).sum().backward()
        return w

    first, second = function(vector(3)), function(vector(3))
    first.sum().backward()
    assert (first.grad.item(), second.grad.item(), second.is_leaf) == (7, 6, True)
    assert type(second) is type(make(vector(3)))


def test_a_gradient_left_outside_is_added_to_in_place():
    w = leaf(1)
    fast = sw.compile(lambda x: (w * x).sum().backward())
    for start in (10, 20):
        w.grad = kept = vector(start)
        fast(vector(2))
        assert w.grad is kept
        assert kept.item() == start + 2
