"""Casts between all dtypes, against exact rational arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.cpu.device import CPU
from stridewise.backends.cpu.targets import named_target
from stridewise.tensors.calls import kernels_from
from tests.support import (
    FLOATS,
    INTEGERS,
    REAL_DTYPES,
    assert_same,
    dense,
    kind,
    random_operand,
    random_values,
    special_values,
    wide,
)

HALVES = (sw.float16, sw.bfloat16)


def nearest(number, dtype):
    """Round a Python number to a float dtype, once and with ties to even."""
    if number == 0 or not math.isfinite(number):
        return float(number)
    limits = ml_dtypes.finfo(dtype)
    exponent = abs(number).bit_length() if isinstance(number, int) else math.frexp(number)[1]
    unit = Fraction(2) ** (max(exponent - 1, limits.minexp) - limits.nmant)
    size = round(abs(Fraction(number)) / unit) * unit
    return math.copysign(math.inf if size > float(limits.max) else size, number)


def exact_cast(values, dtype):
    if kind(dtype) == "b":
        return wide(values) != 0
    numbers = (wide(values) if kind(values.dtype) == "f" else values).tolist()
    if kind(dtype) == "f":
        return np.array([nearest(number, dtype) for number in numbers]).astype(dtype)
    if kind(values.dtype) != "f":
        return values.astype(dtype)  # integers wrap
    limits = np.iinfo(dtype)
    inside = [0 if math.isnan(x) else int(min(max(x, limits.min), limits.max)) for x in numbers]
    return np.array(inside, dtype)


def hard_values(rng, dtype):
    """Return special values, those round the ends of every dtype's range, and some of all sizes."""
    parts = [special_values(dtype), random_values(rng, 37, dtype)]
    if kind(dtype) in "iu":
        parts.append(random_values(rng, 67, dtype) >> rng.integers(64, size=67).astype(dtype))
    if kind(dtype) == "f":
        ends = np.array([2.0**bits for bits in (-25, -24, -14, 7, 8, 15, 16, 31, 32, 63, 64)])
        sizes = [*ends, *ends - 1, *ends - 0.5, *ends * (1 - 2**-24), *ends * (1 - 2**-53)]
        sizes += [65504, 65519.996, 65520, *2 ** rng.uniform(-30, 70, 30)]
        with np.errstate(over="ignore"):
            parts += [np.array(sizes).astype(dtype), (-np.array(sizes)).astype(dtype)]
    return np.concatenate(parts)


@pytest.fixture(params=["numpy", "kernels", "baseline"])
def converter(request, monkeypatch):
    """Both engines, and kernels for an x86-64 that has no instructions for float16."""
    if request.param == "baseline":
        if not CPU.target.triple.startswith("x86_64"):
            pytest.skip("the host cannot run x86-64 code")
        monkeypatch.setattr(type(CPU), "target", named_target(CPU.target.triple, "x86-64", {}))
    with kernels_from(math.inf if request.param == "numpy" else 0):
        yield


@pytest.mark.parametrize("goal", REAL_DTYPES, ids=str)
@pytest.mark.parametrize("source", REAL_DTYPES, ids=str)
def test_casts_round_once_saturate_floats_and_wrap_integers(engine, rng, source, goal):
    values = hard_values(rng, source)
    assert_same(dense(values).astype(goal), exact_cast(values, goal))


@pytest.mark.parametrize("goal", FLOATS, ids=str)
@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_casts_between_floats_need_no_helper_routine(converter, rng, source, goal):
    values = hard_values(rng, source)
    assert_same(dense(values).astype(goal), exact_cast(values, goal))


@pytest.mark.parametrize("length", [1, 37])
def test_float64_narrows_to_float16_without_a_stop_at_float32(converter, length):
    x = dense(np.full(length, 1 + 2**-11 + 2**-30))
    assert x.astype(sw.float16).tolist() == [1.0009765625] * length


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_16_bit_pattern_survives_a_trip_through_float32(converter, dtype):
    values = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    widened = dense(values).astype(sw.float32)
    assert_same(wide(widened), wide(values))
    assert_same(widened.astype(dtype), values)


def test_65520_narrows_to_infinity_in_float16(converter):
    x = dense(np.float32([65519.996, 65520.0, -65520.0] * 7))
    assert x.astype(sw.float16).tolist() == [65504.0, math.inf, -math.inf] * 7


@pytest.mark.parametrize("goal", HALVES, ids=str)
@pytest.mark.parametrize("source", [sw.float32, sw.float64], ids=str)
def test_every_tie_goes_to_even_and_its_neighbours_to_the_nearer_side(converter, source, goal):
    infinity = np.array(np.inf).astype(goal).view(np.uint16)
    below = np.arange(infinity - 1, dtype=np.uint16)
    above = below + 1
    ties = ((wide(below.view(goal)) + wide(above.view(goal))) / 2).astype(source)
    values = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    expected = np.stack([below, np.where(below % 2, above, below), above]).view(goal)
    assert_same(dense(values).astype(goal), expected)
    assert_same(dense(-values).astype(goal), -expected)


@pytest.mark.parametrize("goal", [sw.bfloat16, sw.float32], ids=str)
@pytest.mark.parametrize("source", [x for x in INTEGERS if x.itemsize >= 4], ids=str)
def test_a_large_integer_next_to_a_tie_is_rounded_once(engine, source, goal):
    top = np.iinfo(source).bits - 2
    half_unit = 1 << (top - ml_dtypes.finfo(goal).nmant - 1)
    near_ties = [(1 << top) + odd * half_unit + step for odd in (1, 3) for step in (-1, 0, 1)]
    values = np.array(near_ties * 3, source)
    assert_same(dense(values).astype(goal), exact_cast(values, goal))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_nan_whose_payload_is_in_the_low_bits_stays_nan(converter, dtype):
    values = np.uint32([0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF] * 5).view(np.float32)
    assert np.isnan(wide(dense(values).astype(dtype))).all()


@pytest.mark.parametrize(
    "name", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
)
def test_every_float8_pattern_survives_a_trip_through_wider_floats(engine, name):
    values = np.arange(256, dtype=np.uint8).view(getattr(sw, name))
    for dtype in FLOATS:
        widened = dense(values).astype(dtype)
        assert_same(wide(widened), wide(values))
        assert_same(widened.astype(values.dtype), values)


@pytest.mark.parametrize("source", [sw.bool, sw.int16, sw.bfloat16, sw.complex64], ids=str)
def test_casts_to_complex_numbers_keep_the_value(engine, rng, source):
    values, x = random_operand(rng, (5, 17), source)
    assert_same(x.astype(sw.complex128), values.astype(np.complex128))
