"""Prints the worst errors of our functions and convolutions, against a wider dtype."""

import argparse
from collections.abc import Iterator

import numpy as np
import scipy.special

import stridewise as sw
import stridewise.nn.functional as F

_CHUNK = 1 << 20
_OF_ONE = (
    "exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
)
_OF_TWO = "pow atan2 hypot"
_ORACLES = {name: getattr(np, name) for name in f"{_OF_ONE} {_OF_TWO}".split()}
_ORACLES["erf"] = scipy.special.erf
_WIDER = {np.float32: np.float64, np.float64: np.longdouble}


def worst_error(name: str, *operands: np.ndarray) -> float:
    """Return the largest error in ulps, against a wider dtype, special values included."""
    dtype = operands[0].dtype.type
    actual = getattr(sw, name)(*operands).numpy()
    exact = _ORACLES[name](*(x.astype(_WIDER[dtype]) for x in operands))
    rounded = exact.astype(dtype)
    errors = np.abs(actual - exact) / np.spacing(np.abs(rounded))
    special_is_right = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    return np.where(np.isfinite(errors), errors, np.where(special_is_right, 0, np.inf)).max()


def bit_patterns(step: int) -> Iterator[list[np.ndarray]]:
    """Yield every `step`th float32."""
    for first in range(0, 1 << 32, _CHUNK * step):
        yield [(np.arange(_CHUNK) * step + first).astype(np.uint32).view(np.float32)]


def samples(count: int, dtype: type, step: int) -> Iterator[list[np.ndarray]]:
    """Yield random operands: of any bit pattern, and of the sizes at which functions vary most."""
    rng, length = np.random.default_rng(0), (1 << 25) // step
    yield [np.frombuffer(rng.bytes(length * dtype().itemsize), dtype) for _ in range(count)]
    for scale in (0.01, 0.5, 3, 40, 1e5):
        first, *others = (rng.standard_normal((count, length)) * scale).astype(dtype)
        yield [first, *others]
        yield [1 + first / 64, *(x * 64 for x in others)]


def function_errors(name: str, step: int) -> str:
    """Return a table row: the worst errors in float32 and in float64."""
    count = 2 if name in _OF_TWO.split() else 1
    narrow = bit_patterns(step) if count == 1 else samples(count, np.float32, step)
    has_oracle = name != "erf" and np.finfo(np.longdouble).nmant > 52
    wide = samples(count, np.float64, step) if has_oracle else []
    worst = [max((worst_error(name, *x) for x in part), default=None) for part in (narrow, wide)]
    return f"| `{name}` | {' | '.join('' if x is None else f'{x:.2f}' for x in worst)} |"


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
    print("| Function | float32 | float64 |\n|---|---|---|")
    with np.errstate(all="ignore"):
        for name in _ORACLES:
            print(function_errors(name, step), flush=True)
    print("\n| Input | Values | Direct | Default |\n|---|---|---|---|")
    for shape in [(1, 64, 58, 58), (16, 512, 9, 9)]:
        print(*convolution_errors(shape), sep="\n")


if __name__ == "__main__":
    main()
