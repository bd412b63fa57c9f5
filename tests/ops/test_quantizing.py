"""Codes at their limits, and parameters that no codes can have."""

import math

import pytest

import stridewise as sw

LARGEST = 2**31 - 1


def test_32_bit_codes_keep_their_zero_point_whole(engine):
    codes = sw.quantize([-3.0, 0.0, 1.0, 9.0], 1.0, LARGEST - 2, dtype=sw.int32)
    assert codes.tolist() == [LARGEST - 5, LARGEST - 2, LARGEST - 1, LARGEST]
    numbers = sw.dequantize(codes, 0.5, LARGEST - 2)
    assert (numbers.dtype, numbers.tolist()) == (sw.float32, [-1.5, 0, 0.5, 1])


@pytest.mark.parametrize("scale", [0, math.inf, math.nan, [0.5, 0.0]])
def test_a_scale_that_cannot_divide_is_refused(scale):
    with pytest.raises(sw.ArgumentError, match="scale must be finite and not 0"):
        sw.quantize([1.0, 2.0], scale, 0, dtype=sw.uint8, axis=0)


@pytest.mark.parametrize("zero_point", [0.5, -1, 256, math.nan, [0, 300]])
def test_a_zero_point_that_is_no_code_is_refused(zero_point):
    with pytest.raises(sw.ArgumentError, match="a whole number from 0 to 255"):
        sw.quantize([1.0, 2.0], 1.0, zero_point, dtype=sw.uint8, axis=0)
