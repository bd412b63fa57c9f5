"""A sparse matrix times a dense one, beside SciPy's and PyTorch's CSR: python -m benchmarks.sparse

Each library runs in a process of its own, and they take turns, so that all meet the same noise.
"""

import argparse
import multiprocessing
import os
import statistics
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from benchmarks.worker import _requests, _sample, _time

_ROUNDS = 7


class Problem(NamedTuple):
    """A square float32 matrix with its entries at random, times `width` dense columns."""

    size: int
    density: float
    width: int

    def __str__(self) -> str:
        return f"{self.size}x{self.size} at {100 * self.density:g}% @ {self.size}x{self.width}"

    def operands(self) -> tuple[Any, np.ndarray]:
        """Return the same matrices in every process."""
        rng, shape = np.random.default_rng(0), (self.size, self.size)
        matrix = scipy.sparse.random_array(
            shape, density=self.density, format="csr", dtype=np.float32, rng=rng
        )
        return matrix, rng.standard_normal((self.size, self.width), np.float32)


PROBLEMS = (
    Problem(5000, 0.01, 128),
    Problem(5000, 0.01, 1),
    Problem(5000, 0.01, 16),
    Problem(2000, 0.05, 512),
    Problem(50000, 0.0002, 64),
)


def _ours(matrix: Any, dense: np.ndarray, threads: int) -> Callable[[], Any]:
    import stridewise as sw

    sw.set_num_threads(threads)
    a, b = sw.sparse.from_scipy(matrix), sw.asarray(dense, copy=True)
    return lambda: a @ b


def _scipy(matrix: Any, dense: np.ndarray, threads: int) -> Callable[[], Any]:
    return lambda: matrix @ dense


def _pytorch(matrix: Any, dense: np.ndarray, threads: int) -> Callable[[], Any]:
    import torch

    torch.set_num_threads(threads)
    with warnings.catch_warnings(action="ignore"):  # that CSR is in beta
        a = torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
    b = torch.tensor(dense)
    return lambda: a @ b


LIBRARIES = {"Stridewise": _ours, "SciPy": _scipy, "PyTorch": _pytorch}


def _serve(library: str, threads: int, connection: Connection) -> None:
    """Answer a problem with a sample of its result, and None with the time that it takes."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    for problem in _requests(connection):
        if problem:
            call = LIBRARIES[library](*problem.operands(), threads)
        connection.send(_sample(call()) if problem else _time(call))


def _ask(connection: Connection, request: Problem | None) -> Any:
    connection.send(request)
    return connection.recv()


def main() -> None:
    """Print our median time for each problem, and how many times as long each peer takes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    threads = parser.parse_args().threads
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[name]
    context, connections = multiprocessing.get_context("spawn"), []
    for library in LIBRARIES:
        near, far = context.Pipe()
        context.Process(target=_serve, args=(library, threads, far), daemon=True).start()
        far.close()
        connections.append(near)

    print(f"| float32, threads: {threads} | {' | '.join(LIBRARIES)} |\n|---|---|---|---|")
    for problem in PROBLEMS:
        result, *expected = (_ask(connection, problem) for connection in connections)
        np.testing.assert_allclose([result] * len(expected), expected, atol=1e-4)
        rounds = [[_ask(connection, None) for connection in connections] for _ in range(_ROUNDS)]
        ours, *peers = map(statistics.median, zip(*rounds, strict=True))
        cells = [f"{1e3 * peer:.2f} ms ({peer / ours:.2f}x)" for peer in peers]
        print(f"| {problem} | {1e3 * ours:.2f} ms | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
