"""Photos of every common kind become upright RGB."""

import numpy as np
import pytest
from PIL import ExifTags, Image


@pytest.fixture
def cat(album):
    with Image.open(album / "chelsea.png") as image:
        return image.convert("RGB")


@pytest.fixture
def pixels_of(photos, tmp_path):
    def through_a_file(image, name="photo.png", **options):
        image.save(tmp_path / name, **options)
        pixels = photos.read_pixels(tmp_path / name)
        assert (pixels.shape, pixels.dtype) == ((224, 224, 3), np.uint8)
        return pixels.astype(int)

    return through_a_file


def test_the_short_side_is_scaled_to_235_and_the_middle_kept(cat, pixels_of):
    assert cat.size == (451, 300)
    expected = cat.resize((353, 235), Image.Resampling.BICUBIC).crop((64, 6, 288, 230))
    assert np.abs(pixels_of(cat) - np.asarray(expected)).max() <= 1


def test_exif_rotation_is_undone(cat, pixels_of):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # to be turned clockwise
    sideways = cat.transpose(Image.Transpose.ROTATE_90)
    np.testing.assert_array_equal(pixels_of(sideways, exif=exif), pixels_of(cat))


@pytest.mark.parametrize("mode", ["L", "LA", "1", "P", "RGBA", "CMYK"])
def test_other_modes_show_the_same_picture(cat, pixels_of, mode):
    image = cat.convert(mode)
    np.testing.assert_array_equal(pixels_of(image, "photo.tiff"), pixels_of(image.convert("RGB")))


def test_16_bit_grey_is_scaled_not_clipped(cat, pixels_of):
    grey = cat.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    np.testing.assert_array_equal(pixels_of(deep), pixels_of(grey))


def test_transparent_pixels_are_white(cat, pixels_of):
    cat.putalpha(0)
    assert (pixels_of(cat) == 255).all()


@pytest.mark.parametrize("size", [(1, 1), (20_000, 1), (2, 9_000)])
def test_tiny_and_thin_images_are_scaled(pixels_of, size):
    assert (pixels_of(Image.new("RGB", size, (10, 20, 30))) == (10, 20, 30)).all()
