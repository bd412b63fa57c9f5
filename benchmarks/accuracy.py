"""Prints the worst errors of our float32 functions and convolutions, against float64."""

import argparse
from collections.abc import Callable

import numpy as np
import scipy.special

import stridewise as sw
import stridewise.nn.functional as F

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


def convolution_errors(shape: tuple[int, int, int, int]) -> str:
    """Return a table row: errors over the results' root mean square, without and with Winograd."""
    rng, channels = np.random.default_rng(0), shape[1]
    x, weight = (rng.standard_normal(s, np.float32) for s in (shape, (channels, channels, 3, 3)))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    exact = np.einsum("ncyxij,ocij->noyx", windows, weight, optimize=True)
    cells = ["x".join(map(str, shape))]
    for winograd in (False, True):
        sw.set_winograd(winograd)
        errors = np.abs(F.conv2d(x, weight).numpy() - exact) / exact.std()
        cells += [f"{np.sqrt(np.square(errors).mean()):.1e}", f"{errors.max():.1e}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Print a line for each function, in ulps, and a table of convolutions."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--step", type=int, default=31, help="1 tries all 2**32 floats")
    step = parser.parse_args().step
    with np.errstate(all="ignore"):
        for name, oracle in _ORACLES.items():
            print(f"{name}: {worst_error(name, oracle, step):.2f}", flush=True)
    print("\n| Input | Direct, typical | Direct, worst | Winograd, typical | Winograd, worst |")
    print("|---|---|---|---|---|")
    for shape in [(1, 64, 58, 58), (1, 256, 16, 16), (1, 512, 9, 9), (16, 512, 9, 9)]:
        print(convolution_errors(shape))


if __name__ == "__main__":
    main()
