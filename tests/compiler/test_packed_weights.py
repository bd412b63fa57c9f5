"""Weights are packed once, and are never stale."""

import numpy as np
import pytest

import stridewise as sw
from stridewise import nn
from stridewise.backends.cpu.program import CpuProgram
from tests.compiler.support import UNTIL_BOUND, assert_near, explanation, figure


def in_place(model):
    for x in (*model.parameters(), model[1].running_var):
        x *= 2


def through_a_view(model):
    model[0].weight.detach().T[1] = 3
    model[1].running_var[::2] = 3


def through_numpy(model):
    for x in model.state_dict().values():
        x.numpy()[...] += 1


def through_another_import(model):
    for x in model.parameters():
        sw.asarray(np.from_dlpack(x.detach())).fill(0.5)


def by_loading(model):
    model.load_state_dict({name: x + 1 for name, x in model.state_dict().items()})


def by_rebinding(model):
    for layer in (model[0], model[1], model[3]):
        layer.weight = nn.Parameter(layer.weight + 1)


def by_converting(model):
    model.to(dtype=sw.bfloat16).to(dtype=sw.float32)


def by_an_optimiser(model):
    for x in model.parameters():
        x.grad = sw.ones_like(x)
    sw.optim.SGD(model.parameters(), lr=0.5).step()


def by_a_compiled_function(model):
    sw.compile(in_place)(model)


@pytest.fixture
def model():
    sw.random.seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 5)
    with sw.no_grad():
        yield nn.Sequential(*layers).eval()


@pytest.mark.parametrize(
    "change",
    [
        *(in_place, through_a_view, through_numpy, through_another_import, by_loading),
        *(by_rebinding, by_converting, by_an_optimiser, by_a_compiled_function),
    ],
)
def test_a_changed_weight_is_packed_again(model, change):
    fast, x = sw.compile(model), sw.random.normal(size=(2, 3, 4, 4))
    *_, before = (fast(x) for _ in range(UNTIL_BOUND))
    change(model)
    for _ in range(UNTIL_BOUND):
        assert_near(fast(x), model(x))
    assert abs(fast(x) - before).max() > 1e-4


def test_nothing_is_kept_while_an_export_lives(model):
    fast, x = sw.compile(model), sw.random.normal(size=(2, 3, 4, 4))
    for _ in range(UNTIL_BOUND):
        fast(x)
    exported = model[3].weight.detach().numpy()
    for value in range(UNTIL_BOUND + 1):
        exported[...] = value
        assert_near(fast(x), model(x))


def test_a_weight_written_between_its_uses_is_packed_for_each():
    def function(x, w):
        first = x @ w
        w += 1
        return first, x @ w

    fast, x, w = sw.compile(function), sw.ones((2, 3)), sw.zeros((3, 4))
    assert [[y[0, 0].item() for y in fast(x, w)] for _ in range(2)] == [[0, 3], [3, 6]]


def test_unchanged_weights_are_not_packed_again(model, monkeypatch):
    fast, x = sw.compile(model), sw.random.normal(size=(2, 3, 4, 4))
    fast(x)
    runs, run = [], CpuProgram.run
    monkeypatch.setattr(CpuProgram, "run", lambda *args: runs.append(run(*args)))
    fast(x)
    assert len(runs) == 1


def test_a_loop_packs_its_weight_once_and_each_slice_apart():
    def function(x, w, repeats):
        for _ in range(repeats):
            x = x @ w[0] @ w[1]
        return x

    fast, x, w = sw.compile(function), sw.eye(5), sw.arange(50.0).reshape(2, 5, 5) / 50
    assert_near(fast(x, w, 3), function(x, w, 3))
    assert len({figure(explanation(fast, x, w, n), "those change") for n in (1, 3)}) == 1
