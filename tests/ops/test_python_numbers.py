"""Python's numbers and lists enter an operation at the precision in which it computes."""

import math
import operator

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.support import wide

TIME = 1700000001.5  # float32 rounds it to 1700000000
NARROW = ["float16", "bfloat16"]


def double(values):
    return sw.asarray(values, sw.float64)


def test_a_list_beside_float64_keeps_its_digits():
    zero, time = double([0.0]), double([TIME])
    assert (zero + [TIME]).tolist() == np.add(zero, [TIME]).tolist() == [TIME]  # noqa: RUF005
    assert (time == [TIME]).tolist() == sw.isin(time, [TIME]).tolist() == [True]
    assert sw.concat([zero, [TIME]]).tolist() == [0, TIME]
    assert sw.stack([zero[0], TIME]).tolist() == [0, TIME]
    assert sw.where([False], zero, [TIME]).tolist() == [TIME]
    assert (double([1.0]) @ [TIME]).item() == TIME
    assert sw.searchsorted(double([TIME - 1, TIME + 1]), [TIME]).tolist() == [1]
    assert sw.linalg.solve(double([[1.0]]), [TIME]).tolist() == [TIME]
    assert (sw.zeros(1, dtype=sw.complex128) - [TIME * 1j]).tolist() == [-TIME * 1j]
    assert (zero - [TIME * 1j]).tolist() == [-TIME * 1j]


def assigned(x, y):
    x = sw.asarray(x, sw.float64, copy=True)
    x[...] = y
    return x


ELEMENTWISE = """add subtract multiply divide floor_divide remainder pow maximum minimum copysign
    nextafter atan2 hypot logaddexp matmul vecdot tensordot""".split()  # noqa: SIM905
MATRIX, IMAGES, VECTOR = (3, 3), (2, 3, 3, 3), (3,)
# A function, and the shapes of its operands.
SEVERAL = {
    **{name: (getattr(sw, name), MATRIX, MATRIX) for name in ELEMENTWISE},
    "clip": (sw.clip, MATRIX, MATRIX, MATRIX),
    "where": (lambda *xs: sw.where([True, False, True], *xs), MATRIX, MATRIX),
    "concat": (lambda *xs: sw.concat(xs, axis=None), MATRIX, VECTOR),
    "stack": (lambda *xs: sw.stack(xs), MATRIX, MATRIX),
    "meshgrid": (lambda *xs: sw.stack(sw.meshgrid(*xs)), VECTOR, VECTOR),
    "broadcast_arrays": (lambda *xs: sw.stack(sw.broadcast_arrays(*xs)), MATRIX, VECTOR),
    "einsum": (lambda *xs: sw.einsum("ij,jk,k", *xs), MATRIX, MATRIX, VECTOR),
    "diff": (lambda x, a, b: sw.diff(x, prepend=a, append=b), VECTOR, VECTOR, VECTOR),
    "scatter_add": (lambda x, y: sw.scatter_add(x, [0, 2, 0], y), VECTOR, VECTOR),
    "kernel": (sw.kernel(lambda k, x, y: x[k.offset] + y[k.offset]), VECTOR, VECTOR),
    "assignment": (assigned, VECTOR, VECTOR),
    "outer": (sw.linalg.outer, VECTOR, VECTOR),
    "cross": (sw.linalg.cross, VECTOR, VECTOR),
    "solve": (sw.linalg.solve, MATRIX, VECTOR),
    "linear": (F.linear, VECTOR, MATRIX, VECTOR),
    "conv1d": (F.conv1d, MATRIX, (3, 3, 3), VECTOR),
    "conv2d": (F.conv2d, IMAGES, (3, 3, 2, 2), VECTOR),
    "conv_transpose2d": (F.conv_transpose2d, IMAGES, (3, 3, 2, 2), VECTOR),
    "attention": (F.scaled_dot_product_attention, MATRIX, MATRIX, MATRIX, MATRIX),
    "batch_norm": (F.batch_norm, IMAGES, VECTOR, VECTOR, VECTOR, VECTOR),
    "layer_norm": (lambda x, *ys: F.layer_norm(x, 3, *ys), MATRIX, VECTOR, VECTOR),
    "group_norm": (lambda x, *ys: F.group_norm(x, 1, *ys), IMAGES, VECTOR, VECTOR),
    "mse_loss": (F.mse_loss, MATRIX, MATRIX),
    "cross_entropy": (F.cross_entropy, MATRIX, MATRIX, VECTOR),
    "nll_loss": (lambda x, weight: F.nll_loss(x, [0, 2, 1], weight), MATRIX, VECTOR),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_lists_stand_for_float64_beside_any_one_such_operand(rng, name):
    function, *shapes = SEVERAL[name]
    arrays = [rng.uniform(0.5, 2, shape) for shape in shapes]
    expected = function(*map(sw.asarray, arrays))
    for kept in arrays:
        found = function(*(sw.asarray(x) if x is kept else x.tolist() for x in arrays))
        np.testing.assert_array_equal(found.numpy(), expected.numpy(), strict=True)


@pytest.mark.parametrize("function", [operator.mul, operator.add, operator.matmul, operator.ge])
def test_lists_beside_sparse_tensors(rng, function):
    array = rng.uniform(0.5, 2, MATRIX)
    found = function(sw.sparse.from_dense(array), array.tolist())
    found = found.to_dense() if function is operator.mul else found
    np.testing.assert_allclose(found.numpy(), function(array, array), rtol=1e-15)


def test_a_list_is_not_rounded_on_its_way_to_a_named_dtype():
    assert sw.astype([TIME], sw.float64).item() == sw.sum([TIME], dtype=sw.float64).item() == TIME
    assert sw.cumulative_sum([TIME], dtype=sw.float64).item() == TIME
    assert sw.astype([TIME], sw.int64).item() == int(TIME)
    loc = sw.random.normal([TIME], 0.0, dtype=sw.float64)
    assert loc.item() == TIME
    layer = sw.nn.Linear(1, 1, bias=False, dtype=sw.float64)
    layer.load_state_dict({"weight": [[TIME]]})
    assert layer.weight.item() == TIME


def test_lists_widen_nothing_that_they_did_not():
    assert (sw.ones(1) * [0.1]).dtype == (sw.arange(1) * [0.1]).dtype == sw.float32
    assert (sw.ones(1, dtype=sw.float16) * [0.1]).dtype == sw.add([0.1], 0.1).dtype == sw.float32


def test_integers_are_compared_with_a_list_of_floats_in_float64():
    odd = sw.asarray([2**24 + 1, 2**24], sw.int32)
    assert (odd == [2.0**24 + 1]).tolist() == sw.isin(odd, [2.0**24 + 1]).tolist() == [True, False]


@pytest.mark.parametrize("run", [lambda f: f, sw.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("size", [1, 20_000])
def test_a_number_beyond_float16_does_not_overflow(run, size):
    small, large = (sw.full(size, value, dtype=sw.float16) for value in (2.0**-10, 1024.0))
    product, quotient = run(lambda a, b: (a * 65536.0, b / 65536.0))(small, large)
    assert product.dtype == quotient.dtype == sw.float16
    assert set(product.tolist()) == {64} and set(quotient.tolist()) == {2**-6}
    small *= 65536
    assert set(small.tolist()) == {64}


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "remainder", "hypot"])
def test_16_bit_arithmetic_with_a_number_rounds_once(engine, rng, dtype, name):
    x = sw.asarray(rng.normal(size=50) * 10.0 ** rng.integers(-3, 4, 50), dtype)
    single = x.numpy().astype(np.float32)
    for number in (rng.normal(size=20) * 10.0 ** rng.integers(-9, 9, 20)).tolist():
        for order in (1, -1):
            found = getattr(sw, name)(*(x, number)[::order])
            with np.errstate(all="ignore"):
                expected = getattr(np, name)(*(single, number)[::order]).astype(x.dtype)
            assert found.dtype == x.dtype
            np.testing.assert_array_equal(wide(found), expected.astype(np.float64))


def test_gradients_sparse_tensors_and_kernels_see_the_same_number():
    x = sw.asarray([2.0**-10], sw.float16)
    assert sw.grad(lambda x: (x * 65536.0 / 1024).sum())(x).tolist() == [64]
    assert (sw.sparse.from_dense(x) * 65536.0).values.tolist() == [64]
    assert sw.kernel(lambda k, x: x[0] * 65536.0)(x).tolist() == [64]
    assert sw.kernel(lambda k, x, by: x[0] * by)(x, 65536.0).tolist() == [64]
    assert sw.kernel(lambda k, x: x[0] * k.astype(65536.0, sw.float16))(x).tolist() == [math.inf]
    assert sw.scatter_add(x - 60000, [0], 70000.0).tolist() == [10000]
    assert sw.diff(x + 60000, prepend=70000.0).tolist() == [-10000]


@pytest.mark.parametrize("dtype", [*NARROW, "float32"])
def test_a_tensor_equals_the_number_that_it_was_filled_with(dtype):
    x = sw.full(1, 0.1, dtype=dtype)
    assert x == 0.1 and not x < 0.1 and not x > 0.1
    assert sw.kernel(lambda k, x, number: x[0] == number)(x, 0.1, dtype=sw.bool)


@pytest.mark.parametrize(("dtype", "tiny"), [("float16", 1e-10), ("float32", 1e-50)])
def test_a_number_out_of_range_is_not_taken_for_zero_or_infinity(dtype, tiny):
    x = sw.asarray([0, math.inf], dtype)
    assert (x < tiny).tolist() == sw.greater(tiny, x).tolist() == [True, False]
    assert (x > 1 / tiny).tolist() == [False, True]
    assert not (x == tiny).any() and not (x == 1 / tiny).any()
