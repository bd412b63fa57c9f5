"""Results are the caller's own, and nothing else is allocated or kept."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import stridewise as sw
from stridewise.backends.cpu.device import CPU, CpuDevice
from tests.compiler.support import leaf, vector


def centred(x):
    return (x - x.sum(0)).sum(1)


def test_a_later_call_leaves_earlier_results_alone():
    fast = sw.compile(lambda x: 2 * x)
    for _ in range(5):
        fast(vector(0))
    a, b = fast(vector(1)), fast(vector(4))
    assert (a.tolist(), b.tolist()) == ([2], [8])


@pytest.mark.parametrize("make", [lambda: sw.asarray([1.0, 1.0]), lambda: sw.ones(2)])
def test_equal_and_constant_results_have_memory_of_their_own(make):
    fast = sw.compile(lambda: (make(), make()))
    first, second = fast()
    first += 1
    assert [x.tolist() for x in (first, second, *fast())] == [[2, 2], [1, 1], [1, 1], [1, 1]]


def test_a_constant_that_is_written_starts_afresh_at_each_call():
    @sw.compile
    def function(x):
        total = sw.asarray([1.0, 2.0])
        total[1:] += x
        return total * 2

    assert [function(vector(1)).tolist() for _ in range(2)] == [[2, 6]] * 2


def test_threads_replay_one_trace_at_once():
    fast = sw.compile(centred)
    inputs = [sw.full((64, 256), float(n)) for n in range(200)]
    with ThreadPoolExecutor(4) as workers:
        results = list(workers.map(fast, inputs))
    assert [set(y.tolist()) for y in results] == [{-63 * 256 * n} for n in range(200)]


def test_a_replay_allocates_only_its_results(monkeypatch):
    fast, x = sw.compile(lambda x, w: sw.sort(centred(x @ w))), sw.ones((50, 30))
    w, sizes, allocate = sw.ones((30, 20)), [], CPU.allocate
    fast(x, w)
    monkeypatch.setattr(CPU, "allocate", lambda nbytes: sizes.append(nbytes) or allocate(nbytes))
    result = fast(x, w)
    assert sizes == [result.nbytes]


@pytest.mark.parametrize("make", [vector, leaf])
def test_the_first_calls_tensors_are_freed_without_the_collector(make):
    fast = sw.compile(lambda batch: (batch["x"][::-1], batch["x"] * batch["x"]))
    gc.collect()
    gc.disable()
    try:
        x = make(1, 2)
        buffers = [weakref.ref(y._buffer) for y in fast({"x": x})]
        del x
        assert [buffer() for buffer in buffers] == [None, None]
    finally:
        gc.enable()


def test_memory_does_not_grow_over_many_steps(monkeypatch):
    monkeypatch.setattr(CPU, "allocate", CpuDevice.allocate.__get__(CPU))  # guards keep it all
    w, state = leaf(1, 2), (vector(0),)

    @sw.compile
    def step(x):
        nonlocal state
        w.grad, loss = None, (w * x).sum()
        loss.backward()
        state = (state[0] + loss.detach(),)
        return loss

    def traced_after(steps):
        for _ in range(steps):
            step(vector(1, 1))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    traced_after(1)
    tracemalloc.start()
    try:
        before = traced_after(50)
        assert traced_after(1000) - before < 8000
    finally:
        tracemalloc.stop()
    assert state[0].item() == 3 * 1051
