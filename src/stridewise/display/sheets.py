"""Sheets of small pictures, one to a channel, of a tensor or of its errors."""

import heapq
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from stridewise.core.casting import silence
from stridewise.core.dtypes import NDArray, kind
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.shapes import Shape, as_integer
from stridewise.core.strides import ceil_div
from stridewise.display.summary import as_printable, heading
from stridewise.io.output_file import writing
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.making import values_of
from stridewise.tensors.tensor import Tensor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Path: TypeAlias = str | os.PathLike[str]

_SHEET_PIXELS = 1000  # across, at matplotlib's 100 to the inch
_TILED_PIXELS = 700  # of those, the fewest that tiles get; a spot under a pixel could vanish
_BAND = 1 << 20  # elements read at a time
_NOT_FINITE = "#00e5ff"  # a colour in neither map
_PAPER = "#dde3ec"  # likewise, so that a fault on a border stands out
_LONGEST_TITLE = 110  # characters, which fit across a sheet


class _Tile(NamedTuple):
    place: tuple[int, ...]
    picture: NDArray


class _Look(NamedTuple):
    title: str
    chosen: str  # which planes a sheet has, if not all
    colours: str  # a colour map of matplotlib's
    floor: float | None = None  # the value at the foot of the scale; by default the lowest


def plot_channels(
    x: TensorLike, /, path: Path | None = None, *, max_channels: int = 64
) -> "Figure":
    """Draw each plane of the last two axes, on one scale, and return matplotlib's figure.

    NaN and infinities are cyan, and complex numbers show their magnitude.

    Args:
        x: A dense tensor, or anything that `asarray` takes.
        path: Where to save the sheet, if anywhere. Its extension gives the format, such as PNG.
        max_channels: How many planes to draw, counting from the first through the batch. Index `x`
            to choose others.

    Example:
        >>> figure = sw.plot_channels(sw.ones((1, 8, 16, 16)), "sheet.png", max_channels=4)
        >>> len(figure.axes[0].images)
        4
    """
    x = _as_dense(x, "plot_channels")
    count = _tile_count(x, max_channels)
    tiles = list(itertools.islice(_tiles([x], _as_real, _block_means, count), count))
    return _draw(tiles, x.shape, _Look(heading(x), chosen="first", colours="gray"), path)


def plot_errors(
    actual: TensorLike, expected: TensorLike, /, path: Path | None = None, *, max_channels: int = 64
) -> "Figure":
    """Draw `abs(actual - expected)` as `plot_channels` would, for the planes that are worst.

    Where a plane is shrunk to fit, each spot shows the largest error in it. A NaN or an infinity
    that the other side lacks is cyan.

    Args:
        actual: A dense tensor, or anything that `asarray` takes.
        expected: The right values, in the same shape.
        path: Where to save the sheet, if anywhere. Its extension gives the format, such as PNG.
        max_channels: How many planes to draw.

    Example:
        >>> actual, expected = sw.zeros((1, 8, 16, 16)), sw.zeros((1, 8, 16, 16))
        >>> actual[0, 5, 0] = 1
        >>> figure = sw.plot_errors(actual, expected, "errors.png", max_channels=1)
        >>> figure.axes[0].texts[0].get_text()  # the batch item and the channel
        '0, 5'
    """
    actual, expected = _as_dense(actual, "plot_errors"), _as_dense(expected, "plot_errors")
    if actual.shape != expected.shape:
        raise ShapeError(
            f"plot_errors: actual has shape {actual.shape}, but expected has {expected.shape}."
        )
    count = _tile_count(actual, max_channels)
    worst = heapq.nlargest(
        count,
        _tiles([actual, expected], _errors, _block_maxima, count),
        key=lambda tile: np.nan_to_num(tile.picture.max(), nan=np.inf),
    )
    worst.sort(key=lambda tile: tile.place)
    look = _Look(f"absolute error of {heading(actual)}", chosen="worst", colours="Reds", floor=0.0)
    return _draw(worst, actual.shape, look, path)


def _as_dense(data: TensorLike, caller: str) -> Tensor:
    x = as_printable(data)
    if not isinstance(x, Tensor):
        raise DTypeError(f"{caller} draws dense tensors. Pass x.to_dense().")
    if not x.size:
        raise ShapeError(f"{caller}: there is nothing to draw in shape {x.shape}.")
    return x.detach()


def _tile_count(x: Tensor, max_channels: int) -> int:
    if as_integer(max_channels, "max_channels") < 1:
        raise ArgumentError(f"max_channels must be at least 1, not {max_channels}.")
    return min(max_channels, math.prod(x.shape[:-2]))


def _tiles(
    tensors: Sequence[Tensor],
    measure: Callable[..., NDArray],
    shrink: Callable[[NDArray, int, int], NDArray],
    count: int,
) -> Iterator[_Tile]:
    """Yield a picture of each plane, with no more spots than a sheet of `count` has pixels for."""
    tensors = [x if x.ndim > 1 else x.reshape(1, -1) for x in tensors]
    *leading, height, width = tensors[0].shape
    side = max(_TILED_PIXELS // _across(count), 1)
    down, along = ceil_div(height, side), ceil_div(width, side)
    rows = down * max(_BAND // (down * width), 1)

    def band(place: tuple[int, ...], start: int) -> NDArray:
        values = measure(*(values_of(x[(*place, slice(start, start + rows))]) for x in tensors))
        return shrink(shrink(values, 0, down), 1, along)

    for place in np.ndindex(*leading):
        bands = [silence.copy().run(band, place, start) for start in range(0, height, rows)]
        yield _Tile(place, np.concatenate(bands))


def _as_real(values: NDArray) -> NDArray:
    return (np.abs(values) if kind(values.dtype) == "c" else values).astype(np.float64)


def _errors(actual: NDArray, expected: NDArray) -> NDArray:
    if actual.dtype == expected.dtype and kind(actual.dtype) in "iu":
        larger, smaller = np.maximum(actual, expected), np.minimum(actual, expected)
        return _as_real(larger.astype(np.uint64) - smaller.astype(np.uint64))  # wraps to the truth
    wide = np.complex128 if "c" in (kind(actual.dtype), kind(expected.dtype)) else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0.0, np.abs(actual - expected))


def _block_maxima(values: NDArray, axis: int, step: int) -> NDArray:
    return np.maximum.reduceat(values, range(0, values.shape[axis], step), axis)


def _block_means(values: NDArray, axis: int, step: int) -> NDArray:
    starts = range(0, values.shape[axis], step)
    shares = np.expand_dims(np.diff([*starts, values.shape[axis]]) / step, 1 - axis)
    means: NDArray = np.add.reduceat(values / step, starts, axis) / shares
    return means


def _across(count: int) -> int:
    return count if count <= 4 else math.ceil(math.sqrt(count))


def _draw(tiles: Sequence[_Tile], shape: Shape, look: _Look, path: Path | None) -> "Figure":
    """Lay the tiles out on one pair of axes, which is many times quicker than a pair for each."""
    try:
        from matplotlib import colormaps
        from matplotlib.colors import Normalize
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError(
            "plots need matplotlib. Install the `plot` extra: in a clone of Stridewise, "
            'pip install ".[plot]".'
        ) from error

    height, width = (1, 1, *shape)[-2:]
    tall = min(max(height / width, 0.25), 2.0)  # a tile is 1 wide; a sliver is stretched
    across = _across(len(tiles))
    down = ceil_div(len(tiles), across)
    gap = 0.02 * across + 0.02  # room for a label, whose size does not shrink with the tiles
    wide, high = across * (1 + gap / 3), down * (tall + gap)
    inches = _SHEET_PIXELS / 100
    figure = Figure(
        (inches, 0.85 * inches * high / wide + 0.8), layout="constrained", facecolor=_PAPER
    )
    axes = figure.add_subplot()
    scale = Normalize(*_finite_range(tiles, look.floor))
    colormap = colormaps[look.colours].with_extremes(bad=_NOT_FINITE)
    for number, tile in enumerate(tiles):
        left, top = number % across * (1 + gap / 3), number // across * (tall + gap) + gap
        extent = (left, left + 1, top + tall, top)
        image = axes.imshow(tile.picture, colormap, scale, interpolation="nearest", extent=extent)
        axes.text(left, top, ", ".join(map(str, tile.place)), fontsize=8, va="bottom")
    axes.set(xlim=(0, wide), ylim=(high, 0))
    axes.set_axis_off()
    figure.colorbar(image, ax=axes, fraction=0.03)
    if len(title := look.title) > _LONGEST_TITLE:
        title = f"{title[: _LONGEST_TITLE // 2]}...{title[-_LONGEST_TITLE // 2 :]}"
    if len(tiles) < (planes := math.prod(shape[:-2])):
        title += f"\nthe {look.chosen} {len(tiles)} of {planes:,} planes"
    figure.suptitle(title, fontsize=10, parse_math=False, usetex=False)
    if path is not None:
        _save(figure, os.fspath(path))
    return figure


def _finite_range(tiles: Sequence[_Tile], floor: float | None) -> tuple[float, float]:
    values = np.concatenate([tile.picture[np.isfinite(tile.picture)] for tile in tiles])
    largest = float(np.finfo(np.float32).max)  # near float64's limits, matplotlib overflows
    values = values.clip(-largest, largest) if values.size else np.zeros(1)
    low, high = float(values.min() if floor is None else floor), float(values.max())
    return low, high if high > low else low + max(abs(low), 1.0)


def _save(figure: "Figure", path: str) -> None:
    format = os.path.splitext(path)[1][1:].lower() or "png"
    if format not in (known := figure.canvas.get_supported_filetypes()):
        raise ArgumentError(f"cannot save {path!r}: a picture's name ends in {', '.join(known)}.")
    with writing(path) as stream:
        figure.savefig(stream, format=format)
