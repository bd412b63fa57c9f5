"""Charts and heat maps that lie within a page, and need no plotting library."""

import struct
import zlib
from base64 import b64encode
from collections.abc import Iterator
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.display.markup import Markup, tag

# Colours at even steps, from the lowest value to the highest
SEQUENTIAL = ("#0b1026", "#24508f", "#3fa0b5", "#b5e3c4", "#fffbe6")
DIVERGING = ("#173f8a", "#6fa3d8", "#f7f7f7", "#ea8a62", "#96141f")
_NOT_FINITE = "#e600e6"
_LEVELS = 255  # of a palette; the last entry is for what is not finite
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 14, 12, 42  # pixels around a chart's plot
_TICKS = 6  # on an axis, at most
_NEAR_THE_TOP = 0.93  # of an axis, where a tick would touch the label at its end


class Axis(NamedTuple):
    """A range of values, with its title."""

    title: str
    low: float
    high: float
    is_count: bool = False  # whether ticks are whole numbers
    top_label: str | None = None  # for the high end, if what lies beyond it is put there

    def share(self, value: float) -> float:
        """Return how far along a value lies, from 0 to 1."""
        span = self.high - self.low
        return float(min(max((value - self.low) / span, 0), 1)) if span else 0.5

    def labels(self) -> dict[float, str]:
        """Return the text at each tick."""
        labels = {value: f"{value:g}" for value in self.ticks()}
        if self.top_label is None:
            return labels
        kept = {value: text for value, text in labels.items() if self.share(value) < _NEAR_THE_TOP}
        return kept | {self.high: self.top_label}

    def ticks(self) -> list[float]:
        """Return round values within the range."""
        rough = (self.high - self.low) / _TICKS
        if not 1e-300 < rough < np.inf:
            return [self.low]
        unit = 10.0 ** floor(log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        step = max(step, 1) if self.is_count else step
        return [step * n for n in range(ceil(self.low / step), floor(self.high / step) + 1)]


class Chart(NamedTuple):
    """Two axes, and a size in pixels."""

    across: Axis
    up: Axis
    width: int
    height: int

    def x(self, value: float) -> float:
        """Return the pixel of a value, from the left."""
        return _LEFT + self.across.share(value) * (self.width - _LEFT - _RIGHT)

    def y(self, value: float) -> float:
        """Return the pixel of a value, from the top."""
        return _TOP + (1 - self.up.share(value)) * (self.height - _TOP - _BOTTOM)

    def line(self, points: list[tuple[float, float]], style: str) -> Markup:
        """Return a line through some points, of a class that the page styles."""
        pixels = " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in points)
        return tag("polyline", points=pixels, class_=style)

    def drawn(self, *marks: Markup) -> Markup:
        """Return the SVG of the axes, with marks over them."""
        box, label = f"0 0 {self.width} {self.height}", f"{self.up.title} by {self.across.title}"
        return tag("svg", *self._axes(), *marks, viewBox=box, role="img", aria_label=label)

    def _axes(self) -> Iterator[Markup]:
        base, right = self.height - _BOTTOM, self.width - _RIGHT
        for value, text in self.up.labels().items():
            y = self.y(value)
            yield tag("line", x1=_LEFT, x2=right, y1=y, y2=y, class_="grid")
            yield tag("text", text, x=_LEFT - 8, y=y + 4, text_anchor="end")
        for value, text in self.across.labels().items():
            yield tag("text", text, x=self.x(value), y=base + 18)
        yield tag("text", self.across.title, x=(_LEFT + right) / 2, y=self.height - 5)
        turned = f"translate(12 {(_TOP + base) / 2}) rotate(-90)"
        yield tag("text", self.up.title, transform=turned)


def heat_map(values: NDArray, scale: Axis, colours: tuple[str, ...]) -> Markup:
    """Return an image of a matrix, with a pixel for each value."""
    shares = (values - scale.low) / (scale.high - scale.low or 1)
    levels = np.where(np.isfinite(values), (shares.clip(0, 1) * (_LEVELS - 1)).round(), _LEVELS)
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    places = np.linspace(0, len(stops) - 1, _LEVELS)
    ramp = np.stack([np.interp(places, np.arange(len(stops)), part) for part in stops.T], axis=1)
    palette = ramp.astype(np.uint8).tobytes() + bytes.fromhex(_NOT_FINITE[1:])
    data = b64encode(_png(levels.astype(np.uint8), palette)).decode()
    return tag("img", src=f"data:image/png;base64,{data}", alt=scale.title)


def legend(scale: Axis, colours: tuple[str, ...]) -> Markup:
    """Return a bar of the colours, between the values at its ends."""
    bar = tag("i", style=f"background:linear-gradient(90deg,{','.join(colours)})")
    return tag("div", f"{scale.low:.3g}", bar, f"{scale.high:.3g}", class_="legend")


def _png(levels: NDArray, palette: bytes) -> bytes:
    """Encode 8-bit indices into a palette. Pillow could, but it is only an extra."""
    height, width = levels.shape
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE" + palette,
        b"IDAT" + zlib.compress(np.pad(levels, ((0, 0), (1, 0))).tobytes()),  # 0: no filter
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
