"""`sw.custom_gradient`."""

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.support import leaf


@sw.custom_gradient(lambda grad, out, x: grad * (1 - sw.exp(-out)))
def softplus(x):
    return np.logaddexp(0, x.detach().numpy())


@sw.custom_gradient(lambda grad, out, x: -grad)
def reverse_gradient(x):
    return x


def test_the_rule_replaces_the_gradient_of_the_body():
    x = leaf([0.4, 1.7])
    rounded = sw.custom_gradient(lambda grad, out, x: grad)(sw.round)(x)
    (rounded * [2, 3]).sum().backward()
    assert (rounded.tolist(), x.grad.tolist()) == ([0, 2], [2, 3])


def test_the_body_may_use_another_library_and_the_rule_differentiates_again():
    x = sw.asarray(0.0, sw.float64)
    assert sw.grad(softplus)(x).item() == pytest.approx(0.5)
    assert sw.grad(sw.grad(softplus))(x).item() == pytest.approx(0.25)


def test_the_result_is_a_tensor_whether_or_not_it_is_recorded():
    assert [type(softplus(x)) for x in (leaf([1]), sw.ones(1))] == [sw.Tensor, sw.Tensor]


def test_the_body_may_return_its_argument():
    x = leaf([1, 2])
    (reverse_gradient(x) * 3 + x).sum().backward()
    assert x.is_leaf
    assert x.grad.tolist() == [-2, -2]


def test_the_rule_gets_every_argument_and_may_leave_some_without_a_gradient():
    def rule(grad, out, x, label, y, *, scale):
        assert (label, out.tolist()) == ("text", [60])
        return grad * y * scale, None, None

    function = sw.custom_gradient(rule)(lambda x, label, y, *, scale: x * y * scale)
    x, y = leaf([2]), leaf([3])
    function(x, "text", y, scale=10).backward()
    assert (x.grad.tolist(), y.grad) == ([30], None)


def test_a_rule_that_writes_to_its_gradient_disturbs_no_other_path():
    def rule(grad, out, x):
        grad *= 10
        return grad

    x, y = leaf([1]), leaf([1])
    (y * 1 + sw.custom_gradient(rule)(sw.positive)(x)).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([10], [1])


def test_overwriting_an_argument_is_an_error():
    x = leaf([1])
    y = softplus(x)
    x.detach().fill(2)
    with pytest.raises(sw.GradientError, match=r"softplus.*written to"):
        y.backward()


def test_overwriting_a_keyword_tensor_is_an_error():
    function = sw.custom_gradient(lambda grad, out, x, *, by: grad * by)(lambda x, *, by: x * by)
    by = sw.asarray([2.0])
    y = function(leaf([1]), by=by)
    by.fill(5)
    with pytest.raises(sw.GradientError, match="written to"):
        y.backward()


def test_recorded_tensors_must_be_positional():
    function = sw.custom_gradient(lambda grad, out, *args, **kwargs: grad)(lambda x: x[0])
    for call in (lambda: function(x=leaf([1])), lambda: function([leaf(1)])):
        with pytest.raises(sw.GradientError, match="positional"):
            call()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda grad, out, x: (grad, grad), "2 gradients for 1 arguments"),
        (lambda grad, out, x: grad[:1], r"\(1,\).*\(2,\)"),
    ],
)
def test_a_rule_whose_result_does_not_fit_is_named(rule, message):
    with pytest.raises(sw.GradientError, match=f"exp.*{message}"):
        sw.custom_gradient(rule)(sw.exp)(leaf([1, 2])).sum().backward()


@pytest.mark.parametrize("run", [lambda f: f, sw.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("x_needs_one", [True, False])
def test_closing_over_a_tensor_that_needs_a_gradient_is_an_error(run, x_needs_one):
    w, x = leaf([2.0]), sw.ones(1)
    x.requires_grad = x_needs_one
    layer, straight = sw.nn.Linear(1, 1), sw.custom_gradient(lambda grad, out, x: grad)
    for body in (lambda x: x * w, lambda x: w[:], layer, sw.compile(lambda x: x + w)):
        with pytest.raises(sw.GradientError, match="would get none"):
            run(straight(body))(x)
        with sw.no_grad():
            assert not run(straight(body))(x).requires_grad


def test_a_closure_that_loses_no_gradient_is_allowed():
    w, x = leaf([2.0]), leaf([3.0])
    rule = sw.custom_gradient(lambda grad, out, x, w: (grad * w, grad * x))
    rule(lambda x, _: x * w)(x, w).backward()
    rule(lambda x, _: x * w.detach() * (w > 0))(x, 2.0).backward()
    assert (x.grad.item(), w.grad.item()) == (4, 3)
