"""Matrix products and `linear`."""

import itertools

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.kernels import oracles
from tests.support import (
    FLOATS,
    REAL_DTYPES,
    assert_same,
    dense,
    kind,
    pick,
    place,
    random_operand,
    random_shape,
    random_values,
)


def check(result, a, b):
    assert result.layout == tuple(range(result.ndim))
    if kind(a.dtype) == "f":
        oracles.assert_sum_of_products(result, a.dtype, np.matmul, a, b)
    else:
        assert_same(result, a @ b)


def check_dense(rng, first, second, dtype=sw.float32):
    a, b = random_values(rng, first, dtype), random_values(rng, second, dtype)
    check(dense(a) @ dense(b), a, b)


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_each_dtype(engine, rng, dtype):
    check_dense(
        rng, (13, 3 if dtype == sw.bool else 37), (3 if dtype == sw.bool else 37, 67), dtype
    )


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 7, 13])
def test_results_with_every_kind_of_edge(engine, rng, rows):
    for depth, columns in itertools.product((1, 2, 19), (1, 2, 3, 5, 8, 17, 33, 65)):
        check_dense(rng, (rows, depth), (depth, columns))


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(131, 389, 137), (263, 17, 521), (7, 4099, 9), (1, 1031, 1000), (1031, 769, 1), (3001, 3, 3)],
)
@pytest.mark.parametrize("dtype", [sw.float32, sw.float64], ids=str)
def test_sizes_that_take_several_blocks(engine, rng, rows, depth, columns, dtype):
    check_dense(rng, (rows, depth), (depth, columns), dtype)


@pytest.mark.parametrize("batch_rank", range(7))
def test_batches_of_any_views_broadcast(engine, rng, batch_rank):
    for _ in range(2):
        batch, dtype = random_shape(rng, batch_rank, most=70), pick(rng, (sw.float32, *FLOATS))
        rows, depth, columns = random_shape(rng, 3, most=5000)
        first, second = ([pick(rng, (size, size, 1)) for size in batch] for _ in range(2))
        a, x = random_operand(rng, (*first, rows, depth), dtype)
        b, y = random_operand(rng, (*second[pick(rng, (0, 0, 1)) :], depth, columns), dtype)
        check(x @ y, a, b)


@pytest.mark.parametrize("layouts", ["HW WH", "WH HW", "WH WH"])
def test_transposed_operands(engine, rng, layouts):
    a, b = random_values(rng, (67, 131)), random_values(rng, (131, 71))
    check(sw.matmul(*map(dense, (a, b), layouts.split())), a, b)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((37,), (37,)),
        ((37,), (2, 37, 5)),
        ((2, 5, 37), (37,)),
        ((0, 3), (3, 5)),
        ((2, 3), (3, 0)),
        ((2, 0), (0, 5)),
        ((0, 2, 3), (3, 5)),
    ],
    ids=str,
)
def test_vectors_and_empty_operands(engine, rng, first, second):
    check_dense(rng, first, second)


@pytest.mark.parametrize(
    ("first", "second", "promoted"),
    [
        (sw.uint8, sw.float32, sw.float32),
        (sw.float16, sw.bfloat16, sw.float32),
        (sw.float32, sw.float64, sw.float64),
    ],
    ids=str,
)
def test_mixed_dtypes_are_promoted(engine, rng, first, second, promoted):
    a, b = random_values(rng, (13, 37), first), random_values(rng, (37, 67), second)
    oracles.assert_sum_of_products(dense(a) @ dense(b), promoted, np.matmul, a, b)


@pytest.mark.parametrize("dtype", [sw.float16, sw.bfloat16], ids=str)
def test_16_bit_products_are_summed_in_float32(engine, dtype):
    result = sw.ones((13, 4000), dtype=dtype) @ sw.ones((4000, 67), dtype=dtype)
    assert_same(result, np.full((13, 67), 4000, dtype))


def test_an_infinity_or_a_nan_reaches_only_its_own_row_or_column(engine):
    a, b = np.ones((13, 37), np.float32), np.ones((37, 67), np.float32)
    a[12, 36], b[0, 66], b[36, 3] = np.inf, np.nan, 0
    expected = np.full((13, 67), 37, np.float32)
    expected[:, 3], expected[12], expected[12, 3], expected[:, 66] = 36, np.inf, np.nan, np.nan
    assert_same(dense(a) @ dense(b), expected)


def test_out_may_have_any_strides(engine, rng):
    a, b = random_values(rng, (13, 37)), random_values(rng, (37, 67))
    out = place(rng, np.zeros((13, 67), np.float32))
    assert sw.matmul(dense(a), dense(b), out=out) is out
    oracles.assert_sum_of_products(out, sw.float32, np.matmul, a, b)


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("batch_rank", range(6))
def test_linear_takes_any_views(engine, rng, batch_rank, has_bias):
    dtype, (outputs, inputs) = pick(rng, FLOATS), random_shape(rng, 2, most=5000)
    shapes = [(*random_shape(rng, batch_rank, most=70), inputs), (outputs, inputs), (outputs,)]
    operands = [random_operand(rng, shape, dtype) for shape in shapes[: 2 + has_bias]]
    values, tensors = zip(*operands, strict=True)
    oracles.assert_sum_of_products(F.linear(*tensors), dtype, oracles.linear, *values)


def test_linear_of_no_features_is_its_bias(engine):
    result = F.linear(sw.empty((2, 0)), sw.empty((3, 0)), sw.asarray([1.0, 2.0, 3.0]))
    assert result.tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize("route", ["operator", "view", "out", "export"])
def test_linear_sees_a_weight_that_changed_since_it_was_packed(kernels, route):
    x, weight = sw.ones((13, 37)), sw.ones((67, 37))
    assert_same(F.linear(x, weight), np.full((13, 67), 37, np.float32))
    match route:
        case "operator":
            weight *= 2
        case "view":
            weight.T[...] = 2
        case "out":
            sw.add(weight, weight, out=weight)
        case "export":
            weight.numpy()[...] = 2
    assert_same(F.linear(x, weight), np.full((13, 67), 74, np.float32))


def test_views_of_one_buffer_do_not_share_a_packed_weight(kernels, rng):
    a, values = random_values(rng, (13, 37)), random_values(rng, (2, 37, 37))
    x, weights = dense(a), dense(values)
    for view in (lambda w: w[0], lambda w: w[1], lambda w: w[0].T, lambda w: w[0, :33]):
        result = F.linear(x, view(weights))
        oracles.assert_sum_of_products(result, sw.float32, oracles.linear, a, view(values))


@pytest.mark.parametrize(("rows", "columns"), [(1, 448), (3, 192), (37, 64), (37, 128)])
def test_a_matrix_with_whole_panels_is_read_where_it_lies(kernels, rng, rows, columns):
    a, b = (rng.integers(-4, 5, shape).astype(np.float32) for shape in [(rows, 53), (53, columns)])
    assert (sw.asarray(a) @ sw.asarray(b)).tolist() == (a @ b).tolist()
    assert (sw.asarray(a) @ sw.asarray(b)[::-1]).tolist() == (a @ b[::-1]).tolist()


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 67, 1283), (16, 35, 1024), (29, 4200, 531), (7, 130, 200)]
)
@pytest.mark.parametrize("layout", ["HW", "WH"])
def test_few_rows_read_the_large_operand_where_it_lies(kernels, rng, rows, depth, columns, layout):
    a, b = random_values(rng, (2, rows, depth)), random_values(rng, (depth, columns))
    oracles.assert_sum_of_products(dense(a[0]) @ dense(b, layout), sw.float32, np.matmul, a[0], b)
    oracles.assert_sum_of_products(dense(a) @ dense(b, layout), sw.float32, np.matmul, a, b)
