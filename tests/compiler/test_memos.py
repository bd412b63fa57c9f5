"""What a trace keeps about its captured tensors never outlives a change to one of them."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from stridewise import nn
from stridewise.backends.memos import Memo, drop_memos
from stridewise.transforms.compiler import trace
from tests.compiler.support import UNTIL_BOUND, assert_near, leaf, vector


def warm(function, *args):
    fast = sw.compile(function)
    for _ in range(UNTIL_BOUND):
        fast(*args)
    return fast


def test_a_settled_call_describes_only_what_it_is_given(monkeypatch):
    layer, x = nn.Linear(3, 2), sw.ones((2, 3))
    fast, counts, describe = warm(layer, x), [], trace.describe
    monkeypatch.setattr(trace, "describe", lambda xs: counts.append(len(xs)) or describe(xs))
    assert_near(fast(x + 1), layer(x + 1))
    assert counts == [1]


def test_requiring_gradients_is_seen_both_ways():
    w, x = vector(2, 3), vector(1, 5)
    fast = warm(lambda x: x * w, x)
    w.requires_grad = True
    for _ in range(UNTIL_BOUND):
        fast(x).sum().backward()
    assert w.grad.tolist() == [UNTIL_BOUND, 5 * UNTIL_BOUND]
    w.requires_grad = False
    assert not fast(x).requires_grad


def test_a_recorded_write_to_the_base_of_a_captured_view_is_seen():
    whole, source = vector(0, 0, 0), leaf(4)
    part = whole[1:]
    fast = warm(lambda x: x * part, vector(1, 5))
    whole[2:] = source
    fast(vector(1, 5)).sum().backward()
    assert source.grad.tolist() == [5]


def test_a_given_tensor_may_come_to_require_gradients_or_alias_a_captured_one():
    w = vector(1, 2)

    def function(x):
        x += 1
        return x * w

    fast = warm(function, vector(0, 0))
    assert fast(w).tolist() == [4, 9]
    x = leaf(1, 1)
    warm(lambda x: x * w, vector(1, 1))(x).sum().backward()
    assert x.grad.tolist() == [2, 3]


def test_a_resized_tensor_is_seen_and_its_old_memory_is_freed_at_once():
    w, x = vector(2, 3), vector(10)
    fast, old = warm(lambda x: x * w, x), weakref.ref(w._buffer)
    w.resize(3)
    assert old() is None
    assert fast(x).tolist() == [20, 30, 0]


def test_a_write_frees_the_packed_weights_at_once():
    w, x = sw.ones((64, 64)), sw.ones((64, 64))
    fast = warm(lambda x: x @ w.T, x)
    packed = [weakref.ref(buffer) for _, buffer in w._buffer._derived.values()]
    w += 1
    assert [buffer() for buffer in packed] == [None]
    assert fast(x)[0, 0].item() == 128


@pytest.mark.parametrize("given", ["by the caller", "by a variable"])
def test_a_weight_that_is_another_at_each_call_is_packed_for_each(given):
    state, x = {}, sw.ones((64, 64))
    fast = sw.compile(lambda w=None: x @ (state["w"] if w is None else w).T)
    for value in range(UNTIL_BOUND + 1):
        w = state["w"] = sw.full((64, 64), float(value))
        assert (fast(w) if given == "by the caller" else fast())[0, 0].item() == 64 * value


def test_threads_share_kept_addresses_while_another_drops_them():
    w = sw.arange(64.0 * 64).reshape(64, 64) % 7
    fast, expected = warm(lambda x: x @ w.T, sw.ones((64, 64))), np.sum(w.tolist(), 1)

    def call(n):
        if n % 10 == 0:
            drop_memos()
        return np.array_equal(fast(sw.full((64, 64), float(n)))[-1], n * expected)

    with ThreadPoolExecutor(4) as workers:
        assert all(workers.map(call, range(200)))


def test_a_value_is_not_kept_if_an_amendment_came_while_it_was_worked_out():
    memo = Memo()
    keep = memo.begin(())
    drop_memos()
    keep("stale")
    assert memo.get() is None
