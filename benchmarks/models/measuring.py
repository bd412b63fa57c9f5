"""A model's error, time and memory in each runtime, and the wait for a first result."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import stridewise
from benchmarks.comparison import time_in_turn
from benchmarks.models.catalog import Case
from benchmarks.results import Row
from benchmarks.worker import Worker

# Each one's module in benchmarks/peers. The first gives the right results.
PEERS = {"ONNX Runtime": "models.onnxruntime"}
TOLERANCE = 1e-4  # relative L2, in the worst output


class Measured(NamedTuple):
    """Times, our errors at the first call and once compiled, and each process's peak bytes."""

    row: Row
    errors: tuple[float, float]
    peaks: list[int]

    @property
    def is_right(self) -> bool:
        """Whether both errors are within the tolerance."""
        return all(error <= TOLERANCE for error in self.errors)


def measure(case: Case, folder: Path, threads: int, rounds: int) -> Measured:
    """Run a case in a new process for each runtime, so that the peak memory is its own."""
    arguments = {"path": case.source.path(folder), "inputs": case.inputs()}
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(x, threads)) for x in ("models.ours", *PEERS.values())
        ]
        for worker in workers:
            worker.ask("load", "model", arguments)
        ours, reference, *_ = workers
        expected = reference.ask("results")
        eager = _error(ours.ask("results"), expected)
        compiled = _error(ours.ask("results"), expected)  # since the shapes have recurred
        our_time, *peer_times = (seconds for (seconds,) in time_in_turn(workers, rounds))
        peaks = [worker.ask("peak_memory") for worker in workers]
    peers = dict(zip(PEERS, peer_times, strict=True))
    return Measured(
        Row(case.model, case.label, our_time, peers, case.goal, None), (eager, compiled), peaks
    )


def _error(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    errors = [
        np.linalg.norm(x.astype(np.float64) - y) / np.linalg.norm(y)
        if x.shape == y.shape
        else np.inf
        for x, y in zip(actual, expected, strict=True)
    ]
    return float(np.max(errors))  # which, unlike Python's, does not lose a NaN


def startup(case: Case, folder: Path, threads: int, rounds: int) -> str:
    """Return a line with the median seconds that `stridewise run` takes, from start to exit."""
    # An installer leaves bytecode, which a checkout may lack.
    compileall.compile_dir(Path(stridewise.__file__).parent, quiet=1)
    times = []
    for _ in range(rounds):
        with TemporaryDirectory() as scratch:
            np.savez(inputs := Path(scratch, "inputs.npz"), **case.inputs())
            line = ["-m", "stridewise.cli", "run", case.source.path(folder), "--input", inputs]
            settings = {
                "STRIDEWISE_CACHE_DIR": os.path.join(scratch, "cache"),
                "STRIDEWISE_NUM_THREADS": str(threads),
            }
            times.append([_seconds(line, settings) for _ in ("empty", "full")])
    empty, full = map(statistics.median, zip(*times, strict=True))
    return (
        f"stridewise run, {case.title}: {empty:.2f} s with an empty kernel cache, "
        f"{full:.2f} s with a full one"
    )


def _seconds(arguments: list[str | Path], settings: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.check_output([sys.executable, *arguments], env=os.environ | settings)
    return time.perf_counter() - start
