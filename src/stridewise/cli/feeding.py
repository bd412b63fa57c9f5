"""The options by which a command takes a model's inputs."""

import re
from typing import Annotated

from stridewise.cli.options import SPEC_EXAMPLE, option
from stridewise.core.errors import ArgumentError
from stridewise.onnx.pictures import Fit, Preparation

_INPUT = (
    "A tensor, a picture, or a file of named inputs. Repeat it for several inputs, or for a batch "
    "of pictures."
)
_SPEC = f"What a raw input holds, if the model does not decide it, as in {SPEC_EXAMPLE}."
_WHITE = "White's value before --mean and --std: by default 1, or 255 if either is above 1."
_FIT = "How a picture gets the input's proportions: by default a classifier's crop, or else pad."

InputOption = Annotated[list[str] | None, option(_INPUT, "[NAME=]FILE", "--input", "-i")]
InputSpecOption = Annotated[list[str] | None, option(_SPEC, "[NAME=]SPEC", "--spec")]
MeanOption = Annotated[str | None, option("Subtract this from a picture's channels.", "R,G,B")]
StdOption = Annotated[str | None, option("Then divide them by this.", "R,G,B")]
WhiteOption = Annotated[float | None, option(_WHITE, "VALUE")]
FitOption = Annotated[Fit | None, option(_FIT)]
SizeOption = Annotated[str | None, option("Of pictures, if the model leaves it open.", "WxH")]
BgrOption = Annotated[bool, option("Put blue first, as OpenCV does.", None, "--bgr")]


def preparation(
    mean: str | None,
    std: str | None,
    white: float | None,
    fit: Fit | None,
    size: str | None,
    bgr: bool,
) -> Preparation:
    """Return what the options say of pictures."""
    return Preparation(
        _numbers("--mean", mean), _numbers("--std", std), white, fit, _size(size), bgr
    )


def _numbers(name: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise ArgumentError(f"{name} takes numbers, as in 0.5,0.4,0.3, not {text!r}.") from None


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"(\d{1,9})(?:x(\d{1,9}))?", text)):
        raise ArgumentError(f"--size is a width and a height, as in 640x480 or 224, not {text!r}.")
    return int(sides[1]), int(sides[2] or sides[1])
