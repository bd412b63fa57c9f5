"""Reductions, softmax and layer norm."""

from functools import partial

import numpy as np
import pytest
import scipy.stats

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import arithmetic_dtype
from stridewise.ir.arrays import WORKSPACE_BYTES
from stridewise.kernels.cpu import layer_norm, reduce, softmax
from tests.kernels import oracles
from tests.kernels.test_reductions import check
from tests.support import FLOATS, REAL_DTYPES, assert_close, dense, random_values, wide
from tests.sweep.values import around, lanes, whole_numbers


@pytest.mark.sweep(REAL_DTYPES)
@pytest.mark.parametrize("name", ["sum", "argmax", "var"])  # one state, two, and a centre
def test_reductions_along_and_across_rows(rng, dtype, name):
    vector, longest = lanes(sw.float32), reduce._LONGEST_CHAIN
    lengths = around(vector, 4 * lanes(dtype), 2 * reduce._LEAST_TASK, longest * vector)
    cases = [((3, length), 1) for length in lengths]
    for rows in around(reduce._ROWS_IN_REGISTERS, 2 * reduce._LEAST_TASK // reduce._COLUMNS):
        cases += [((rows, columns), 0) for columns in around(4 * vector, reduce._COLUMNS)]
    cases += [((rows, vector + 1), 0) for rows in around(longest)]
    for shape, axis in cases:
        values = whole_numbers(rng, shape, dtype)
        check(name, dense(values), values, axis)


@pytest.mark.sweep(FLOATS)
def test_softmax_along_and_across_rows(rng, dtype):
    vector = lanes(dtype)
    cases = [((3, length), 1) for length in around(vector, 4 * vector)]
    cases += [((5, columns), 0) for columns in around(vector, softmax._COLUMNS)]
    for shape, axis in cases:
        values = random_values(rng, shape, dtype)
        check = partial(oracles.assert_softmax, dtype=dtype, x=values, axis=axis)
        check(F.softmax(dense(values), axis))
        check(F.log_softmax(dense(values), axis), logarithm=True)


@pytest.mark.sweep(FLOATS)
def test_softmax_whose_weights_just_fill_the_workspace(rng, dtype):
    along = WORKSPACE_BYTES // arithmetic_dtype(dtype).itemsize
    across = WORKSPACE_BYTES // CPU.target.vector_bytes
    for extra in (0, 1):
        for shape in [(along + extra,), (across + extra, lanes(dtype))]:
            values = whole_numbers(rng, shape, dtype)
            oracles.assert_softmax(F.softmax(dense(values), 0), dtype, values, 0)


@pytest.mark.sweep(FLOATS)
def test_layer_norm(rng, dtype):
    for length in around(layer_norm._SHORTEST_ROW, 4 * lanes(sw.float32), 5 * lanes(sw.float32)):
        x, weight, bias = (random_values(rng, s, dtype) for s in [(3, length), length, length])
        terms = scipy.stats.zscore(wide(x), 1) * wide(weight), wide(bias)
        result = F.layer_norm(dense(x), length, dense(weight), dense(bias), eps=0)
        scale = np.abs(terms[0]) + np.abs(terms[1]) + np.abs(wide(weight))
        assert_close(result, sum(terms), dtype, ulps=8, scale=scale)


@pytest.mark.sweep(FLOATS)
def test_group_norm_of_adjacent_channels(rng, dtype):
    for groups, width in [(2, 3), (3, lanes(dtype) + 1)]:
        x = (random_values(rng, (2, groups * width, 3, 5), sw.float32) + 9).astype(dtype)
        exact = scipy.stats.zscore(wide(x).reshape(2, groups, -1), 2).reshape(x.shape)
        result = F.group_norm(dense(x, "NHWC"), groups, eps=0)
        assert_close(result, exact, dtype, ulps=8, scale=np.abs(exact) + 9)
