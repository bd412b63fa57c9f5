"""PNG, JPEG, BMP, GIF and WebP, which Pillow opens. What it would narrow or scale is made good."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray, as_dtype, uint8, uint16
from stridewise.io.formats.images.picture import Picture, check_frames
from stridewise.io.input_file import InputFile, import_extra, library_errors

_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM")  # some others run programs
_PNG_DEPTH_AT = 24  # the byte with the bits in a sample; the next has the type of colour
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by type of colour; the other one is a palette
_BMP_MAXIMA = {"BGR;15": (31, 31, 31), "BGR;16": (31, 63, 31)}  # by Pillow's name for the packing


def describe(source: InputFile) -> Picture:
    """Return the one frame, with the colours of any palette in place of its indices."""
    with _opened(source) as image:
        size = image.height, image.width
        mode = import_extra("PIL.ImageMode", "images").getmode(_mode(image))
        channels, dtype = len(mode.bands), as_dtype(mode.typestr)
        if image.format == "PNG":
            bits, colour = source.at(_PNG_DEPTH_AT).read(2)
            bits = bits if colour in _PNG_CHANNELS else 8  # a palette's colours, not its indices
            channels, dtype = _PNG_CHANNELS.get(colour, channels), uint16 if bits == 16 else uint8
            return Picture(*size, channels, dtype, partial(_read_png, source, bits, channels))
        if image.format == "BMP" and image.mode in ("1", "L") and image.tile[0][0] == "raw":
            return Picture(*size, channels, dtype, partial(_read_grey_bmp, source))
        channels += _bmp_alpha(source, image) is not None
        return Picture(*size, channels, dtype, partial(_read, source))


def _read_png(source: InputFile, bits: int, channels: int) -> NDArray:
    """Decode with libpng, since Pillow keeps only 8 bits of a colour, and skips checksums."""
    imagecodecs = import_extra("imagecodecs", "images")
    with library_errors("libpng cannot read it"):
        decoded = np.atleast_3d(imagecodecs.png_decode(source.at(0).read()))
    samples = decoded[..., :channels]  # it makes a channel of a transparent colour
    return samples >> (8 - bits) if bits < 8 else samples  # and repeats fewer bits to fill a byte


def _read_grey_bmp(source: InputFile) -> NDArray:
    """Pillow takes the bits in a pixel from the palette if that is grey, and not from the file."""
    imagecodecs = import_extra("imagecodecs", "images")
    with library_errors("imagecodecs cannot read it"):
        return np.atleast_3d(imagecodecs.bmp_decode(source.at(0).read()))[..., 0]


def _read(source: InputFile) -> NDArray:
    with _opened(source) as image:
        maxima = _BMP_MAXIMA.get(image.tile[0].args[0]) if image.format == "BMP" else None
        alpha = _bmp_alpha(source, image)
        samples = np.asarray(image if image.mode == _mode(image) else image.convert(_mode(image)))
    if maxima is not None:
        return np.asarray(np.rint(samples * np.divide(maxima, 255)))
    return samples if alpha is None else np.dstack([samples, alpha])


def _bmp_alpha(source: InputFile, image: Any) -> NDArray | None:
    """Return the fourth bytes if they are more than padding. Some programs put alpha there."""
    if image.format != "BMP" or image.tile[0].args[0] != "BGRX":
        return None
    offset, (_, pitch, direction) = image.tile[0].offset, image.tile[0].args
    fourth = source.read(offset, image.height * pitch).reshape(-1, pitch)[::direction, 3::4]
    return fourth if fourth.any() and fourth.min() < 255 else None


def _mode(image: Any) -> str:
    """Return the mode in which pixels are values, not single bits or places in a palette."""
    if image.mode in ("P", "PA"):
        return "RGBA" if image.has_transparency_data else "RGB"
    return "L" if image.mode == "1" else str(image.mode)


def _count_frames(image: Any) -> int:
    if image.format != "MPO":
        return getattr(image, "n_frames", 1)
    widths = []
    for frame in reversed(range(image.n_frames)):
        image.seek(frame)
        widths.append(image.width)
    return sum(width >= image.width for width in widths)  # a camera's smaller ones are previews


@contextmanager
def _opened(source: InputFile) -> Iterator[Any]:
    pillow = import_extra("PIL.Image", "images")
    with library_errors("Pillow cannot read it"), warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", pillow.DecompressionBombWarning)
        with pillow.open(source.at(0), formats=_DECODERS) as image:
            check_frames(_count_frames(image))
            yield image
