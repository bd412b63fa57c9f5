"""What integer codes stand for, and finding that out from the values that they should be."""

from typing import NamedTuple

import numpy as np

from stridewise.core.dtypes import NDArray

_FEWEST_TO_FIT = 4  # a scale and a zero point fit any two values, and most threes
_WILD = 8  # times the median miss, beyond which a code would drag the fit
_NEARLY_WHOLE = 0.2  # codes from a whole zero point, which is what devices mostly use


class Quantisation(NamedTuple):
    """A code q stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: float
    fitted: bool = False  # whether it was chosen to suit the reference, and so is no evidence


def fit_quantisation(
    codes: NDArray, expected: NDArray, limits: tuple[int, int], zero_point: float | None = None
) -> Quantisation | None:
    """Return what brings codes nearest to the expected values, or None if too little is known.

    Both are float64 vectors. `limits` are the codes at which values saturate.
    """
    finite = np.isfinite(expected)
    codes, expected = codes[finite], expected[finite]
    if codes.size < _FEWEST_TO_FIT:
        return None
    kept = (limits[0] < codes) & (codes < limits[1])
    if np.unique(codes[kept]).size < _FEWEST_TO_FIT:
        kept = np.ones_like(kept)
    scale, zero = _line(codes[kept], expected[kept], zero_point)
    for _ in range(2):  # take in the saturated codes that agree, and leave out wild ones
        misses = np.abs(codes - zero - expected / scale)
        kept = misses <= 1 + _WILD * np.median(misses[kept])
        scale, zero = _line(codes[kept], expected[kept], zero_point)
    if zero_point is None and abs(zero - round(zero)) < _NEARLY_WHOLE:
        scale, zero = _line(codes[kept], expected[kept], round(zero))
    return Quantisation(float(f"{scale:.6g}"), round(zero, 3), fitted=True)


def _line(codes: NDArray, expected: NDArray, zero_point: float | None) -> tuple[float, float]:
    """Match the spreads. Least squares would shrink wrong codes until they looked harmless."""
    if zero_point is not None:
        return _ratio(expected, codes - zero_point), zero_point
    scale = _ratio(expected - expected.mean(), codes - codes.mean())
    return scale, float(codes.mean() - expected.mean() / scale)


def _ratio(values: NDArray, codes: NDArray) -> float:
    ratio = float(np.sqrt(np.square(values).sum() / np.square(codes).sum()))
    return ratio if 0 < ratio < np.inf else 1.0
