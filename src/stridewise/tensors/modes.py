"""What is switched on: recording for gradients, interception of computations, and Winograd."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stridewise.tensors.calls import Call
    from stridewise.tensors.tensor import Tensor


class Event(Enum):
    """What may happen to a tensor, unless another subject is named."""

    MADE = auto()  # as an object, on any memory
    FILLED = auto()  # made on new memory, or on newly imported memory, without a computation
    READ = auto()  # its values are wanted in Python
    MOVED = auto()  # it is about to show other memory
    SHOWN = auto()  # as text, which has its values if they are known
    SAVED = auto()  # a `Saved`, for a gradient rule
    GRAD_READ = auto()  # a node's
    GRAD_WRITTEN = auto()
    ENTROPY = auto()  # the system's is about to be drawn, for a generator


class Interceptor(ABC):
    """Stands between dispatch and the computing of results, to check or to trace them."""

    computes = False  # whether its results have values

    @abstractmethod
    def execute(self, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        """Return the call's result."""

    @abstractmethod
    def write(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> None:
        """Put the call's result into `out`, which no input overlaps unsafely."""

    def notice(self, event: Event, subject: Any) -> None:
        """Hear of something, other than a computation, that a trace must account for."""
        return


class _Modes(threading.local):
    recording = True
    notes_origins = False
    live: Tensor | None = None  # in a backward pass, which elements of the results will count
    interceptor: Interceptor | None = None


class _Settings:
    """Those of the whole process."""

    winograd = True


modes, settings = _Modes(), _Settings()
# Those of all threads. While it is empty, dispatch need not pay for looking at `modes`.
interceptors: list[Interceptor] = []


def announce(event: Event, subject: Any) -> None:
    """Tell this thread's interceptor, if it has one."""
    if interceptors and modes.interceptor:
        modes.interceptor.notice(event, subject)


def is_tracing() -> bool:
    """Whether this thread's computations are only being noted."""
    return bool(interceptors) and modes.interceptor is not None and not modes.interceptor.computes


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


def set_winograd(enabled: bool) -> None:
    """Allow or forbid Winograd's convolution, which is faster but rounds more, in all threads.

    A convolution's gradients follow the setting under which it was computed.
    """
    settings.winograd = bool(enabled)


def get_winograd() -> bool:
    """Return whether convolutions may use Winograd's algorithm, as they may by default."""
    return settings.winograd
