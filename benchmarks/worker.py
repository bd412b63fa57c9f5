"""The process in which one library runs, so that no other's threads or memory are in its way."""

import importlib
import inspect
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import numpy as np

_ROUND_SECONDS = 0.12
_SLOW_SECONDS = 0.25  # a call that takes longer is steady enough to time once in a round
_SAMPLED = 20_000


class Worker:
    """A process that runs the methods of a `Bench` on request."""

    def __init__(self, library: str, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(library, threads, theirs), name=library
        )
        self._process.start()
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()
        self._process.join()

    def send(self, method: str, *arguments: Any) -> None:
        """Start a request, so that several workers can be busy at once."""
        self._connection.send((method, *arguments))

    def receive(self) -> Any:
        """Wait for the answer to the last request."""
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise SystemExit(f"The worker for {self._process.name} has stopped.") from None

    def ask(self, method: str, *arguments: Any) -> Any:
        """Send a request and return the answer."""
        self.send(method, *arguments)
        return self.receive()


class Bench:
    """One library's calls for the work in hand: one for each layout, if the work has any."""

    def __init__(self, library: str, threads: int) -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        self._library = importlib.import_module(f"benchmarks.peers.{library}")
        self._library.use_threads(threads)
        self._calls: list[Callable[[], Any]] = []

    def prepare(
        self, kind: str, arguments: dict[str, Any], layouts: Sequence[str]
    ) -> list[np.ndarray]:
        """Make the calls, and return a sample of each one's result."""
        self._calls.clear()
        make = getattr(self._library, kind)
        if "layout" in inspect.signature(make).parameters:
            self._calls = [make(**arguments, layout=layout) for layout in layouts]
        else:
            self._calls = [make(**arguments)]
        return [_sample(call()) for call in self._calls]

    def load(self, kind: str, arguments: dict[str, Any]) -> None:
        """Make one call, which returns several results, and do not run it yet."""
        self._calls = [getattr(self._library, kind)(**arguments)]

    def results(self) -> list[np.ndarray]:
        """Run the call that was loaded, and return all of its results."""
        return [np.asarray(x) for x in self._calls[0]()]

    def time(self) -> list[float]:
        """Return the median seconds of each call."""
        return [_time(call) for call in self._calls]

    def keep_busy(self, seconds: float) -> float:
        """Repeat the first call for so long, and return its mean time, which counts every stall."""
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            self._calls[0]()
            count += 1
        return elapsed / count

    def peak_memory(self) -> int:
        """Return the most bytes that the process has held."""
        if sys.platform == "linux":  # where getrusage also counts what the parent held
            status = Path("/proc/self/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0]) * 1024
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _serve(library: str, threads: int, connection: Connection) -> None:
    bench = Bench(library, threads)
    with suppress(ConnectionError):
        for method, *arguments in _requests(connection):
            connection.send(getattr(bench, method)(*arguments))


def _requests(connection: Connection) -> Iterator[Any]:
    with suppress(EOFError):
        while True:
            yield connection.recv()


def _sample(result: Any) -> np.ndarray:
    """Return the same logical elements, whatever the result's library and layout."""
    array = np.atleast_1d(np.asarray(result))
    offsets = np.random.default_rng(0).integers(array.size, size=_SAMPLED)
    return array[np.unravel_index(offsets, array.shape)].astype(np.float64)


def _time(call: Callable[[], Any]) -> float:
    """Return the median seconds of a call. Quick calls are timed in batches."""
    batch = 1
    while (seconds := _time_batch(call, batch)) < 2e-4:
        batch *= 4
    fewest = 1 if seconds > _SLOW_SECONDS else 3
    times, deadline = [], time.perf_counter() + _ROUND_SECONDS
    while len(times) < fewest or time.perf_counter() < deadline:
        times.append(_time_batch(call, batch) / batch)
    return statistics.median(times)


def _time_batch(call: Callable[[], Any], batch: int) -> float:
    start = time.perf_counter()
    for _ in range(batch):
        call()
    return time.perf_counter() - start
