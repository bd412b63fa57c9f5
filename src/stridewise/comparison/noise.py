"""How much error a healthy run has at each precision, and what passes for a match."""

from dataclasses import dataclass
from math import inf, log10, sqrt
from typing import NamedTuple, Protocol

from stridewise.comparison.measures import Measures, amplitude
from stridewise.comparison.tolerance import Tolerance
from stridewise.core.dtypes import DType, kind, real_dtype

UNRECOGNISABLE = 1.5  # dB. Zeros in place of a tensor have 0, and unrelated values -3.
_ILL_CONDITIONED = 12.0  # dB by which cancellation may make one layer's own noise louder than usual
_SPIKE = 12  # times the RMS error, which the tail of healthy noise does not reach
_SPIKE_AT_PEAK = 4  # times the relative error, at the peak: large values round by more
_ROUNDINGS, _HARMLESS_ROUNDINGS = 4, 1.5  # errors of storing: a few layers' worth; little over one
_UNDER_FRESH, _FAINT = 6, 40  # dB under one layer's noise, and in all, for a pattern to be no fault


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


class Context(NamedTuple):
    """What is known of where a tensor came from. The default is the output of any network."""

    entered: float = inf  # the level of the tensors that it may be made from, in dB
    layers: float = inf  # how many lie between those tensors and it
    is_output: bool = True


@dataclass(frozen=True)
class Noise:
    """The errors that arithmetic at one precision builds up in the layers of a network."""

    name: str
    fresh: float  # the level that one layer leaves of exact inputs, in dB
    floor: float  # the lowest level that passes, unless the tensors before show how it came about
    relative: float = 0.0  # one rounding's typical error, as a share of the value
    codes: int = 0  # how many values there are, where they are evenly spaced
    step: float = 0.0  # between those of one tensor
    amplified: float = 13.0  # dB by which a layer may amplify the noise that entered it
    tolerance: None = None

    def lowest(self, context: Context) -> float:
        """Return the lowest level that a healthy tensor has in this place."""
        # The layers' own noises are independent, so their powers add up.
        own = max(self.fresh - _ILL_CONDITIONED - 10 * log10(context.layers), self.floor)
        bottom = max(self.floor - self.amplified, UNRECOGNISABLE)
        if context.is_output:  # which has to be of use, however it came about
            bottom = max(bottom, min(self.floor, context.entered - self.amplified / 2))
        return max(min(own, context.entered - self.amplified), bottom)

    def rounding(self, measures: Measures) -> float:
        """Return the error that storing the expected values would alone have caused."""
        return max(self.relative * measures.rms, self.step / sqrt(12))

    def accepts(self, measures: Measures) -> bool:
        """Whether what a supposed cause leaves is noise: small, with no spike, and no blur."""
        share = max(amplitude(self.floor), _SPIKE_AT_PEAK * amplitude(max(measures.sqnr, 0)))
        spike = max(share * measures.peak, _SPIKE * measures.rms_error)
        # A large mean lifts the SQNR of values that have nothing else in common.
        blur = max(measures.deviation / sqrt(2), _ROUNDINGS * self.rounding(measures))
        is_small = measures.sqnr >= self.floor and measures.rms_error <= blur
        return is_small and measures.max_error <= spike and not measures.nonfinite_mismatches

    def harmless(self, measures: Measures) -> float:
        """Return an error so small that, even if it has a pattern, it is no fault."""
        faint = amplitude(max(self.fresh - _UNDER_FRESH, _FAINT)) * measures.rms
        return max(faint, _HARMLESS_ROUNDINGS * self.rounding(measures))

    def __str__(self) -> str:
        return f"within {self.name} noise"


# From the finest. `fresh` is about 12 dB under one rounding, since a layer rounds its weights, its
# inputs and its sums; wide floats have more room, for Winograd's method and fast exponentials.
# 8-bit noise is amplified less, because it is near the signal itself.
PRECISIONS = {
    noise.name: noise
    for noise in (
        Noise("float64", fresh=260, floor=180, relative=5e-17),
        Noise("float32", fresh=105, floor=80, relative=2.6e-8),
        Noise("float16", fresh=62, floor=38, relative=2.1e-4),
        Noise("int16", fresh=62, floor=38, codes=1 << 16),
        Noise("bfloat16", fresh=44, floor=20, relative=1.7e-3),
        Noise("int8", fresh=33, floor=6, codes=1 << 8, amplified=7),
        Noise("float8", fresh=20, floor=6, relative=5e-2, amplified=7),
    )
}


def float_noise(dtype: DType) -> Noise | None:
    """Return the noise of a floating-point dtype, and None for any other."""
    return PRECISIONS[real_dtype(dtype).name.split("_")[0]] if kind(dtype) in "fc" else None
