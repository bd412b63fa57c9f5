"""Products by the processor's own dot products, and without them."""

import platform
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as seen_by_numpy

import stridewise as sw
from stridewise.backends.cpu.arm_features import arm_features
from stridewise.backends.cpu.device import CPU
from stridewise.ir.dots import BFLOAT16_PAIRS
from stridewise.onnx.rules.integer_products import conv_integer
from tests.kernels import oracles
from tests.support import dense
from tests.sweep.values import assert_exact, whole_numbers

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")

pytestmark = pytest.mark.usefixtures("host_llvm")


def extremes(rng, dtype, *shape):
    """Return the least and greatest codes, and two rows that have only one of them."""
    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    codes = rng.choice(ends, shape)
    codes[0], codes[1] = ends
    return codes


@pytest.mark.parametrize("dtype", [sw.int8, sw.uint8], ids=str)
def test_products_of_extreme_codes_are_exact(loaded, rng, dtype):
    a, b = extremes(rng, dtype, 43, 1031), extremes(rng, sw.int8, 67, 1031).T
    result = sw.matmul(dense(a), dense(b), dtype=sw.int32)
    np.testing.assert_array_equal(result.numpy(), a.astype(np.int32) @ b, strict=True)
    assert ("neon.sdot" in loaded()) == (IS_ARM and seen_by_numpy["ASIMDDP"])


def test_products_of_bfloat16_are_exact(loaded, rng):
    a, b = (whole_numbers(rng, shape, sw.bfloat16) for shape in [(43, 131), (131, 67)])
    assert_exact(dense(a) @ dense(b), np.matmul, a, b)
    uses_bfdot = IS_ARM and BFLOAT16_PAIRS in CPU.target.dots
    assert ("neon.bfdot" in loaded()) == uses_bfdot


@pytest.mark.skipif(not IS_ARM or sys.platform != "linux", reason="reads Arm's /proc/cpuinfo")
def test_the_features_found_are_those_that_linux_lists():
    listed = Path("/proc/cpuinfo").read_text().split()
    assert arm_features() == {"dotprod": "asimddp" in listed, "bf16": "bf16" in listed}


@pytest.mark.parametrize("groups", [1, 32])
def test_convolutions_of_extreme_codes_are_exact(kernels, rng, groups):
    x, weight = extremes(rng, sw.uint8, 2, 32, 7, 9), extremes(rng, sw.int8, 32, 32 // groups, 3, 3)
    zero = np.array(255, np.uint8)
    result = conv_integer(dense(x, "NHWC"), dense(weight), dense(zero), pads=[1] * 4, group=groups)
    expected = oracles.conv2d(x - 255.0, weight * 1.0, padding=1, groups=groups)
    np.testing.assert_array_equal(result.numpy(), expected.astype(np.int32), strict=True)
