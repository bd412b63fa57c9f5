"""The caching allocator: fresh pages cost more than most kernels, so freed blocks are reused."""

from __future__ import annotations

import math
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stridewise.backends.buffer import Buffer, DeviceBuffer, Lease, address_of
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import OutOfMemoryError
from stridewise.core.locks import fork_safe

ALIGNMENT = 64
_SIZE_CLASS_BITS = 3  # eight sizes to each doubling, so a block wastes an eighth at most
# Results of a few sizes come and go many times a millisecond. See `CachingPool.spare`.
_SPARES_PER_SIZE, _SPARE_SIZES = 4, 32
_lock = fork_safe(threading.Lock())  # one for all pools, since a fork hook cannot be taken back
_pools: weakref.WeakSet[CachingPool] = weakref.WeakSet()


class Block(NamedTuple):
    """Memory from the system, which gets it back when `memory` is dropped."""

    size: int
    address: int
    memory: Any
    on_host: bool = True


def request_from_host(size: int) -> Block:
    """Return an aligned block of ordinary memory, or raise MemoryError."""
    if size >= 1 << 62:
        raise MemoryError
    memory = np.empty(size + ALIGNMENT, np.uint8)
    address = address_of(memory)
    return Block(size, address + -address % ALIGNMENT, memory)


class Account:
    """The bytes of some blocks that are in use now, and the most that ever were."""

    live = peak = 0


class _BlockLease(Lease):
    def __init__(
        self, pool: CachingPool, block: Block, nbytes: int, accounts: Sequence[Account]
    ) -> None:
        super().__init__(block.address, nbytes, block)
        self._pool, self._accounts = pool, accounts

    def __del__(self) -> None:
        self._pool.give_back(self.owner, self._accounts)


@lru_cache(maxsize=256)
def _size_class(nbytes: int) -> int:
    return nbytes + -nbytes % (1 << max(nbytes.bit_length() - 1 - _SIZE_CLASS_BITS, 0))


def _unreferenced(arrays: Sequence[NDArray], references: int) -> NDArray | None:
    """Return an array that has just so many references. Two threads that meet both pass it by."""
    for array in arrays:
        if sys.getrefcount(array) == references:
            return array
    return None


def _count_references_to_a_spare() -> int:
    """Python's versions differ in how many the search itself holds."""
    spares = (np.empty(0),)
    return next(n for n in range(9) if _unreferenced(spares, n) is not None)


_REFERENCES_TO_A_SPARE = _count_references_to_a_spare()


class CachingPool(Account):
    """Hands out blocks, and keeps up to `capacity` bytes of freed ones, the newest longest.

    Live and cached bytes together never exceed `limit`. A block serves only requests of its own
    size class, so a small tensor never holds a large block.
    """

    def __init__(
        self,
        capacity: float,
        request: Callable[[int], Block] = request_from_host,
        limit: int | None = None,
    ) -> None:
        self.capacity, self.limit, self._ask_system = capacity, limit, request
        self.cached = self.requests = 0
        self._by_size: dict[int, dict[int, Block]] = {}  # and then by address
        self._by_age: dict[int, Block] = {}  # keyed by address, oldest first
        self._returned: deque[tuple[Block, Sequence[Account]]] = deque()
        self._spares: dict[int, tuple[NDArray, ...]] = {}
        with _lock:
            _pools.add(self)

    def allocate(self, nbytes: int, accounts: Sequence[Account] = ()) -> Buffer:
        """Return `nbytes` of uninitialised memory, and charge it to `accounts` while it lives."""
        # Under a limit no byte goes to rounding, so that what is said to fit does.
        size, accounts = _size_class(nbytes) if self.limit is None else nbytes, (self, *accounts)
        with _lock:
            self._collect()
            block = self._reuse(size) or self._request(size, nbytes)
            for account in accounts:
                account.live += block.size
                account.peak = max(account.peak, account.live)
        lease = _BlockLease(self, block, nbytes, accounts)
        if block.on_host:
            buffer = Buffer.leased(lease, imported=False)
        else:
            buffer = DeviceBuffer(block.address, nbytes, block.memory, lease)
        buffer.pool = self
        return buffer

    def recycle(self, nbytes: int) -> Buffer:
        """Do `allocate` on the host, from a `spare`."""
        buffer = Buffer(self.spare(nbytes)[:nbytes])
        buffer.pool = self
        return buffer

    def spare(self, nbytes: int) -> NDArray:
        """Return `nbytes` or a few more on the host, quickly if such memory has just been dropped.

        The newest few arrays of a size are held here, and stay live. One that nothing else refers
        to can serve again, with no lock and no accounts.
        """
        size = _size_class(nbytes)
        spares = self._spares.get(size, ())
        memory = _unreferenced(spares, _REFERENCES_TO_A_SPARE)
        if memory is None:
            memory = self.allocate(size).memory
            if len(self._spares) >= _SPARE_SIZES and not spares:
                self._spares = {}
            self._spares[size] = (*spares, memory)[-_SPARES_PER_SIZE:]
        return memory

    def trim(self, keep: float = 0) -> None:
        """Give cached blocks back to the system, oldest first, down to `keep` bytes."""
        self._spares = {}
        with _lock:
            self._collect()
            self._trim(keep)

    def release_all(self) -> None:
        """Empty the caches of all pools on this device."""
        with _lock:
            self._release_all()

    def close(self) -> None:
        """Cache nothing from now on. A finaliser calls this, so it never waits."""
        self.capacity = 0
        self._collect_if_free()

    def give_back(self, block: Block, accounts: Sequence[Account]) -> None:
        """Take a block back. Finalisers call this, even inside `allocate`, so it never waits."""
        self._returned.append((block, accounts))
        self._collect_if_free()

    def _collect_if_free(self) -> None:
        acquired: list[bool] = []
        try:
            # One call takes the lock and notes that, so Ctrl-C cannot come between the two.
            acquired.extend(map(_lock.acquire, [False]))
            if acquired == [True]:
                self._collect()
        finally:
            if acquired == [True]:
                _lock.release()

    def _collect(self) -> None:
        while self._returned:
            block, accounts = self._returned.popleft()
            for account in accounts:
                account.live -= block.size
            if block.size <= self.capacity:
                self._by_age[block.address] = block
                self.cached += block.size
                self._by_size.setdefault(block.size, {})[block.address] = block
        self._trim(self.capacity)

    def _trim(self, limit: float) -> None:
        while self.cached > limit:
            self._take(next(iter(self._by_age.values())))

    def _reuse(self, size: int) -> Block | None:
        blocks = self._by_size.get(size)
        # The newest is the likeliest to be in the processor's cache.
        return self._take(next(reversed(blocks.values()))) if blocks else None

    def _take(self, block: Block) -> Block:
        """Remove a block from the cache. After Ctrl-C it may be listed only by age."""
        alike = self._by_size.get(block.size, {})
        alike.pop(block.address, None)
        if not alike:
            self._by_size.pop(block.size, None)
        del self._by_age[block.address]
        self.cached -= block.size
        return block

    def _request(self, size: int, requested: int) -> Block:
        room = math.inf if self.limit is None else self.limit - self.live - size
        state = f"{self.live:,} are live and {self.cached:,} cached"
        if room < 0:
            raise OutOfMemoryError(
                f"cannot allocate {requested:,} bytes within a limit of {self.limit:,}: {state}."
            )
        self._trim(room)
        with suppress(MemoryError):
            return self._ask(size)
        self._release_all()
        try:
            return self._ask(requested)  # rounding up may have been what did not fit
        except MemoryError as error:
            limit = f"\n{error}" if isinstance(error, OutOfMemoryError) else ""
        raise OutOfMemoryError(
            f"cannot allocate {requested:,} bytes: {state}, and releasing those did not help."
            + limit
        )

    def _ask(self, size: int) -> Block:
        self.requests += 1
        return self._ask_system(max(size, 1))._replace(size=size)

    def _release_all(self) -> None:
        """Empty the caches of all pools on this device: any of them may hold what is missing."""
        for pool in _pools:
            if pool._ask_system == self._ask_system:
                pool._spares = {}
                pool._collect()
                pool._trim(0)
