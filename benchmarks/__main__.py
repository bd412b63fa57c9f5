"""Prints a Markdown table of our time beside each peer's."""

import argparse
import multiprocessing
import statistics
import time
from importlib.metadata import version
from typing import Any

import numpy as np

import stridewise as sw
from benchmarks import processes
from benchmarks.worker import serve
from benchmarks.workloads import WORKLOADS, Workload
from stridewise.backends.cpu.device import CPU

_SETTLE_SECONDS = 0.15  # for the idle threads of the library that ran last to stop spinning


class Library:
    """A worker process."""

    def __init__(self, name: str, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        context.Process(target=serve, args=(name, threads, theirs), daemon=True).start()
        theirs.close()

    def ask(self, *request: Any) -> Any:
        """Send a request and return the answer."""
        time.sleep(_SETTLE_SECONDS)
        self._connection.send(request)
        return self._connection.recv()


def measure(work: Workload, libraries: dict[str, Library], rounds: int) -> str:
    """Check the results against each other, time the libraries in turn, and return a table row."""
    names = ["ours", work.peer] if work.peer else ["ours"]
    ours = work.arguments | ({"compiled": True} if work.compiled else {})
    (actual,) = libraries["ours"].ask("prepare", work.kind, ours, work.our_layout)
    if work.peer:
        samples = libraries[work.peer].ask("prepare", work.kind, work.arguments, None)
        error = min(np.linalg.norm(actual - sample) / np.linalg.norm(sample) for sample in samples)
        if not error <= work.tolerance:
            raise SystemExit(f"{work.title}: our result is {error:.1e} from {work.peer}'s.")
    times: dict[str, list[list[float]]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            times[name].append(libraries[name].ask("time"))
        names.reverse()
    best = {name: min(map(statistics.median, zip(*times[name], strict=True))) for name in names}
    rate = f" ({work.gigaflop / best['ours']:.0f} GFLOP/s)" if work.gigaflop else ""
    cells = [work.title, _duration(best["ours"]) + rate, "", "", ""]
    if work.peer:
        ratio = best[work.peer] / best["ours"]
        goal = f"{work.goal}{'' if ratio >= work.goal else ', missed'}" if work.goal else ""
        cells[2:] = f"{work.peer} {_duration(best[work.peer])}", f"{ratio:.2f}", goal
    return f"| {' | '.join(cells)} |"


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} µs" if seconds < 1e-4 else f"{seconds * 1e3:.2f} ms"


def main() -> None:
    """Run the benchmarks that the command line selects."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only rows with one of these in the title")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=sw.get_num_threads())
    options = parser.parse_args()

    def selected(title: str) -> bool:
        return not options.words or any(word.lower() in title.lower() for word in options.words)

    chosen = [work for work in WORKLOADS if selected(work.title)]
    names = {"ours", *(work.peer for work in chosen if work.peer)}
    libraries = {name: Library(name, options.threads) for name in names}
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "torch", "jax", "llvmlite")
    )
    print(f"{CPU.target.cpu}, {options.threads} threads; {versions}\n")
    print("| Work | Ours | Peer | Peer / ours | Goal |\n|---|---|---|---|---|")
    for work in chosen:
        print(measure(work, libraries, options.rounds), flush=True)
    if selected("startup"):
        print("", *processes.startup(options.rounds), sep="\n")
    if selected("tracing"):
        print("", *processes.tracing(), sep="\n")
    if selected("memory"):
        print("", *processes.peak_memory(), sep="\n")


if __name__ == "__main__":
    main()
