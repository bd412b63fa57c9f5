"""Samples of a tensor, which are small however large it is, and arithmetic on them."""

from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import Shape

Index: TypeAlias = tuple[Any, ...]
FEW = 32  # elements; among fewer, something fits roughly by chance


@lru_cache(maxsize=16)
def scattered(shape: Shape, count: int) -> tuple[NDArray, ...]:
    """Return the coordinates of `count` elements, or of all: always the same for one shape."""
    size = prod(shape)
    if size <= count:
        return np.unravel_index(np.arange(size), shape)
    return np.unravel_index(np.sort(np.random.default_rng(0).integers(size, size=count)), shape)


def widen(values: NDArray) -> NDArray:
    """Return values as float64, or as complex128."""
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)


def mean_square(values: NDArray) -> float:
    """Return the mean of the squares of a vector, or 0 if it is empty."""
    return float(np.einsum("i,i", values, values)) / max(values.size, 1)
