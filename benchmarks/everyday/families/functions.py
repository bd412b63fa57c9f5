"""Powers and transcendental functions."""

import operator

import numpy as np
import torch

import stridewise as sw
from benchmarks.everyday.rows import MATRIX, PAIR, Row, alike, between, matrices, named

_POSITIVE = between(0.1, 9)
_DOUBLES, _POSITIVE_DOUBLES = matrices(1, np.float64), between(0.1, 9, 1, np.float64)

ROWS = [
    *(alike(f"x ** {n}", _POSITIVE, lambda x, n=n: x**n) for n in (2, -1, 0.5, 1.7)),
    alike("x ** y", between(0.1, 4, 2), operator.pow),
    alike("x ** y float64", between(0.1, 4, 2, np.float64), operator.pow),
    *(named(name, _POSITIVE) for name in ("sqrt", "log", "log2", "log10", "log1p")),
    *(named(name, MATRIX) for name in ("exp", "expm1", "tanh", "sinh", "asinh")),
    *(named(name, MATRIX) for name in ("sin", "cos", "tan", "atan")),
    named("acos", between(-1, 1)),
    *(named(name, PAIR) for name in ("atan2", "hypot", "logaddexp")),
    Row("erf", MATRIX, sw.erf, torch.erf),
    *(named(name, _DOUBLES, "float64") for name in ("exp", "tanh", "sin", "cos")),
    *(named(name, _POSITIVE_DOUBLES, "float64") for name in ("log", "sqrt")),
]
