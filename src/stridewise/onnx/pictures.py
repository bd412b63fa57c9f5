"""Photos as a model's input: upright, resized, normalised, and with its axes in its order."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from stridewise.core.dtypes import NDArray, float32, kind
from stridewise.core.errors import ArgumentError, DTypeError, FormatError, ShapeError
from stridewise.io.formats.images.picture import check_pixels
from stridewise.io.input_file import import_extra, library_errors, located
from stridewise.onnx.signature import Declared

Fit: TypeAlias = Literal["crop", "pad", "stretch"]
_Size: TypeAlias = tuple[int, int]  # width and height, as Pillow has them

_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM", "TIFF")  # some others run programs
_AXES = {4: ("NCHW", "NHWC"), 3: ("CHW", "HWC", "NHW")}  # by rank, the likeliest first
_MODES = {3: "RGB", 1: "L", 4: "RGBA"}  # by channels, likewise
_WHITE = 255
_BARS = 114  # the grey with which the YOLO detectors were trained
_ORIENTATION = 0x0112  # EXIF's tag; its value is 1 for upright


@dataclass(frozen=True)
class Preparation:
    """What the user says of how a model takes pictures. None leaves the choice to us."""

    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    white: float | None = None  # its value before `mean` and `std`
    fit: Fit | None = None
    size: tuple[int, int] | None = None  # width and height
    bgr: bool = False

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, self.mean or ())):
            raise ArgumentError(f"the mean must be finite, not {self.mean}.")
        for name, values in [("std", self.std), ("size", self.size), ("white", [self.white])]:
            if not all(x is None or 0 < x < math.inf for x in values or ()):
                raise ArgumentError(f"{name} must be above 0 and finite, not {_listed(values)}.")


def read_pictures(
    paths: Sequence[str], name: str, declared: Declared, how: Preparation, usual_fit: Fit
) -> tuple[NDArray, list[str]]:
    """Return an input that holds pictures, and a line for each that says what was done to it."""
    axes, sizes = _axes(name, declared)
    if sizes.get("N", len(paths) if "N" in axes else 1) != len(paths):
        raise ShapeError(f"input {name!r}, {declared}, cannot hold a batch of {len(paths)}.")
    channels = sizes.get("C", 3 if "C" in axes else 1)
    width, height = how.size or (sizes.get("W"), sizes.get("H"))
    if (sizes.get("H", height), sizes.get("W", width)) != (height, width):
        raise ShapeError(f"input {name!r} is {declared}, so its size cannot be {width}x{height}.")
    frames, notes = [], []
    for path in paths:
        image, steps = _opened(path, channels)
        # The first picture decides whatever size the model leaves open.
        width, height = size = _completed(width, height, image.size)
        check_pixels(width * height, channels)
        pixels, fitting = _fitted(image, size, how.fit or usual_fit)
        values, scaling = _normalised(pixels, channels, name, declared, how)
        frames.append(values)
        notes.append(", ".join([*steps, fitting, *scaling, axes]))
    dropped = "".join(axis for axis in "NHWC" if axis not in axes)  # each has a size of 1
    batch = np.stack(frames).transpose(["NHWC".index(axis) for axis in dropped + axes])
    return np.ascontiguousarray(batch[(0,) * len(dropped)]), notes


def _axes(name: str, declared: Declared) -> tuple[str, dict[str, int]]:
    """Return the letters of an input's axes, and the sizes of those that are fixed."""
    dims = ["?"] * 4 if declared.dims is None else declared.dims
    readings = [
        (axes, {axis: x for axis, x in zip(axes, dims, strict=True) if isinstance(x, int)})
        for axes in _AXES.get(len(dims), ())
    ]
    evident = [
        (axes, sizes) for count in _MODES for axes, sizes in readings if sizes.get("C") == count
    ]
    grey = [(axes, sizes) for axes, sizes in readings if "C" not in axes]
    possible = [(axes, sizes) for axes, sizes in readings if "C" not in sizes]
    for reading in evident + grey + possible:
        return reading
    raise ShapeError(
        f"input {name!r} is {declared}, which is no picture of 1, 3 or 4 channels.\n"
        "Prepare the values yourself, and give them in a file such as npy."
    )


def _opened(path: str, channels: int) -> tuple[Any, list[str]]:
    """Return a picture as it looks, with samples from 0 to 255, and the steps that led there."""
    pillow, operations = (import_extra(f"PIL.{x}", "images") for x in ("Image", "ImageOps"))
    with located(f"cannot load {path!r} as a picture"), library_errors("Pillow cannot read it"):
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", pillow.DecompressionBombWarning)
            with pillow.open(path, formats=_DECODERS) as stored:
                steps = [f"{stored.width}x{stored.height} {stored.mode}"]
                steps += ["first frame"] * (getattr(stored, "n_frames", 1) > 1)
                steps += ["turned upright"] * (stored.getexif().get(_ORIENTATION, 1) != 1)
                image = operations.exif_transpose(stored)
        if image.mode.startswith("I;16") or (image.mode, stored.format) == ("I", "PPM"):
            return pillow.fromarray(np.asarray(image, float32) * (_WHITE / 0xFFFF)), steps
        if image.mode in ("I", "F"):
            raise FormatError("its samples do not say what white is. Convert it to npy.")
        # The colours under transparent pixels are arbitrary.
        if image.has_transparency_data and _MODES[channels] != "RGBA":
            paper = pillow.new("RGBA", image.size, "white")
            image = pillow.alpha_composite(paper, image.convert("RGBA"))
            steps.append("on white")
        return image.convert(_MODES[channels]), steps


def _completed(width: int | None, height: int | None, own: _Size) -> _Size:
    """Return a size whose open sides follow a picture's own proportions."""
    scale = width / own[0] if width else height / own[1] if height else 1
    scaled = _scaled(own, scale)
    return width or scaled[0], height or scaled[1]


def _scaled(size: _Size, scale: float) -> _Size:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _fitted(image: Any, size: _Size, fit: Fit) -> tuple[NDArray, str]:
    """Return pixels (H, W, C), and how they came to be of that size."""
    bilinear = import_extra("PIL.Image", "images").Resampling.BILINEAR  # with antialiasing
    across, down = size[0] / image.width, size[1] / image.height
    scale = max(across, down) if fit == "crop" else min(across, down)
    scaled = size if fit == "stretch" else _scaled(image.size, scale)
    left, top = (abs(outer - inner) // 2 for outer, inner in zip(size, scaled, strict=True))
    step = "not resized" if scaled == image.size else "resized to {}x{}".format(*scaled)
    if scaled != size:
        step += " and {} to {}x{}".format("cropped" if fit == "crop" else "padded", *size)
    if fit == "crop":
        # Only the middle is scaled: all of a long, thin picture could take gigabytes.
        corners = np.array([(left, top), (left + size[0], top + size[1])]) * image.size / scaled
        return np.atleast_3d(image.resize(size, bilinear, corners.ravel().tolist())), step
    pixels = np.atleast_3d(image.resize(scaled, bilinear))
    bars = (top, size[1] - scaled[1] - top), (left, size[0] - scaled[0] - left), (0, 0)
    place = f" ({left} left, {top} above)" * (scaled != size)
    return np.pad(pixels, bars, constant_values=_BARS), step + place


def _normalised(
    pixels: NDArray, channels: int, name: str, declared: Declared, how: Preparation
) -> tuple[NDArray, list[str]]:
    """Return pixels (H, W, C) as the model's numbers, and the steps that led there."""
    if pixels.shape[2] != channels:  # deep grey, which Pillow has in no other mode
        pixels = np.dstack([pixels, pixels, pixels, np.full_like(pixels, _WHITE)][:channels])
    is_reversed = how.bgr and channels > 1
    pixels = pixels[..., [2, 1, 0, 3][:channels]] if is_reversed else pixels
    colours = "grey" if channels == 1 else ("BGRA" if is_reversed else "RGBA")[:channels]
    dtype = float32 if declared.dtype is None else declared.dtype
    if kind(dtype) != "f":
        if kind(dtype) not in "iu" or np.iinfo(dtype).max < _WHITE:
            raise DTypeError(f"input {name!r} is {declared}, which cannot hold pixels up to 255.")
        if how.mean or how.std or how.white:
            raise ArgumentError(f"input {name!r} is {declared}, so it takes no mean, std or white.")
        return np.rint(pixels).astype(dtype), [f"{colours} from 0 to {_WHITE}"]
    mean, std = how.mean or [0], how.std or [1]
    if not {len(mean), len(std)} <= {1, channels}:
        raise ArgumentError(
            f"input {name!r} has {channels} channels, but the mean is {_listed(mean)} and the std "
            f"{_listed(std)}. Give one number, or one for each channel."
        )
    # No mean or deviation of values from 0 to 1 is above 1.
    white = how.white or (_WHITE if max(*mean, *std) > 1 else 1)
    values = (pixels * (white / _WHITE) - mean) / std
    steps = [f"{colours} from 0 to {white:g}"]
    steps += [f"less {_listed(mean)}"] * bool(how.mean) + [f"over {_listed(std)}"] * bool(how.std)
    return values.astype(dtype), steps


def _listed(values: Any) -> str:
    return ",".join(f"{x:g}" for x in values)
