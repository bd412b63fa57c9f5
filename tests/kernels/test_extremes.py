"""The largest options and the most axes give the right value or one of our errors, in bounds."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.support import assert_same

pytestmark = pytest.mark.usefixtures("checked")

LARGEST = 2**31 - 1


@pytest.mark.parametrize("groups", [1, 32])
def test_padding_that_masks_stand_for_is_never_read(groups):
    x, weight = sw.ones((1, 32, 5, 5), layout="NHWC"), sw.ones((32, 32 // groups, 3, 3))
    result = F.conv2d(x, weight, padding=LARGEST, dilation=LARGEST, groups=groups)
    assert_same(result, np.full(x.shape, 32 // groups, np.float32))  # only the middle tap is inside


def test_a_padded_copy_too_large_for_64_bits_is_refused():
    with pytest.raises(sw.OutOfMemoryError, match=r"a copy of shape \(1, 4294967299, "):
        F.conv2d(sw.ones((1, 3, 5, 5)), sw.ones((4, 3, 3, 3)), padding=LARGEST, dilation=LARGEST)


def test_a_pooling_window_far_larger_than_the_image():
    x = sw.arange(25.0).reshape((1, 1, 5, 5))
    assert F.max_pool2d(x, LARGEST, padding=LARGEST // 2).item() == 24


def test_64_axes():
    values = np.arange(6, dtype=np.float32).reshape(2, *[1] * 62, 3)
    x = sw.asarray(values)
    assert np.array_equal((x * x).sum(0), (values * values).sum(0))
    assert np.array_equal(x @ x.mT, values @ values.mT)
