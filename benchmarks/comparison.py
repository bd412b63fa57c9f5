"""Checks our result against each peer's, and times the libraries in turn."""

import statistics
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.results import Row
from benchmarks.worker import Worker
from benchmarks.workloads import LAYOUTS, Workload

_SETTLE_SECONDS = 0.15  # for the idle threads of the library that ran last to stop spinning
_TOLERANCE = 1e-4


def compare(work: Workload, ours: Worker, peers: dict[str, Worker], rounds: int) -> Iterator[Row]:
    """Yield a row for each of our layouts. A peer is credited with the faster of its own."""
    _prepare(work, ours, peers)
    our_times, *peer_times = time_in_turn([ours, *peers.values()], rounds)
    best = {name: min(times) for name, times in zip(peers, peer_times, strict=True)}
    labels = [f"{work.label} {layout}" for layout in work.layouts] or [work.label]
    for label, seconds in zip(labels, our_times, strict=True):
        yield Row(work.family.name, label, seconds, best, work.family.goal, work.gigaflop)


def _prepare(work: Workload, ours: Worker, peers: dict[str, Worker]) -> None:
    for peer in peers.values():
        peer.send("prepare", work.kind, work.arguments, LAYOUTS)
    our_samples = ours.ask("prepare", *work.our_request)
    for name, peer in peers.items():
        samples = peer.receive()
        for actual in our_samples:
            if work.family.level:
                if not (error := np.abs(actual - samples[0]).max()) <= work.family.level:
                    raise SystemExit(f"{work.title}: an element is {error:g} from {name}'s.")
                continue
            # The nearer of two layouts, because NumPy's sums drift in one of them.
            error = min(np.linalg.norm(actual - x) / np.linalg.norm(x) for x in samples)
            if not error <= _TOLERANCE:
                raise SystemExit(f"{work.title}: our result is {error:.1e} from {name}'s.")


def time_in_turn(workers: list[Worker], rounds: int) -> list[list[float]]:
    """Return each worker's median seconds in each layout, over rounds of alternating order."""
    times: dict[Worker, list[list[float]]] = {worker: [] for worker in workers}
    last = workers[0] if len(workers) == 1 else None
    for number in range(rounds):
        for worker in reversed(workers) if number % 2 else workers:
            if worker is not last:
                time.sleep(_SETTLE_SECONDS)
            times[worker].append(worker.ask("time"))
            last = worker
    return [list(map(statistics.median, zip(*times[worker], strict=True))) for worker in workers]
