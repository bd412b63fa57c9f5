"""Images, as (C, H, W) tensors of their stored samples in the layout HWC."""

import re
from functools import partial

from stridewise.core.layout import Layout
from stridewise.io.formats.images import netpbm, pillow, tiff
from stridewise.io.input_file import InputFile, stem
from stridewise.io.records import Catalog, Record, checked_dtype
from stridewise.ops.importing import from_physical
from stridewise.tensors.interop.numpy_arrays import copy_array
from stridewise.tensors.tensor import Tensor

EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")

_LAYOUT = Layout("HWC")
_SIGNATURE = re.compile(
    rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xdb\xe0-\xef]\0|\xff\xd8\xff\xe1..(Exif|http)|GIF8[79]a"
    rb"|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0..\0\0|P[1-6]\s+(#|[0-9]+\s+[0-9]+\s)",
    re.DOTALL,
)


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is an image."""
    return _SIGNATURE.match(head) is not None


def scan(source: InputFile) -> Catalog:
    """Return the one image, named after the file."""
    return {stem(source.path): partial(_describe, source)}


def _describe(source: InputFile) -> Record:
    magic = source.at(0).read(2)
    reader = tiff if magic in tiff.MAGIC else netpbm if magic in netpbm.MAGIC else pillow
    picture = reader.describe(source)
    shape = (picture.channels, picture.height, picture.width)

    def fetch(mmap: bool) -> Tensor:
        samples = picture.read().reshape(picture.height, picture.width, picture.channels)
        return from_physical(copy_array(samples.astype(picture.dtype, copy=False)), _LAYOUT)

    return Record(checked_dtype(picture.dtype), shape, fetch, _LAYOUT)
