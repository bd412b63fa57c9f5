"""The process in which one library runs, so that no other's threads or memory are in its way."""

import importlib
import inspect
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

_ROUND_SECONDS = 0.12
_SAMPLED = 20_000


def serve(library: str, threads: int, connection: Connection) -> None:
    """Answer ("prepare", kind, arguments, layout) and ("time",) until the connection closes."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    peer = importlib.import_module(f"benchmarks.peers.{library}")
    peer.use_threads(threads)
    calls: list[Callable[[], Any]] = []
    for request in _requests(connection):
        if request[0] == "time":
            connection.send([_time(call) for call in calls])
            continue
        _, kind, arguments, layout = request
        calls = []
        make = getattr(peer, kind)
        if "layout" in inspect.signature(make).parameters:
            calls = [
                make(**arguments, layout=name)
                for name in ([layout] if layout else ["NCHW", "NHWC"])
            ]
        else:
            calls = [make(**arguments)]
        connection.send([_sample(call()) for call in calls])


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
    while _time_batch(call, batch) < 2e-4:
        batch *= 4
    times, deadline = [], time.perf_counter() + _ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        times.append(_time_batch(call, batch) / batch)
    return statistics.median(times)


def _time_batch(call: Callable[[], Any], batch: int) -> float:
    start = time.perf_counter()
    for _ in range(batch):
        call()
    return time.perf_counter() - start
