"""A model's error, time and memory in each runtime; our first result's wait, and Python's time."""

import compileall
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import stridewise
from benchmarks.comparison import time_in_turn
from benchmarks.models.catalog import ONNX_RUNTIME, OPENVINO, Case, Inputs
from benchmarks.results import Row
from benchmarks.worker import Worker
from stridewise.backends.cpu.device import CPU

OURS = "Ours"
_MODULES = {OURS: "ours", ONNX_RUNTIME: "onnxruntime", OPENVINO: "openvino"}  # in peers/models
_TOLERANCE = 1e-4  # relative L2, in the worst output
# Codes that flip, or another order of roundings, move an error of this kind by less.
_SHARE_OF_PEERS_ERROR = 2
_UNTIL_REPLAYED = 5  # calls


class Measured(NamedTuple):
    """Times; and by runtime, the error against the float32 model and the process's peak bytes."""

    row: Row | None
    errors: dict[str, float]
    peaks: dict[str, int]
    is_right: bool


def measure(case: Case, folder: Path, threads: int, rounds: int) -> Measured:
    """Run a case in a new process for each runtime, so that the peak memory is its own."""
    inputs, path = case.inputs(), case.source.path(folder)
    dtype = "bfloat16" if case.precision == "bfloat16" else "float32"
    expected = _in_float32(case.source.unquantized.path(folder), inputs, threads)
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(Worker(f"models.{_MODULES[name]}", threads))
            for name in (OURS, *case.peers)
        }
        for worker in workers.values():
            worker.send("load", "model", {"path": path, "inputs": inputs, "dtype": dtype})
        for worker in workers.values():
            worker.receive()
        errors = {name: _error(x.ask("results"), expected) for name, x in workers.items()}
        compiled = _error(workers[OURS].ask("results"), expected)  # since the shapes have recurred
        errors[OURS], row = float(np.max([errors[OURS], compiled])), None
        if case.peers:
            ours, *others = (seconds for (seconds,) in time_in_turn([*workers.values()], rounds))
            peers = dict(zip(case.peers, others, strict=True))
            row = Row(case.model, case.label, ours, peers, case.goal, None)
        peaks = {name: worker.ask("peak_memory") for name, worker in workers.items()}
    tolerance = _TOLERANCE
    if case.precision != "float32":
        tolerance = _SHARE_OF_PEERS_ERROR * min(errors[name] for name in case.peers)
    return Measured(row, errors, peaks, errors[OURS] <= tolerance)


def _in_float32(path: Path, inputs: Inputs, threads: int) -> list[np.ndarray]:
    with Worker(f"models.{_MODULES[ONNX_RUNTIME]}", threads) as reference:
        reference.ask("load", "model", {"path": path, "inputs": inputs, "dtype": "float32"})
        return reference.ask("results")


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


def in_python(case: Case, folder: Path) -> str:
    """Return a line with the median time that a compiled call spends outside its kernels."""
    model, inputs = stridewise.onnx.load(case.source.path(folder)), case.inputs()
    for _ in range(_UNTIL_REPLAYED):
        model.run(inputs)
    run_kernels, in_kernels = CPU.threads.run, list[float]()

    def timed(*arguments: Any) -> None:
        start = time.perf_counter()
        run_kernels(*arguments)
        in_kernels.append(time.perf_counter() - start)

    def outside_kernels() -> float:
        in_kernels.clear()
        return timeit.timeit(lambda: model.run(inputs), number=1) - sum(in_kernels)

    def median_with(run: Callable[..., None], calls: int) -> float:
        with patch.object(CPU.threads, "run", run):
            return statistics.median(outside_kernels() for _ in range(calls))

    alone, between = median_with(lambda *arguments: None, 2000), median_with(timed, 15)
    return (
        f"Python in a compiled call, {case.title}: {alone * 1e6:.0f} µs with the kernels left out, "
        f"{between * 1e6:.0f} µs once they have flushed the caches"
    )


def _seconds(arguments: list[str | Path], settings: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.check_output([sys.executable, *arguments], env=os.environ | settings)
    return time.perf_counter() - start
