"""Images, read by Pillow as (C, H, W) tensors in the layout HWC."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from stridewise.core.dtypes import as_dtype
from stridewise.core.errors import FormatError
from stridewise.core.layout import Layout
from stridewise.io.records import Catalog, Record
from stridewise.io.source import Source, import_extra, library_errors, stem
from stridewise.ops.importing import from_physical
from stridewise.tensors.sharing import copy_array
from stridewise.tensors.tensor import Tensor

EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")

_LAYOUT = Layout("HWC")
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # some others run programs
_SIGNATURE = re.compile(
    rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xdb\xe0-\xef]\0|\xff\xd8\xff\xe1..(Exif|http)|GIF8[79]a"
    rb"|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0..\0\0|P[2356]\s+(#|[0-9]+\s+[0-9]+\s)",
    re.DOTALL,
)


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is an image."""
    return _SIGNATURE.match(head) is not None


def scan(source: Source) -> Catalog:
    """Return the one image, named after the file."""
    return {stem(source.path): partial(_describe, source)}


def _describe(source: Source) -> Record:
    with _opened(source) as image:
        mode = import_extra("PIL.ImageMode", "images").getmode(_mode(image))
        shape = (len(mode.bands), image.height, image.width)
        return Record(as_dtype(mode.typestr), shape, partial(_fetch, source), _LAYOUT)


def _fetch(source: Source, mmap: bool) -> Tensor:
    with _opened(source) as image:
        pixels = np.asarray(image if image.mode == _mode(image) else image.convert(_mode(image)))
    return from_physical(copy_array(pixels.reshape(*pixels.shape[:2], -1)), _LAYOUT)


def _mode(image: Any) -> str:
    """Return the mode in which pixels are values, not single bits or places in a palette."""
    if image.mode in ("P", "PA"):
        return "RGBA" if image.has_transparency_data else "RGB"
    return "L" if image.mode == "1" else str(image.mode)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    pillow = import_extra("PIL.Image", "images")
    with library_errors("Pillow cannot read it"), warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", pillow.DecompressionBombWarning)
        with pillow.open(source.at(0), formats=_DECODERS) as image:
            # Further pictures in a camera's JPEG are previews.
            if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
                raise FormatError(f"it has {image.n_frames} frames, and we read single images.")
            yield image
