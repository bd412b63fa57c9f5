"""TIFF, read by tifffile, which neither converts nor turns the samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray, bool_, uint8
from stridewise.core.errors import FormatError
from stridewise.io.formats.images.picture import Picture, check_frames, check_pixels
from stridewise.io.input_file import InputFile, check_room, import_extra, library_errors

MAGIC = (b"II", b"MM")

_PALETTE = 3  # a photometric interpretation


def describe(source: InputFile) -> Picture:
    """Return the one page."""
    with _only_page(source) as page:
        channels, dtype = page.samplesperpixel, uint8 if page.dtype == bool_ else page.dtype
        if (palette := _palette(page)) is not None:
            dtype = np.promote_types(palette.dtype, dtype) if channels > 1 else palette.dtype
            channels += 2  # three colours stand for the index
        return Picture(page.imagelength, page.imagewidth, channels, dtype, partial(_read, source))


def _read(source: InputFile) -> NDArray:
    with _only_page(source) as page:
        # The samples of a pixel lie along the first axis if they are in planes, or else the last.
        stored = np.moveaxis(page.asarray(squeeze=False, maxworkers=1), 0, -1)
        samples: NDArray = stored.reshape(page.imagelength, page.imagewidth, -1)
        if (palette := _palette(page)) is None:
            return samples
        return np.dstack([palette.take(samples[..., 0], axis=0), samples[..., 1:]])


def _palette(page: Any) -> NDArray | None:
    """Return any colours. TIFF stores 16 bits of each, which are mostly 8 that were widened."""
    if page.photometric != _PALETTE:
        return None
    colours: NDArray = page.colormap.T
    high, low = np.divmod(colours, 256)
    return high.astype(uint8) if (low == high).all() or not low.any() else colours


@contextmanager
def _only_page(source: InputFile) -> Iterator[Any]:
    tifffile = import_extra("tifffile", "images")
    with (
        library_errors("tifffile cannot read it"),
        tifffile.TiffFile(source.at(0), name="image", _multifile=False) as file,
    ):
        page = file.pages.first
        check_frames(len(file.pages) * page.imagedepth + len(page.subifds or ()))
        check_frames(max(file.series[0].size // max(page.size, 1), 1))  # ImageJ lists only one
        pixels = max(page.imagelength * page.imagewidth, page.tilelength * page.tilewidth)
        check_pixels(pixels, page.samplesperpixel)
        if page.dtype is None or isinstance(page.bitspersample, tuple):
            raise FormatError(f"we do not read TIFF samples of {page.bitspersample} bits.")
        # tifffile passes over a page that it cannot find, and fills a missing strip with zeros.
        has_next = any(source.at(file.pages.next_page_offset).read(file.tiff.offsetsize))
        parts = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if has_next or len(parts) < prod(page.chunked) or not all(map(all, parts)):
            raise FormatError("it is cut short: a page, a strip or a tile is missing.")
        check_room("the samples", max(map(sum, parts)), source.size)
        yield page
