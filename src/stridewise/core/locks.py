"""Locks that survive a fork, or that guard the exit."""

import atexit
import os
import threading
from typing import TypeVar

Lock = TypeVar("Lock", "threading.Lock", "threading.RLock")


def fork_safe(lock: Lock) -> Lock:
    """Hold `lock` across each fork, or a child could inherit it with no thread to release it.

    Forking takes these locks newest first, so code may take an older one while it holds a newer.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


def held_from_exit(lock: "threading.RLock") -> "threading.RLock":
    """Make the exiting thread wait for `lock` and keep it, which shuts daemon threads out."""
    atexit.register(_LastHandler(lock))
    return lock


class _LastHandler:
    """Takes the lock once all handlers have run, since one may join a thread that needs it."""

    def __init__(self, lock: "threading.RLock") -> None:
        self._lock, self._is_exiting = lock, False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        # `atexit` drops its handlers after calling them all; in a worker process, also uncalled.
        if self._is_exiting:
            self._lock.acquire()
