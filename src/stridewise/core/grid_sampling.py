"""`GridSampling`: the taps around a grid's coordinates, for arrays or kernel values.

The argument `m` supplies `floor`, `round` and `where` for the kind of value at hand.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from operator import and_, mul
from typing import Any, NamedTuple

import numpy as np

_A = -0.75  # the coefficient of Keys's cubic filter
# The first tap's distance from the floor of a position; and each tap's weight, as a polynomial in
# the position's fraction with the highest power first.
FILTERS: dict[str, tuple[int, list[list[float]]]] = {
    "bilinear": (0, [[-1, 1], [1, 0]]),
    "nearest": (0, [[1]]),
    "bicubic": (
        -1,
        [
            [_A, -2 * _A, _A, 0],
            [_A + 2, -_A - 3, 0, 1],
            [-_A - 2, 2 * _A + 3, -_A, 0],
            [-_A, _A, 0, 0],
        ],
    ),
}
PADDINGS = ("zeros", "border", "reflection")
_BEYOND_REACH = 4  # pixels outside an image, from where no filter has a tap in it


class Tap(NamedTuple):
    """Whole positions within an image, as floats; their weight; and whether they count, or None."""

    positions: Sequence[Any]
    weight: Any
    inside: Any


class GridSampling(NamedTuple):
    """How to sample. `orders` say how often the result is differentiated by each coordinate."""

    mode: str
    padding: str
    align_corners: bool
    orders: tuple[int, ...]

    @property
    def tap_count(self) -> int:
        """The taps of each point."""
        return int(len(FILTERS[self.mode][1]) ** len(self.orders))

    def taps(self, m: Any, coordinates: Sequence[Any], sizes: Sequence[Any]) -> Iterator[Tap]:
        """Yield the taps of points. Their coordinates and `orders` run backwards, from x."""
        axes = zip(coordinates[::-1], sizes, self.orders[::-1], strict=True)
        for corner in product(*(self._along(m, *axis) for axis in axes)):
            positions, weights, insides = zip(*corner, strict=True)
            inside = reduce(and_, insides) if self.padding == "zeros" else None
            yield Tap(positions, reduce(mul, weights), inside)

    def _along(self, m: Any, coordinate: Any, size: Any, order: int) -> Iterator[tuple[Any, ...]]:
        """Yield the position, the weight and the presence of each tap on one axis."""
        last, (first, polynomials) = size - 1, FILTERS[self.mode]
        slope = last / 2 if self.align_corners else size / 2
        position = (coordinate + 1) * slope - (0 if self.align_corners else 0.5)
        pads_taps = self.mode == "bicubic"  # the other modes pad the position
        if self.padding == "reflection" and not pads_taps:
            position, is_mirrored = self._reflected(m, position, size)
            slope = m.where(is_mirrored, -slope, slope)
        if self.padding != "zeros" and not pads_taps:
            slope = m.where((position > 0) & (position < last), slope, 0)
            position = _clipped(m, position, 0, last)
        elif self.padding != "reflection":
            position = _clipped(m, position, -_BEYOND_REACH, last + _BEYOND_REACH)
        whole = m.round(position) if self.mode == "nearest" else m.floor(position)
        fraction = position - whole
        for distance, polynomial in enumerate(polynomials, first):
            leading, *rest = np.polyder(polynomial, order).tolist() or [0]
            weight = reduce(lambda total, x: total * fraction + x, rest, fraction * 0 + leading)
            place = whole + distance
            if self.padding == "reflection" and pads_taps:
                place, _ = self._reflected(m, place, size)
            within = m.where(place > 0, m.where(place < last, place, last), 0)  # for NaN too
            yield within, reduce(mul, [slope] * order, weight), (place >= 0) & (place <= last)

    def _reflected(self, m: Any, position: Any, size: Any) -> tuple[Any, Any]:
        """Return a position folded into the image, and whether that turned it round."""
        low, span = (0, size - 1) if self.align_corners else (-0.5, size)
        period = 2 * span + 1e-30  # not 0, even for a single pixel
        offset = position - low
        offset = offset - m.round(offset / period) * period
        return abs(offset) + low, offset < 0


def _clipped(m: Any, x: Any, low: Any, high: Any) -> Any:
    return m.where(x < low, low, m.where(x > high, high, x))
