"""The work, in NumPy."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import data

Call = Callable[[], np.ndarray]
use_threads = threadpool_limits


def _in_layout(x: np.ndarray, layout: str) -> np.ndarray:
    """Return a copy with the same axes, stored in the order of `layout`."""
    return x.copy() if layout == "NCHW" else x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)


def relayout(shape: tuple[int, ...], source: str, goal: str, dtype: str) -> Call:
    x = _in_layout(data.values(shape, dtype), source)
    return lambda: _in_layout(x, goal)


def variance(shape: tuple[int, ...], layout: str) -> Call:
    x = _in_layout(data.normal(*shape), layout)
    return lambda: x.var((0, 2, 3))


def matmul(m: int, k: int, n: int) -> Call:
    a, b = data.normal(m, k, seed=1), data.normal(k, n, seed=2)
    return lambda: a @ b
