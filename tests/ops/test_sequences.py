"""`arange` and `linspace`, against NumPy's."""

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((0, 37, 1), "int64"),
        ((100, -100, -7), "int8"),
        ((2**63, 2**63 + 50, 3), "uint64"),
        ((5, 5, 1), "int64"),
        ((0.1, 7.3, 0.1), "float64"),
        ((1, -3, -0.25), "float32"),
        ((0, 1e-300, 1e300), "float64"),
    ],
)
def test_arange(engine, bounds, dtype):
    counted = np.arange(*bounds, dtype=np.float64 if "float" in dtype else dtype)
    assert_same(sw.arange(*bounds, dtype=dtype), counted.astype(dtype))


@pytest.mark.parametrize("endpoint", [True, False])
@pytest.mark.parametrize("count", [0, 1, 2, 49])
def test_linspace(engine, count, endpoint):
    for start, stop, dtype in [(0.1, -7.3, "float64"), (0, 1, "float16"), (1j, 2, "complex64")]:
        expected = np.linspace(start, stop, count, endpoint).astype(dtype)
        assert (
            sw.linspace(start, stop, count, dtype=dtype, endpoint=endpoint).tolist()
            == expected.tolist()
        )


def test_each_sequence_has_memory_of_its_own():
    sw.arange(3).fill(9)
    assert sw.arange(3).tolist() == [0, 1, 2]
