"""The work, in Pillow."""

from collections.abc import Callable

from PIL import Image

from benchmarks import data


def use_threads(count: int) -> None:
    """Do nothing, since Pillow has only one."""


def shrink(frame: tuple[int, int], side: int, mode: str) -> Callable[[], Image.Image]:
    image, method = Image.fromarray(data.frames((*frame, 3))), Image.Resampling[mode.upper()]
    return lambda: image.resize((side, side), method)
