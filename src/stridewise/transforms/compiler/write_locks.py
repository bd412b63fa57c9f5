"""Calls that write the same memory take turns, or two might draw the same random numbers."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from stridewise.backends.buffer import Buffer

_locks: WeakKeyDictionary[Buffer, threading.RLock] = WeakKeyDictionary()

if hasattr(os, "register_at_fork"):  # the threads that held them are not in the child
    os.register_at_fork(after_in_child=_locks.clear)


def lock_of(buffer: Buffer) -> threading.RLock:
    """Return what a call holds while it writes a buffer."""
    return _locks.get(buffer) or _locks.setdefault(buffer, threading.RLock())


@contextmanager
def taking(buffers: Collection[Buffer]) -> Iterator[None]:
    """Wait until no other call writes these distinct buffers."""
    held = []
    try:
        for buffer in sorted(buffers, key=id):  # one order for all, so that none waits in a circle
            lock = lock_of(buffer)
            lock.acquire()
            held.append(lock)
        yield
    finally:
        for lock in held:
            lock.release()


@contextmanager
def writing(buffers: Collection[Buffer]) -> Iterator[None]:
    """Take a turn, and afterwards count the buffers as written."""
    with taking(buffers):
        try:
            yield
        finally:
            for buffer in buffers:
                buffer.note_write()
