"""`sw.Pool` on the CPU. tests/devices runs the same tests on a device."""

import gc
import threading
import weakref

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.pool import CachingPool, request_from_host
from stridewise.backends.registry import as_device

MB = 1_000_000


@pytest.fixture
def device():
    return as_device("cpu")


def block(nbytes, device, **options):
    return sw.empty(nbytes, dtype=sw.uint8, device=device, **options)


class TestPool:
    def test_freed_memory_is_reused_and_counted(self, device):
        with sw.Pool(device) as pool:
            a, b = block(4096, device), block(1024, device)
            assert pool.stats() == (5120, 0, 5120, 2)
            address = a._buffer.address
            del a, b
            assert pool.stats() == (0, 5120, 5120, 2)
            assert block(4096, device)._buffer.address == address
            assert pool.stats().requests == 2

    def test_cached_blocks_do_not_count_against_the_limit(self, device):
        with sw.Pool(device, limit=100 * MB) as pool:
            block(60 * MB, device)
            block(90 * MB, device)
            assert pool.stats()[:3] == (0, 90 * MB, 90 * MB)
            held = block(5 * MB, device)
            figures = "110,000,000 bytes .* 5,000,000 are live and 90,000,000 cached"
            with pytest.raises(MemoryError, match=figures):
                block(110 * MB, device)
            assert sw.ones(2, device=device).tolist() == [1, 1]
            assert pool.stats().live == held.nbytes

    def test_the_limit_is_exact(self, device):
        with sw.Pool(device, limit=1001):
            held = [block(1000, device), block(1, device)]
            with pytest.raises(sw.OutOfMemoryError):
                block(1, device)
        assert len(held) == 2

    def test_a_small_tensor_never_pins_a_large_block(self, device):
        with sw.Pool(device, limit=MB) as pool:
            block(900_000, device)
            small = block(8, device)
            large = block(MB - 8, device)
            assert pool.stats().live == small.nbytes + large.nbytes

    def test_more_than_the_system_has_is_a_memory_error(self, device):
        with sw.Pool(device) as pool:
            block(1024, device)
            with pytest.raises(MemoryError, match="0 are live and 1,024 cached"):
                block(1 << 60, device)
            assert pool.stats().cached == 0
            assert block(4096, device).nbytes == pool.stats().live

    def test_other_pools_release_their_blocks_before_one_fails(self, device):
        idle = sw.Pool(device)
        idle.reserve(4096)
        with pytest.raises(MemoryError):
            block(1 << 60, device, pool=sw.Pool(device))
        assert idle.stats().cached == 0

    def test_trimming(self, device):
        pool = sw.Pool(device)
        pool.reserve(1024, 3)
        held = block(1024, device, pool=pool)
        pool.trim(1500)
        assert pool.stats()[:2] == (held.nbytes, 1024)
        pool.trim()
        assert pool.stats()[:2] == (held.nbytes, 0)

    def test_reserving_ahead(self, device):
        pool = sw.Pool(device, limit=4000)
        pool.reserve(1000, 3)
        assert pool.stats() == (0, 3000, 0, 3)
        held = [block(1000, device, pool=pool) for _ in range(3)]
        assert pool.stats() == (3000, 0, 3000, 3)
        with pytest.raises(MemoryError) as failure:
            pool.reserve(600, 2)
        assert "600 bytes" in str(failure.value)
        assert pool.stats().live == 1000 * len(held)

    def test_scopes_nest_and_account_for_what_is_made_inside(self, device):
        pool = sw.Pool(device)
        before = block(64, device, pool=pool)
        with pool.scope() as outer:
            kept = block(1024, device)
            with pool.scope() as inner:
                block(4096, device)
                escaped = sw.ones(4, device=device)
            assert (inner.live, inner.peak) == (16, 4096)
            assert (outer.live, outer.peak) == (1040, 5120)
            del kept
        assert (outer.live, pool.stats().live) == (16, before.nbytes + 16)
        with pool:
            sw.zeros(4, device=device)
        assert escaped.tolist() == [1] * 4

    def test_an_exception_leaves_the_pool(self, device):
        pool = sw.Pool(device, limit=0)
        with pytest.raises(MemoryError), pool, pool.scope():
            block(1, device)
        assert block(1, device).nbytes == 1

    @pytest.mark.parametrize(
        "make",
        [
            lambda x: x + x,
            lambda x: x.sum(),
            lambda x: x.copy(),
            lambda x: x[[1, 0]],
            lambda x: sw.zeros_like(x),
            lambda x: sw.arange(2, device=x.device),
            lambda x: sw.eye(2, device=x.device),
            lambda x: sw.asarray([1.0, 2.0], device=x.device),
            lambda x: sw.asarray(1.0, sw.float32, device=x.device),
            lambda x: sw.asarray(np.ones(2), device=x.device, copy=True),
            lambda x: sw.random.uniform(size=2, device=x.device),
        ],
    )
    def test_every_new_tensor_comes_from_it_however_small(self, device, make):
        x = sw.ones(2, device=device)
        make(x)  # so that the quickest path is ready
        with sw.Pool(device) as pool:
            result = make(x)
        assert pool.stats().live == result.nbytes

    def test_an_argument_chooses_another_pool_or_none(self, device):
        second = sw.Pool(device)
        with sw.Pool(device) as first:
            a = sw.ones(4, device=device, pool=second)
            b = sw.ones(8, device=device, pool=None)
            assert (first.stats().live, second.stats().live) == (0, 16)
            assert a.to(pool=second) is a
            assert b.to(pool=None) is b
            a, b = a.to(pool=None), b.to(pool=second)
            assert (first.stats().live, second.stats().live) == (0, 32)
        assert (a.tolist(), b.tolist()) == ([1] * 4, [1] * 8)

    def test_the_innermost_pool_serves_and_only_its_own_thread(self, device):
        made = []
        with sw.Pool(device) as outer, sw.Pool(device) as inner:
            thread = threading.Thread(target=lambda: made.append(block(64, device)))
            thread.start()
            thread.join()
            made.append(block(128, device))
        assert (len(made), outer.stats().live, inner.stats().live) == (2, 0, 128)

    @pytest.mark.parametrize("limit", [None, 10 * MB])
    def test_a_loop_asks_for_nothing_after_its_first_pass(self, device, limit):
        x, requests = sw.ones((200, 200), device=device), []
        with sw.Pool(device, limit) as pool:
            for _ in range(4):
                assert ((x @ x) + x).sum().item() == 201 * 200**2
                requests.append((pool.stats().requests, device.pool.requests))
        assert requests[0][0] > 0
        assert requests == requests[:1] * 4

    def test_a_tensor_outlives_its_pool(self, device):
        with sw.Pool(device) as pool:
            view = sw.arange(4, device=device)[1:]
            block(4096, device)
        blocks = weakref.ref(pool._blocks)
        del pool
        gc.collect()
        assert blocks().cached == 0
        assert view.tolist() == [1, 2, 3]
        del view
        assert blocks() is None

    def test_bad_arguments(self, device):
        with pytest.raises(sw.ArgumentError, match="limit must not be negative"):
            sw.Pool(device, limit=-1)
        with pytest.raises(sw.DTypeError, match="limit"):
            sw.Pool(device, limit="1 MB")
        with pytest.raises(sw.DTypeError, match="must be a Pool or None"):
            sw.ones(1, device=device, pool=True)


def test_an_allocation_succeeds_with_what_another_pool_had_cached():
    def request(size):
        if sum(pool.live + pool.cached for pool in pools) + size > 4096:
            raise MemoryError
        return request_from_host(size)

    pools = [CachingPool(4096, request), CachingPool(4096, request)]
    pools[0].allocate(4096)
    assert pools[1].allocate(2048).nbytes == 2048


def test_ever_growing_sizes_stay_under_the_cap(device):
    with sw.Pool() as pool:
        for size in range(1, 101):
            block(size * 4 * MB, device)
            assert pool.stats().cached <= device.pool.capacity
