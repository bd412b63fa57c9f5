"""Images give their stored samples. Other libraries write the files, where one can."""

import io
import struct
from contextlib import suppress

import cv2
import numpy as np
import png
import pytest
import tifffile
from PIL import Image

import stridewise as sw
from tests.io.oracles import assert_same

PIXELS = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)


def samples(data):
    x = sw.load(io.BytesIO(data))
    assert (x.layout, x.writable) == ("HWC", True)
    return x.physical().numpy()


def by_pillow(image, format, **options):
    image.save(stream := io.BytesIO(), format, **options)
    return stream.getvalue()


def by_tifffile(array, **options):
    tifffile.imwrite(stream := io.BytesIO(), array, **options)
    return stream.getvalue()


def by_pypng(array, **options):
    png.Writer(5, 4, **options).write(stream := io.BytesIO(), array.reshape(4, -1).tolist())
    return stream.getvalue()


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM", "JPEG", "GIF", "WEBP"])
def test_eight_bit_colour_is_what_pillow_sees(format):
    data = by_pillow(Image.fromarray(PIXELS), format)
    assert_same(samples(data), np.asarray(Image.open(io.BytesIO(data)).convert("RGB")))


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(
    ("channels", "bits"), [(1, 1), (1, 2), (1, 4), *((c, b) for c in (1, 2, 3, 4) for b in (8, 16))]
)
def test_png_of_any_depth(rng, channels, bits, interlace):
    array = rng.integers(1 << bits, size=(4, 5, channels), dtype="u2" if bits > 8 else "u1")
    options = {"greyscale": channels < 3, "alpha": channels % 2 == 0, "interlace": interlace}
    key = None if options["alpha"] else tuple(array[0, 0].tolist())
    assert_same(
        samples(by_pypng(array, bitdepth=bits, transparent=key, gamma=0.3, **options)), array
    )


@pytest.mark.parametrize("channels", [3, 4])
def test_a_palette_gives_its_colours(rng, channels):
    palette, places = rng.integers(255, size=(4, channels), dtype="u1"), PIXELS[..., 0] % 4
    data = by_pypng(places, palette=list(map(tuple, palette.tolist())), bitdepth=2)
    assert_same(samples(data), palette[places])
    image = Image.open(io.BytesIO(data))
    for format in ("TIFF", "BMP", "GIF") if channels == 3 else ():
        assert_same(samples(by_pillow(image, format)), palette[places])
    deep = rng.integers(1 << 16, size=(3, 256), dtype="u2")
    assert_same(samples(by_tifffile(places, colormap=deep)), deep.T[places])


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [(".png", "u2"), (".ppm", "u2"), *((".tif", t) for t in ("i1", "u2", "i2", "i4", "f4", "f8"))],
)
def test_deep_colour_from_opencv(rng, suffix, dtype):
    array = rng.integers(-(1 << 15), 1 << 15, (4, 5, 3)).astype(dtype)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 5] if suffix == ".tif" else []  # LZW, not LogLuv
    assert_same(samples(cv2.imencode(suffix, array[..., ::-1], options)[1].tobytes()), array)


@pytest.mark.parametrize("dtype", ["i1", "u2", "u4", "i8", "f2", "f4"])
@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">", "extratags": [(274, "H", 1, 6)]},  # an orientation
        {"planarconfig": "separate", "compression": "zlib"},
        {"bigtiff": True},
        {"tile": (16, 16), "photometric": "miniswhite"},
        {"photometric": "separated", "extrasamples": ["assocalpha"]},
    ],
)
def test_tiff_however_it_is_stored(rng, dtype, options):
    array = rng.integers(-999, 999, (4, 6, 5)).astype(dtype)
    stored = array.transpose(2, 0, 1) if "planarconfig" in options else array
    options = {"photometric": "minisblack", "planarconfig": "contig", **options}
    assert_same(samples(by_tifffile(stored, **options)), array)


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("CMYK", "TIFF", {"compression": "tiff_lzw"}),
        ("LA", "TIFF", {}),
        ("RGBA", "BMP", {}),
        ("RGBA", "WEBP", {"lossless": True, "exact": True}),
    ],
)
def test_alpha_and_inks_are_kept(rng, mode, format, options):
    array = rng.integers(4, size=(4, 5, len(mode)), dtype="u1") * 85
    assert_same(samples(by_pillow(Image.frombytes(mode, (5, 4), array), format, **options)), array)


@pytest.mark.parametrize("greys", [(0, 255), (0, 1, 2), tuple(range(256))])
def test_a_bmp_with_a_palette_of_greys(rng, greys):
    places = rng.integers(len(greys), size=(4, 5, 1), dtype="u1")
    image = Image.frombytes("P", (5, 4), places)
    image.putpalette(np.repeat(greys, 3).tolist())
    assert_same(samples(by_pillow(image, "BMP")), np.array(greys, "u1")[places])


def test_samples_of_few_bits_are_not_scaled():
    bits = PIXELS[..., :1] % 2
    image = Image.fromarray(bits[..., 0] == 1)
    assert_same(samples(by_pillow(image, "TIFF", compression="group4")), bits)
    grey = np.arange(32, dtype="<u2")
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 118, 54, 40, 32, 1, 1, 16)
    found = samples(header + (grey << 10 | 7 << 5 | 31 - grey).tobytes())
    assert found[0].tolist() == [[level, 7, 31 - level] for level in range(32)]


@pytest.mark.parametrize("maximum", [1, 20, 255, 256, 4095, 65535])
@pytest.mark.parametrize(("magic", "channels"), [(2, 1), (3, 3), (5, 1), (6, 3)])
def test_netpbm_of_any_maximum(rng, magic, channels, maximum):
    array = rng.integers(maximum + 1, size=(4, 5, channels), dtype="u2" if maximum > 255 else "u1")
    binary = array.astype(array.dtype.newbyteorder(">")).tobytes()
    body = binary if magic > 3 else " ".join(map(str, array.flat)).encode()
    assert_same(samples(b"P%d\n# 1 2\n5 4\n%d\n%s\n" % (magic, maximum, body)), array)


@pytest.mark.parametrize("format", ["GIF", "PNG", "TIFF", "WEBP", "MPO"])
def test_no_frame_is_dropped(format):
    first, second = Image.fromarray(PIXELS), Image.fromarray(255 - PIXELS)
    with pytest.raises(sw.FormatError, match="2 frames"):
        samples(by_pillow(first, format, save_all=True, append_images=[second]))


def test_a_cameras_preview_is_no_frame():
    photo = Image.fromarray(PIXELS)
    data = by_pillow(photo, "MPO", save_all=True, append_images=[photo.reduce(2)])
    assert_same(samples(data), samples(by_pillow(photo, "JPEG")))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"P5 1 1 9\n\1" * 2, "follow its first frame"),
        (b"P5 1 1 9\r\n\n", "binary mode"),
        (b"P1\n2 1\n0 1\n", "PBM"),
        (b"P2 1 1 9\n1 2\n", "promises 1 samples"),
        (b"P5 99999 99999 9\n", "cut short"),
        (by_tifffile(PIXELS.T.astype("f4"), imagej=True, truncate=True), "3 frames"),
        (by_tifffile(PIXELS.T, photometric="minisblack", volumetric=True), "3 frames"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_one_whole_image_is_refused(data, words):
    with pytest.raises(sw.FormatError, match=words):
        samples(data)


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM", "GIF"])
def test_an_image_cut_anywhere_is_whole_or_refused(format):
    data = by_pillow(Image.fromarray(PIXELS), format)
    for length in range(len(data)):
        with suppress(sw.FormatError):
            found = sw.load(io.BytesIO(data[:length]), format="image")
            assert_same(found.physical(), PIXELS)


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_png_changed_anywhere_is_whole_or_refused(mode):
    data = by_pillow(Image.fromarray(PIXELS).convert(mode), "PNG", compress_level=0)
    whole = samples(data)
    for place in range(len(data) - 100, len(data)):
        with suppress(sw.FormatError):
            assert_same(samples(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]), whole)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "GIF"])
def test_the_limit_on_pixels_is_pillows(monkeypatch, format):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 15)
    with pytest.raises(sw.FormatError, match="exceeds limit"):
        samples(by_pillow(Image.fromarray(PIXELS), format))
