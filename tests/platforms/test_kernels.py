"""Each family of kernels."""

import math

import numpy as np
import pytest

from stridewise.tensors.calls import kernels_from
from tests.devices import families as small
from tests.kernels.families import FAMILIES

pytestmark = pytest.mark.usefixtures("host_llvm")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_right(kernels, rng, family):
    for result, check in family(rng):
        check(result)


@pytest.mark.parametrize("name", ["conv_backward", "depthwise", "unpool", "random"])
def test_gradients_and_random_numbers_agree_with_numpys_path(kernels, name):
    with kernels_from(math.inf):
        expected = small.FAMILIES[name]("cpu")
    for ours, theirs in zip(small.FAMILIES[name]("cpu"), expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-5, 1e-5)
