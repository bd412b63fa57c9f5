"""`sw.grad` and `sw.value_and_grad`."""

import math
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.support import leaf

Pair = namedtuple("Pair", "first second")


def test_gradients_are_nested_as_the_arguments_are():
    def loss(tree):
        return (tree["w"][0] * tree["w"][1].first).sum() + tree["more"]["b"] ** 2

    tree = {
        "w": [sw.asarray([1.0, 2.0]), Pair(sw.asarray([3.0, 4.0]), sw.ones(3))],
        "more": OrderedDict(b=sw.asarray(5.0)),
        "none": (),
    }
    value, found = sw.value_and_grad(loss)(tree)
    assert (value.item(), list(found), found["none"]) == (36, ["w", "more", "none"], ())
    assert found["w"][0].tolist() == [3, 4]
    assert (found["w"][1].first.tolist(), found["w"][1].second.tolist()) == ([1, 2], [0, 0, 0])
    assert (type(found["more"]), found["more"]["b"].item()) == (OrderedDict, 10)


def test_argnums_choose_the_arguments_and_their_order():
    def function(x, label, y, *, scale):
        return x * y * y * scale * len(label)

    assert sw.grad(function, -1)(2.0, "a", 3.0, scale=10).item() == 120
    assert [g.item() for g in sw.grad(function, (2, 0))(2.0, "a", 3.0, scale=1)] == [12, 9]
    assert [g.item() for g in sw.grad(function, [0])(2.0, "a", 3.0, scale=1)] == [9]


def test_one_tensor_given_twice_is_two_arguments():
    x = sw.asarray(3.0)
    assert [g.item() for g in sw.grad(lambda a, b: a * b * b * x, (0, 1))(x, x)] == [27, 54]


def test_arguments_and_their_grad_are_left_alone():
    x, weight = sw.asarray([1.0, 2.0]), leaf([3, 4])
    assert sw.grad(lambda x: (x * weight).sum())(x).tolist() == [3, 4]
    assert sw.grad(lambda w: (x * w).sum())(weight).tolist() == [1, 2]
    assert (x.requires_grad, x.grad, weight.grad) == (False, None, None)


def test_results_are_plain_tensors_unless_something_outside_requires_gradients():
    value, found = sw.value_and_grad(lambda x: (x * x).sum())(sw.asarray([1.0, 2.0]))
    assert (value.numpy(), found.numpy().tolist()) == (5, [2, 4])


def test_it_works_under_no_grad_and_records_nothing_there():
    with sw.no_grad():
        value, found = sw.value_and_grad(lambda x: x * x)(leaf(3))
    assert (value.numpy(), found.numpy()) == (9, 6)


def test_a_constant_function_has_a_gradient_of_zero():
    assert sw.grad(lambda x: sw.ones(()))(sw.ones(2)).tolist() == [0, 0]


def test_has_aux_passes_anything_along():
    def function(x):
        return x * x, {"double": x * 2, "note": "text"}

    found, aux = sw.grad(function, has_aux=True)(3.0)
    assert (found.item(), aux["double"].numpy(), aux["note"]) == (6, 6, "text")
    (value, aux), found = sw.value_and_grad(function, has_aux=True)(3.0)
    assert (value.item(), aux["note"], found.item()) == (9, "text", 6)


def test_aux_keeps_its_gradient_by_an_enclosing_variable():
    def outer(w):
        _, aux = sw.grad(lambda x: (x * x, x * w), has_aux=True)(3.0)
        return aux + w

    assert sw.grad(outer)(2.0).item() == 4


def test_derivatives_of_any_order():
    function, x = sw.sin, sw.asarray(0.5, sw.float64)
    for order in range(1, 6):
        function = sw.grad(function)
        assert function(x).item() == pytest.approx(math.sin(0.5 + order * math.pi / 2))


def test_nested_derivatives_do_not_confuse_their_variables():
    assert sw.grad(lambda x: x * sw.grad(lambda y: x + y)(1.0))(1.0).item() == 1
    assert sw.grad(lambda x: x * sw.grad(lambda y: x * y)(2.0))(3.0).item() == 6
    assert sw.grad(lambda x: x * sw.grad(lambda y: x * y * y)(x))(2.0).item() == 24
    assert sw.grad(lambda x: x * sw.grad(lambda y: x)(x))(2.0).item() == 0


def test_an_inner_value_can_be_differentiated_too():
    assert sw.grad(lambda x: sum(sw.value_and_grad(lambda y: y**3)(x)))(2.0).item() == 12 + 12


def test_a_gradient_penalty_trains_the_weights_in_a_closure():
    weight = leaf([1, 2])
    squares = weight * weight
    by_input = sw.grad(lambda x: (x * x * squares).sum())(np.array([3.0, 4.0]))
    by_input.sum().backward()
    assert weight.grad.tolist() == [12, 32]


@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_function_may_not_write_to_its_argument(requires_grad):
    def function(x):
        x *= 2
        return x.sum()

    x = sw.asarray([1.0, 2.0])
    x.requires_grad = requires_grad
    with pytest.raises(sw.GradientError, match="copy"):
        sw.grad(function)(x)
    assert x.tolist() == [1, 2]


def test_a_backward_pass_inside_the_function_does_not_make_the_gradient_zero():
    def function(x):
        y = x * x
        y.backward()
        return y

    with pytest.raises(sw.GradientError, match="retain_graph"):
        sw.grad(function)(3.0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sw.grad(sw.exp)(sw.ones(2)), sw.GradientError, "one number"),
        (lambda: sw.grad(lambda x: x.item())(1.0), sw.GradientError, "float"),
        (lambda: sw.grad(sw.exp, has_aux=True)(1.0), sw.GradientError, "pair"),
        (lambda: sw.grad(sw.exp)(1), sw.DTypeError, "int64"),
        (lambda: sw.grad(sw.argmax)(sw.ones(2)), sw.DTypeError, "int64"),
        (lambda: sw.grad(sw.exp, 1)(1.0), sw.ArgumentError, "argnums"),
        (lambda: sw.grad(sw.add, (0, -2))(1.0, 2.0), sw.ArgumentError, "distinct"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_inner_gradient_that_captures_the_outer_argument_leaves_no_graph():
    def outer(y):
        return sw.grad(lambda v: sw.square(v * y))(sw.asarray(3.0))

    gradient = sw.grad(outer)(sw.asarray(2.0))
    assert (gradient.item(), gradient.requires_grad) == (24, False)
