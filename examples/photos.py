"""From a photo on disk to the input that ImageNet networks expect."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import stridewise as sw

SHORT_SIDE, CROP = 235, 224
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def read_pixels(path: str | Path) -> NDArray[np.uint8]:
    """Return the middle of a photo, upright and scaled, as (224, 224, 3) RGB."""
    with Image.open(path) as stored:
        image = _as_rgb(ImageOps.exif_transpose(stored))
    width, height = (side * SHORT_SIDE // min(image.size) for side in image.size)
    left, top = round((width - CROP) / 2), round((height - CROP) / 2)
    # Only the crop is scaled: all of a long, thin image could take gigabytes.
    across, down = image.width / width, image.height / height
    box = (left * across, top * down, (left + CROP) * across, (top + CROP) * down)
    return np.asarray(image.resize((CROP, CROP), Image.Resampling.BICUBIC, box))


def normalise(frames: NDArray[np.uint8] | sw.Tensor, layout: str = "NHWC") -> sw.Tensor:
    """Return (N, H, W, 3) pixels as normalised float32 of shape (N, 3, H, W), in `layout`."""
    x = sw.from_physical(frames, "NHWC").to(dtype=sw.float32, layout=layout)
    mean, deviation = (sw.asarray(values).reshape(3, 1, 1) for values in (MEAN, DEVIATION))
    return (x / 255 - mean) / deviation


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("its pixels are floating-point, so their range is unknown")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip at 255
        image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # the colours under transparent pixels are arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
