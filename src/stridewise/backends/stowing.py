"""Weights that are held only in their packed form, until something asks for them as they were."""

import threading
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stridewise.backends.buffer import Buffer, Lease
from stridewise.backends.pool import request_from_host
from stridewise.core.dtypes import NDArray
from stridewise.core.locks import fork_safe
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Copy

_lock = fork_safe(threading.Lock())


class _Packed(NamedTuple):
    """Where a buffer's elements lie in another."""

    buffer: Buffer
    copies: Sequence[Copy]
    start: int  # from which the offsets of the originals count

    def unpacked(self, nbytes: int) -> Buffer:
        memory = _aligned(nbytes)
        for there, own in self.copies:
            _bits(own, memory, self.start)[...] = _bits(there, self.buffer.memory, 0)
        return Buffer(memory)


def _aligned(nbytes: int) -> NDArray:
    """Return memory that goes back to the system when it is dropped, and not to a pool."""
    block = request_from_host(nbytes)
    return np.asarray(Lease(block.address, nbytes, block))


def _bits(x: Operand, memory: NDArray, start: int) -> NDArray:
    size = x.dtype.itemsize
    strides = [stride * size for stride in x.strides]
    return np.ndarray(x.shape, f"V{size}", memory, start + x.offset, strides)


class Stowed(Buffer):
    """Takes over a buffer on the host, and lets it go once a packed form has all of its elements.

    The first use of `memory` or `address` opens it for good, and it is then a buffer like any
    other. Until then nobody has a pointer into it, and nothing can have written to it, so what
    it takes over may be read-only.
    """

    def __init__(self, buffer: Buffer) -> None:
        self._held: Buffer | _Packed = buffer
        self.pool, self._nbytes, self._is_open = buffer.pool, buffer.nbytes, False

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self._nbytes

    @cached_property
    def memory(self) -> NDArray:  # type: ignore[override]
        """The bytes as they were, from now on."""
        with _lock:
            memory = stored = self.borrowed().memory
            if not stored.flags.writeable:
                memory = _aligned(self._nbytes)
                memory[...] = stored.reshape(-1).view(np.uint8)
            self._held, self._is_open = Buffer(memory), True
            return memory

    def borrowed(self) -> Buffer:
        """Return the bytes as they were, to be read and dropped."""
        held = self._held
        return held.unpacked(self._nbytes) if isinstance(held, _Packed) else held

    def stow_in(self, packed: Buffer, copies: Sequence[Copy], start: int) -> None:
        """Hold only `packed`, if the `copies` into it, which do not overlap, took everything."""
        if sum(own.footprint for _, own in copies) == self._nbytes:
            with _lock:
                if not self._is_open:
                    self._held = _Packed(packed, copies, start)

    def _is_worth_keeping(self, key: Hashable, contents: list[object], derived: Buffer) -> bool:
        return not self._is_open or super()._is_worth_keeping(key, contents, derived)
