"""`Buffer`: the memory behind a tensor and all its views, and what is known of who can write it."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from stridewise.backends.memos import drop_memos
from stridewise.core.dtypes import NDArray

# Room for the packings of a forward and a backward pass, even of float16 widened to float32.
_DERIVED_BYTES_PER_BYTE = 8
_DERIVED_BYTES_FLOOR = 1 << 20

# In NumPy's ABI, an array's data pointer follows the header that all objects have.
ARRAY_DATA = object.__basicsize__

_watched_and_shared: set[weakref.ref[Buffer]] = set()


class Lease:
    """Bytes at an address, as NumPy sees them, with an owner that keeps them valid.

    Every array made from a lease keeps the lease itself alive, which is not so for an array that
    others were sliced from: NumPy collapses chains of `.base`.
    """

    def __init__(self, address: int, nbytes: int, owner: Any, writable: bool = True) -> None:
        self.address, self.owner = address, owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "shape": (nbytes,),
            "typestr": "|u1",
        }


def address_of(array: NDArray) -> int:
    """Return the address of an array's first element."""
    assert isinstance(array, np.ndarray)
    return ctypes.c_size_t.from_address(id(array) + ARRAY_DATA).value


class Buffer:
    """Contiguous memory. `version` counts our writes; others' writes cannot be seen."""

    # Defaults stand on the class, so that the buffer of a small result costs one assignment.
    version = 0
    imported = False
    on_host = True  # whether `memory` is there for NumPy
    pool: object = None  # the one that it came from
    holds_values = True  # all do, but those that stand for results while a function is traced
    tracked = False  # whether some tensor on it has had a place in the gradient graph
    accumulates = False  # whether one has been a `grad`, to which backward passes add
    relied_on = False  # whether a `Memo` has been about it
    savers: set[weakref.ref[Any]] | None = None  # what gradients need of it, and have not copied
    _watched = False
    _address = 0
    _nbytes: int  # of a buffer that has no `memory`
    _export: weakref.ref[Lease] | None = None
    _contents: object | None = None
    _derived: dict[Hashable, tuple[list[object], Buffer | None]] | None = None

    def __init__(self, memory: NDArray) -> None:
        self.memory = memory

    @classmethod
    def leased(cls, lease: Lease, *, imported: bool) -> Buffer:
        """Return a buffer over a lease; `imported` says that others can reach the memory."""
        buffer = cls(np.asarray(lease))
        buffer._address, buffer.imported = lease.address, imported
        return buffer

    @property
    def address(self) -> int:
        """The address of the first byte."""
        if not self._address:
            self._address = address_of(self.memory)
        return self._address

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self.memory.nbytes if self.on_host else self._nbytes

    @property
    def shared(self) -> bool:
        """Whether another library could be writing to this memory."""
        return self.imported or (self._export is not None and self._export() is not None)

    def note_write(self) -> None:
        """Record that the contents have changed."""
        self.version += 1
        self.forget_contents()
        if _watched_and_shared and self.shared:
            for reference in list(_watched_and_shared):
                other = reference()
                if other is not None and other is not self and self.overlaps(other):
                    other.version += 1

    def forget_contents(self) -> None:
        """Drop what was derived from the contents."""
        was_asked = self._contents is not None
        self._contents = self._derived = None
        if was_asked and self.relied_on:
            drop_memos()

    def overlaps(self, other: Buffer) -> bool:
        """Whether two buffers have some of the same memory."""
        return (
            self.on_host == other.on_host
            and other.address < self.address + self.nbytes
            and self.address < other.address + other.nbytes
        )

    def watch(self) -> None:
        """Make `version` also count our writes through other imports of the same memory."""
        self._watched = True
        if self.shared:
            _watched_and_shared.add(weakref.ref(self, _watched_and_shared.discard))

    def export(self) -> NDArray:
        """Return the bytes for another library. The buffer is shared while a view of them lives."""
        lease = self._export() if self._export else None
        if lease is None:
            lease = self._new_export()
            self._export = weakref.ref(lease)
        self.forget_contents()
        if self._watched:
            self.watch()
        return np.asarray(lease)

    def _new_export(self) -> Lease:
        return Lease(self.address, self.nbytes, self.memory, self.memory.flags.writeable)

    def contents(self) -> object | None:
        """Return a token that stays the same only while the contents do, or None if unknown."""
        if self._contents is None and not self.shared:
            self._contents = object()
        return self._contents

    def find_derived(self, key: Hashable, contents: list[object]) -> Buffer | None:
        """Return what `keep_derived` stored, if it was made from the same `contents`."""
        made_from, derived = (self._derived or {}).get(key, (None, None))
        return derived if made_from == contents else None

    def keep_derived(self, key: Hashable, contents: list[object], derived: Buffer) -> None:
        """Remember something, such as packed weights, computed from this and other buffers."""
        if None in contents:
            return
        is_kept = self._is_worth_keeping(key, contents, derived)
        kept = {**(self._derived or {}), key: (contents, derived if is_kept else None)}
        room = max(_DERIVED_BYTES_FLOOR, _DERIVED_BYTES_PER_BYTE * self.nbytes)
        fits = sum(buffer.nbytes for _, buffer in kept.values() if buffer) <= room
        self._derived = kept if fits else {key: kept[key]}

    def _is_worth_keeping(self, key: Hashable, contents: list[object], derived: Buffer) -> bool:
        """What is large waits until it is wanted twice, as a weight in training never is."""
        is_small = derived.nbytes <= max(_DERIVED_BYTES_FLOOR, 1.5 * self.nbytes)
        return is_small or (self._derived or {}).get(key, (None, None))[0] == contents


class DeviceBuffer(Buffer):
    """A GPU's memory. `handle` is what its driver calls it, and `owner` keeps it valid.

    What `export` returns has a device's address, and serves only to be described to others.
    """

    on_host = False

    def __init__(self, address: int, nbytes: int, handle: Any, owner: Any) -> None:
        self._address, self._nbytes, self.handle, self._owner = address, nbytes, handle, owner

    def _new_export(self) -> Lease:
        return Lease(self.address, self.nbytes, self._owner)
