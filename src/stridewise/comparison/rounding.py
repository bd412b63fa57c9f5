"""`Rounding`: what storing a tensor has done to it, told by its dtype or else by its values."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from stridewise.comparison.causes.trial import Trial
from stridewise.comparison.noise import PRECISIONS, Noise, float_noise
from stridewise.comparison.samples import scattered, widen
from stridewise.core.dtypes import DType, NDArray, as_dtype

_SAMPLE = 4096  # elements, enough to show the 256 levels of a hidden quantisation
_FEWEST_LEVELS = 8  # distinct values; fewer fit a narrower float by chance
_FEWEST_ON_A_GRID = 3  # any two values lie on one
_PROBABILITY_STEPS = (1 / 255, 1 / 256)  # which quantisers fix for softmax and sigmoid
_MOSTLY = 0.5  # of a reference's distinct values; one in 8,192 of float32's fits float16
_OFF_GRID = 0.01  # of a step, as dequantising in floats may leave
_OFF_A_SHORT_GRID = 0.001  # for few values, which would else lie on one by chance
_NEAR_ZERO = 16  # steps, where bfloat16 has eight values for each of a grid's
_MOST_OF_A_RANGE = 100  # steps; a grid so long ends where its codes do, even if they have 7 bits
_FEWEST_PLACES, _FEWEST_DIGITS = 2, 3  # numbers with fewer are round, and were not rounded


@dataclass(frozen=True)
class Rounding:
    """A stored value is within `step / 2 + relative * |value|` of the one that was computed."""

    noise: Noise  # of the arithmetic that such storage suggests
    relative: float = 0.0
    step: float = 0.0
    ends: tuple[float, float] = (-np.inf, np.inf)  # at which codes saturate
    is_printed: bool = False  # in few digits, which the next layer never saw

    def __or__(self, other: "Rounding") -> "Rounding":
        """Return the two roundings together."""
        coarser = min(self, other, key=lambda rounding: rounding.noise.fresh)
        return replace(
            coarser,
            relative=self.relative + other.relative,
            step=self.step + other.step,
            is_printed=self.is_printed or other.is_printed,
        )


def float_rounding(*dtypes: DType) -> Rounding | None:
    """Return the rounding of all these dtypes together, or None if one is no float."""
    noises = [noise for noise in map(float_noise, dtypes) if noise is not None]
    return reduce(or_, (_of_name(x.name) for x in noises)) if len(noises) == len(dtypes) else None


def declared_rounding(trial: Trial) -> Rounding | None:
    """Return the rounding of both sides; None if either has integers that stand for themselves."""
    if trial.quantisation is None:
        return float_rounding(trial.actual.dtype, trial.expected.dtype)
    wanted = float_rounding(trial.expected.dtype)
    scale, zero_point, _ = trial.quantisation
    low, high = sorted((code - zero_point) * scale for code in trial.limits)
    like = PRECISIONS["int8" if trial.actual.itemsize == 1 else "int16"]
    codes = Rounding(replace(like, name=trial.actual.dtype.name), step=abs(scale), ends=(low, high))
    return codes | wanted if wanted else codes


def hidden_rounding(trial: Trial) -> Rounding | None:
    """Return the rounding of a coarser type that floats were widened from, if they show one.

    Where the reference is as coarse, the values are simply round.
    """
    if trial.quantisation is not None or trial.actual.itemsize < 2:
        return None
    levels, wanted = _levels(trial.actual), _levels(trial.expected)
    step = 0.0 if trial.actual.itemsize == 2 or _step(wanted) else _step(levels)
    # Codes times a power of two fit bfloat16 too, but floats would crowd together near 0.
    is_fixed_point = np.abs(levels).min(initial=np.inf) < _NEAR_ZERO * step
    if trial.actual.itemsize > 2 and levels.size >= _FEWEST_LEVELS:
        narrow = next((x for x in ("bfloat16", "float16") if _fits(levels, x).all()), None)
        if narrow and _fits(wanted, narrow).mean() > _MOSTLY:
            return None
        if narrow and not is_fixed_point:
            return _of_name(narrow)
    if not step:
        return None
    low, high = float(trial.actual.real.min()), float(trial.actual.real.max())
    ends = (low, high) if high - low > _MOST_OF_A_RANGE * step else (-np.inf, np.inf)
    return Rounding(PRECISIONS["int8"], step=step, ends=ends)


def printed_rounding(values: NDArray) -> Rounding | None:
    """Return the rounding of numbers that were read from text, by the digits that they have."""
    if values.dtype not in (np.float32, np.float64) or not values.size:
        return None
    levels = _levels(values)
    if (levels := levels[levels != 0].astype(values.dtype)).size < _FEWEST_ON_A_GRID:
        return None
    words = [np.format_float_scientific(abs(x), trim="-").split("e") for x in levels]
    digits = np.array([len(mantissa.replace(".", "")) for mantissa, _ in words])
    places = digits - 1 - np.array([int(exponent) for _, exponent in words])
    exact = _of_name(values.dtype.name)
    # "%f" gives most numbers the same last place, and "%g" the same count of digits.
    if np.mean(places == places.max()) >= np.mean(digits == digits.max()):
        step = 10.0 ** -places.max() if places.max() >= _FEWEST_PLACES else 0.0
        return replace(exact, step=step, is_printed=True)
    relative = 10.0 ** (1 - digits.max()) / 2 if digits.max() >= _FEWEST_DIGITS else 0.0
    return replace(exact, relative=max(relative, exact.relative), is_printed=True)


def _of_name(name: str) -> Rounding:
    # Half a unit in the last place, and the spacing of the subnormals where that is within reach.
    bits = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8, "float8": 3}[name]
    return Rounding(PRECISIONS[name], 2.0**-bits, 2.0**-24 if name == "float16" else 0.0)


def _levels(x: NDArray) -> NDArray:
    sample = widen(x[scattered(x.shape, _SAMPLE)]).real
    return np.unique(sample[np.isfinite(sample)])


def _fits(values: NDArray, name: str) -> NDArray:
    if name == "bfloat16":  # told by its bits, since ml_dtypes is slow to import
        return np.asarray(_fits(values, "float32") & (values.astype("f4").view("u4") & 0xFFFF == 0))
    return np.asarray(values.astype(as_dtype(name)) == values)


def _step(levels: NDArray) -> float:
    """Return the spacing of sorted values that lie on a grid of at most 256, or else 0."""
    if not 1 < levels.size <= 256:
        return 0.0
    if levels.size >= _FEWEST_ON_A_GRID:
        span = levels[-1] - levels[0]
        gaps = np.round(span / np.diff(levels).min(keepdims=True))
        if step := _first_that_fits(levels - levels[0], span / gaps):
            return step
    if levels[0] < 0 or levels[-1] > 1:
        return 0.0
    # A softmax uses few codes, of which no two need be neighbours. They begin at 0.
    highest_codes = np.arange(1, 256 if np.count_nonzero(levels) >= _FEWEST_ON_A_GRID else 0)
    return _first_that_fits(levels, np.r_[_PROBABILITY_STEPS, levels[-1] / highest_codes])


def _first_that_fits(levels: NDArray, steps: NDArray) -> float:
    codes = levels / steps[:, None]
    allowed = _OFF_GRID if levels.size >= _FEWEST_LEVELS else _OFF_A_SHORT_GRID
    is_in_range = (codes[:, -1] > 0.5) & (codes[:, -1] < 256.5)
    fits = is_in_range & (np.abs(codes - codes.round()).max(1) < allowed)
    return float(steps[fits.argmax()]) if fits.any() else 0.0
