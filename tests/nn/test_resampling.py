"""Resizing and warping, against PyTorch and Pillow."""

import math
import re

import numpy as np
import pytest
from PIL import Image

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.kernels.cpu.resampling import across
from stridewise.tensors.calls import kernels_from
from tests.nn.twins import assert_twins
from tests.support import dense

X, GRID = sw.ones((1, 2, 3, 4)), sw.zeros((1, 3, 3, 2))


@pytest.fixture
def agree(torch):
    """Compare conventions through NumPy. Kernels know only taps, and tests/sweep checks those."""

    def check(name, arrays, *args, tolerance=1e-10, **options):
        def calling(library):
            return lambda *inputs: getattr(library, name)(*inputs, *args, **options)

        assert_twins(torch, calling(F), calling(torch.nn.functional), *arrays, tolerance=tolerance)

    with kernels_from(math.inf):
        yield check


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest-exact"},
        {"mode": "bilinear"},
        {"mode": "bilinear", "align_corners": True},
        {"mode": "bilinear", "antialias": True},
        {"mode": "bicubic"},
        {"mode": "bicubic", "align_corners": True},
        {"mode": "bicubic", "antialias": True},
        {"mode": "bicubic", "antialias": True, "align_corners": True},
        {"mode": "area"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "goal",
    [
        {"size": (7, 4)},
        {"size": 1},
        {"size": (5, 6)},
        {"size": (15, 13)},
        {"scale_factor": 2},
        {"scale_factor": (1.7, 0.6)},
        {"scale_factor": (1.7, 0.6), "recompute_scale_factor": True},
    ],
    ids=str,
)
def test_interpolate(agree, rng, goal, options):
    x = rng.standard_normal((2, 3, 5, 6), np.float32)
    agree("interpolate", [x], **goal, **options, tolerance=1e-5)


@pytest.mark.parametrize(
    ("shape", "mode"),
    [
        ((2, 3, 5), "linear"),
        ((2, 3, 5), "nearest"),
        ((1, 2, 2, 3, 4), "area"),
        ((1, 2, 2, 3, 4), "trilinear"),
    ],
)
def test_interpolate_other_ranks(agree, rng, shape, mode):
    agree("interpolate", [rng.standard_normal(shape)], scale_factor=3, mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_takes_pytorchs_pixel_at_every_ratio(agree, torch, mode):
    for old in range(1, 30):
        x = np.arange(old, dtype=np.float32).reshape(1, 1, 1, old)
        for new in range(1, 50):
            expected = torch.nn.functional.interpolate(torch.tensor(x), (2, new), mode=mode)
            assert F.interpolate(x, (2, new), mode=mode).tolist() == expected.tolist(), (old, new)


def test_interpolate_by_example():
    x = sw.asarray([[[[0.0, 4.0]]]])
    assert F.interpolate(x, (1, 4), mode="bilinear").tolist() == [[[[0, 1, 3, 4]]]]
    assert F.interpolate(x, (1, 3), None, "bilinear", True).tolist() == [[[[0, 2, 4]]]]
    assert F.interpolate(x.astype(sw.uint8), scale_factor=2).tolist() == [[[[0, 0, 4, 4]] * 2]]


def test_dinov2s_position_embeddings(torch, rng):
    table = rng.standard_normal((1, 37, 37, 48), np.float32).transpose(0, 3, 1, 2)
    for goal in [{"scale_factor": (16.1 / 37, 46.1 / 37)}, {"size": (16, 46), "antialias": True}]:
        expected = torch.nn.functional.interpolate(torch.tensor(table), mode="bicubic", **goal)
        np.testing.assert_allclose(F.interpolate(table, mode="bicubic", **goal), expected, 0, 3e-5)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(23, 31), (100, 150), (150, 40)])
def test_antialiased_bytes_are_within_a_level_of_pillows(engine, rng, mode, size):
    frame = rng.integers(256, size=(108, 192, 3), dtype=np.uint8)
    frame[:54] = 255 * rng.integers(2, size=(6, 16, 3)).repeat(9, 0).repeat(
        12, 1
    )  # these overshoot
    expected = np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling[mode.upper()]))
    result = F.interpolate(sw.from_physical(frame[None], "NHWC"), size, mode=mode, antialias=True)
    assert (result.dtype, result.layout) == (sw.uint8, "NHWC")
    assert np.abs(np.asarray(result)[0].transpose(1, 2, 0) - expected.astype(int)).max() <= 1


@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "float32", "complex64"])
def test_nearest_copies_every_bit(engine, rng, dtype):
    raw = rng.integers(2 if dtype == "bool" else 256, size=(1, 2, 3, 40), dtype=np.uint8)
    x = raw.view(dtype)
    x[np.isnan(x)] = -0.0
    assert (
        np.asarray(F.interpolate(x, scale_factor=2)).tobytes()
        == x.repeat(2, 2).repeat(2, 3).tobytes()
    )


@pytest.mark.parametrize("size", [(20, 50), (5, 6)])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_an_infinity_reaches_only_the_pixels_that_it_has_a_share_in(engine, layout, size):
    spot = np.zeros((1, 8, 10, 25), np.float32)
    spot[..., 0, 0] = spot[..., 6, 13] = 1
    shares, result = (
        np.asarray(F.interpolate(dense(x, layout), size, mode="bilinear", antialias=True))
        for x in (spot, np.where(spot, np.float32(np.inf), spot))
    )
    np.testing.assert_array_equal(result, np.where(shares, np.inf, 0))


def test_the_ways_across_a_line_never_share_a_kernel():
    pixels = across.Pixels(lanes=8, channels=4, only_picks=False, may_be_infinite=True)
    assert across.Permuting(pixels, 1, 1) != across.Folding(pixels, 1, True)


def test_the_mean_of_a_long_window_is_accurate():
    mean = F.interpolate(sw.full((1, 1, 300_000), 0.1), 1, mode="area")
    assert mean.item() == pytest.approx(0.1, rel=1e-6)


def test_empty_batches(engine):
    x = sw.zeros((0, 3, 4, 4))
    assert F.interpolate(x, 5, mode="bicubic").shape == (0, 3, 5, 5)
    assert F.grid_sample(x, F.affine_grid(sw.zeros((0, 2, 3)), (0, 3, 2, 5))).shape == (0, 3, 2, 5)


@pytest.mark.parametrize(
    ("mode", "in_floats", "layout", "kernels"),
    [
        ("bilinear", False, "NCHW", 1),
        ("bilinear", False, "NHWC", 1),
        ("bicubic", False, "NCHW", 2),
        ("bicubic", True, "NCHW", 2),
    ],
)
def test_a_frame_is_resized_and_normalised_in_two_kernels(
    rng, capsys, mode, in_floats, layout, kernels
):
    mean, deviation = (sw.asarray(x)[:, None, None] for x in ([0.5, 0.4, 0.3], [0.2, 0.3, 0.25]))

    def prepare(bgr):
        x = sw.from_physical(bgr[None], "NHWC")[:, ::-1]
        x = F.interpolate(x / 1 if in_floats else x, (40, 50), mode=mode, antialias=True)
        return ((x / 255 - mean) / deviation).to(layout=layout)

    frame, compiled = (
        dense(rng.integers(256, size=(90, 160, 3), dtype=np.uint8)),
        sw.compile(prepare),
    )
    np.testing.assert_allclose(compiled(frame), prepare(frame), atol=1e-5)
    compiled.explain(frame)
    assert f"kernels: {kernels}; steps in NumPy: 0" in capsys.readouterr().out


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_compiled_sum_in_place_adds_each_pixel_once(layout):
    def add(total, x):
        total += F.interpolate(x, scale_factor=3)

    total = sw.ones((1, 19, 21, 21), layout=layout)
    sw.compile(add)(total, sw.ones((1, 19, 7, 7), layout=layout))
    assert sw.all(total == 2)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample(agree, rng, mode, padding, align_corners):
    shapes = [(2, 3, 4, 5), (1, 2, 1, 3)] + [(2, 2, 3, 4, 5)] * (mode != "bicubic")
    for shape in shapes:
        grid = rng.normal(0, 2, (shape[0], *(7, 3, 2)[: len(shape) - 2], len(shape) - 2))
        agree("grid_sample", [rng.standard_normal(shape), grid], mode, padding, align_corners)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_wild_points_read_nothing_outside_the_image(checked, padding):
    wild = np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30, 0])
    result = F.grid_sample(X, np.stack([wild, wild], 1)[None, None], "bilinear", padding)[0, 0, 0]
    assert math.isnan(result[0].item())
    if padding != "reflection":
        assert result[1:].tolist() == [padding == "border"] * 4 + [1]


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 3, 2, 4)])
def test_affine_grid(agree, rng, size, align_corners):
    theta = rng.standard_normal((2, len(size) - 2, len(size) - 1))
    agree("affine_grid", [theta], size, align_corners)
    assert F.affine_grid(theta, size).layout == sw.empty(size).layout


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: F.interpolate(X), "one of size and scale_factor"),
        (lambda: F.interpolate(X, (2, 2, 2)), "(2, 2, 2)"),
        (lambda: F.interpolate(X, 2.5), "2.5"),
        (lambda: F.interpolate(X, scale_factor=math.nan), "nan"),
        (lambda: F.interpolate(X, scale_factor=0.1), "leaves nothing"),
        (lambda: F.interpolate(X, 2, mode="lanczos"), "'lanczos'"),
        (lambda: F.interpolate(X[0], 2, mode="bilinear"), "(2, 3, 4)"),
        (lambda: F.interpolate(X.astype("int64"), 2, mode="bilinear"), "int64"),
        (lambda: F.interpolate(X, 2, align_corners=True), "align_corners"),
        (lambda: F.interpolate(X, 2, antialias=True), "antialias"),
        (lambda: F.grid_sample(X, GRID[..., :1]), "(1, 3, 3, 1)"),
        (lambda: F.grid_sample(X[:, :, :0], GRID), "(0, 4)"),
        (lambda: F.grid_sample(X, GRID.astype("int32")), "int32"),
        (lambda: F.grid_sample(X, GRID, padding_mode="wrap"), "'wrap'"),
        (lambda: F.affine_grid(sw.zeros((2, 2, 3)), (1, 1, 2, 2)), "(2, 2, 3)"),
        (lambda: F.affine_grid([[[1, 0, 0], [0, 1, 0]]], (1, 1, 2, 2)), "int64"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(sw.Error, match=re.escape(words)):
        call()
