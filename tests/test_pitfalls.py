"""Faults known from other libraries, in the cases that cut across the tests of our own parts."""

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.support import leaf
from tests.gradients.test_layouts import OPERATIONS
from tests.io.test_formats import VIEWS


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_compiled_operation_keeps_nhwc_in_its_result_and_its_gradient(rng, name):
    x = leaf(rng.normal(size=(2, 6, 5, 7)), sw.float32, "NHWC")
    result = sw.compile(OPERATIONS[name])(x)
    result.backward(sw.ones_like(result))
    assert result.ndim != 4 or result.layout == "NHWC"
    assert x.grad.layout == "NHWC"


def numbers(path, x, **options):
    return np.loadtxt(path, **options).ravel()


def last_bytes(path, x):
    return np.frombuffer(path.read_bytes()[-x.nbytes :], x.dtype)


# The formats that no other library reads for us. Each ends with the elements, row-major.
READERS = {
    "text": numbers,
    "csv": lambda path, x: numbers(path, x, delimiter=","),
    "niutensor": lambda path, x: numbers(path, x, skiprows=1),
    "megdnn": last_bytes,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("format", READERS)
def test_any_view_is_written_in_logical_order(tmp_path, format, view):
    x, path = VIEWS[view](), tmp_path / "x"
    sw.save(path, x, format)
    np.testing.assert_array_equal(READERS[format](path, x).astype(x.dtype), x.numpy().ravel())


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("format", ["raw", "nntrainer"])
def test_any_view_is_written_as_its_spec_says(tmp_path, format, view):
    x, path = VIEWS[view](), tmp_path / "x"
    sw.save(path, x, format, spec=sw.Spec(x.shape, dtype=x.dtype))
    assert path.read_bytes() == x.numpy().tobytes()
