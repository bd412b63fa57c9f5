"""Putting off Ctrl-C, for code that an exception at just any point would leave broken."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Run Python's handler for any Ctrl-C only when the block is over."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler):
        yield
        return
    arrivals: list[FrameType | None] = []
    try:
        with suppress(ValueError):  # only the main thread sets handlers, or is interrupted
            signal.signal(signal.SIGINT, lambda number, frame: arrivals.append(frame))
        yield
    finally:
        with suppress(ValueError):
            signal.signal(signal.SIGINT, handler)
        if arrivals:
            handler(signal.SIGINT, arrivals[0])
