import sys

import numpy as np
import pytest
from PIL import Image

import stridewise as sw


def pictures(figure):
    return [np.ma.getdata(image.get_array()) for image in figure.axes[0].images]


def labels(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_a_sheet_has_each_channel_on_one_scale_and_marks_what_is_not_finite(rng, tmp_path):
    values = rng.normal(size=(1, 3, 4, 5))
    values[0, 1, 2, 3] = np.inf
    x = sw.asarray(values).to(layout="NHWC")
    x.name, x.requires_grad = r"$\no_such_symbol$", True
    figure = sw.plot_channels(x, tmp_path / "sheet.png")
    np.testing.assert_array_equal(pictures(figure), values[0])
    finite = values[np.isfinite(values)]
    assert {image.get_clim() for image in figure.axes[0].images} == {(finite.min(), finite.max())}
    with Image.open(tmp_path / "sheet.png") as picture:
        assert picture.format == "PNG"
        assert (np.asarray(picture)[..., :3] == (0, 229, 255)).all(axis=-1).any()


def test_errors_are_drawn_for_the_worst_planes():
    expected = np.zeros((2, 5, 3, 4), np.float32)
    expected[0, 0] = np.inf  # the same on both sides, so no error
    actual = expected.copy()
    actual[0, 1], actual[1, 3, 2, 1], actual[0, 4, 0, 0] = 0.5, -2, np.nan
    figure = sw.plot_errors(actual, expected, max_channels=2)
    assert labels(figure) == ["0, 4", "1, 3"]
    np.testing.assert_array_equal(pictures(figure)[1], abs(actual[1, 3]))
    assert "the worst 2 of 10 planes" in figure.get_suptitle()


def test_shrinking_keeps_a_single_wrong_element_and_averages_values():
    expected = np.full((1501, 803), 7, np.uint8)
    actual = expected.copy()
    actual[1500, 802] = 4
    (errors,) = pictures(sw.plot_errors(actual, expected))
    assert max(errors.shape) <= 700
    assert errors[-1, -1] == errors.sum() == 3
    np.testing.assert_allclose(pictures(sw.plot_channels(expected)), 7)


def test_errors_of_long_integers_are_exact():
    figure = sw.plot_errors(np.array([2**62 + 1, -1]), np.array([2**62, 1]))
    assert pictures(figure)[0].tolist() == [[1, 2]]


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "complex64"])
def test_any_dtype(dtype):
    figure = sw.plot_channels(sw.eye(2).astype(dtype))
    assert pictures(figure)[0].tolist() == [[1, 0], [0, 1]]


def test_what_cannot_be_drawn_is_refused(tmp_path):
    with pytest.raises(sw.ShapeError, match=r"\(2, 3\).*\(3, 2\)"):
        sw.plot_errors(sw.zeros((2, 3)), sw.zeros((3, 2)))
    with pytest.raises(sw.ShapeError, match="nothing to draw"):
        sw.plot_channels(sw.zeros((0, 3)))
    with pytest.raises(sw.ArgumentError, match="max_channels"):
        sw.plot_channels(sw.zeros(3), max_channels=0)
    with pytest.raises(sw.ArgumentError, match="png"):
        sw.plot_channels(sw.zeros(3), tmp_path / "sheet.npy")
    assert list(tmp_path.iterdir()) == []


def test_a_missing_matplotlib_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        sw.plot_channels(sw.zeros(3))
