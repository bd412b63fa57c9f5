"""Which axes of a tensor are its channels and its pixels, as far as its shape and values tell."""

from typing import NamedTuple

import numpy as np

from stridewise.comparison.samples import mean_square, scattered, widen
from stridewise.core.dtypes import NDArray
from stridewise.core.layout import row_major

_FEWEST_FOR_TEXTURE = 512  # elements; the roughness of fewer is chance
_SAMPLE = 2048  # elements whose neighbours are looked at
_SMOOTHER = 0.75  # of the last axis's roughness: axes that stay under it hold pixels


class Axes(NamedTuple):
    """A letter for each axis, as in "NHWC"; "?" for those that have none."""

    letters: str

    @property
    def channel(self) -> int | None:
        """The axis of channels, if there is one."""
        return self.letters.index("C") if "C" in self.letters else None

    @property
    def spatial(self) -> tuple[int, ...]:
        """The axes of depth, height and width."""
        return tuple(axis for axis, letter in enumerate(self.letters) if letter in "DHW")

    def name(self, axis: int) -> str:
        """Return an axis's letter, or its number where the tensor may well be no image."""
        known = len(self.letters) > 3 and self.letters[axis] != "?"
        return self.letters[axis] if known else f"axis {axis}"


def guess_axes(x: NDArray) -> Axes:
    """Return the usual letters, unless `x` looks like another framework's channels-last array."""
    letters = row_major(x.ndim).axes or "NCDHW".rjust(x.ndim, "?")
    if x.ndim == 2 and x.shape[1] == 3:
        return Axes("WC")
    if x.ndim > 2 and x.size and _has_channels_last(x, letters.index("C")):
        return Axes(letters.replace("C", "") + "C")
    return Axes(letters)


def _has_channels_last(x: NDArray, usual: int) -> bool:
    first, second, last = x.shape[usual], x.shape[usual + 1], x.shape[-1]
    if first in (1, 3):
        return bool(first == 1 and last == 3 and second > 3)
    if last == 3 or (last in (1, 4) and first > 4 and second > 4):
        return True
    # Neighbouring pixels are alike, and neighbouring channels are not.
    if x.size < _FEWEST_FOR_TEXTURE:
        return False
    along_pixels = max(_roughness(x, usual), _roughness(x, usual + 1))
    return along_pixels < _SMOOTHER * _roughness(x, x.ndim - 1)


def _roughness(x: NDArray, axis: int) -> float:
    at = list(scattered(x.shape, _SAMPLE))
    here = widen(x[tuple(at)])
    at[axis] = np.abs(at[axis] - 1) % x.shape[axis]
    steps = np.abs(here - widen(x[tuple(at)]))
    return mean_square(np.sqrt(steps[np.isfinite(steps)]))
