"""The example's kernels against NumPy, and the manual's code."""

import re
import runpy

import numpy as np
import pytest

import stridewise as sw
from tests.support import dense, random_values, wide


@pytest.fixture
def example(pytestconfig, monkeypatch):
    folder = pytestconfig.rootpath / "examples"
    monkeypatch.syspath_prepend(folder)
    return runpy.run_path(str(folder / "kernels.py"))


@pytest.mark.parametrize(("layout", "channels"), [("NCHW", 3), ("NHWC", 3), ("NHWC", 17)])
def test_blur(rng, example, schedule, layout, channels):
    values = random_values(rng, (2, channels, 7, 53), sw.uint8)
    padded = np.pad(wide(values), [(0, 0), (0, 0), (1, 1), (1, 1)], mode="edge")
    expected = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).mean((4, 5))
    result = example["blur"](dense(values, layout), dtype=sw.float32)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_nv12(rng, example, schedule, layout):
    frame = random_values(rng, (9, 38), sw.uint8)
    chroma = wide(frame[6:]).reshape(3, 19, 2).repeat(2, 0).repeat(2, 1)
    signals = np.dstack([(wide(frame[:6]) - 16) / 219, (chroma - 128) / 224])
    luma = np.array([0.299, 0.587, 0.114])
    encoding = [luma, ([0, 0, 1] - luma) / 1.772, ([1, 0, 0] - luma) / 1.402]
    expected = np.clip(255 * signals @ np.linalg.inv(encoding).T, 0, 255).transpose(2, 0, 1)
    rgb = example["nv12"](dense(frame), shape=(3, 6, 38), dtype=sw.uint8, layout=layout)
    assert (rgb.dtype, rgb.layout) == (sw.uint8, layout)
    np.testing.assert_allclose(wide(rgb), expected, rtol=0, atol=0.501)


def test_the_command(example, capsys):
    assert example["main"]([]) == 0
    assert re.search(r"yellow +255 255 +0 +255.0 255.0 +85.0", capsys.readouterr().out)
    assert example["main"](["--device", "abacus"]) == 1
    assert "abacus" in capsys.readouterr().err
