"""Attention and its gradients, at the edges of their blocks and at the most scratch."""

import numpy as np
import pytest

from stridewise.kernels.cpu.attention import blocks, few_queries
from stridewise.plans.attention import WIDEST_HEAD
from tests.kernels.attention import check, operands
from tests.support import FLOATS, random_values
from tests.sweep.values import around, lanes


@pytest.mark.sweep(FLOATS)
def test_few_queries(rng, dtype):
    sizes = [(1, keys, 64, 64) for keys in around(lanes(dtype), few_queries._KEYS)]
    for size in [*sizes, (few_queries._MOST_QUERIES, 9, WIDEST_HEAD, WIDEST_HEAD)]:
        arrays, mask = operands(rng, *size, dtype), random_values(rng, size[:2], dtype)
        check(rng, *arrays, mask, key_length=np.array([size[1], size[1] // 2]), gradients=False)


@pytest.mark.sweep(FLOATS)
def test_blocks(rng, dtype):
    edges = zip(around(blocks.MOST_QUERIES), around(blocks.KEYS), strict=True)
    sizes = [(queries, keys, 63, 57) for queries, keys in edges]
    for size in [*sizes, (blocks.MOST_QUERIES, blocks.KEYS + 1, WIDEST_HEAD, WIDEST_HEAD - 1)]:
        arrays = operands(rng, *size, dtype, batch=(2 if size[2] > 63 else blocks.ENOUGH_TASKS,))
        check(rng, *arrays, random_values(rng, size[:2], dtype))
