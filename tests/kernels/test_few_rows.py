"""A few rows times a matrix that is read where it lies, and widened in registers."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.plans.plan import Derived, Temporary
from stridewise.tensors.primitives.products import Linear
from tests.support import assert_close, dense, wide

pytestmark = pytest.mark.usefixtures("kernels")

NARROW = (sw.bfloat16, sw.float16, sw.int8, sw.uint8)


def weights(rng, shape, dtype):
    """Return codes over their whole range, or normal deviates."""
    values = rng.integers(256, size=shape) if dtype.itemsize == 1 else rng.normal(size=shape)
    return values.astype(dtype)


def assert_product(actual, a, b):
    scale = abs(wide(a)) @ abs(wide(b))
    assert_close(np.asarray(actual), wide(a) @ wide(b), actual.dtype, ulps=2, scale=scale)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize("layout", ["HW", "WH"])
def test_a_row_times_a_narrow_matrix_on_either_side(rng, dtype, layout):
    x, weight = rng.normal(size=(1, 147)).astype("f"), weights(rng, (147, 85), dtype)
    assert_product(dense(x) @ dense(weight, layout), x, weight)
    assert_product(dense(weight, layout).T @ dense(x).T, weight.T, x.T)


@pytest.mark.parametrize("shape", [(1, 1, 70), (2, 3, 70)])
def test_strided_rows_of_16_bits_are_summed_in_float32(rng, shape):
    x, weight = weights(rng, shape, sw.bfloat16), weights(rng, (21, 35), sw.bfloat16)
    y = F.linear(dense(x)[..., ::2], dense(weight)[::-1])
    assert y.dtype == sw.bfloat16
    assert_product(y, x[..., ::2], weight[::-1].T)


def test_a_depth_that_threads_share_gets_its_bias_once(rng):
    x, weight, bias = (weights(rng, shape, sw.float32) for shape in [(1, 701), (701, 203), 203])
    y = F.linear(dense(x), dense(weight).T, dense(bias))
    assert_product(y, np.c_[x, 1], np.r_[weight, [bias]])


def test_a_tall_matrix_times_three_columns(rng):
    a, b = weights(rng, (2, 301, 131), sw.float32), weights(rng, (131, 3), sw.float32)
    assert_product(dense(a) @ dense(b), a, b)


def test_an_infinity_counts_once_where_the_last_vector_steps_back():
    weight = sw.ones((3, 17), dtype=sw.float16)
    weight[1, 15] = np.inf
    assert F.linear(sw.ones((1, 17)), weight).tolist() == [[17, np.inf, 17]]


@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize(("rows", "copies"), [(1, 0), (7, 0), (300, 1)])
def test_no_wider_copy_is_made_of_a_weight(dtype, rows, copies):
    x, weight = sw.empty((rows, 64)), sw.empty((192, 64), dtype=dtype)
    plan = Linear().lowered(sw.empty((rows, 192))._form, x._form, weight._form)
    made = sum(x.nbytes for x in plan.memory if isinstance(x, Derived | Temporary))
    assert made == copies * weight.nbytes
