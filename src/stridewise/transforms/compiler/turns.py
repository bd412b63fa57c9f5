"""Calls that write the same memory take turns, or two might draw the same random numbers."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from stridewise.backends.buffer import Buffer

_locks: WeakKeyDictionary[Buffer, threading.Lock] = WeakKeyDictionary()

if hasattr(os, "register_at_fork"):  # the threads that held them are not in the child
    os.register_at_fork(after_in_child=_locks.clear)


@contextmanager
def writing(buffers: Iterable[Buffer]) -> Iterator[None]:
    """Wait until no other call writes these distinct buffers; afterwards count them as written."""
    held = []
    try:
        for buffer in sorted(buffers, key=id):  # one order for all, so that none waits in a circle
            lock = _locks.get(buffer) or _locks.setdefault(buffer, threading.Lock())
            lock.acquire()
            held.append((buffer, lock))
        yield
    finally:
        for buffer, lock in held:
            buffer.note_write()
            lock.release()
