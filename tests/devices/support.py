"""Comparing a device with the CPU."""

import numpy as np

import stridewise as sw
from tests.support import assert_same, kind, wide

_TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-5, "float64": 1e-12}


def assert_like_the_cpus(found, expected, device):
    """Assert that tensors on `device` have the CPU's forms, and its values but for rounding."""
    assert expected
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.device == device
        assert (ours.shape, ours.dtype, ours.layout) == (theirs.shape, theirs.dtype, theirs.layout)
        if kind(theirs.dtype) == "f":
            tolerance = _TOLERANCES[theirs.dtype.name]
            np.testing.assert_allclose(wide(ours), wide(theirs), rtol=tolerance, atol=tolerance)
        else:
            assert_same(ours, theirs)


def assert_follows_the_cpu(function, device, *arrays):
    """Assert the same of a function that takes tensors of these arrays, and returns a tuple."""
    found, expected = (
        function(*(sw.asarray(x).to(where, copy=True) for x in arrays)) for where in (device, "cpu")
    )
    assert_like_the_cpus(found, expected, device)
