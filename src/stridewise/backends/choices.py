"""Which pool each thread's new tensors come from."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from stridewise.backends.pool import Account, CachingPool

if TYPE_CHECKING:
    from stridewise.backends.device import Device


class Choice(NamedTuple):
    """A pool for one device, or with None for both, the default pool of every device."""

    device: Device | None
    pool: CachingPool | None
    scope: Account | None = None


class _Choices(threading.local):
    stack: tuple[Choice, ...] = ()


_choices = _Choices()
# Those of all threads. While it is empty, an allocation need not look any further.
all_choices: list[Choice] = []


def push(choice: Choice) -> None:
    """Make a choice for this thread, until `pop`."""
    _choices.stack += (choice,)
    all_choices.append(choice)


def pop() -> None:
    """Take back this thread's latest choice."""
    all_choices.remove(_choices.stack[-1])
    _choices.stack = _choices.stack[:-1]


@contextmanager
def choosing(choice: Choice) -> Iterator[None]:
    """Make a choice for the length of a block."""
    push(choice)
    try:
        yield
    finally:
        pop()


DEFAULT_POOLS = Choice(None, None)


def chosen(device: Device) -> tuple[CachingPool | None, list[Account]]:
    """Return the pool that this thread has chosen for a device, if any, and its open scopes."""
    fitting = [choice for choice in _choices.stack if choice.device in (device, None)]
    pool = fitting[-1].pool if fitting else None
    return pool, [choice.scope for choice in fitting if choice.scope and choice.pool is pool]
