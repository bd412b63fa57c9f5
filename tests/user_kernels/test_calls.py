"""Calling a kernel: its result's form, what is compiled in, `compile` and gradients."""

import re

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.cpu.render import render_kernel
from tests.compiler.support import counted
from tests.support import assert_same, dense, random_values


@sw.kernel
def shifted(k, x, by):
    *others, last = k.coordinates
    return x[(*others, last - by)]


def test_the_result_follows_the_first_tensor():
    one = sw.kernel(lambda k, *args: 1)
    x = sw.empty((2, 5, 6, 7), dtype=sw.int16, layout="NHWC")
    y = one(0.5, x, sw.empty(3))
    assert (y.shape, y.dtype, y.layout) == (x.shape, sw.int16, "NHWC")
    assert_same(one(x, shape=(2, 9)), np.ones((2, 9), np.int16))
    assert_same(one(shape=5), np.ones(5, np.float32))


def test_out_may_be_strided_or_an_input(engine):
    x, out = sw.arange(40), sw.zeros(10, dtype=sw.int64)
    view = out[::-2]
    assert shifted(x, -1, out=view) is view
    assert out.tolist() == [0, 5, 0, 4, 0, 3, 0, 2, 0, 1]
    assert shifted(x, 1, out=x).tolist() == [0, *range(39)]


def test_one_trace_and_one_kernel_serve_all_sizes_and_numbers(rng, built):
    traces = []

    @sw.kernel
    def scaled(k, x, gain):
        traces.append(x.dtype)
        return x[k.coordinates] * gain

    for gain, shape in enumerate([(1, 5), (3, 16), (17, 33), (200, 300)]):
        values = random_values(rng, shape)
        assert_same(scaled(dense(values), gain + 0.5), values * (gain + 0.5))
    assert (len(traces), len(built)) == (1, 1)


def test_keywords_are_compiled_in_by_value_and_type():
    inverse = sw.kernel(lambda k, *, of, flip=False: 1 / k.astype(-of if flip else of, sw.float32))
    assert inverse(shape=(), of=0.0).item() == np.inf
    assert inverse(shape=(), of=-0.0).item() == -np.inf
    assert inverse(shape=(), of=2, flip=True).item() == -0.5


def test_adjacent_reads_are_vector_loads_and_uniform_ones_scalar(built):
    x = sw.ones((5, 64))
    sw.kernel(lambda k, x: x[k.coordinates[0], k.shape[1] - 1 - k.coordinates[1]])(x)
    sw.kernel(lambda k, x: x[k.coordinates[0], 3])(x)
    adjacent, uniform = map(render_kernel, built)
    assert re.search(r"load <\d+ x float>", adjacent)
    assert uniform.count("load float") == uniform.count("store <") + uniform.count("store float")


def test_the_gpu_schedule_is_scalar_and_needs_no_float64(gpu_schedule, built):
    @sw.kernel
    def mixed(k, x, limit):
        (i,) = k.coordinates
        return k.where((i < 2.5) | (i > limit) | (i == x[i] * limit / 4), i, -1)

    result = mixed(sw.full(7, 4.0) * 4 / 4.5, 4.5, dtype=sw.float16)
    assert result.tolist() == [0, 1, 2, -1, 4, 5, 6]
    (k,) = built
    assert [statement.op for statement in k.body if statement.body] == ["parallel"]
    assert not re.search(r"double|<\d+ x |alloca \[", render_kernel(k))


def test_inside_compile(rng):
    def step(x, out):
        y = shifted(sw.exp(x), 1) + shifted(x, -2) * shifted(x[:0], 0, shape=x.shape) + x
        shifted(y, 1, out=out)
        return shifted(y, 3) * 2

    fast, traces = counted(step)
    inputs = [dense(random_values(rng, (2, 5, 6, 19)), "NHWC") for _ in range(3)]
    outs = [sw.empty(x.shape) for x in inputs]
    results = list(map(fast, inputs, outs))
    assert len(traces) == 1
    for x, out, result in zip(inputs, outs, results, strict=True):
        written = sw.empty(x.shape)
        np.testing.assert_allclose(result, step(x, written), atol=1e-5)
        np.testing.assert_allclose(out, written, atol=1e-5)


def test_a_kernel_can_be_compiled_by_itself():
    assert sw.compile(shifted)(sw.arange(4), 1).tolist() == [0, 0, 1, 2]


def test_there_is_no_gradient():
    with pytest.raises(sw.GradientError, match="shifted has no gradient"):
        sw.grad(lambda x: shifted(x, 1).sum())(sw.ones(3))


GAIN = 2


def test_a_changed_variable_is_seen_at_every_rank_and_inside_compile(monkeypatch):
    table = np.ones(2)

    @sw.kernel
    def scaled(k, x):
        return x[k.coordinates] * GAIN * float(table[1])

    fast = sw.compile(lambda x: scaled(x) + 0)
    for gain, table[1] in [(2, 1), (5, 1), (5, 3)]:
        monkeypatch.setitem(globals(), "GAIN", gain)
        for function, shape in [(scaled, 1), (scaled, (1, 1)), (fast, 1)]:
            assert function(sw.ones(shape)).item() == gain * table[1]


def test_a_kernel_that_changes_a_variable_runs_at_each_call():
    calls = 0

    @sw.kernel
    def count(k):
        nonlocal calls
        calls += 1
        return calls

    assert [count(shape=1).item() for _ in range(3)] == [1, 2, 3]
