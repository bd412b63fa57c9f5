"""Extreme values, for which kernels call the system's C library."""

import re
import sys

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.cpu.c_library import pinned_functions
from tests.support import dense

OF_ONE = """
    exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
""".split()  # noqa: SIM905
OF_TWO = ["pow", "atan2", "hypot", "remainder"]

pytestmark = pytest.mark.usefixtures("host_llvm")


@pytest.mark.parametrize("dtype", [sw.float32, sw.float64], ids=str)
@pytest.mark.parametrize("name", OF_ONE + OF_TWO)
def test_extreme_values_are_right(loaded, name, dtype):
    limits = np.finfo(dtype)
    x = np.array([0.5, -1, 89, 710, 1e10, limits.max / 2, 1 / limits.max, np.inf, np.nan], dtype)
    operands = [grid.ravel() for grid in np.meshgrid(x, x)] if name in OF_TWO else [x]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*operands)
    actual = getattr(sw, name)(*map(dense, operands)).numpy()
    np.testing.assert_allclose(actual, expected, 8 * limits.eps, limits.smallest_normal)
    if sys.platform == "win32":
        called = re.findall(r"declare \w+ @(\w+)\(", loaded())
        assert pinned_functions().keys() >= set(called)
