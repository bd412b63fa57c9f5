"""Prints the worst error of our float32 functions, in ulps, against float64."""

import argparse
from collections.abc import Callable

import numpy as np
import scipy.special

import stridewise as sw

_CHUNK = 1 << 20
_ORACLES = {name: getattr(np, name) for name in ("exp", "log", "tanh", "sin", "cos")}
_ORACLES["erf"] = scipy.special.erf


def worst_error(name: str, oracle: Callable[[np.ndarray], np.ndarray], step: int) -> float:
    """Return the largest error over every `step`th bit pattern, special values included."""
    worst = 0.0
    for first in range(0, 1 << 32, _CHUNK * step):
        x = (np.arange(_CHUNK) * step + first).astype(np.uint32).view(np.float32)
        actual, exact = getattr(sw, name)(x).numpy(), oracle(x.astype(np.float64))
        rounded = exact.astype(np.float32)
        errors = np.abs(actual - exact) / np.spacing(np.abs(rounded))
        special_is_right = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
        errors = np.where(np.isfinite(errors), errors, np.where(special_is_right, 0, np.inf))
        worst = max(worst, errors.max())
    return worst


def main() -> None:
    """Print a line for each function."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--step", type=int, default=31, help="1 tries all 2**32 floats")
    step = parser.parse_args().step
    with np.errstate(all="ignore"):
        for name, oracle in _ORACLES.items():
            print(f"{name}: {worst_error(name, oracle, step):.2f}", flush=True)


if __name__ == "__main__":
    main()
