"""Sizes beside a threshold, and values whose sums are exact in any order."""

import numpy as np

from stridewise.backends.cpu.device import CPU
from tests.support import kind, wide


def around(*thresholds):
    """Return each threshold and its two neighbours, in order."""
    return sorted({n + step for n in thresholds for step in (-1, 0, 1) if n + step > 0})


def lanes(dtype):
    """Return how many elements fill a vector in the schedule that is being tested."""
    return CPU.target.lanes(dtype)


def whole_numbers(rng, shape, dtype):
    """Return numbers so small that float32 holds millions of their products' sum."""
    low, high = {"b": (0, 2), "u": (0, 4)}.get(kind(dtype), (-3, 4))
    return rng.integers(low, high, shape, np.int8).astype(dtype)


def assert_exact(actual, formula, *operands):
    """Assert that a result is `formula` of whole numbers, rounded or wrapped once."""
    actual, dtype = np.asarray(actual), operands[0].dtype
    expected = formula(*map(wide, operands)).astype(np.int64).astype(dtype)
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    np.testing.assert_array_equal(wide(actual), wide(expected))
