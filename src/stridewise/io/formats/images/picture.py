"""`Picture`: what each reader of images returns, and the limits that they share."""

from collections.abc import Callable
from typing import NamedTuple

from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import FormatError
from stridewise.io.input_file import import_extra

_USUAL_CHANNELS = 4  # more than these count as further pixels


class Picture(NamedTuple):
    """An image whose samples are not yet decoded."""

    height: int
    width: int
    channels: int
    dtype: DType
    read: Callable[[], NDArray]  # gives the samples in the order H, W, C


def check_frames(count: int) -> None:
    """Raise unless there is one frame."""
    if count != 1:
        raise FormatError(f"it has {count} frames, and we read single images.")


def check_pixels(pixels: int, channels: int) -> None:
    """Raise if a small file could unpack into more than Pillow would allow."""
    limit = import_extra("PIL.Image", "images").MAX_IMAGE_PIXELS
    if limit is not None and pixels * max(channels / _USUAL_CHANNELS, 1) > limit:
        raise FormatError(
            f"its size, {pixels} pixels of {channels} channels, exceeds limit {limit}, which "
            "guards against decompression bombs. If you trust it, raise PIL.Image.MAX_IMAGE_PIXELS."
        )
