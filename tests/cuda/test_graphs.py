"""Compiled calls as CUDA graphs, and numbers as kernels' arguments, on the stand-in."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import stridewise as sw
from tests.cuda.test_running import MB, address, on_gpu

N = 8


def three_kernels(x):
    """Return 2 * N * N * x for a constant x. The sums keep the kernels apart."""
    return (x.sum() + x * N).sum() + x * 0


def graphed():
    function = sw.compile(three_kernels)
    function(on_gpu(N, 0)), function(on_gpu(N, 0))
    sw.synchronize()
    return function


def test_a_compiled_call_is_one_graph_wherever_its_tensors_lie(stand_in):
    function, whole = graphed(), sw.repeat(sw.arange(3.0), N).to("cuda:0")
    inputs = [on_gpu(N, 0), on_gpu(N, 1), on_gpu(N, 2), *whole.reshape(3, N)]
    before = stand_in["launches"], stand_in["graph_launches"] + len(inputs)
    results = [function(x) for x in inputs]
    assert (stand_in["launches"], stand_in["graph_launches"]) == before
    assert stand_in["pending"] >= len(inputs), "the host waited"
    del inputs, whole, function  # while all of that is still queued
    gc.collect()
    assert stand_in["live_graphs"] == 0
    assert [x.numpy()[0] for x in results] == [0, 128, 256] * 2

    # Only the nodes whose memory has moved are updated.
    function, x = graphed(), on_gpu(N, 1)
    function(x)
    updates = stand_in["node_updates"]
    kept = function(x)
    assert stand_in["node_updates"] == updates
    assert_array_equal(function(x).numpy(), kept.numpy())
    assert stand_in["node_updates"] == updates + 1


def test_a_graph_serves_threads_streams_and_pools(stand_in):
    function = graphed()
    with ThreadPoolExecutor(4) as threads:
        results = [*threads.map(lambda i: function(on_gpu(N, i)), range(40))]
    assert [x.numpy()[0] for x in results] == [128 * i for i in range(40)]

    for stream in (stand_in.stream(), 1):
        with sw.on_stream(stream):
            y = function(on_gpu(N, 3))
            assert_array_equal(stand_in.read(address(y), N, stream), 384)

    with sw.Pool("cuda:0", limit=2 * 4 * N):
        assert_array_equal(function(on_gpu(N, 2)).numpy(), 256)
    del results, y
    x = on_gpu(N, 1)
    x.device.pool.trim()  # so the graph was last run on memory that is gone
    assert_array_equal(function(x).numpy(), 128)


def test_the_cache_is_released_to_make_room_for_a_graph(stand_in):
    function, x = sw.compile(three_kernels), on_gpu(N, 1)
    function(x)
    sw.empty(MB, dtype=sw.uint8, device="cuda:0")
    stand_in["limit"] = stand_in.used()
    assert_array_equal(function(x).numpy(), 128)
    assert (stand_in["graph_launches"], stand_in["live_graphs"]) == (1, 2)


def test_a_bad_index_ends_a_call_between_its_graphs(stand_in):
    table, total = sw.arange(float(N)).to("cuda:0"), on_gpu(N, 0)

    @sw.compile
    def add(rows):
        total.copy_from(total + three_kernels(table[rows + rows.min()]))

    good, bad = (sw.full(N, row).to("cuda:0") for row in (1, N))
    add(good), add(good)
    before = stand_in["uploads"], stand_in["launches"], stand_in["graph_launches"] + 2
    add(good)
    assert (stand_in["uploads"], stand_in["launches"], stand_in["graph_launches"]) == before
    with pytest.raises(IndexError, match="index 16"):
        add(bad)
    assert_array_equal(total.numpy(), 3 * 256)
    add(good)
    assert_array_equal(total.numpy(), 4 * 256)


def test_numbers_travel_with_their_launches(stand_in):
    x, factor = on_gpu(N, 1), sw.asarray(0.0)
    function = sw.compile(lambda x, factor: three_kernels(x * factor))
    function(x, factor)
    uploads, results = stand_in["uploads"], []
    for value in (2.0, -3.0, np.inf):
        factor.fill(value)
        results += x * value, x * factor, function(x, factor)
    assert stand_in["uploads"] == uploads
    expected = [2, 2, 256, -3, -3, -384, np.inf, np.inf, np.nan]
    assert_array_equal([x.numpy()[0] for x in results], expected)
