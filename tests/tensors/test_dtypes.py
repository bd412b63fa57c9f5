"""Dtypes, the dtype in which operands meet, and casts."""

import itertools
import math

import numpy as np
import pytest

import stridewise as sw
from tests.tensors.support import EXTENDED, FLOAT8, INTEGERS, STANDARD, assert_same

FLOATS = ["float16", "bfloat16", "float32", "float64"]


def ones(name):
    return sw.ones(3, dtype=name)


@pytest.mark.parametrize("name", STANDARD + EXTENDED)
def test_dtypes_are_numpys_objects(name):
    dtype = getattr(sw, name)
    assert isinstance(dtype, np.dtype)
    assert dtype.name == name
    for spelling in (name, dtype, dtype.type):
        assert_same(sw.ones(2, dtype=spelling), np.ones(2, dtype))


@pytest.mark.parametrize("spec", [object, "U3", "datetime64[s]", "V2", "i4,i4", "floaty", 3])
def test_other_dtypes_are_refused(spec):
    with pytest.raises(sw.DTypeError):
        sw.zeros(2, dtype=spec)


@pytest.mark.parametrize(
    ("value", "name"), [(True, "bool"), (1, "int64"), (1.0, "float32"), (1j, "complex64")]
)
def test_python_numbers_have_default_dtypes(value, name):
    made = [sw.asarray(value), sw.asarray([False, value]), sw.full(2, value), sw.add(value, value)]
    assert [x.dtype.name for x in made] == [name] * 4


@pytest.mark.parametrize("group", [STANDARD[:9], STANDARD[9:]], ids=["exact", "inexact"])
def test_dtypes_of_one_sort_promote_as_in_numpy(group):
    for first, second in itertools.product(group, repeat=2):
        expected = np.promote_types(first, second)
        assert (ones(first) * ones(second)).dtype == expected, (first, second)
        assert sw.result_type(first, ones(second)) == expected


@pytest.mark.parametrize("inexact", [*FLOATS, "complex64"])
def test_integer_with_float_gives_that_float(inexact):
    for integer in ["bool", *INTEGERS]:
        assert (ones(integer) + ones(inexact)).dtype.name == inexact
        assert (ones(inexact) / ones(integer)).dtype.name == inexact
    assert sw.result_type("int64", "uint64", inexact).name == inexact


@pytest.mark.parametrize("name", ["bool", *INTEGERS])
def test_float_functions_of_integers_give_float32(name):
    x = ones(name)
    results = [x / x, x / 300, 2 / x, x * 0.5, sw.exp(x), sw.sqrt(x), x.mean(), x.std()]
    assert {result.dtype.name for result in results} == {"float32"}


@pytest.mark.parametrize(
    ("other", "expected"),
    [("bfloat16",) * 2, ("float16", "float32"), ("float64",) * 2, ("complex64",) * 2],
)
def test_bfloat16_meets_other_floats_without_loss(other, expected):
    assert (ones("bfloat16") + ones(other)).dtype.name == expected
    assert (ones(other) + ones("bfloat16")).dtype.name == expected


@pytest.mark.parametrize(
    ("name", "numbers", "expected"),
    [
        ("int8", (2, np.int64(2), np.uint64(2), True), "int8"),
        ("bool", (2, np.int8(2)), "int64"),
        ("uint8", (2.0, np.float64(2), np.float16(2)), "float32"),
        ("float16", (2, 2.0, np.float64(2), np.int64(2)), "float16"),
        ("bfloat16", (2, 2.0, np.float32(2)), "bfloat16"),
        ("float32", (2j, np.complex128(2j)), "complex64"),
        ("float64", (2j, np.complex64(2j)), "complex128"),
    ],
)
def test_numpy_scalars_promote_like_pythons(name, numbers, expected):
    for number in numbers:
        for result in (ones(name) * number, number * ones(name)):
            assert isinstance(result, sw.Tensor)
            assert (result.dtype.name, result.tolist()) == (expected, [number] * 3)


def test_a_tensor_without_axes_promotes_like_any_tensor():
    assert (ones("int8") + sw.asarray(1)).dtype == sw.int64


@pytest.mark.parametrize("exponent", [1, 2, 3])
def test_every_power_of_booleans_has_the_same_dtype(exponent):
    assert_same(sw.asarray([True, False]) ** exponent, np.array([1, 0], np.int64))


@pytest.mark.parametrize(("name", "number"), [("uint8", 256), ("uint8", -1), ("int64", 2**63)])
def test_an_integer_that_does_not_fit_is_refused_by_value(name, number):
    x = ones(name)
    for attempt in (lambda: x + number, lambda: x.fill(number), lambda: sw.asarray([number], name)):
        with pytest.raises(sw.RangeError, match=str(number)):
            attempt()


def test_integers_compare_with_numbers_that_they_cannot_hold():
    x = sw.asarray([0, 255], sw.uint8)
    assert (x > -1).tolist() == (x < 256).tolist() == (x < 2**80).tolist() == [True, True]
    assert (x == -1).tolist() == [False, False]
    assert (sw.asarray([2**24 + 1], sw.int32) > float(2**24)).tolist() == [True]
    assert (sw.asarray([2**63 - 1]) < sw.asarray([2**63], sw.uint64)).tolist() == [True]


def test_large_python_integers_stay_exact():
    assert sw.asarray([2**64 - 1, 1], sw.uint64).tolist() == [2**64 - 1, 1]
    assert sw.asarray([2**63 - 1, -(2**63)]).tolist() == [2**63 - 1, -(2**63)]
    assert sw.asarray([2**70, 0.5]).tolist() == [2.0**70, 0.5]


@pytest.mark.parametrize("name", ["int8", "uint8", "int32", "int64", "uint64"])
def test_floats_saturate_to_integers_and_nan_gives_zero(name, engine):
    low, high = np.iinfo(name).min, np.iinfo(name).max
    x = sw.asarray([math.nan, math.inf, -math.inf, 1e30, -1e30, 2.9, -2.9, float(high + 1)])
    assert x.astype(name).tolist() == [0, high, low, high, low, 2, max(-2, low), high]


def test_sixteen_bit_floats_compute_in_float32_and_round_once(rng, engine):
    for dtype in (sw.float16, sw.bfloat16):
        a, b = rng.normal(size=(2, 100)).astype(dtype)
        expected = (a.astype(np.float32) / b.astype(np.float32)).astype(dtype)
        assert_same(sw.asarray(a) / sw.asarray(b), expected)


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_is_for_storage_and_casts_only(name, engine):
    x = sw.asarray([[1, -2.5], [0.5, 3]], name)
    assert x.T.copy().astype(sw.float32).tolist() == [[1, 0.5], [-2.5, 3]]
    for attempt in (lambda: x + x, lambda: x * 2, lambda: -x, lambda: x @ x, x.sum):
        with pytest.raises(sw.DTypeError, match=name):
            attempt()


def test_a_cast_never_drops_imaginary_parts():
    with pytest.raises(sw.DTypeError, match="imaginary"):
        sw.asarray([1j]).astype(sw.float32)
    assert sw.asarray([1j, 0]).astype(sw.bool).tolist() == [True, False]


def test_special_values_raise_no_warnings_even_when_numpy_is_told_to(engine):
    with np.errstate(all="raise"):
        quotient = sw.asarray([1.0, 0.0, -1.0]) / 0
        narrowed = sw.asarray([1e30]).astype(sw.float16)
    assert_same(quotient, np.float32([np.inf, np.nan, -np.inf]))
    assert narrowed.tolist() == [math.inf]
