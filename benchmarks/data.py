"""Inputs that every process makes alike."""

import sys
from pathlib import Path

import numpy as np

# The examples' networks are the ones timed.
sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    """Return float32 normal deviates."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def filters(outputs: int, inputs: int) -> np.ndarray:
    """Return 3x3 convolution weights that keep the scale of their input."""
    return normal(outputs, inputs, 3, 3) / np.float32(3 * inputs**0.5)
