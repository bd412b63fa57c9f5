"""Each cause is named when it is there, and never when it is not."""

import numpy as np
import pytest

import stridewise as sw

MEAN, DEVIATION = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))


def smooth(rng, shape):
    x = rng.normal(size=shape)
    for axis in (-1, -2, -1, -2):
        x = x + np.roll(x, 1, axis)
    return x.astype(np.float32)


def changed(x, index, value):
    y = x.copy()
    y[index] = value
    return y


def framed(x):
    return changed(np.zeros_like(x), np.s_[..., 1:-1, 1:-1], x[..., 1:-1, 1:-1])


FAULTS = {
    "transposed": (lambda x: x.swapaxes(-1, -2), {"layout"}),
    "flattened": (lambda x: x.reshape(-1), {"layout"}),
    "reshaped": (lambda x: x.T.reshape(x.shape), {"layout"}),
    "not transposed": (lambda x: x.reshape(x.shape[::-1]), {"layout"}),
    "mirrored": (lambda x: x[..., ::-1], {"flip"}),
    "turned": (lambda x: x[..., ::-1, ::-1], {"flip"}),
    "times 255": (lambda x: x * 255, {"scale"}),
    "negated": (lambda x: -x, {"scale"}),
    "offset": (lambda x: x / 2 + 1, {"scale"}),
    "big-endian": (lambda x: x.byteswap(), {"byte_order"}),
    "rolled": (lambda x: np.roll(x, (1, -4), (-2, -1)), {"shift"}),
    "between": (lambda x: (x + np.roll(x, 1, -1)) / 2, {"shift"}),
    "framed": (framed, {"border"}),
    "last column": (lambda x: changed(x, np.s_[..., -1], 0), {"border"}),
    "infinite": (lambda x: changed(x, np.s_[..., 3, 4], np.inf), {"nonfinite"}),
    "all NaN": (lambda x: x * np.nan, {"nonfinite"}),
    "mirrored and scaled": (lambda x: 3 * x[..., ::-1], {"flip", "scale"}),
    "rolled and scaled": (lambda x: 3 * np.roll(x, 1, -1), {"shift", "scale"}),
    "swapped twice": (lambda x: x.swapaxes(-1, -2).byteswap(), {"layout", "byte_order"}),
    "unrelated": (lambda x: smooth(np.random.default_rng(1), x.shape), set()),
    "unrelated and large": (lambda x: 1e3 * smooth(np.random.default_rng(1), x.shape), set()),
    "noisy": (lambda x: x + np.random.default_rng(1).normal(size=x.shape), set()),
    "blurred": (lambda x: (x + np.roll(x, 1, -1) + np.roll(x, -1, -1)) / 3, set()),
    "zero": (np.zeros_like, {"dead"}),
    "wild corner": (lambda x: changed(x, (0,) * x.ndim, 1e4), set()),
    "wrong middle": (lambda x: changed(x, np.s_[..., 7, :], 0), {"dead"}),
}


@pytest.mark.parametrize("shape", [(2, 5, 14, 17), (19, 23)], ids=str)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_its_own_causes_through_rounding(fault, shape, rng):
    spoil, causes = FAULTS[fault]
    x = smooth(rng, shape)
    found = sw.compare(spoil(x.astype(np.float16).astype(np.float32)), x)
    assert (found.ok, set(found.causes)) == (False, causes)


def test_swapped_axes_of_one_size_fail_and_name_the_permutation(rng):
    x = rng.normal(size=(1, 5, 5, 5))
    found = sw.compare(x.swapaxes(2, 3), x)
    assert not found and found.causes == ("layout",)
    assert "NCWH" in str(found) and "(0, 1, 3, 2)" in str(found)


def test_the_order_of_constant_data_cannot_be_determined():
    x = np.full((1, 5, 4, 3), 0.1)
    for actual in (x, x.swapaxes(2, 3)):
        found = sw.compare(actual, x)
        assert found.causes == () and "cannot be determined" in str(found)


def test_a_reshape_in_place_of_a_transpose_says_how_the_bytes_match(rng):
    x = rng.normal(size=(1, 3, 4, 5))
    found = sw.compare(x.transpose(0, 2, 3, 1).reshape(x.shape), x)
    assert not found and "the bytes match when read as NHWC" in str(found)


def test_bgr_alone_with_nhwc_and_after_normalisation(rng):
    x = rng.random((1, 3, 8, 9))
    bgr, nhwc = x[:, ::-1], (0, 2, 3, 1)
    assert sw.compare(bgr, x).causes == ("channel_order",)
    assert sw.compare(bgr.transpose(nhwc), x).causes == ("layout", "channel_order")
    assert sw.compare(bgr.transpose(nhwc).reshape(x.shape), x).causes == ("layout", "channel_order")
    assert sw.compare(bgr.transpose(nhwc), x.transpose(nhwc)).causes == ("channel_order",)
    normalised = (x - MEAN) / DEVIATION
    assert sw.compare((bgr - MEAN) / DEVIATION, normalised).causes == ("channel_order",)
    assert sw.compare(bgr, normalised).causes == ("channel_order", "scale")
    assert sw.compare(x, normalised).causes == ("scale",)


def test_bgra_keeps_its_alpha(rng):
    x = rng.integers(256, size=(9, 8, 4), dtype=np.uint8)
    assert sw.compare(x[..., [2, 1, 0, 3]], x).causes == ("channel_order",)


def test_a_ramp_gets_the_plainest_of_the_causes_that_fit():
    x = np.arange(120, dtype=np.float32).reshape(1, 3, 5, 8)
    assert sw.compare(x + 1, x).causes == ("scale",)
    assert sw.compare(x[:, ::-1], x).causes == ("channel_order",)
    assert sw.compare(np.roll(x, 1, -1), x).causes == ("shift",)


def test_lookalikes_are_not_named(rng):
    x = rng.uniform(0.5, 0.8, size=(20, 30))
    assert sw.compare(x**2, x).causes == ()  # nearly a straight line
    peaked = changed(x, (5, 5), 1e6)
    assert sw.compare(changed(peaked, (5, 5), 2e6), peaked).causes == ()  # one value decides a fit
    assert sw.compare([1.0, 2.0], [3.0, 7.0]).causes == ()  # a line fits any two
    assert sw.compare(changed(rng.normal(size=x.shape), (5, 5), np.nan), x).causes == ()
    channels = rng.normal(size=(1, 8, 9, 10))
    assert sw.compare(changed(channels, np.s_[:, -1], 0), channels).causes == ("dead",)  # no border


def test_a_cause_must_hold_beyond_the_sample(rng):
    x = rng.normal(size=(600, 700))
    assert sw.compare(changed(x[::-1], (301, 17), 1e4), x).causes == ()


def test_unrelated_small_tensors_get_no_hint(rng):
    for _ in range(60):
        shape = rng.integers(2, 7, size=rng.integers(1, 5))
        assert sw.compare(rng.random(shape), rng.random(shape)).causes == (), shape


def test_channels_in_blocks_are_a_layout(rng):
    expected = rng.normal(size=(2, 8, 5, 3))
    found = sw.compare(expected.reshape(2, 2, 4, 5, 3).transpose(0, 1, 3, 4, 2), expected)
    assert (found.ok, found.causes) == (False, ("layout",))
    assert "NCHW4c" in found.hints[0]
