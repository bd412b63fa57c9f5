"""Reductions along any axes."""

import math

import numpy as np
import pytest

import stridewise as sw
from tests.support import (
    FLOATS,
    REAL_DTYPES,
    assert_close,
    assert_same,
    dense,
    floating,
    kind,
    pick,
    place,
    random_operand,
    random_shape,
    random_values,
    wide,
    with_repeats,
)

NAMES = ("sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all")


def values_for(rng, name, shape, dtype):
    """Return values for which the answer is not a foregone conclusion."""
    values = random_values(rng, shape, dtype)
    if name in ("any", "all"):
        rare = rng.random(shape) < 1 / max(shape, default=2)
        return np.where(rare == (name == "any"), values, np.zeros((), dtype))
    if name == "prod" and kind(dtype) == "f":
        return np.asarray(np.sign(wide(values)) * np.exp(wide(values) / 64)).astype(dtype)
    if name == "prod" and kind(dtype) in "iu":
        return np.asarray(values | 1)
    if name.startswith("arg") and kind(dtype) == "f":
        return np.asarray(np.round(wide(values))).astype(dtype)  # many ties
    return values


def check(name, x, values, axis, **options):
    result, oracle = getattr(sw, name)(x, axis, **options), getattr(np, name)
    in_floats = kind(values.dtype) == "f" or name in ("mean", "var", "std")
    expected = np.asarray(oracle(wide(values) if in_floats else values, axis, **options))
    if expected.dtype != np.float64:
        assert_same(result, expected)
        return
    if values.dtype == np.float64:  # NumPy adds down a column one by one
        expected = np.asarray(oracle(values.astype(np.longdouble), axis, **options), np.float64)
    dtype = floating(values.dtype)
    # Narrower results are rounded once. Float64 has no wider type to add in.
    count = values.size // max(expected.size, 1)
    ulps = 4 + 4 * math.sqrt(count) if dtype == sw.float64 else 0.01
    scale = oracle(np.abs(wide(values)), axis, **options) if name in ("sum", "mean") else None
    assert_close(result, expected, dtype, 0 if name in ("max", "min") else ulps, scale)


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_each_reduction_in_each_dtype(engine, rng, name, dtype):
    values = values_for(rng, name, (37, 67), dtype)
    for axis in (0, 1) if dtype == sw.float32 else [pick(rng, (0, 1))]:
        check(name, dense(values), values, axis)


@pytest.mark.parametrize("rank", range(9))
def test_any_axes_of_any_view(engine, rng, rank):
    for _ in range(6):
        name = pick(rng, ("sum", "sum", "var", "max", "argmin", "argmax"))
        dtype = pick(rng, (sw.float32, sw.float32, sw.float64, sw.bfloat16, sw.int8))
        values = with_repeats(rng, values_for(rng, name, random_shape(rng, rank), dtype))
        axis = tuple(axis for axis in range(-rank, 0) if rng.random() < 0.5)
        if name.startswith("arg"):
            axis = pick(rng, (None, *axis[:2]))
        check(name, place(rng, values), values, axis, keepdims=bool(rng.integers(2)))


@pytest.mark.parametrize("name", ["sum", "var", "argmax"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_each_axis_of_images_with_few_channels(engine, rng, name, layout):
    for channels in (1, 2, 3, 4, 5, 17):
        values = values_for(rng, name, (2, channels, 11, 19), sw.float32)
        several = [] if name == "argmax" else [(2, 3), (0, 2, 3)]
        for axis in (None, 0, 1, 2, 3, *several):
            check(name, dense(values, layout), values, axis)


@pytest.mark.parametrize("name", ["sum", "var", "min", "argmax"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300_007,), None),
        ((3, 70_001), 1),
        ((70_001, 3), 0),
        ((9001, 17), 0),
        ((131, 1031), 0),
        ((1031, 131), 1),
        ((2, 4099, 33), 1),
    ],
    ids=str,
)
def test_long_reductions_that_are_cut_into_pieces(engine, rng, name, shape, axis):
    values = values_for(rng, name, shape, sw.float32)
    check(name, dense(values), values, axis)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sum", sw.uint8),
        ("mean", sw.float16),
        ("prod", sw.int32),
        ("std", sw.float64),
        ("max", sw.bool),
        ("all", sw.bfloat16),
    ],
    ids=str,
)
def test_pieces_that_start_in_the_middle_of_a_row(engine, rng, name, dtype):
    values = values_for(rng, name, (7, 3, 101, 103), dtype)
    check(name, place(rng, values), values, (0, 2, 3))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "WHCN"])
def test_the_position_among_all_elements_is_the_first_in_row_major_order(engine, layout):
    values = np.zeros((3, 5, 67, 71), np.float32)
    values[1, 4, 66, 70] = values[2, 0, 0, 0] = 1
    assert dense(values, layout).argmax().item() == 2 * 5 * 67 * 71 - 1


@pytest.mark.parametrize("dtype", [sw.float32, sw.int8, sw.uint64, sw.bool], ids=str)
def test_extremes_of_elements_that_all_lie_at_an_end_of_the_range(engine, dtype):
    ends = (-np.inf, np.inf) if kind(dtype) == "f" else (False, True)
    if kind(dtype) in "iu":
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    for name, end in zip(["max", "min"], ends, strict=True):
        x = dense(np.full(67, end, dtype))
        assert getattr(sw, name)(x).item() == end
        assert getattr(sw, f"arg{name}")(x).item() == 0


@pytest.mark.parametrize("layout", ["HW", "WH"])
@pytest.mark.parametrize("dtype", [sw.float16, sw.float32, sw.float64], ids=str)
def test_one_nan_at_any_position_wins_max_and_min(engine, rng, dtype, layout):
    for length in range(1, 71):
        values = random_values(rng, (length, length), dtype)
        np.fill_diagonal(values, np.nan)
        x = dense(values, layout)
        assert np.isnan(x.max(1).numpy()).all()
        assert np.isnan(x.min(1).numpy()).all()
        assert x.argmax(1).tolist() == x.argmin(1).tolist() == list(range(length))
        assert_same(sw.isnan(x), np.eye(length, dtype=bool))


def test_the_first_of_several_nans_is_found_in_a_long_reduction(engine, rng):
    values = random_values(rng, 300_007)
    values[[170_001, 170_002, 290_000]], values[5] = np.nan, np.inf
    assert dense(values).argmax().item() == 170_001
    assert math.isnan(dense(values).max().item())


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "any", "all"])
@pytest.mark.parametrize("dtype", [sw.float32, sw.float64], ids=str)
def test_infinities_and_nan_propagate_as_in_numpy(engine, name, dtype):
    values = np.ones((6, 37), dtype)
    values[0, 0] = values[1, 20] = values[2, 3] = values[3, 3] = np.inf
    values[2, 36], values[3, 9], values[4, 17] = -np.inf, 0, np.nan
    with np.errstate(invalid="ignore"):
        expected = getattr(np, name)(values, 1)
    assert_same(getattr(sw, name)(dense(values), 1), expected)


@pytest.mark.parametrize("layout", ["HW", "WH"])
def test_float32_sums_do_not_stall_at_two_to_the_24(engine, layout):
    x = sw.ones((17_000_000, 2), layout=layout)
    assert x.sum(0).tolist() == [17_000_000] * 2
    assert x.mean(0).tolist() == [1, 1]
    assert x.std(0).tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [sw.float16, sw.bfloat16], ids=str)
def test_16_bit_sums_do_not_stall(engine, dtype):
    assert wide(sw.ones((4000, 3), dtype=dtype).sum(0)).tolist() == [4000] * 3


@pytest.mark.parametrize("layout", ["HW", "WH"])
def test_long_float64_sums_stay_accurate_along_either_axis(kernels, layout):
    result = sw.full((1_000_003, 2), 0.1, dtype=sw.float64, layout=layout).sum(0)
    assert_close(result, [1_000_003 * 0.1] * 2, sw.float64, ulps=1000)


@pytest.mark.parametrize(("dtype", "centre"), [(sw.float32, 1e6), (sw.float64, 1e12)], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_variance_far_from_zero_does_not_cancel(engine, rng, dtype, centre, axis):
    deviations = rng.integers(-8, 9, (128, 256)) / 4
    result = dense((centre + deviations).astype(dtype)).var(axis)
    assert_close(result, deviations.var(axis), dtype, ulps=2)


def test_variance_is_accurate_when_the_first_element_is_an_outlier(engine, rng):
    values = random_values(rng, 300_007)
    values[0] = 1e6
    assert_close(dense(values).var(), wide(values).var(), sw.float32, ulps=1)


@pytest.mark.parametrize("name", ["var", "std"])
@pytest.mark.parametrize("correction", [1, 2.5])
def test_a_correction_lowers_the_divisor(engine, rng, name, correction):
    values, x = random_operand(rng, (7, 33))
    check(name, x, values, 1, correction=correction)


def test_a_variance_with_no_degrees_of_freedom_is_not_finite(engine):
    x = dense(np.float32([[1, 1], [1, 2]]))
    assert_same(x.var(1, correction=2), np.float32([np.nan, np.inf]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sum", 0), ("prod", 1), ("mean", np.nan), ("var", np.nan), ("any", 0), ("all", 1)],
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_reducing_no_elements_gives_the_identity(engine, name, expected, dtype):
    result = getattr(sw, name)(sw.empty((3, 0), dtype=dtype), 1)
    assert_same(wide(result), np.full(3, expected, np.float64))


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_no_elements_have_no_extreme(engine, name):
    with pytest.raises(sw.ShapeError, match="no elements"):
        getattr(sw, name)(sw.empty((3, 0)), 1)
    assert getattr(sw, name)(sw.empty((3, 0)), 0).shape == (0,)


def test_out_may_have_any_strides(engine, rng):
    values, x = random_operand(rng, (5, 7, 33), sw.int16)
    out = place(rng, np.zeros((5, 33), np.int64))
    assert sw.sum(x, 1, out=out) is out
    assert_same(out, values.sum(1))
