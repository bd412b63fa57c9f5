"""Pictures of where two tensors differ, for the page."""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from stridewise.comparison.axes import guess_axes
from stridewise.comparison.masks import find_mask
from stridewise.comparison.samples import scattered, widen
from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import Shape, slabs
from stridewise.core.strides import ceil_div
from stridewise.display.figures import DIVERGING, SEQUENTIAL, Axis, Chart, heat_map, legend
from stridewise.display.markup import Markup, tag

_WORST = 4  # planes that are drawn
_MOST_PIXELS = 384  # along a side; a larger plane shows the worst element of each block
_MOST_POINTS = 3000  # of the scatter
_MOST_BARS = 256
_SMALL_CHART = 520, 280  # pixels
_TAIL = 0.2  # per cent of the values at each end, which would wash the colours out


class _Planes(NamedTuple):
    """Both tensors as stacks of matrices, and the axes of the tensor that the stack runs along."""

    actual: NDArray
    expected: NDArray
    axes: list[int]
    ndim: int

    def label(self, number: int) -> str:
        """Return the index of a plane in the tensor, such as "[0, 3, :, :]"."""
        at = dict(zip(self.axes, self.place(number), strict=True))
        return f"[{', '.join(str(at.get(axis, ':')) for axis in range(self.ndim))}]"

    def place(self, number: int) -> tuple[np.intp, ...]:
        """Return its index in the stack."""
        return np.unravel_index(number, self.expected.shape[:-2]) if self.axes else ()


def pictures(actual: NDArray, expected: NDArray, worst_index: Shape | None) -> Iterator[Markup]:
    """Yield figures of two tensors that have one shape, and some elements."""
    actual, expected = np.atleast_1d(actual, expected)
    if mask := find_mask(expected):  # which would take up the whole of every scale
        masked = mask.agrees(actual, expected)
        actual, expected = (np.where(masked, np.zeros((), x.dtype), x) for x in (actual, expected))
        yield tag("p", "What both sides mask is drawn as 0.", class_="caption")
    planes = _as_planes(actual, expected)
    by_plane, by_column, broken = _mean_squares(planes)
    worst = np.lexsort((by_plane, broken))[::-1][:_WORST]
    shown = [int(at) for at in worst if at == worst[0] or by_plane[at] or broken[at]]
    if by_plane.size > 1:
        yield tag("p", f"The worst of its {by_plane.size:,} channels.", class_="caption")
    style = "planes several" if len(shown) > 1 else "planes"
    yield tag("div", *(_triptych(planes, number) for number in shown), class_=style)
    squares, part = (by_plane, "channel") if by_plane.size > 1 else (by_column, "column")
    if sum(size > 1 for size in planes.expected.shape[:-2]) > 1:
        part = "channel, for one item after another"
    scatter = _scatter(actual, expected, worst_index)
    yield tag("div", scatter, _bars(np.sqrt(squares), part), class_="pair")


def _as_planes(actual: NDArray, expected: NDArray) -> _Planes:
    ndim = expected.ndim
    long = [axis for axis in range(ndim) if expected.shape[axis] > 1] or [ndim - 1]
    pixels = [axis for axis in guess_axes(expected).spatial if axis in long]
    # Attention's squares have stripes, which look like the channels of a channels-last image.
    is_square = ndim > 2 and expected.shape[-1] == expected.shape[-2] != expected.shape[-3]
    plane = (pixels if len(pixels) > 1 and not is_square else long)[-2:]
    stack = [axis for axis in range(ndim) if axis not in plane]
    moved = [x.transpose(stack + plane) for x in (actual, expected)]
    first, second = (x if len(plane) == 2 else x[..., None, :] for x in moved)
    return _Planes(first, second, stack, ndim)


def _reals(x: NDArray) -> NDArray:
    return np.abs(widen(x)) if x.dtype.kind == "c" else widen(x)


def _errors(actual: NDArray, expected: NDArray) -> NDArray:
    """Return the differences: 0 where both sides have the same NaN or infinity."""
    actual, expected = widen(actual), widen(expected)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return _reals(np.where(same, 0, actual - expected))


def _mean_squares(planes: _Planes) -> tuple[NDArray, NDArray, NDArray]:
    """Return those of the errors in each plane and each column, and each plane's count of NaN."""
    shape = planes.expected.shape
    by_plane, broken, by_column = np.zeros(shape[:-2]), np.zeros(shape[:-2]), np.zeros(shape[-1])
    numbers = np.broadcast_to(np.arange(by_plane.size).reshape(*shape[:-2], 1, 1), shape)
    columns = np.broadcast_to(np.arange(shape[-1]), shape)
    for part in slabs(shape):
        squares = np.square(_errors(planes.actual[part], planes.expected[part])).ravel()
        squares[lost := ~np.isfinite(squares)] = 0
        np.add.at(by_plane.reshape(-1), numbers[part].ravel(), squares)
        np.add.at(broken.reshape(-1), numbers[part].ravel()[lost], 1)
        np.add.at(by_column, columns[part].ravel(), squares)
    size = planes.expected.size
    return by_plane.ravel() * by_plane.size / size, by_column * shape[-1] / size, broken.ravel()


def _triptych(planes: _Planes, number: int) -> Markup:
    at = planes.place(number)
    actual, expected, remark = _picked(planes.actual[at], planes.expected[at])
    errors, actual, expected = _errors(actual, expected), _reals(actual), _reals(expected)
    both = np.append(actual, expected)
    both = both[np.isfinite(both)]
    low, high = np.percentile(both, (_TAIL, 100 - _TAIL)) if both.size else (0, 1)
    reach = float(np.abs(errors).max(where=np.isfinite(errors), initial=0)) or 1.0
    panels = (
        (expected, Axis("expected", low, high), SEQUENTIAL),
        (actual, Axis("actual", low, high), SEQUENTIAL),
        (errors, Axis("actual less expected", -reach, reach), DIVERGING),
    )
    if not np.isfinite(actual + expected).all():
        remark += "; magenta is NaN or infinite"
    figures = (
        tag("figure", tag("figcaption", scale.title), heat_map(x, scale, hues), legend(scale, hues))
        for x, scale, hues in panels
    )
    heading = tag("h3", tag("code", planes.label(number)), tag("small", remark))
    is_wide = expected.shape[1] > 2 * expected.shape[0]
    return tag(
        "div", heading, tag("div", *figures, class_="triptych wide" if is_wide else "triptych")
    )


def _picked(actual: NDArray, expected: NDArray) -> tuple[NDArray, NDArray, str]:
    """Return matrices small enough to draw, and say what they show."""
    height, width = expected.shape
    if height == 1 and width > _MOST_PIXELS:
        across = isqrt(width - 1) + 1
        actual, expected = (
            np.pad(widen(x[0]), (0, -width % across)).reshape(-1, across)
            for x in (actual, expected)
        )
        actual, expected, _ = _picked(actual, expected)
        return actual, expected, f"{width:,} values, in rows of {across}"
    tall, wide = ceil_div(height, _MOST_PIXELS), ceil_div(width, _MOST_PIXELS)
    size = f"{height:,} \N{MULTIPLICATION SIGN} {width:,}"
    if tall == wide == 1:
        return actual, expected, size
    rows, columns = [], []
    for top in range(0, height, tall):
        errors = np.abs(_errors(actual[top : top + tall], expected[top : top + tall]))
        worst = np.pad(errors.max(0), (0, -width % wide)).reshape(-1, wide).argmax(1)  # or a NaN
        columns.append(worst + np.arange(0, width, wide))
        rows.append(top + errors.argmax(0)[columns[-1]])
    at = np.array(rows), np.array(columns)
    return actual[at], expected[at], f"{size}; each pixel is the worst of {tall * wide} elements"


def _scatter(actual: NDArray, expected: NDArray, worst_index: Shape | None) -> Markup:
    at = scattered(expected.shape, _MOST_POINTS)
    if worst_index and expected.size > _MOST_POINTS:
        at = tuple(map(np.append, at, worst_index))
    points = np.stack([_reals(expected[at]), _reals(actual[at])], axis=1)
    points = points[np.isfinite(points).all(1)]
    low, high = (points.min(0), points.max(0)) if points.size else ((0, 0), (1, 1))
    across = Axis("expected", low[0], high[0])
    chart = Chart(across, Axis("actual", min(low), max(high)), *_SMALL_CHART)
    dots = "".join(f"M{chart.x(x):.1f} {chart.y(y):.1f}h0" for x, y in points)
    diagonal = chart.line([(across.low, across.low), (across.high, across.high)], "guide")
    caption = "A sample of the values, with the worst. Right ones lie on the dashed line."
    drawn = chart.drawn(diagonal, tag("path", d=dots, class_="dots"))
    return tag("figure", tag("figcaption", caption), drawn)


def _bars(errors: NDArray, part: str) -> Markup:
    step = ceil_div(errors.size, _MOST_BARS)
    starts = range(0, errors.size, step)
    up = Axis("RMS error", 0, float(errors.max()) or 1.0)
    chart = Chart(Axis(part, -0.5, errors.size - 0.5, is_count=True), up, *_SMALL_CHART)
    bars = []
    for start, error in zip(starts, np.maximum.reduceat(errors, starts), strict=True):
        left, right, top = chart.x(start - 0.5), chart.x(start + step - 0.5), chart.y(error)
        note = tag("title", f"{start + errors[start : start + step].argmax()}: {error:.3g}")
        box = {"x": left, "y": top, "width": 0.85 * (right - left), "height": chart.y(0) - top}
        bars.append(tag("rect", note, **box, class_="bar"))
    return tag("figure", tag("figcaption", f"The error of each {part}."), chart.drawn(*bars))
