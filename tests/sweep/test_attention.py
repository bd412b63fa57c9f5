"""Attention and its gradients, at the edges of their blocks and at the most scratch."""

from functools import partial

import numpy as np
import pytest

from stridewise.kernels.cpu.attention import blocks, few_queries
from stridewise.plans.attention import WIDEST_HEAD
from tests.kernels.attention import check, operands
from tests.support import FLOATS, place, random_values
from tests.sweep.values import around, lanes


@pytest.mark.sweep(FLOATS)
def test_few_queries(rng, dtype):
    sizes = [(1, keys, 64, 64) for keys in around(lanes(dtype), few_queries._KEYS)]
    for size in [*sizes, (few_queries._MOST_QUERIES, 9, WIDEST_HEAD, WIDEST_HEAD)]:
        arrays, mask = operands(rng, *size, dtype), random_values(rng, size[:2], dtype)
        check(rng, *arrays, mask, key_length=np.array([size[1], size[1] // 2]), gradients=False)


@pytest.mark.sweep(FLOATS)
def test_blocks(rng, dtype, pytestconfig):
    is_full = pytestconfig.getoption("full_sweep")
    edges = zip(around(blocks.MOST_QUERIES), around(blocks.KEYS), strict=True)
    sizes = [(queries, keys, 63, 57) for queries, keys in edges]
    sizes += [(blocks.MOST_QUERIES, blocks.KEYS + 1, WIDEST_HEAD, WIDEST_HEAD - 1)] * is_full
    for size in sizes:
        heads = blocks.ENOUGH_TASKS if is_full and size is sizes[1] else 1  # for a whole block
        arrays = operands(rng, *size, dtype, batch=(heads,))
        check(rng, *arrays, random_values(rng, size[:2], dtype), gradients=is_full)
    if is_full and dtype == np.float32:
        for queries, shape in [(3, (3, 100)), (40, (2, 1, 100)), (40, (40, 1))]:
            arrays = operands(rng, queries, 100, 16, 24, dtype)
            check(rng, *arrays, random_values(rng, shape, dtype), make=partial(place, rng))
            check(rng, *arrays, rng.random(shape) < 0.7)


@pytest.mark.sweep([np.dtype(np.float32), np.dtype(np.float64)])
def test_remainders_of_each_tile_against_the_others(rng, dtype, pytestconfig):
    """The queries choose one tile and the widths another, and they share the scratch."""
    sizes = [(48, 9, 7, 7), (70, 70, 7, 7)]
    if pytestconfig.getoption("full_sweep"):
        sizes += [(q, 30, n, n) for q in (9, 20, 40, 48, 70) for n in (3, 16, 24, 47, 80, 100)]
    for size in sizes:
        check(rng, *operands(rng, *size, dtype, batch=(1,)))
