"""Reductions and scans."""

import numpy as np
import torch

import stridewise as sw
from benchmarks.everyday.rows import (
    MATRIX,
    Row,
    alike,
    between,
    images,
    in_each,
    matrices,
    named,
    nhwc_images,
)


def _mask(size):
    return [MATRIX(size)[0] > 0]


ROWS = [
    alike("sum", between(0, 1), lambda x: x.sum()),
    alike("sum of rows", MATRIX, lambda x: x.sum(1)),
    alike("sum of columns", MATRIX, lambda x: x.sum(0)),
    alike("sum of rows float64", matrices(1, np.float64), lambda x: x.sum(1)),
    alike("sum of rows float16", matrices(1, np.float16), lambda x: x.sum(1), tolerance=1e-2),
    alike("sum of a mask", _mask, lambda x: x.sum()),
    alike("mean of rows", MATRIX, lambda x: x.mean(1)),
    alike("mean of channels", images, lambda x: x.mean((0, 2, 3))),
    alike("mean of NHWC planes", nhwc_images, lambda x: x.mean((2, 3))),
    in_each("var of rows", MATRIX, lambda xp, x: xp.var(x, 1, correction=1)),
    in_each("std", MATRIX, lambda xp, x: xp.std(x, correction=1)),
    alike("prod of rows", between(0.99, 1.01), lambda x: x.prod(1)),
    alike("max", MATRIX, lambda x: x.max()),
    Row("max of rows", MATRIX, lambda x: x.max(1), lambda x: x.amax(1), lambda x: x.max(1)),
    Row("min of columns", MATRIX, lambda x: x.min(0), lambda x: x.amin(0), lambda x: x.min(0)),
    alike("argmax of rows", MATRIX, lambda x: x.argmax(1)),
    alike("argmax of columns", MATRIX, lambda x: x.argmax(0)),
    alike("any of rows", lambda s: [MATRIX(s)[0] > 3], lambda x: x.any(1)),
    named("count_nonzero", _mask),
    named("diff", MATRIX),
    *(
        Row(
            f"cumulative_sum of {name}",
            MATRIX,
            lambda x, axis=axis: sw.cumulative_sum(x, axis=axis),
            lambda x, axis=axis: torch.cumsum(x, axis),
            lambda x, axis=axis: np.cumsum(x, axis),
        )
        for axis, name in enumerate(("columns", "rows"))
    ),
]
