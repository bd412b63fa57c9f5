"""The caching allocator."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.cpu.device import CPU
from stridewise.backends.pool import CachingPool
from tests.runtime.children import run_python

MB = 1 << 20


def test_a_freed_block_serves_the_next_request_of_about_its_size():
    pool = CachingPool(8 * MB)
    address = pool.allocate(MB).address
    assert (pool.live, pool.cached) == (0, MB)
    again = pool.allocate(MB - 100)
    assert (again.address, again.memory.nbytes) == (address, MB - 100)
    assert (pool.live, pool.cached) == (MB, 0)


def test_live_blocks_are_aligned_disjoint_and_waste_little(rng):
    pool = CachingPool(MB)
    sizes = rng.integers(1, 200_000, 60).tolist()
    for _ in range(2):
        buffers = sorted(map(pool.allocate, sizes), key=lambda buffer: buffer.address)
        starts = np.array([buffer.address for buffer in buffers])
        assert not (starts % 64).any()
        assert (np.diff(starts) >= [buffer.memory.nbytes for buffer in buffers[:-1]]).all()
        assert sum(sizes) <= pool.live <= sum(sizes) * 9 / 8
        del buffers


def test_ever_growing_sizes_stay_under_the_cap():
    pool = CachingPool(20 * MB)
    for size in range(1, 101):
        pool.allocate(size * MB)
        assert pool.live == 0
        assert 0 < pool.cached <= 20 * MB


@pytest.mark.skipif(sys.platform != "linux", reason="reads resident memory from /proc")
def test_blocks_beyond_the_cap_go_back_to_the_system():
    code = """
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        CPU.pool.capacity = 32 << 20
        before = resident()
        for megabytes in range(1, 41):
            sw.empty(megabytes << 20, dtype=sw.uint8).numpy()[::4096] = 1
        print((resident() - before) >> 20)
    """
    assert int(run_python(code)) < 100  # of 820 in all


def test_the_block_freed_longest_ago_is_evicted_first():
    pool = CachingPool(6 * MB)
    addresses = {size: pool.allocate(size * MB).address for size in (1, 2, 4)}
    assert pool.cached == 6 * MB
    kept = [pool.allocate(size * MB) for size in (2, 4)]
    assert [buffer.address for buffer in kept] == [addresses[2], addresses[4]]
    assert pool.cached == 0


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[5:][::2],
        lambda x: x.numpy()[5:][::2],
        lambda x: x.numpy().data,
        lambda x: sw.asarray(x.numpy()[5:]),
    ],
    ids=["tensor", "array", "memoryview", "reimport"],
)
def test_a_view_keeps_its_block_until_it_dies(view, monkeypatch):
    pool = CachingPool(8 * MB)
    monkeypatch.setattr(CPU, "pool", pool)
    kept = view(sw.full(MB, 7, dtype=sw.uint8))
    sw.zeros(MB, dtype=sw.uint8)
    pool.trim()
    assert pool.live == MB
    assert (np.asarray(kept) == 7).all()
    del kept
    pool.trim()
    assert pool.live == 0


def test_recycled_memory_serves_again_only_once_nothing_shows_it():
    pool = CachingPool(MB)
    first = pool.recycle(20_000)
    address, view = first.address, first.memory[5:][::2]
    del first
    second = pool.recycle(20_000)
    assert second.address != address
    del view
    assert pool.recycle(20_000).address == address


def test_an_impossible_request_reports_the_figures_and_the_next_one_works():
    pool = CachingPool(8 * MB)
    live = pool.allocate(MB)
    pool.allocate(2 * MB)
    with pytest.raises(sw.OutOfMemoryError) as caught:
        pool.allocate(1 << 60)
    for figure in (1 << 60, MB, 2 * MB):
        assert f" {figure:,} " in str(caught.value)
    assert pool.allocate(MB).address != live.address
    assert pool.live == MB


@pytest.mark.parametrize("take", [CachingPool.allocate, CachingPool.recycle])
def test_threads_never_receive_the_same_block(take):
    pool = CachingPool(MB)

    def churn(mark):
        held = []
        for step in range(500):
            held.append(take(pool, 20_000 * (1 + step % 3)))
            held[-1].memory[:] = mark
            if len(held) > 3 and not (held.pop(0).memory == mark).all():
                return False
        return True

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(churn, range(4)))
    pool.trim()
    assert pool.live == 0


def test_a_collection_in_the_middle_of_an_allocation_does_not_deadlock():
    code = """
        import gc
        gc.set_threshold(1)
        for step in range(1000):
            cycle = [sw.empty(5000 + 500 * (step % 50))]
            cycle.append(cycle)
        del cycle
        gc.collect()
        CPU.pool.trim()
        print(CPU.pool.live)
    """
    assert run_python(code) == "0"
