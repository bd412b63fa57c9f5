"""`backward`, `grad` and the switches of the tape."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.support import leaf


def test_gradients_add_up_over_paths_and_over_passes():
    x = leaf([1, 2])
    (x * x + x).sum().backward()
    assert x.grad.tolist() == [3, 5]
    (x * 10).sum().backward()
    assert x.grad.tolist() == [13, 15]
    x.grad = None
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_a_node_is_visited_once_however_many_paths_reach_it():
    x = y = leaf(1)
    for _ in range(100):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**100


def test_each_leaf_gets_a_dense_gradient_of_its_own():
    x, y, seed = leaf([1, 2]), leaf([3, 4]), sw.asarray([5, 6], sw.float64)
    (x + y).backward(seed)
    x.grad *= 2
    assert (x.grad.tolist(), y.grad.tolist(), seed.tolist()) == ([10, 12], [5, 6], [5, 6])
    assert not x.grad.requires_grad


def test_a_leafs_own_gradient_may_weight_the_next_pass():
    x, y = leaf([1]), leaf([2])
    y.grad = [3]
    (x + y).backward(y.grad)
    assert (x.grad.tolist(), y.grad.tolist()) == ([3], [6])


def test_leaves_never_share_a_gradient_that_a_rule_has_just_made():
    for _ in range(4):  # later passes replay their rules
        x, y, z = leaf([1, 2]), leaf([3, 4]), leaf([[5, 6]])
        ((x + y + z.reshape(2)) * 2).sum().backward()
        for scale, each in enumerate((x, y, z), 1):
            each.grad *= scale
        assert [each.grad.tolist() for each in (x, y, z)] == [[2, 2], [4, 4], [[6, 6]]]


def test_an_assigned_gradient_takes_its_tensors_form():
    x = leaf(np.zeros((2, 3)), sw.float32, "WH")
    x.grad = sw.broadcast_to(sw.asarray(2, sw.float64), (2, 3))
    x.sum().backward()
    assert (x.grad.dtype, x.grad.layout, x.grad.tolist()) == (sw.float32, "WH", [[3] * 3] * 2)
    with pytest.raises(sw.ShapeError, match=r"\(3,\)"):
        x.grad = [1, 2, 3]


def test_only_leaves_keep_gradients_unless_retain_grad_asks():
    x = leaf([1, 2])
    kept, dropped = x * 2, x * 3
    view = kept[::-1]
    kept.retain_grad()
    view.retain_grad()
    (kept * dropped + view * [1, 10]).sum().backward()
    assert (kept.grad.tolist(), view.grad.tolist(), dropped.grad) == ([13, 7], [1, 10], None)
    assert (x.is_leaf, kept.is_leaf, view.is_leaf, sw.ones(2).is_leaf) == (True, False, False, True)


def test_a_retained_gradient_is_that_of_the_value_after_a_write():
    h = leaf([1, 2]) * 1
    h.retain_grad()
    h *= 3
    (h * 5).sum().backward()
    assert h.grad.tolist() == [5, 5]


def test_a_second_pass_needs_retain_graph():
    x = leaf([3])
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(sw.GradientError, match="retain_graph=True"):
        y.backward()
    assert x.grad.tolist() == [12]


def test_a_view_of_a_leaf_serves_pass_after_pass():
    x = leaf([[1, 2]])
    tied = x.T
    for _ in range(2):
        (tied * tied).sum().backward()
    assert x.grad.tolist() == [[4, 8]]


def test_detach_shares_memory_and_stops_the_gradient():
    x = leaf([2, 3])
    (x * x.detach()).sum().backward()
    x.detach()[0] = 7
    assert (x.grad.tolist(), x.tolist()) == ([2, 3], [7, 3])


def test_a_frozen_leaf_is_a_constant_and_a_result_cannot_be_frozen():
    x, y = leaf([2]), leaf([3])
    x.requires_grad = False
    product = x * y
    product.backward()
    assert (x.grad, y.grad.tolist()) == (None, [2])
    with pytest.raises(sw.GradientError, match="detach"):
        product.requires_grad = False


def test_views_made_before_requires_grad_was_set_follow_it():
    x = sw.asarray([1.0, 2.0, 3.0])
    early = x[:0:-1]
    x.requires_grad = True
    early.backward([10, 20])
    assert x.grad.tolist() == [0, 20, 10]


@pytest.mark.parametrize("dtype", ["int32", "bool", "complex64", "float8_e5m2"])
def test_only_real_floats_may_require_gradients(dtype):
    with pytest.raises(sw.DTypeError, match=dtype):
        sw.zeros(2, dtype=dtype).requires_grad = True


def test_backward_says_what_it_lacks():
    with pytest.raises(sw.GradientError, match="does not require gradients"):
        sw.ones(()).backward()
    with pytest.raises(sw.GradientError, match="one number"):
        leaf([1, 2]).backward()
    with pytest.raises(sw.ShapeError, match=r"\(3,\)"):
        leaf([1, 2]).backward([1, 2, 3])


def test_no_grad_nests_and_ends_with_an_exception():
    x = leaf([1, 2])
    with pytest.raises(KeyError), sw.no_grad():
        with sw.enable_grad():
            assert (x * 2).requires_grad
        assert not (x * 2).requires_grad
        assert not x[0].requires_grad
        raise KeyError
    assert (x * 2).requires_grad


def test_no_grad_decorates_a_function_for_every_call():
    double, x = sw.no_grad()(lambda x: x * 2), leaf([1])
    assert [y.requires_grad for y in (double(x), double(x), x * 2)] == [False, False, True]


def test_no_grad_holds_in_its_own_thread_only():
    x, context = leaf([1]), sw.no_grad()
    with ThreadPoolExecutor(1) as worker:
        with sw.no_grad():
            assert worker.submit(lambda: x * 2).result().requires_grad
        worker.submit(context.__enter__).result()
        assert not worker.submit(lambda: x * 2).result().requires_grad
        assert (x * 2).requires_grad
        worker.submit(context.__exit__, None, None, None).result()


def test_passes_on_several_threads_all_reach_a_shared_leaf():
    def step(x):
        (x * 1).sum().backward()

    with ThreadPoolExecutor(4) as workers:
        for _ in range(20):
            x = leaf(np.zeros(1 << 18), sw.float32)
            list(workers.map(step, [x] * 8))
            assert (x.grad.min().item(), x.grad.max().item()) == (8, 8)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_leaf_is_a_leaf_of_its_own(clone):
    x = leaf([1, 2])
    twin = clone(x)
    (twin * twin).sum().backward()
    assert (twin.grad.tolist(), x.grad) == ([2, 4], None)
