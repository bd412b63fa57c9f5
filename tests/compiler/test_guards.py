"""A compiled function sees what its variables hold now."""

import gc
import importlib
import logging
import sys
import threading
import time
from collections import ChainMap, UserDict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache, partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import stridewise as sw
from stridewise import nn
from tests.compiler.support import assert_near, counted, explanation, vector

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
    def change(value):
        global FACTOR
        FACTOR = value

    return lambda x: x * FACTOR, change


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


def in_property():
    class Lazy:
        k = property(lambda self: self._k, lambda self, k: setattr(self, "_k", k))

    return in_attribute(Lazy)


def in_held_module():
    owner = SimpleNamespace(cfg=ModuleType("settings"))
    return lambda x: x * owner.cfg.k, partial(setattr, owner.cfg, "k")


def in_passed_module():
    settings, read = ModuleType("settings"), lambda cfg: cfg.k
    return lambda x: x * read(settings), partial(setattr, settings, "k")


def in_default():
    options = [None]
    return lambda x, options=options: x * options[0], partial(options.__setitem__, 0)


def in_computed_name():
    owner, name = SimpleNamespace(), "k"
    return lambda x: x * getattr(owner, name), partial(setattr, owner, "k")


def in_formatted_name():
    owner, name = Settings(), ""
    return lambda x: x * getattr(owner, f"k{name}"), partial(setattr, owner, "k")


def in_name_with_a_default():
    owner = Settings()
    return lambda x, o=owner, name="k": x * getattr(o, name, "none"), partial(setattr, owner, "k")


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
    "property": in_property,
    "held module": in_held_module,
    "passed module": in_passed_module,
    "default": in_default,
    "computed name": in_computed_name,
    "formatted name": in_formatted_name,
    "name with a default": in_name_with_a_default,
    "thread's own": partial(in_attribute, threading.local),
    "UserDict": partial(in_item, UserDict),
    "ChainMap": partial(in_item, ChainMap),
    "long list": partial(in_item, lambda: [None] * 500),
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
    with pytest.warns(UserWarning, match="on an array's memory"):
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


def test_a_cached_property_is_computed_once_and_then_guarded():
    class Options:
        base = 2

        @cached_property
        def k(self):
            return self.base * 10

    options = Options()
    fast = sw.compile(lambda x: x * options.k)
    assert [fast(vector(1)).item() for _ in range(2)] == [20, 20]
    options.base = 3
    assert fast(vector(1)).item() == 20
    del options.k
    assert (fast(vector(1)).item(), vars(options)["k"]) == (30, 30)
    options.k = 5
    assert fast(vector(1)).item() == 5


@pytest.mark.parametrize("size", [None, 4])
def test_a_functions_cache_is_filled_with_values_and_then_guarded(size):
    base = [2.0]
    table = lru_cache(size)(lambda n: sw.arange(n) * base[0])
    fast, runs = counted(lambda x: x + table(len(x)))
    assert [fast(vector(1, 1)).tolist() for _ in range(4)] == [[1, 3]] * 4
    assert (table(2).tolist(), len(runs)) == ([0, 2], 2)
    base[0] = 5.0
    assert fast(vector(1, 1)).tolist() == [1, 3]
    table.cache_clear()
    assert fast(vector(1, 1)).tolist() == [1, 6]


def test_each_thread_sees_its_own_local():
    local = threading.local()
    fast = sw.compile(lambda x: x * local.k)

    def scaled(k):
        local.k = k
        return fast(vector(1)).item()

    with ThreadPoolExecutor(1) as worker:
        assert [scaled(2), worker.submit(scaled, 3).result()] == [2, 3]
    assert fast(vector(1)).item() == 2


@pytest.mark.parametrize("folder", ["project", "site-packages"])
def test_it_does_not_matter_where_code_is_installed(folder, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    source = "BIAS = 0\nclass Gain:\n    def __call__(self, x):\n        return x * self.k + BIAS\n"
    (tmp_path / folder / "gains.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path / folder)
    gains = importlib.import_module("gains")
    del sys.modules["gains"]
    gain = gains.Gain()
    fast = sw.compile(lambda x: gain(x))
    for gain.k, gains.BIAS in [(2, 0), (5, 0), (5, 1)]:
        assert fast(vector(1)).item() == gain.k + gains.BIAS


@pytest.mark.parametrize(
    "use",
    [
        lambda x, array: x * (array / 2),
        lambda x, array: x * array[0] / 2,
        lambda x, array: x * float(array.mean()) / 2,
        lambda x, array: (x * array + array.max()) / 4,
    ],
)
def test_what_numpy_computes_from_a_captured_array_follows_it(use):
    array = np.full(1, 2, np.float32)
    fast = sw.compile(lambda x: use(x, array))
    assert fast(vector(1)).tolist() == [1]
    array.fill(6)
    assert fast(vector(1)).tolist() == [3]


def test_a_large_array_that_is_only_an_operand_needs_no_new_trace():
    owner = SimpleNamespace(weights=np.zeros((600, 600), np.float32))
    fast, runs = counted(lambda x: x[: owner.weights.shape[0]] @ owner.weights)
    for value in (1, 2):
        owner.weights.fill(value)
        assert fast(sw.ones(600)).tolist() == [600 * value] * 600
    assert len(runs) == 1


def test_attributes_that_it_never_names_may_change_and_be_anything():
    model = Scale(2)
    model.lock, model.history = threading.Lock(), []
    fast, runs = counted(model)
    for model.epoch in range(3):
        model.history.append(fast(vector(1)).item())
    assert (model.history, len(runs)) == ([2] * 3, 1)


def test_a_tensors_name_is_guarded_if_it_is_read():
    fast, x = sw.compile(lambda x: x * len(x.name)), vector(1)
    for x.name in ("a", "abc"):
        assert fast(x).item() == len(x.name)


def test_an_expression_that_takes_an_array_with_a_tensor_and_with_a_number():
    mean = np.zeros(1, np.float32)

    def centred(v):
        return v - mean

    fast = sw.compile(lambda x: centred(x) + centred(0.0))
    for mean[0] in (1, 2):
        assert fast(vector(5)).item() == 5 - 2 * mean[0]


@pytest.mark.parametrize(
    ("make", "text"),
    [(Slotted, lambda x: "{0.k}".format(x)), (SimpleNamespace, str)],  # noqa: UP030, UP032
)
def test_attributes_that_native_code_reads_are_guarded(make, text):
    owner = make()
    fast = sw.compile(lambda x: x * len(text(owner)))
    for owner.k in (1, 100):
        assert fast(vector(1)).item() == len(text(owner))


def test_the_collectors_callbacks_are_no_part_of_the_function():
    def collect(x):
        for _ in range(3):
            x = x + len([[] for _ in range(2000)])
        return x

    fast, runs = counted(collect)
    gc.callbacks.append(timer := lambda *_: time.perf_counter())
    try:
        assert [fast(vector(x)).item() for x in (1, 2)] == [6001, 6002]
    finally:
        gc.callbacks.remove(timer)
    assert len(runs) == 1


def test_a_logger_that_is_off_and_a_copied_dataclass_compile():
    logger, settings = logging.getLogger("a new one"), Settings(2)
    fast = sw.compile(lambda x: logger.debug("step") or x * 2)
    copying = sw.compile(lambda x: x * asdict(settings)["k"])
    for function in (fast, copying):
        assert [function(vector(1)).item() for _ in range(3)] == [2] * 3
        assert "kernels: 1" in explanation(function, vector(1))


def test_a_compiled_module_is_a_child_and_has_its_attributes():
    parent = nn.Module()
    parent.body = sw.compile(nn.Sequential(nn.Linear(1, 1), nn.Dropout(1.0)))
    parent.head = nn.Linear(1, 1, bias=False)
    parent.fast_head, parent.fast = sw.compile(parent.head), sw.compile(parent)
    assert list(parent.state_dict()) == ["body.0.weight", "body.0.bias", "head.weight"]
    assert parent.body(vector(1)).item() == 0
    assert not parent.eval().body.training
    parent.body.training = True
    assert next(parent.children()).training
    parent.others = [sw.compile(nn.Linear(1, 1))]
    with pytest.raises(sw.DTypeError, match="plain list"):
        parent.state_dict()
