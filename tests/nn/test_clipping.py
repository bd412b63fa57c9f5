"""Clipping gradients."""

import math

import pytest

import stridewise as sw
from stridewise.nn.utils import clip_grad_norm_, clip_grad_value_
from tests.nn.twins import assert_near


def with_gradient(values, dtype=None):
    grad = sw.asarray(values, dtype=dtype, copy=True)
    parameter = sw.nn.Parameter(sw.zeros_like(grad))
    parameter.grad = grad
    return parameter


@pytest.mark.parametrize("order", [1, 2, 3.5, math.inf])
@pytest.mark.parametrize("limit", [0.5, 1000])
def test_clipping_by_norm_follows_pytorch(torch, rng, order, limit):
    grads = [rng.standard_normal(shape) for shape in [(), (3,), (2, 3, 4, 5)]]
    ours = [with_gradient(grad) for grad in grads]
    theirs = [torch.tensor(grad, requires_grad=True) for grad in grads]
    for twin in theirs:
        twin.grad = twin.detach().clone()
    norm = clip_grad_norm_(iter(ours), limit, order)
    assert_near(norm, torch.nn.utils.clip_grad_norm_(theirs, limit, order))
    for parameter, twin in zip(ours, theirs, strict=True):
        assert_near(parameter.grad, twin.grad)


def test_half_precision_norms_do_not_overflow(engine):
    parts = [with_gradient([3000], sw.float16), with_gradient(4000, sw.float16)]
    assert clip_grad_norm_([*parts, sw.nn.Parameter([1.0])], 5).item() == 5000
    assert [x.grad.item() for x in parts] == [3, 4]


def test_no_gradients_have_norm_zero():
    assert clip_grad_norm_(sw.nn.Parameter([1.0]), 1).item() == 0


def test_clipping_by_value():
    parameter = with_gradient([-3.0, 0.5, 2.0])
    clip_grad_value_(parameter, 1)
    assert parameter.grad.tolist() == [-1, 0.5, 1]


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_a_negative_limit_is_refused(clip):
    with pytest.raises(sw.ArgumentError, match="not -1"):
        clip([], -1)
