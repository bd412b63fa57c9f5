"""Locks that survive a fork."""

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
