"""Kernels check indices as NumPy did, and a write at a tensor's position moves only its values."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.cpu.device import CPU
from tests.support import assert_same

RUNS = pytest.mark.parametrize("wrap", [lambda f: f, sw.compile], ids=["eager", "compiled"])


def remember(cache, position, k):
    cache[:, :, position] = k


@RUNS
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_write_at_a_position_copies_no_cache(kernels, monkeypatch, wrap, shape):
    plans, load = [], CPU.load
    cache, k = sw.zeros((2, 3, 50, 16)), sw.ones((2, 3, *shape, 16))
    positions = [sw.full(shape, position) for position in (4, 7, -1)]
    monkeypatch.setattr(CPU, "load", lambda plan: plans.append(plan) or load(plan))
    step = wrap(remember)
    for position in positions:
        step(cache, position, k)
    assert 0 < max(launch.work for plan in plans for launch in plan.launches) <= k.size
    assert np.flatnonzero(cache.numpy().all((0, 1, 3))).tolist() == [4, 7, 49]
    assert cache.numpy().sum() == 3 * k.size


@RUNS
def test_nothing_is_written_from_a_wrong_index_on(kernels, wrap):
    def function(before, x, after, rows):
        before += 1
        x[rows] = 5.0
        after += 1

    step, tensors = wrap(function), [sw.zeros((4, 3)) for _ in range(3)]
    step(*[x.copy() for x in tensors], sw.asarray([0, 1, 2]))
    with pytest.raises(sw.BoundsError, match="index 4 is out of bounds for an axis of size 4"):
        step(*tensors, sw.asarray([0, 1, 4]))
    assert [x.sum().item() for x in tensors] == [12, 0, 0]


@RUNS
@pytest.mark.parametrize(("wrong", "named"), [([9, 70, 8], 70), ([70, -9, -30], -30)])
def test_the_same_index_is_named_on_any_thread(wrap, wrong, named):
    rows = np.zeros(300_000, np.int32)
    rows[::100_000] = wrong
    for use in (lambda x, rows: x[rows], lambda x, rows: F.embedding(rows, x)):
        with pytest.raises(sw.BoundsError, match=f" {named} is out of"):
            wrap(use)(sw.zeros((8, 2)), sw.asarray(rows))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_function_may_catch_a_kernels_error():
    @sw.compile
    def first_or_zeros(x, rows):
        try:
            return x[rows]
        except sw.BoundsError:
            return x[:1] * 0

    for row, expected in [(1, 1.0), (5, 0.0)]:
        assert_same(first_or_zeros(sw.ones(3), sw.asarray([row])), np.float32([expected]))
