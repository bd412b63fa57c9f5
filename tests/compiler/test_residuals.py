"""A product writes over its residual, but only if nothing else still needs that."""

import numpy as np
import pytest

import stridewise as sw
from tests.compiler.support import explanation, figure
from tests.sweep.values import whole_numbers

SIDE = 72
BLOCKS = {  # each with how many temporaries must be alive at once
    "spent": (lambda x, w, skip: (x @ w + skip) @ w, 1),
    "read later": (lambda x, w, skip: (x @ w + skip) @ w + skip, 2),
    "a factor too": (lambda x, w, skip: (skip @ w + skip) @ w, 2),
    "reversed": (lambda x, w, skip: (x @ w + skip[::-1]) @ w, 2),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_a_result_shares_its_residuals_memory_only_where_that_is_safe(kernels, rng, name):
    block, alive = BLOCKS[name]
    fast = sw.compile(lambda x, w: block(x, w, sw.cumulative_sum(x, axis=1)))
    x, w = (whole_numbers(rng, (SIDE, SIDE), sw.float32) for _ in range(2))
    tensors = sw.asarray(x, copy=True), sw.asarray(w, copy=True)
    np.testing.assert_array_equal(fast(*tensors), block(x, w, x.cumsum(1)))
    assert figure(explanation(fast, *tensors), "alive at once") == alive * x.nbytes
