"""Calls that run eagerly."""

import itertools
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import stridewise as sw
from stridewise import nn
from tests.compiler.support import counted, explanation, leaf, vector


def changes_its_list(x, w):
    def function(items):
        items[0] = items[0] * 2

    return function, (items := [x],), lambda result: items[0]


def records_a_write(x, w):
    def function(x, w):
        x *= w

    return function, (x, w), lambda result: sw.concat([x, x.sum().backward() or w.grad])


def sets_requires_grad(x, w):
    def function(x):
        x.requires_grad = True
        (x * x).sum().backward()

    return function, (x,), lambda result: x.grad


def goes_back_into_an_outer_graph(x, w):
    return lambda y: (y * y).sum().backward(), (w * x,), lambda result: w.grad


def resizes(x, w):
    return lambda x: x.resize(3), (x,), lambda result: x


def reaches_outside(x, w):
    return lambda x: sw.as_strided(x, (2,), (4,)) * 2, (x[:1],), lambda result: result


def returns_an_object(x, w):
    return lambda x: SimpleNamespace(y=x * 2), (x,), lambda result: result.y


def returns_a_closure(x, w):
    return lambda x: lambda: x, (x,), lambda result: result()


def reuses_an_array(x, w):
    def function(x):
        scratch = sw.asarray(array := np.ones(2, np.float32))
        y = x * scratch
        array[:] = 5
        return y + scratch

    return function, (x,), lambda result: result


def writes_to_an_array(x, w):
    def function(x):
        sw.asarray(array := np.zeros(2, np.float32)).copy_from(x)
        return sw.asarray(array) * 2

    return function, (x,), lambda result: result


def hides_a_tensor_from_a_rule(x, w):
    def scaled(x, w):
        return sw.custom_gradient(lambda grad, out, w: grad * x)(lambda w: w * x)(w).sum()

    return scaled, (x, w), lambda y: y.backward() or w.grad


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (changes_its_list, "changes a list"),
        (records_a_write, "records a write"),
        (sets_requires_grad, "sets requires_grad"),
        (goes_back_into_an_outer_graph, "recorded outside"),
        (resizes, "resizes"),
        (reaches_outside, "as_strided reaches outside"),
        (returns_an_object, "returns a new SimpleNamespace"),
        (returns_a_closure, "returns a new function"),
        (reuses_an_array, "changes an array"),
        (writes_to_an_array, "on an array's memory"),
        (hides_a_tensor_from_a_rule, "custom gradient"),
    ],
)
def test_what_cannot_be_replayed_runs_eagerly_with_one_warning(case, reason):
    def outcome(function, first):
        plain, arguments, observe = case(vector(first, 2), leaf(3, 4))
        return observe((function or plain)(*arguments)).tolist()

    function, arguments, _ = case(vector(1, 2), leaf(3, 4))
    fast = sw.compile(function)
    with pytest.warns(UserWarning, match=f"runs eagerly, because .*{reason}") as caught:
        assert [outcome(fast, first) for first in (1, 5)] == [outcome(None, 1), outcome(None, 5)]
    assert [warning.filename for warning in caught] == [__file__]
    assert reason in explanation(fast, *arguments)


def test_side_effects_happen_once_a_call_and_cause_no_more_tracing():
    history, calls = [], 0

    @sw.compile
    def grow(x):
        nonlocal calls
        history.append(x * 2)
        x.resize(2)
        calls += 1

    with pytest.warns(UserWarning, match="runs eagerly") as caught:
        for value in range(12):
            grow(vector(value))
    assert len(caught) == 1
    assert (calls, [x.item() for x in history]) == (12, [*range(0, 24, 2)])


def test_a_layer_made_on_first_use_is_made_once_and_then_compiled():
    class Lazy(nn.Module):
        layer = None

        def forward(self, x):
            self.layer = self.layer or nn.Linear(len(x), 1)
            return self.layer(x)

    model, x = Lazy(), vector(1, 2)
    fast = sw.compile(model)
    first = fast(x).item()
    assert fast(x).item() == pytest.approx(first, abs=1e-6)
    assert model(x).item() == first
    assert "kernels:" in explanation(fast, x)


def test_no_compile_runs_python_at_each_call_in_its_thread_only():
    fast, runs = counted(lambda x: x * 2)
    with sw.no_compile(), ThreadPoolExecutor(1) as worker:
        assert [fast(vector(1)).item() for _ in range(3)] == [2] * 3
        assert len(runs) == 3
        assert [worker.submit(fast, vector(1)).result().item() for _ in range(3)] == [2] * 3
    fast(vector(1))
    assert len(runs) == 4


def test_detect_nan_inside_a_compiled_function_freezes_no_values():
    @sw.compile
    def double(x):
        with sw.detect_nan():
            return x * 2

    assert [double(vector(x)).item() for x in (1, 4)] == [2, 8]


def test_detect_nan_sees_inside_a_compiled_function():
    fast = sw.compile(lambda x: sw.sqrt(x) * 2)
    assert np.isnan(fast(vector(-1)).item())
    with sw.detect_nan(), pytest.raises(sw.NaNError, match="sqrt"):
        fast(vector(-1))


def draws(x):
    return x + np.random.rand(2)


def draws_in_python(x):
    return x + random.random()


def imports_a_draw(x):
    from random import gauss

    return x + gauss()


def seeds_itself(x):
    return x + sw.random.Generator().uniform(size=2)


def reads_the_clock(x):
    return x + time.perf_counter_ns() % 1_000_003


def counts(x, numbers=itertools.count()):  # noqa: B008
    return x + next(numbers)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (draws, r"`np.random.rand`.*test_fallbacks.py:\d+.*Draw from sw.random"),
        (draws_in_python, "`random.random`.*Draw from sw.random"),
        (imports_a_draw, "`gauss`"),
        (seeds_itself, "entropy"),
        (reads_the_clock, "`time.perf_counter_ns`"),
        (counts, "cannot be traced"),
    ],
)
def test_generators_and_the_clock_give_fresh_numbers(function, reason):
    fast = sw.compile(function)
    with pytest.warns(UserWarning, match=reason) as caught:
        assert len({fast(vector(0, 0))[0].item() for _ in range(5)}) == 5
    assert len(caught) == 1


def test_a_seeded_generator_is_drawn_from_once_a_call():
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    fast = sw.compile(lambda x: (x * 2).sum() + ours.integers(100))
    with pytest.warns(UserWarning, match="`ours`"):
        found = [fast(vector(1)).item() for _ in range(4)]
    assert found == [2 + theirs.integers(100) for _ in range(4)]


def test_the_environment_is_guarded(monkeypatch):
    fast = sw.compile(lambda x: x * int(os.environ.get("GAIN", "1")))
    assert fast(vector(1)).item() == 1
    monkeypatch.setenv("GAIN", "3")
    assert fast(vector(1)).item() == 3


def test_only_the_mode_that_draws_runs_eagerly():
    class Noisy(nn.Module):
        def forward(self, x):
            if self.training:
                x = x + random.random()
            return x * 2

    fast, runs = counted(model := Noisy())
    with pytest.warns(UserWarning, match="random"):
        assert len({fast(vector(1)).item() for _ in range(3)}) == 3
    model.eval()
    assert ([fast(vector(1)).item() for _ in range(3)], len(runs)) == ([2] * 3, 4)


@pytest.mark.parametrize("data", [[0] * 5000, [0] * 20_000, np.arange(200_000.0)], ids=len)
def test_what_is_too_large_to_guard_is_read_at_each_call(data):
    fast = sw.compile(lambda x: x * data[-1])
    with pytest.warns(UserWarning, match="`data`.*to guard"):
        for data[-1] in (2, 3, 4):
            assert fast(vector(1)).item() == data[-1]


def test_a_captured_array_that_it_changes_is_used_as_it_was_at_each_step():
    array, w = np.zeros(2, np.float32), leaf(1, 1)

    @sw.compile
    def accumulate():
        loss = 0
        for i in (1, 2, 3):
            array[:] = i
            loss = loss + (w * array).sum()
        loss.backward()
        return loss

    with pytest.warns(UserWarning, match="changes an array"):
        assert [accumulate().item() for _ in range(3)] == [12] * 3
    assert w.grad.tolist() == [18, 18]


def test_work_for_other_threads_is_done_at_each_call():
    with ThreadPoolExecutor(1) as worker, pytest.warns(UserWarning, match="runs eagerly"):
        fast = sw.compile(lambda x: worker.submit(sw.exp, x * 0).result() + x)
        assert [fast(vector(x)).item() for x in (1, 2, 3)] == [2, 3, 4]


def test_a_tensor_that_becomes_text_has_its_values():
    fast = sw.compile(lambda x: repr(x * 2))
    with pytest.warns(UserWarning, match="into text"):
        assert [fast(vector(x)) for x in (1, 2)] == [repr(vector(2)), repr(vector(4))]


def test_an_error_while_catching_up_leaves_no_tensor_without_values():
    state = SimpleNamespace(total=vector(1))

    @sw.compile
    def gather(x, rows):
        state.total = state.total + x[rows]
        return time.time()

    with pytest.raises(sw.BoundsError):
        gather(vector(1), sw.asarray([5]))
    assert state.total.tolist() == [1]


def test_another_trace_function_is_put_back():
    before = sys.gettrace()
    sys.settrace(other := lambda *_: None)
    try:
        sw.compile(lambda x: x * 2)(vector(1))
        assert sys.gettrace() is other
    finally:
        sys.settrace(before)


def test_an_error_that_values_decide_can_be_caught():
    @sw.compile
    def factor(x):
        try:
            with sw.no_grad():
                return sw.linalg.cholesky(x)
        except sw.linalg.LinAlgError:
            return sw.linalg.cholesky(x + 5)

    with pytest.warns(UserWarning, match="may catch an error of cholesky"):
        assert [factor(sw.full((1, 1), x)).item() for x in (9.0, -1.0, -4.0)] == [3, 2, 1]
