"""The caching allocator: fresh pages cost more than most kernels, so freed blocks are reused."""

from __future__ import annotations

import threading
from collections import deque
from typing import NamedTuple

import numpy as np

from stridewise.backends.buffer import Buffer, Lease, address_of
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import OutOfMemoryError
from stridewise.core.locks import fork_safe

ALIGNMENT = 64
_SIZE_CLASS_BITS = 3  # eight sizes to each doubling, so a block wastes an eighth at most


class _Block(NamedTuple):
    size: int
    address: int
    memory: NDArray


class _BlockLease(Lease):
    def __init__(self, pool: CachingPool, block: _Block, nbytes: int) -> None:
        super().__init__(block.address, nbytes, block)
        self._pool = pool

    def __del__(self) -> None:
        self._pool.give_back(self.owner)


class CachingPool:
    """Hands out aligned blocks, and keeps up to `capacity` bytes of freed ones, newest longest."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.live = self.cached = 0
        self._by_size: dict[int, list[_Block]] = {}
        self._by_age: dict[int, _Block] = {}  # keyed by address, oldest first
        self._returned: deque[_Block] = deque()
        self._lock = fork_safe(threading.Lock())

    def allocate(self, nbytes: int) -> Buffer:
        """Return `nbytes` of uninitialised memory."""
        granule = 1 << max(nbytes.bit_length() - 1 - _SIZE_CLASS_BITS, 0)
        size = nbytes + -nbytes % granule
        with self._lock:
            self._collect()
            block = self._reuse(size) or self._request(size, nbytes)
            self.live += size
        return Buffer.leased(_BlockLease(self, block, nbytes), imported=False)

    def give_back(self, block: _Block) -> None:
        """Take a block back. Finalisers call this, even inside `allocate`, so it never waits."""
        self._returned.append(block)
        if self._lock.acquire(blocking=False):
            try:
                self._collect()
            finally:
                self._lock.release()

    def _collect(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self.live -= block.size
            if block.size <= self.capacity:
                self._by_size.setdefault(block.size, []).append(block)
                self._by_age[block.address] = block
                self.cached += block.size
        self._trim(self.capacity)

    def _trim(self, limit: int) -> None:
        while self.cached > limit:
            oldest = self._by_age.pop(next(iter(self._by_age)))
            self._by_size[oldest.size].pop(0)
            self.cached -= oldest.size

    def _reuse(self, size: int) -> _Block | None:
        blocks = self._by_size.get(size)
        if not blocks:
            return None
        newest = blocks.pop()  # the likeliest to be in the processor's cache
        del self._by_age[newest.address]
        self.cached -= size
        return newest

    def _request(self, size: int, requested: int) -> _Block:
        cached = self.cached
        for limit in (self.capacity, 0):
            self._trim(limit)
            try:
                memory = np.empty(size + ALIGNMENT, np.uint8)
            except (MemoryError, ValueError):
                continue
            address = address_of(memory)
            return _Block(size, address + -address % ALIGNMENT, memory)
        raise OutOfMemoryError(
            f"cannot allocate {requested:,} bytes; {self.live:,} are live, "
            f"and releasing the {cached:,} cached did not help."
        )
