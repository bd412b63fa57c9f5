"""How much error a healthy run has at each precision, and what passes for a match."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Protocol

import numpy as np

from stridewise.comparison.measures import Measures, amplitude
from stridewise.comparison.tolerance import Tolerance
from stridewise.core.dtypes import DType, NDArray, as_dtype, kind, real_dtype

_SPIKE = 12  # times the RMS error, which the tail of healthy noise does not reach
_SPIKE_AT_PEAK = 4  # times the relative error, at the peak: large values round by more
_BLURRED = 0.7  # of the spread: an error with half the variance hides the variation
_ROUNDINGS, _HARMLESS_ROUNDINGS = 4, 1.5  # errors of storing: a few layers' worth; little over one
_CLEAR_OF_FLOOR, _FAINT = 15, 40  # dB above the floor, and in all, for a pattern to be no fault
_FEWEST_LEVELS = 8  # distinct values; fewer lie on some grid by chance
_OFF_GRID = 0.01  # of a step, as dequantising in floats may leave


class Standard(Protocol):
    """Decides whether a difference is small enough."""

    @property
    def tolerance(self) -> Tolerance | None:
        """What each element is to be measured against, if anything."""

    def accepts(self, measures: Measures) -> bool:
        """Whether tensors with these measures match."""


@dataclass(frozen=True)
class WithinTolerance:
    """Every element is within a tolerance."""

    tolerance: Tolerance

    def accepts(self, measures: Measures) -> bool:
        """Whether no element is beyond it."""
        return not measures.mismatches

    def __str__(self) -> str:
        exact = not (self.tolerance.rtol or self.tolerance.atol)
        return "equal" if exact else f"within {self.tolerance}"


@dataclass(frozen=True)
class Noise:
    """The errors that rounding at one precision builds up in the layers of a network."""

    name: str
    floor: float  # the lowest SQNR that passes, in dB
    relative: float = 0.0  # one rounding's typical error, as a share of the value
    step: float = 0.0  # between neighbouring values, where they are evenly spaced
    tolerance: None = None

    def rounding(self, measures: Measures) -> float:
        """Return the error that storing the expected values would alone have caused."""
        return max(self.relative * measures.rms, self.step / sqrt(12))

    def accepts(self, measures: Measures) -> bool:
        """Whether the errors are quiet, with no spike: a few hardly move the SQNR of many."""
        share = max(amplitude(self.floor), _SPIKE_AT_PEAK * amplitude(max(measures.sqnr, 0)))
        spike = max(share * measures.peak, _SPIKE * measures.rms_error)
        return self.is_quiet(measures) and measures.max_error <= spike

    def is_quiet(self, measures: Measures) -> bool:
        """Whether the errors are small on the whole, and leave the variation recognisable."""
        # A large mean lifts the SQNR of values that have nothing else in common.
        most = max(_BLURRED * measures.deviation, _ROUNDINGS * self.rounding(measures))
        is_small = measures.sqnr >= self.floor and measures.rms_error <= most
        return is_small and not measures.nonfinite_mismatches

    def harmless(self, measures: Measures) -> float:
        """Return an error so small that, even if it has a pattern, it is no fault."""
        clear_of_floor = amplitude(max(self.floor + _CLEAR_OF_FLOOR, _FAINT)) * measures.rms
        return max(clear_of_floor, _HARMLESS_ROUNDINGS * self.rounding(measures))

    def __str__(self) -> str:
        return f"within {self.name} noise"


# Healthy layers of ResNet-18 stay above 48 dB in float16, 28 in bfloat16 and 11 in 8 bits.
PRECISIONS = {
    noise.name: noise
    for noise in (
        Noise("float64", floor=180, relative=5e-17),
        Noise("float32", floor=80, relative=2.6e-8),
        Noise("float16", floor=38, relative=2.1e-4),
        Noise("int16", floor=38),
        Noise("bfloat16", floor=20, relative=1.7e-3),
        Noise("float8", floor=6, relative=5e-2),
        Noise("int8", floor=6),
    )
}


def float_noise(dtype: DType) -> Noise | None:
    """Return the noise of a floating-point dtype, and None for any other."""
    return PRECISIONS[real_dtype(dtype).name.split("_")[0]] if kind(dtype) in "fc" else None


def code_noise(dtype: DType, scale: float) -> Noise:
    """Return the noise of quantised values."""
    like = PRECISIONS["int8" if dtype.itemsize == 1 else "int16"]
    return replace(like, name=dtype.name, step=abs(scale))


def hidden_noise(actual: NDArray, expected: NDArray) -> Noise | None:
    """Return the noise of a coarser precision that floats were widened from, if they show one.

    The arguments are samples. Where the reference is as coarse, the values are simply round.
    """
    levels, wanted = (np.unique(x[np.isfinite(x)]) for x in (actual, expected))
    if levels.size < _FEWEST_LEVELS:
        return None
    for name in ("bfloat16", "float16"):
        if _fits(levels, name):
            return None if _fits(wanted, name) else PRECISIONS[name]
    step = _step(levels)
    return replace(PRECISIONS["int8"], step=step) if step and not _step(wanted) else None


def _fits(values: NDArray, name: str) -> bool:
    if name == "bfloat16":  # told by its bits, since ml_dtypes is slow to import
        return _fits(values, "float32") and not (values.astype("f4").view("u4") & 0xFFFF).any()
    return bool((values.astype(as_dtype(name)) == values).all())


def _step(levels: NDArray) -> float:
    """Return the spacing of sorted values that lie on a grid of at most 256, or else 0."""
    if not 1 < levels.size <= 256:
        return 0.0
    span = levels[-1] - levels[0]
    steps = np.round(span / np.diff(levels).min())
    codes = (levels - levels[0]) / span * steps
    is_grid = steps < 256 and np.abs(codes - codes.round()).max() < _OFF_GRID
    return float(span / steps) if is_grid else 0.0
