"""The work, in NumPy."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import data

Call = Callable[[], np.ndarray]
use_threads = threadpool_limits


def variance(shape: tuple[int, ...], layout: str) -> Call:
    x = data.normal(*shape)
    if layout == "NHWC":
        x = x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    return lambda: x.var((0, 2, 3))


def matmul(m: int, k: int, n: int) -> Call:
    a, b = data.normal(m, k, seed=1), data.normal(k, n, seed=2)
    return lambda: a @ b
