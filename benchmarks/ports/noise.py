"""How far a fault stands above its port's noise. Nothing here uses `diff`."""

import math

import ml_dtypes
import numpy as np

_MASKED = -1e4  # a score below this is masked, and ports differ in how far below
_REORDERED_SUMS = 1e-5  # the relative error allowed to float32, whose runs may agree exactly
_MOST_DB = 200.0  # stands for a wrong shape, or values that are not finite


def _power(values: np.ndarray) -> float:
    return float(np.mean(np.square(values, dtype=np.float64)))


def _rounding(values: np.ndarray, precision: str) -> float:
    """Return the power of the error from one rounding to a precision."""
    if precision == "float32":
        return _power(values) * _REORDERED_SUMS**2
    if precision == "int8":
        return float(np.ptp(values) / 255) ** 2 / 12
    dtype = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}[precision]
    return _power(values.astype(dtype).astype(np.float32) - values)


def excess_db(
    faulty: np.ndarray, healthy: np.ndarray, reference: np.ndarray, precision: str
) -> float:
    """Return a tensor's error over that of the healthy port, or of one rounding if that is more."""
    if faulty.size != reference.size:
        return _MOST_DB
    kept = reference.ravel() > _MASKED
    faulty, healthy, reference = (x.ravel()[kept] for x in (faulty, healthy, reference))
    if not np.isfinite(faulty).all():
        return _MOST_DB
    noise = max(_power(healthy - reference), _rounding(reference, precision))
    error = _power(faulty - reference)
    return round(10 * math.log10(error / noise), 1) if error else -_MOST_DB
