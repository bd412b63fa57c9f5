"""Times the reading of text dumps against numpy.loadtxt. A ratio above 1 means we are faster."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import stridewise as sw

_COLUMNS = 100
# What is written: a name, the format of a number, the delimiter, and the numbers in a line.
_CASES = [
    ("NiuTensor, %e", "%e", " ", None),
    ("NiuTensor, %.8e", "%.8e", " ", None),
    ("NiuTensor, integers", "%d", " ", None),
    ("One value a line, %f", "%f", " ", 1),
    ("Table, %.18e (numpy.savetxt)", "%.18e", " ", _COLUMNS),
    ("CSV, %g", "%g", ",", _COLUMNS),
    ("CSV, %.9g", "%.9g", ",", _COLUMNS),
    ("CSV, integers", "%d", ",", _COLUMNS),
]


def best_times(readers: list[Callable[[], object]], repeats: int) -> list[float]:
    """Return the least seconds that each reader took, taking turns so that noise hits all."""
    best = [np.inf] * len(readers)
    for _ in range(repeats):
        for index, read in enumerate(readers):
            start = time.perf_counter()
            read()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def main() -> None:
    """Print a row for each kind of dump."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help=f"of {_COLUMNS} values each")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    floats = np.random.default_rng(0).standard_normal(options.rows * _COLUMNS, np.float32)
    print("| Dump | Stridewise, ms | numpy.loadtxt, ms | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dump.txt")
        for name, pattern, delimiter, columns in _CASES:
            values = (1000 * floats).astype(np.int32) if pattern == "%d" else floats
            header = ""
            if columns is None:
                dtype = "X_INT" if pattern == "%d" else "X_FLOAT"
                header = f"x order=1 dimsize={values.size} dtype={dtype} dense=1.000000"
            table = values.reshape(-1, columns or values.size)
            np.savetxt(path, table, pattern, delimiter, header=header, comments="")
            ours = partial(sw.load, path)
            theirs = partial(
                np.loadtxt,
                path,
                ours().dtype,
                delimiter=delimiter.strip() or None,
                skiprows=1 if header else 0,
            )
            np.testing.assert_array_equal(ours().numpy(), theirs(), strict=True)
            our_time, their_time = best_times([ours, theirs], options.repeats)
            ratio = their_time / our_time
            print(f"| {name} | {1e3 * our_time:.0f} | {1e3 * their_time:.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
