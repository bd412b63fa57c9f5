"""How far a fault stands above its port's noise. Nothing here uses `diff`."""

import math

import ml_dtypes
import numpy as np

_MASKED = -1e4  # a score below this is masked, and ports differ in how far below
_REORDERED_SUMS = 1e-5  # the relative error allowed to float32, whose runs may agree exactly
_FEWEST_IN_A_CHANNEL = 32  # elements; the power of fewer may be four times its due by chance
_LOUDEST_NOISE = 0.25  # of a tensor's power; healthy int8 transformers come to half of that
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


def resembles(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether two tensors differ by no more than even int8 ports do."""
    if actual.size != expected.size:
        return False
    finite = np.isfinite(expected)
    error = actual.reshape(expected.shape)[finite] - expected[finite]
    return not error.any() or _power(error) < _LOUDEST_NOISE * _power(expected[finite])


def _channel_powers(values: np.ndarray) -> np.ndarray:
    """Return a power for each channel of an image, head of attention, or feature of tokens."""
    within = (0, 2, 3) if values.ndim == 4 else tuple(range(values.ndim - 1))
    return np.mean(np.square(values, dtype=np.float64), within)


def excess_db(
    faulty: np.ndarray,
    healthy: np.ndarray,
    reference: np.ndarray,
    precision: str,
    *,
    by_channel: bool = False,
) -> float:
    """Return a tensor's error over its noise: the healthy port's error, or else one rounding's.

    With `by_channel`, return that of the worst channel, whose noise is no less than the tensor's.
    That is fair only in the first bad tensor, where both ports have had the same roundings.
    """
    if faulty.size != reference.size:
        return _MOST_DB
    faulty, healthy, reference = (
        np.where(reference > _MASKED, x.reshape(reference.shape), np.float32(0))
        for x in (faulty, healthy, reference)
    )
    if not np.isfinite(faulty).all():
        return _MOST_DB
    error, usual = faulty - reference, healthy - reference
    noise = max(_power(usual), _rounding(reference, precision), _rounding(reference, "float32"))
    excess = _power(error) / noise
    if by_channel and reference.size >= _FEWEST_IN_A_CHANNEL * len(_channel_powers(error)):
        excess = max(excess, *_channel_powers(error) / np.maximum(_channel_powers(usual), noise))
    return min(round(10 * math.log10(excess), 1), _MOST_DB) if excess else -_MOST_DB
