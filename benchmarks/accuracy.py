"""Prints the worst errors of our float32 functions and convolutions, against float64."""

import argparse
from collections.abc import Callable, Iterator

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


def _images(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Return ordinary pixels, and three kinds on which Winograd's results need checking."""
    rng = np.random.default_rng(0)
    normal, is_rare = rng.standard_normal(shape), rng.random((shape[0], 1, *shape[2:])) < 0.01
    return {
        "normal deviates": normal,
        "1% of pixels 1,000 times larger": normal * np.where(is_rare, 1e3, 1),
        "1% of pixels at -1e9": np.where(is_rare, -1e9, normal),
        "99% of pixels zero": normal * is_rare,
    }


def _convolve(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    return np.einsum("ncyxij,ocij->noyx", windows, weight, optimize=True)


def convolution_errors(shape: tuple[int, ...]) -> Iterator[str]:
    """Yield table rows: the worst error over its result's own terms, without and with Winograd."""
    weight = np.random.default_rng(1).standard_normal((shape[1], shape[1], 3, 3), np.float32)
    for name, values in _images(shape).items():
        x, cells = values.astype(np.float32), ["x".join(map(str, shape)), name]
        exact, terms = _convolve(x, weight), _convolve(np.abs(x), np.abs(weight))
        for winograd in (False, True):
            sw.set_winograd(winograd)
            errors = np.abs(F.conv2d(x, weight).numpy() - exact)
            cells.append(f"{(errors / np.maximum(terms, np.finfo(float).tiny)).max():.1e}")
        yield f"| {' | '.join(cells)} |"


def main() -> None:
    """Print a line for each function, in ulps, and a table of convolutions."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--step", type=int, default=31, help="1 tries all 2**32 floats")
    step = parser.parse_args().step
    with np.errstate(all="ignore"):
        for name, oracle in _ORACLES.items():
            print(f"{name}: {worst_error(name, oracle, step):.2f}", flush=True)
    print("\n| Input | Values | Direct | Default |\n|---|---|---|---|")
    for shape in [(1, 64, 58, 58), (16, 512, 9, 9)]:
        print(*convolution_errors(shape), sep="\n")


if __name__ == "__main__":
    main()
