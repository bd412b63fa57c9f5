"""The graph's memory goes back by reference counting alone, as early as it can."""

import gc
import weakref

import numpy as np
import pytest

import stridewise as sw
from stridewise.tensors.autograd.nodes import Node
from stridewise.tensors.calls import recordings
from tests.gradients.cases import CASES, arguments
from tests.gradients.support import leaf
from tests.runtime.children import run_python


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


def times_new_array(x):
    """Return a product whose gradient needs an array, and a weak reference to that array."""
    array = np.full(x.shape, 2.0)
    return x * sw.asarray(array), weakref.ref(array)


def test_backward_frees_each_operand_before_it_reaches_older_nodes():
    alive = []

    def rule(grad, out, x):
        alive.extend([older() is not None, younger() is not None])
        return grad

    h, older = times_new_array(leaf([1, 2]))
    h, younger = times_new_array(sw.custom_gradient(rule)(sw.positive)(h))
    h.sum().backward()
    assert alive == [True, False]
    assert older() is None


def test_a_retained_graph_lives_exactly_as_long_as_its_result():
    y, operand = times_new_array(leaf([1]))
    y.backward(retain_graph=True)
    assert operand() is not None
    del y
    assert operand() is None


def test_only_what_a_rule_reads_is_kept():
    array = np.ones(2)
    operand, y = weakref.ref(array), leaf([1, 2]) + sw.asarray(array)
    del array
    assert y.requires_grad
    assert operand() is None


def test_the_results_of_grad_hold_no_graph():
    def function(x):
        y, operand = times_new_array(x)
        return y.sum(), (y, operand)

    (value, (y, operand)), found = sw.value_and_grad(function, has_aux=True)(np.ones(2))
    assert (value.item(), y.tolist(), found.tolist(), operand()) == (4, [2, 2], [2, 2], None)


def live_objects():
    recordings.clear()  # which hold small constants
    return sum(type(x) in (sw.Tensor, Node) for x in gc.get_objects())


def dropped(loss, leaves):
    loss(*leaves)


def retained(loss, leaves):
    result = loss(*leaves)
    result.retain_grad()
    result.backward(retain_graph=True)


def differentiated_twice(loss, leaves):
    (sw.grad(loss)(*leaves).sum() + leaves[0].sum()).backward()


@pytest.mark.parametrize("use", [dropped, retained, differentiated_twice])
def test_no_operation_leaves_a_reference_cycle(rng, use):
    def run_all():
        for function, *shapes in CASES.values():
            leaves = [leaf(x) for x in arguments(rng, shapes)]
            use(lambda *tensors, f=function: sw.square(f(*tensors)).sum(), leaves)

    run_all()  # which fills the caches of small constants
    before = live_objects()
    run_all()
    assert live_objects() <= before


def test_a_graph_of_200_000_steps_is_differentiated_and_dropped_without_recursion():
    code = """
        import threading

        def main():
            x, one = sw.zeros(()), sw.ones(())
            x.requires_grad = True
            y = x
            for _ in range(200_000):
                y = y + one
            y.backward()
            del y
            for _ in range(2):
                y = x * 1
                for _ in range(20_000):
                    y = (y * one)[...]
            print(x.grad.item())

        threading.stack_size(1 << 21)
        threading.Thread(target=main).start()
    """
    assert run_python(code) == "1.0"
