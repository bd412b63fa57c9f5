"""A tensor in one line: what it is, and how its values are spread."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stridewise.core.casting import silence
from stridewise.core.dtypes import NDArray, kind
from stridewise.core.layout import infer_layout, row_major
from stridewise.core.shapes import slabs
from stridewise.display.escaping import printable
from stridewise.display.grids import widened
from stridewise.ops.importing import asarray
from stridewise.sparse import SparseTensor
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.making import values_of
from stridewise.tensors.tensor import Tensor

BARS = "▁▂▃▄▅▆▇█"
ASCII_BARS = str.maketrans(BARS, "_.:-=+*#")  # for a terminal that cannot write those
_BINS = 12


class _Census(NamedTuple):
    """What a first pass finds. The range is that of the finite values, and exact for integers."""

    low: float
    high: float
    finite: int
    nans: int
    infinities: int


def as_printable(x: TensorLike | SparseTensor) -> Tensor | SparseTensor:
    """Return a tensor of either kind as it is, and anything else as a dense one."""
    return x if isinstance(x, (Tensor, SparseTensor)) else asarray(x)


def heading(x: Tensor | SparseTensor) -> str:
    """Return the name, dtype, layout and shape, and whatever else is not the default."""
    if isinstance(x, SparseTensor):
        text, values = f"{x.dtype} sparse {x.shape}, {x.nnz:,} stored", x.values
    else:
        telling = x.layout != row_major(x.ndim) or (x.ndim > 2 and x.layout.axes)
        layout = f" {x.layout}" if telling else ""
        text, values = f"{x.dtype}{layout} {x.shape}", x
    if values.device.is_gpu:
        text += f" on {values.device}"
    if values.requires_grad:
        text += ", requires_grad"
    return f"{printable(x.name)}: {text}" if x.name else text


def statistics(x: Tensor | SparseTensor, precision: int) -> str:
    """Return the range, mean and deviation of the finite values, the others' counts, and bars.

    It reads every value twice, a slab at a time.
    """
    if not x.size:
        return "empty"
    census = silence.copy().run(_take_census, x)
    counts = f"{census.nans:,} NaN, {census.infinities:,} inf"
    if not census.finite:
        return counts
    mean, deviation, histogram = silence.copy().run(_measure_spread, x, census)
    low, high, mean_text, deviation_text = (
        str(number) if isinstance(number, int) else f"{number:.{precision}g}"
        for number in (census.low, census.high, mean, deviation)
    )
    of = "magnitude " if kind(x.dtype) == "c" else ""
    spread = f"{of}min {low}, max {high}, mean {mean_text}, std {deviation_text}"
    return f"{spread}, {counts} |{_bars(histogram)}|"


def _take_census(x: Tensor | SparseTensor) -> _Census:
    low, high, finite, nans, infinities = math.inf, -math.inf, 0, 0, 0
    for slab, repeats in _weighted_slabs(x):
        values = _finite(slab)
        if values.size < slab.size:
            found = int(np.count_nonzero(np.isnan(slab)))
            nans += found * repeats
            infinities += (slab.size - values.size - found) * repeats
        if values.size:
            low, high = min(low, values.min().item()), max(high, values.max().item())
            finite += values.size * repeats
    return _Census(low, high, finite, nans, infinities)


def _measure_spread(x: Tensor | SparseTensor, census: _Census) -> tuple[float, float, NDArray]:
    """Return the mean, the population's deviation and the histogram."""
    low, high = census.low, census.high
    # Long integers lose their last digits in a float64, so count from the nearest to zero.
    origin = min(max(low, 0), high) if isinstance(low, int) else 0
    # Scaling by a power of two is exact, and keeps squares from overflowing or vanishing.
    exponent = math.frexp(max(abs(low - origin), abs(high - origin)))[1]
    start, stop = (math.ldexp(end - origin, -exponent) for end in (low, high))
    bins = min(_BINS, int(high - low) + 1) if isinstance(low, int) or low == high else _BINS
    histogram = np.zeros(bins)
    count, mean, squares = 0, 0.0, 0.0
    for slab, repeats in _weighted_slabs(x):
        values = _finite(slab)
        if not values.size:
            continue
        values = np.ldexp((values - origin if origin else values).astype(np.float64), -exponent)
        places = (values - start) * (bins / (stop - start or 1))
        found = np.bincount(places.astype(np.intp).clip(0, bins - 1), minlength=bins)
        histogram += found * float(repeats)
        # Chan's rule for merging the moments of two groups.
        added, step = values.size * repeats, float(values.mean()) - mean
        squares += (float(values.var()) + step**2 * count / (count + added)) * added
        count += added
        mean += step * (added / count)
    deviation = math.sqrt(squares / count)
    return origin + float(np.ldexp(mean, exponent)), float(np.ldexp(deviation, exponent)), histogram


def _bars(histogram: NDArray) -> str:
    """Draw the counts so that only a bin with nothing in it is blank."""
    heights = np.ceil(histogram / histogram.max() * len(BARS)).astype(int)
    return "".join(f" {BARS}"[height] for height in heights)


def _finite(slab: NDArray) -> NDArray:
    is_finite = np.isfinite(slab)
    return slab if is_finite.all() else slab[is_finite]


def _weighted_slabs(x: Tensor | SparseTensor) -> Iterator[tuple[NDArray, int]]:
    """Yield flat, real slabs of the values, each with how many times it occurs."""
    if isinstance(x, SparseTensor):
        if zeros := x.size - x.nnz:
            yield _real(np.zeros(1, x.dtype)), zeros
        x = x.values
    if x.size:
        stored = x.detach()[tuple(slice(None if stride else 1) for stride in x.strides)]
        stored = stored.permute(infer_layout(stored.strides).order) if x.ndim else stored[None]
        for index in slabs(stored.shape):
            yield _real(values_of(stored[index]).reshape(-1)), x.size // stored.size


def _real(values: NDArray) -> NDArray:
    if kind(values.dtype) == "c":
        return np.where(np.isnan(values), np.nan, np.abs(values.astype(np.complex128)))
    return values.astype(np.uint8) if kind(values.dtype) == "b" else widened(values)
