"""Calls that run eagerly."""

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
        (returns_an_object, "in an object"),
        (returns_a_closure, "in an object"),
        (reuses_an_array, "changes an array"),
        (writes_to_an_array, "writes to an array"),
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
    with pytest.warns(UserWarning, match="stores tensors in an object"):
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
