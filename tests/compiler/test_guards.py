"""A compiled function sees what its variables hold now."""

import sys
from collections import deque
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import stridewise as sw
from stridewise import nn
from tests.compiler.support import assert_near, counted, vector

FACTOR = 2.0
step = 0


class Scale(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, x):
        return x * self.k


class Slotted:
    __slots__ = ("k",)


@dataclass
class Settings:
    k: object = None


def in_global():
    return lambda x: x * FACTOR, partial(globals().__setitem__, "FACTOR")


def in_closure():
    k = None

    def change(value):
        nonlocal k
        k = value

    return lambda x: x * k, change


def in_module():
    inner = Scale(None)
    return nn.Sequential(nn.Identity(), inner), partial(setattr, inner, "k")


def in_helper():
    helper, change = in_closure()
    return partial(lambda x, f: f(x), f=helper), change


def in_compiled_helper():
    helper, change = in_closure()
    fast = sw.compile(helper)
    return lambda x: fast(x), change


def in_submodule():
    package = ModuleType("project")
    package.config = ModuleType("project.config")
    return lambda x: x * package.config.k, partial(setattr, package.config, "k")


def in_attribute(make):
    owner = make()
    return lambda x: x * owner.k, partial(setattr, owner, "k")


def in_item(make):
    container = make()
    return lambda x: x * container[0], partial(container.__setitem__, 0)


def in_new_tuple():
    owner = SimpleNamespace()
    return lambda x: x * owner.pair[0][0], lambda k: setattr(owner, "pair", ([k], None))


PLACES = {
    "global": in_global,
    "closure": in_closure,
    "Module": in_module,
    "helper": in_helper,
    "compiled helper": in_compiled_helper,
    "submodule": in_submodule,
    "namespace": partial(in_attribute, SimpleNamespace),
    "slot": partial(in_attribute, Slotted),
    "dataclass": partial(in_attribute, Settings),
    "class": partial(in_attribute, lambda: type("Config", (), {})),
    "function": partial(in_attribute, lambda: lambda: None),
    "list": partial(in_item, lambda: [None]),
    "deque": partial(in_item, lambda: deque([None])),
    "dict": partial(in_item, dict),
    "new tuple": in_new_tuple,
}


@pytest.mark.parametrize("place", PLACES)
def test_a_changed_number_is_seen(place):
    function, change = PLACES[place]()
    fast, runs = counted(function)
    for k in (2.0, 5.0, float("2"), 5.0):
        change(k)
        assert fast(vector(1)).tolist() == [k]
    assert len(runs) == 2


@pytest.mark.parametrize("place", PLACES)
def test_a_captured_tensor_is_read_afresh_without_tracing(place):
    function, change = PLACES[place]()
    fast, runs = counted(function)
    change(k := vector(2))
    assert fast(vector(1)).tolist() == [2]
    k.fill(5)
    assert fast(vector(1)).tolist() == [5]
    change(vector(7))
    assert fast(vector(1)).tolist() == [7]
    assert len(runs) == 1
    change(vector(8, 9))
    assert fast(vector(1)).tolist() == [8, 9]
    change(3)
    assert fast(vector(1)).tolist() == [3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_captured_array_is_read_afresh(dtype):
    k = np.array([0, 2], dtype)
    fast = sw.compile(lambda x: x * k[1:])
    assert fast(vector(1)).tolist() == [2]
    k[1] = 5
    assert fast(vector(1)).tolist() == [5]
    k = np.array([0, 7], dtype)
    assert fast(vector(1)).tolist() == [7]


def test_a_captured_array_can_be_written():
    total = np.zeros(2, np.float32)
    fast = sw.compile(lambda x: sw.add(x, total, out=sw.asarray(total)))
    first, second = fast(vector(1, 2)), fast(vector(10, 20))
    assert total.tolist() == second.tolist() == [11, 22]
    assert first is not second


def test_a_module_imported_inside_the_function_is_guarded(monkeypatch):
    config = ModuleType("project_config")
    monkeypatch.setitem(sys.modules, "project_config", config)

    @sw.compile
    def scale(x):
        import project_config

        return x * project_config.k

    for config.k in (2, 5):
        assert scale(vector(1)).tolist() == [config.k]


def test_a_global_named_like_an_attribute_is_not_guarded(monkeypatch):
    options = SimpleNamespace(step=3)
    fast, runs = counted(lambda x: x * options.step)
    for number in range(3):
        monkeypatch.setitem(globals(), "step", number)
        assert fast(vector(1)).tolist() == [3]
    assert len(runs) == 1


def test_entries_that_change_places_are_not_confused():
    weights = {"a": vector(5), "b": vector(3)}
    fast = sw.compile(lambda: weights["a"] - weights["b"])
    assert fast().tolist() == [2]
    weights["a"] = weights.pop("a")
    assert fast().tolist() == [2]
    values = list(weights.values())
    weights.clear()
    weights.update(zip("ab", values, strict=True))
    assert fast().tolist() == [-2]


def test_an_item_that_moves_to_the_next_list_is_seen():
    lists = [1, 2], [2, 1]
    fast = sw.compile(lambda x: x * len(lists[0]))
    assert fast(vector(1)).tolist() == [2]
    lists[0].insert(0, lists[1].pop())
    assert fast(vector(1)).tolist() == [3]


def test_a_set_is_guarded():
    flags = set()
    fast = sw.compile(lambda x: x * (2 if "double" in flags else 3))
    assert fast(vector(1)).tolist() == [3]
    flags.add("double")
    assert fast(vector(1)).tolist() == [2]


def test_train_and_eval_each_get_a_trace(rng):
    model, x = nn.Sequential(nn.Dropout(0.5)), sw.asarray(rng.random(64, np.float32))
    fast, runs = counted(model)
    for training in (True, False, True, False):
        model.train(training)
        sw.random.seed(1)
        expected = model(x)
        sw.random.seed(1)
        assert_near(fast(x), expected)
    assert len(runs) == 2


def test_a_replaced_layer_is_seen():
    model = nn.Sequential(Scale(2))
    fast = sw.compile(model)
    assert fast(vector(1)).tolist() == [2]
    model[0] = Scale(3)
    assert fast(vector(1)).tolist() == [3]
    model.append(Scale(5))
    assert fast(vector(1)).tolist() == [15]


def test_a_compiled_method_serves_each_object():
    class Fast(Scale):
        forward = sw.compile(Scale.forward)

    two, three = Fast(2), Fast(vector(3))
    assert [f(vector(1)).tolist() for f in (two, three, two)] == [[2], [3], [2]]
    two.k = 5
    assert two(vector(1)).tolist() == [5]


def test_a_compiled_module_in_a_class_is_no_method():
    class Pipeline:
        model = sw.compile(Scale(2))

    assert Pipeline().model(vector(1)).tolist() == [2]
