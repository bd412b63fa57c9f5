"""What each thread has switched on: recording for gradients, and interception of computations."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from stridewise.tensors.calls import Call
    from stridewise.tensors.tensor import Tensor


class Interceptor(Protocol):
    """Stands between dispatch and the computing of results, to check or to trace them."""

    def execute(self, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        """Return the call's result."""

    def write(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> None:
        """Put the call's result into `out`, which no input overlaps unsafely."""


class _Modes(threading.local):
    recording = True
    notes_origins = False
    interceptor: Interceptor | None = None


modes = _Modes()
# Those of all threads. While it is empty, dispatch need not pay for looking at `modes`.
interceptors: list[Interceptor] = []


@contextmanager
def set_recording(enabled: bool) -> Iterator[None]:
    """Switch recording on or off for this thread."""
    before, modes.recording = modes.recording, enabled
    try:
        yield
    finally:
        modes.recording = before


@contextmanager
def intercepting(interceptor: Interceptor) -> Iterator[None]:
    """Send this thread's computations to `interceptor`."""
    before, modes.interceptor = modes.interceptor, interceptor
    interceptors.append(interceptor)
    try:
        yield
    finally:
        interceptors.remove(interceptor)
        modes.interceptor = before
