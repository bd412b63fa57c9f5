"""`sw.Pool`: a pool of one's own, on any device."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import EllipsisType
from typing import NamedTuple, Self, TypeAlias

from stridewise.backends import choices
from stridewise.backends.choices import DEFAULT_POOLS, Choice, choosing
from stridewise.backends.device import Device
from stridewise.backends.pool import Account, CachingPool
from stridewise.backends.registry import DeviceLike, as_device
from stridewise.core.errors import ArgumentError, DeviceError, DTypeError
from stridewise.core.shapes import as_integer


class PoolStats(NamedTuple):
    """Bytes in use, kept for reuse, and most ever in use; and how often the system was asked."""

    live: int
    cached: int
    peak: int
    requests: int


class Pool:
    """Reuses freed memory, within a hard `limit` in bytes on what is live and cached together.

    Inside `with pool:`, every new tensor that this thread makes on the pool's device comes from it.
    A tensor stays valid after the block, and after the pool itself is gone.
    """

    def __init__(self, device: DeviceLike = "cpu", limit: int | None = None) -> None:
        self._device = as_device(device)
        limit = None if limit is None else _byte_count(limit, "limit")
        capacity = self._device.pool.capacity if limit is None else math.inf
        self._blocks = CachingPool(capacity, self._device.request_block, limit)

    @property
    def device(self) -> Device:
        """Whose memory it holds."""
        return self._device

    @property
    def limit(self) -> int | None:
        """The most bytes that it may hold, if there is a limit."""
        return self._blocks.limit

    def __enter__(self) -> Self:
        choices.push(Choice(self._device, self._blocks))
        return self

    def __exit__(self, *exception: object) -> None:
        choices.pop()

    def __del__(self) -> None:
        if hasattr(self, "_blocks"):  # tensors that outlive it need no cache behind them
            self._blocks.close()

    def __repr__(self) -> str:
        return f"Pool(device={str(self._device)!r}, limit={self.limit})"

    def stats(self) -> PoolStats:
        """Return the present figures."""
        blocks = self._blocks
        blocks.trim(math.inf)
        return PoolStats(blocks.live, blocks.cached, blocks.peak, blocks.requests)

    def trim(self, keep: int = 0) -> None:
        """Give cached memory back to the system, until at most `keep` bytes of it remain."""
        self._blocks.trim(_byte_count(keep, "keep"))

    def reserve(self, nbytes: int, count: int = 1) -> None:
        """Have `count` blocks ready for tensors of `nbytes` each, or raise MemoryError now."""
        nbytes, count = _byte_count(nbytes, "nbytes"), _byte_count(count, "count")
        blocks, peak, held = self._blocks, self._blocks.peak, []
        try:
            for _ in range(count):
                held.append(blocks.allocate(nbytes))
            blocks.capacity = max(blocks.capacity, blocks.live + blocks.cached)
        finally:  # or a traceback would keep them live
            held.clear()
            blocks.peak = max(peak, self.stats().live)

    @contextmanager
    def scope(self) -> Iterator[Account]:
        """Enter the pool, and yield the `live` and `peak` bytes of what is made inside.

        Scopes nest. A tensor's memory returns to the pool as soon as nothing refers to it, so after
        the block `live` is what has outlived the scope.
        """
        account = Account()
        with choosing(Choice(self._device, self._blocks, account)):
            yield account
        self._blocks.trim(math.inf)


# `...` leaves the choice to the enclosing `with pool:`, and None asks for no pool of the user's.
PoolLike: TypeAlias = Pool | EllipsisType | None


def using(pool: PoolLike, device: Device) -> AbstractContextManager[object]:
    """Return the context in which a `pool=` argument holds for a new tensor on `device`."""
    if pool is ...:
        return nullcontext()
    if pool is None:
        return choosing(DEFAULT_POOLS)
    if not isinstance(pool, Pool):
        raise DTypeError(f"pool must be a Pool or None, not a {type(pool).__name__}.")
    if pool.device != device:
        raise DeviceError(f"a tensor on {device} cannot come from a pool on {pool.device}.")
    return pool


def holds(pool: PoolLike, blocks: object, device: Device) -> bool:
    """Whether memory that came from `blocks` is already where a `pool=` argument wants it."""
    return pool is ... or (
        blocks is pool._blocks if isinstance(pool, Pool) else blocks in (None, device.pool)
    )


def _byte_count(value: float, name: str) -> int:
    count = (
        int(value) if isinstance(value, float) and value.is_integer() else as_integer(value, name)
    )
    if count < 0:
        raise ArgumentError(f"{name} must not be negative, but it is {value}.")
    return count
