"""Choosing and spelling the values to show, as tables that text and HTML then draw."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stridewise.core.casting import silence
from stridewise.core.dtypes import NDArray, arithmetic_dtype, kind
from stridewise.core.errors import ArgumentError
from stridewise.core.shapes import as_integer, coordinates_of
from stridewise.sparse import SparseTensor
from stridewise.tensors.printing import both_ends, excerpt
from stridewise.tensors.tensor import Tensor

GAP = "..."
PRECISION, THRESHOLD, EDGE_ITEMS = 4, 500, 4
_AXIS_NAMES = {
    "N": "batch", "C": "channel", "D": "depth", "G": "group", "O": "output", "I": "input",
}  # fmt: skip
_FIXED_POINT_RANGE = (1e-2, 1e6)  # of the largest value shown
_MAX_DIGITS = 1074  # the decimals of the smallest float64


class Row(NamedTuple):
    """One line of a grid. A row that stands for those left out has no cells."""

    label: str
    cells: Sequence[str] = ()


class Grid(NamedTuple):
    """A table of spelled values. A grid that stands for those left out has no rows."""

    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Row] = ()


@dataclass(frozen=True)
class Options:
    """How many digits and values to show. See `to_text`."""

    precision: int
    threshold: int | None
    edge_items: int

    def __post_init__(self) -> None:
        if not 0 <= as_integer(self.precision, "precision") <= _MAX_DIGITS:
            raise ArgumentError(f"precision must be from 0 to {_MAX_DIGITS}, not {self.precision}.")
        if self.threshold is not None and as_integer(self.threshold, "threshold") < 0:
            raise ArgumentError(f"threshold must be None or at least 0, not {self.threshold}.")
        if as_integer(self.edge_items, "edge_items") < 1:
            raise ArgumentError(f"edge_items must be at least 1, not {self.edge_items}.")


def grids_of(x: Tensor | SparseTensor, options: Options, *, by_pixel: bool) -> list[Grid]:
    """Return a grid for each channel, or one for each batch item with a row to a pixel."""
    if isinstance(x, SparseTensor):
        return _entries(x, options)
    if x.size == 0:
        return []
    x = x.detach()
    letters = x.layout.axes
    channel = _channel_axis(x) if by_pixel else None
    if channel is None:
        return _grids(x, letters, max(x.ndim - 2, 0), options)
    order = [*range(channel), *range(channel + 1, x.ndim), channel]
    return _grids(x.permute(order), letters, channel, options)


def _channel_axis(x: Tensor) -> int | None:
    if not x.layout.axes:
        return 1 if x.ndim else None
    return next((axis for axis, letter in enumerate(x.layout.axes) if letter in "CI"), None)


def _grids(x: Tensor, letters: str, pages: int, options: Options) -> list[Grid]:
    """The first `pages` axes choose a grid, the last a column, and those between a row."""
    kept = _kept_indices(x.shape, options)
    spelled = iter(spell(excerpt(x, kept), options.precision))
    if not x.ndim:
        return [Grid("", [""], [Row("", [next(spelled)])])]
    columns = list(_marking_gaps(kept[-1:], x.shape[-1:]))
    rows = list(_marking_gaps(kept[pages:-1], x.shape[pages:-1]))

    def row(index: tuple[int, ...] | None) -> Row:
        if index is None:
            return Row(GAP)
        return Row(_label(index), [GAP if at is None else next(spelled) for at in columns])

    labels = [GAP if at is None else _label(at) for at in columns]
    return [
        Grid(GAP) if page is None else Grid(_title(page, letters), labels, list(map(row, rows)))
        for page in _marking_gaps(kept[:pages], x.shape[:pages])
    ]


def _entries(x: SparseTensor, options: Options) -> list[Grid]:
    """Return the stored entries of a sparse tensor, one to a row."""
    if not x.nnz:
        return []
    kept = _kept_indices((x.nnz,), options)
    keys = excerpt(x.keys, kept).tolist()
    entries = zip(keys, spell(excerpt(x.values, kept), options.precision), strict=True)
    rows = [Row(_label(coordinates_of(key, x.shape)), [value]) for key, value in entries]
    if len(rows) < x.nnz:
        rows.insert(options.edge_items, Row(GAP))
    return [Grid("", ["value"], rows)]


def _kept_indices(shape: Sequence[int], options: Options) -> list[list[int]]:
    """Keep the edges of the last two axes, and as much of the others' as the threshold allows."""
    if options.threshold is None or math.prod(shape) <= options.threshold:
        return [list(range(size)) for size in shape]
    counts = [min(size, 2 * options.edge_items) for size in shape]
    while math.prod(counts) > options.threshold and (most := max(counts[:-2], default=1)) > 1:
        counts[counts.index(most)] -= 1
    return list(map(both_ends, shape, counts))


def _marking_gaps(
    kept: Sequence[Iterable[int]], shape: Sequence[int]
) -> Iterator[tuple[int, ...] | None]:
    """Yield the kept indices in row-major order, and None wherever some were passed over."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    expected = 0
    for index in itertools.product(*kept):
        position = sum(i * stride for i, stride in zip(index, strides, strict=True))
        if position != expected:
            yield None
        yield index
        expected = position + 1
    if expected != math.prod(shape):
        yield None


def _label(index: tuple[int, ...]) -> str:
    return str(index) if len(index) > 1 else "".join(map(str, index))


def _title(page: tuple[int, ...], letters: str) -> str:
    if page and not letters:
        return f"[{', '.join(map(str, page))}]"
    named = zip(letters, page, strict=False)
    return ", ".join(f"{_AXIS_NAMES.get(letter, letter)} {index}" for letter, index in named)


def widened(values: NDArray) -> NDArray:
    """Return the same values in a dtype that NumPy computes with and Python's numbers hold."""
    return silence.copy().run(np.asarray, values, arithmetic_dtype(values.dtype))


def spell(values: NDArray, precision: int) -> list[str]:
    """Return each value as text, in row-major order, and in one notation where that is honest."""
    flat = widened(values).reshape(-1)
    if kind(flat.dtype) in "biu":
        return list(map(str, flat.tolist()))
    parts = np.concatenate([flat.real, flat.imag])
    largest = float(np.abs(parts[np.isfinite(parts)]).max(initial=0))
    fixed = not largest or _FIXED_POINT_RANGE[0] <= largest < _FIXED_POINT_RANGE[1]

    def real(number: float, sign: str = "") -> str:
        text = f"{number:{sign}.{precision}{'f' if fixed else 'e'}}"
        return f"{number:{sign}.0e}" if number and not float(text) else text  # never a false zero

    if kind(flat.dtype) == "c":
        return [f"{real(number.real)}{real(number.imag, '+')}j" for number in flat.tolist()]
    return list(map(real, flat.tolist()))
