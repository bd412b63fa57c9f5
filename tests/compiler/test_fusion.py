"""What is fused, as `explain` tells it."""

from importlib import import_module

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.compiler.support import assert_near, counted, explanation, figure, vector


@pytest.fixture
def resnet(monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "examples")
    sw.random.seed(0)
    return import_module("resnet").ResNet18().eval()


def test_frames_are_normalised_and_laid_out_in_one_kernel(rng):
    mean, deviation = (rng.uniform(0.2, 0.5, (3, 1, 1)).astype(np.float32) for _ in range(2))

    @sw.compile
    def prepare(frames):
        x = sw.from_physical(frames, "NHWC").to(dtype=sw.float32)
        return ((x / 255 - mean) / deviation).to(layout="NCHW")

    frames = rng.integers(256, size=(2, 19, 23, 3), dtype=np.uint8)
    expected = (frames.transpose(0, 3, 1, 2).astype(np.float32) / 255 - mean) / deviation
    assert_near(prepare(frames), sw.asarray(expected, layout="NCHW"))
    assert explanation(prepare, frames).splitlines() == [
        "  1  elementwise  float32 NCHW (2, 3, 19, 23)  copy + divide + subtract + divide + copy",
        "kernels: 1; steps in NumPy: 0",
        "arena: 0 bytes; alive at once: 0",
    ]


@pytest.mark.parametrize(
    ("function", "kernels", "in_numpy"),
    [
        (lambda x: ((x - 1) * x.T).sum(0), 1, 0),
        (lambda x: F.relu(x @ x + x[0]) + x, 1, 0),
        (lambda x: (sw.sort(x), x * 2)[1], 1, 0),
        (lambda x: x.sum(0) * x.sum(0), 2, 0),
        (lambda x: sw.linalg.eigvalsh(x + x.T) * 2, 2, 1),
        (lambda x: x[1:].T, 0, 0),
    ],
    ids=["reduction", "epilogue", "dead code", "common code", "NumPy", "view"],
)
def test_the_number_of_kernels(rng, function, kernels, in_numpy):
    fast, x = sw.compile(function), sw.asarray(rng.random((20, 20), np.float32))
    assert_near(fast(x), function(x))
    text = explanation(fast, x)
    assert (figure(text, "kernels"), figure(text, "NumPy")) == (kernels, in_numpy)


def test_explain_computes_nothing_and_its_trace_serves_the_next_call():
    (fast, runs), x = counted(lambda x: x.fill(5)), vector(1)
    assert "copy" in explanation(fast, x)
    assert x.tolist() == [1]
    assert fast(x).tolist() == [5]
    assert len(runs) == 1


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_resnet_has_few_kernels_and_a_tight_arena(resnet, layout):
    with sw.no_grad():
        text = explanation(sw.compile(resnet), sw.zeros((1, 3, 224, 224), layout=layout))
    # Where several tasks share Winograd's tiles, those are transformed by a kernel of their own.
    assert figure(text, "kernels") - text.count("transform_pixels") <= 26
    assert figure(text, "NumPy") == 0
    assert figure(text, "arena") <= 1.25 * figure(text, "alive at once")


def test_resnet_gives_the_eager_logits(resnet):
    x = sw.random.normal(size=(1, 3, 64, 64))
    with sw.no_grad():
        assert_near(sw.compile(resnet)(x), resnet(x), 1e-4)


def test_ten_thousand_operations_trace_and_run():
    def function(x):
        for number in range(5000):
            x = x * 3 + number % 7
        return x

    x = np.arange(-8, 9)
    assert sw.compile(function)(x).tolist() == function(x).tolist()


def padded_then_written(x):
    x = x + 0
    padded = sw.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    x[0] += 1
    return padded


@pytest.mark.parametrize(
    ("pad", "is_absorbed"),
    [
        (lambda x: sw.pad(x, [(0, 0), (0, 0), (0, 1), (3, 2)]), True),
        (lambda x: sw.pad(x, [(0, 0), (0, 0), (2, 0), (0, 1)]).to(layout="NHWC"), True),
        (lambda x: sw.pad(x, [(0, 0), (0, 0), (0, 1), (3, 2)], constant_values=2), False),
        (lambda x: sw.pad(x, [(0, 0), (0, 0), (0, 1), (3, 2)], "edge"), False),
        (lambda x: sw.pad(x, [(0, 1), (0, 0), (0, 1), (3, 2)]), False),
        (lambda x: sw.pad(x, [(0, 0), (0, 0), (0, 1), (3, 2)])[:, :, 1:], False),
        (padded_then_written, False),
    ],
    ids=["zeros", "in another layout", "twos", "edge", "batch", "cropped", "written"],
)
def test_a_convolution_takes_over_the_zeros_round_its_input(rng, pad, is_absorbed):
    x, weight = (sw.asarray(rng.random(s, np.float32)) for s in [(2, 3, 9, 8), (5, 3, 3, 3)])

    def function(x):
        return F.conv2d(pad(x), weight, stride=2, padding=(1, 0))

    fast = sw.compile(function)
    expected = function(x)
    assert_near(fast(x), expected)
    assert ("pad" not in explanation(fast, x)) == is_absorbed
