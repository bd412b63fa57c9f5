"""Whole training steps."""

import gc
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import nn
from stridewise.backends.cpu.device import CPU
from stridewise.tensors.calls import kernels_from
from tests.nn.twins import assert_state, copy_of_state

OPTIMIZERS = {
    "AdamW": {"lr": 1e-2},
    "SGD": {"lr": 0.05, "momentum": 0.9, "weight_decay": 1e-3, "nesterov": True},
}
optimizers = pytest.mark.parametrize("name", OPTIMIZERS)


def cnn(nn, dropout=0.0):
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()),
        nn.MaxPool2d(2),
        *(nn.Conv2d(16, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(dropout), nn.Linear(64, 5)),
    )


def make_optimizer(library, name, model):
    return getattr(library.optim, name)(model.parameters(), **OPTIMIZERS[name])


def step(library, model, optimizer, x, y):
    optimizer.zero_grad()
    loss = library.nn.functional.cross_entropy(model(x), y)
    loss.backward()
    library.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
    optimizer.step()
    return loss


@pytest.fixture
def batch(rng):
    return rng.standard_normal((16, 3, 12, 12), np.float32), rng.integers(5, size=16)


@optimizers
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_twenty_steps_follow_pytorch(torch, batch, name, layout):
    torch.manual_seed(0)
    ours, theirs = cnn(nn).to(layout=layout), cnn(torch.nn)
    ours.load_state_dict(theirs.state_dict())
    losses = []
    for library, model, x, y in [
        (sw, ours, sw.asarray(batch[0], layout=layout), batch[1]),
        (torch, theirs, *map(torch.tensor, batch)),
    ]:
        optimizer = make_optimizer(library, name, model)
        losses.append([step(library, model, optimizer, x, y).item() for _ in range(20)])
    np.testing.assert_allclose(*losses, rtol=0, atol=1e-3)
    assert losses[0][-1] < losses[0][0] / 2


@optimizers
def test_resuming_from_files_gives_the_same_bits(batch, name, tmp_path):
    def train(model, optimizer):
        for _ in range(3):
            step(sw, model, optimizer, *batch)
            optimizer.param_groups[0]["lr"] *= 0.9

    model, resumed = cnn(nn, dropout=0.3), cnn(nn, dropout=0.3)
    optimizer, successor = (make_optimizer(sw, name, net) for net in (model, resumed))
    train(model, optimizer)
    sw.save(tmp_path / "model.safetensors", model.state_dict())
    sw.save(tmp_path / "optimizer.safetensors", optimizer.state_dict())
    sw.save(tmp_path / "random.npy", sw.random.default_generator.state)
    train(model, optimizer)

    resumed.load_state_dict(sw.load_all(tmp_path / "model.safetensors"))
    successor.load_state_dict(sw.load_all(tmp_path / "optimizer.safetensors"))
    sw.random.default_generator.state.copy_from(sw.load(tmp_path / "random.npy"))
    train(resumed, successor)
    assert_state(resumed, copy_of_state(model))
    assert_state(successor, copy_of_state(optimizer))


@optimizers
def test_a_step_reads_no_values_in_python(name, monkeypatch):
    model = nn.Sequential(
        *(nn.Embedding(5, 4, padding_idx=0), nn.BatchNorm2d(2, momentum=None), nn.Dropout()),
        nn.Upsample((4, 5), mode="bilinear"),
        nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"),
    )
    optimizer = make_optimizer(sw, name, model)

    def network(tokens):
        x = F.normalize(model(tokens))
        return F.scaled_dot_product_attention(x, x, x, x[..., :4] > 0)

    network.parameters = model.parameters
    tokens, classes = sw.random.integers(5, size=(2, 2, 3)), sw.random.integers(3, size=(2, 4, 5))
    with monkeypatch.context() as patch:
        for reader in ("item", "tolist", "numpy"):
            patch.delattr(sw.Tensor, reader)
        loss = step(sw, network, optimizer, tokens, classes)
        optimizer.param_groups[0]["lr"] *= 0.1
    assert np.isfinite(loss.item())


def test_memory_is_flat_over_a_thousand_steps(batch):
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(576, 5)),
    )
    optimizer = make_optimizer(sw, "AdamW", model)

    def usage_after(steps):
        for _ in range(steps):
            step(sw, model, optimizer, *batch)
            optimizer.param_groups[0]["lr"] *= 0.999
        assert gc.collect() == 0  # which also empties the interpreter's free lists
        return CPU.pool.live, CPU.pool.cached, sys.getallocatedblocks()

    with kernels_from(0):  # compiling leaves cycles, and small work gets kernels in a long loop
        step(sw, model, optimizer, *batch)
    for _ in range(3):
        step(sw, model, optimizer, *batch)
    gc.collect()
    gc.disable()  # a step must leave no cycles for the collector
    try:
        *pool, blocks = usage_after(50)
        *pool_later, blocks_later = usage_after(1000)
    finally:
        gc.enable()
    assert pool_later == pool
    assert sum(pool) > 0
    assert blocks_later - blocks < 500  # fewer than one for each step


def test_the_code_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["accuracy"] > 0.9
