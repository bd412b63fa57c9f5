"""How well each reading of a file resembles each reference, judged from a few elements.

Resemblance is Fisher's z of the correlation, which no quantisation changes, and which still tells
0.999 from 0.9999. A reference is also tried flipped, shifted and with its channels reversed, so
that a faulty tensor is recognised too.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import sqrt
from typing import NamedTuple

import numpy as np

from stridewise.comparison.axes import guess_axes
from stridewise.comparison.samples import FEW, scattered, widen
from stridewise.core.blocked import parse_blocked
from stridewise.core.dtypes import NDArray, bits_dtype, kind
from stridewise.core.layout import Layout
from stridewise.core.shapes import Shape
from stridewise.core.spec import Spec

ELEMENTS = 1024  # sampled from each tensor; chance then correlates two by about 0.03
_DISTORTION = 0.1  # what a resemblance loses for needing a flip, a shift or a change of sign
_CODES = 0.05  # what it loses as integer codes, whose magnitude is no evidence
_PER_OCTAVE, _MOST_FOR_OCTAVES = 0.03, 0.45  # and as floats of the wrong magnitude
_UNKNOWN_OCTAVES = 3  # how wrong a magnitude counts where either side is all zeros
_AGREEMENT = 0.25  # the weight of equal values beside correlated ones, since a scale may be wrong
_LEAST_CONVINCING, _DEVIATIONS = 0.25, 5  # a resemblance beyond chance: as z, and in its deviations
_NEARLY_EQUAL = 0.999  # a correlation; the most for a distortion, so that a plain match beats it
_MOST_IN_FLOAT32 = 0.99999  # a correlation; beyond it, rounding would decide
_FULL_WEIGHT = 8  # elements beyond the first two, from which a correlation counts in full
_OUTLIER, _PERCENTILE = 8, 98  # values are clipped at so many times this one, lest a few decide


class Samples(NamedTuple):
    """Samples, one to a row, prepared so that matrix products compare them."""

    units: NDArray  # centred, with outliers clipped, and of length 1
    values: NDArray  # with 0 for NaN, and the largest finite magnitude for infinity
    squares: NDArray  # the sum of the squares of the values
    sizes: NDArray  # log2 of a typical magnitude; NaN if there is none

    @classmethod
    def of(cls, samples: NDArray) -> "Samples":
        """Prepare a matrix of float64."""
        known = ~np.isnan(samples)
        largest = np.abs(samples).max(1, keepdims=True, where=np.isfinite(samples), initial=0)
        largest = largest.clip(max=1e100)
        values = np.where(known, samples, 0).clip(-largest, largest)
        count = values.shape[1]
        middle = np.partition(values, count // 2, axis=1)[:, [count // 2]]
        centred = np.where(known, values - middle, 0)
        high = count * _PERCENTILE // 100
        reach = _OUTLIER * np.partition(np.abs(centred), high, axis=1)[:, [high]]
        centred = np.where(reach > 0, centred.clip(-reach, reach), centred)
        centred -= known * (centred.sum(1, keepdims=True) / known.sum(1, keepdims=True).clip(1))
        units = centred / np.sqrt(np.square(centred).sum(1, keepdims=True)).clip(1e-150)
        nonzero = values != 0
        sizes = np.log2(np.abs(values) + ~nonzero).sum(1) / nonzero.sum(1)
        return cls(units, values, np.square(values).sum(1), sizes)


def portrait(reference: NDArray, count: int = ELEMENTS) -> Samples:
    """Return one row of samples of a reference that has some elements."""
    x = np.atleast_1d(reference)
    return Samples.of(widen(x[scattered(x.shape, count)]).real[None])


def distorted_portraits(reference: NDArray) -> NDArray:
    """Return the units of a reference's samples, for each flip and shift of it."""
    x = np.atleast_1d(reference)
    at = scattered(x.shape, ELEMENTS)
    rows = np.stack([widen(x[moved]).real for moved in (at, *_distortions(x, at))])
    return Samples.of(rows).units.astype(np.float32)


class Likeness(NamedTuple):
    """For each reading of one file: a score to choose by, and whether it is beyond chance."""

    scores: NDArray
    convincing: NDArray


class Sampler:
    """Takes from files the elements that some specs find at the coordinates sampled for `shape`."""

    def __init__(self, shape: Shape, specs: Sequence[Spec], count: int = ELEMENTS) -> None:
        self._readings = [(x.dtype, x._swapped, _offsets(shape, x, count)) for x in specs]

    def __call__(self, data: NDArray, chosen: Iterable[int] | None = None) -> Samples:
        """Return a row for each spec, or for those that are chosen."""
        samples = []
        for at in range(len(self._readings)) if chosen is None else chosen:
            dtype, swapped, offsets = self._readings[at]
            unaligned = (data.size - dtype.itemsize + 1,)
            found = np.ndarray(unaligned, dtype, data, strides=(1,))[offsets]
            if swapped:
                found = (found if kind(dtype) == "c" else found.view(bits_dtype(dtype))).byteswap()
            samples.append(found.view(dtype).real)
        return Samples.of(np.array(samples, np.float64))


def rough_scores(units: NDArray, sizes: NDArray, readings: Samples) -> tuple[NDArray, NDArray]:
    """Score many references at once, each by its likeliest reading; and score the readings."""
    correlations = readings.units.astype(np.float32) @ units.T
    z = np.arctanh(correlations.max(0).clip(0, _MOST_IN_FLOAT32))
    size = readings.sizes[(of_readings := correlations.max(1)).argmax()]
    octaves = np.nan_to_num(np.abs(sizes - size), nan=_UNKNOWN_OCTAVES)
    return z - (_PER_OCTAVE * octaves).clip(max=_MOST_FOR_OCTAVES), of_readings


def likeness(
    plain: Samples, readings: Samples, are_codes: NDArray, distortions: NDArray | None = None
) -> Likeness:
    """Compare a reference with a file's readings. Codes need not have the reference's magnitude."""
    count = readings.units.shape[1]
    correlation = readings.units @ plain.units[0]
    z = _fisher(correlation)
    if distortions is not None and count >= FEW:
        distorted = (readings.units.astype(np.float32) @ distortions.T).max(1)
        z = np.maximum(z, _fisher(distorted.astype(float).clip(max=_NEARLY_EQUAL)) - _DISTORTION)
    z = np.maximum(z, np.where(are_codes, 0, _fisher(-correlation) / 2 - _DISTORTION))
    z *= min(max(count - 2, 0) / _FULL_WEIGHT, 1)  # any two values are correlated

    energy = readings.squares + plain.squares
    overlap = 2 * np.einsum("ik,k", readings.values, plain.values[0])
    agreement = np.where(are_codes, 0, np.where(energy > 0, overlap / energy, 1)).clip(0)
    octaves = np.nan_to_num(np.abs(readings.sizes - plain.sizes), nan=_UNKNOWN_OCTAVES)
    doubt = np.where(are_codes, _CODES, (_PER_OCTAVE * octaves).clip(max=_MOST_FOR_OCTAVES))
    scores = z + _AGREEMENT * _fisher(agreement) - doubt
    says_little = count < FEW or not plain.units.any()
    beyond_chance = z > max(_LEAST_CONVINCING, _DEVIATIONS / sqrt(count))
    return Likeness(scores, beyond_chance | (says_little & (agreement > _NEARLY_EQUAL)))


def _fisher(correlation: NDArray) -> NDArray:
    return np.asarray(np.arctanh(correlation.clip(-1 + 1e-9, 1 - 1e-9)))


def _distortions(x: NDArray, at: tuple[NDArray, ...]) -> Iterator[tuple[NDArray, ...]]:
    axes = guess_axes(x)
    plane = axes.spatial[-2:]
    for mirrored in ((axes.channel,), *((axis,) for axis in plane), plane):
        yield tuple(x.shape[a] - 1 - i if a in mirrored else i for a, i in enumerate(at))
    for steps in product((-2, -1, 0, 1, 2), repeat=len(plane)):
        if any(steps):
            moves = dict(zip(plane, steps, strict=True))
            yield tuple((i + moves[a]) % x.shape[a] if a in moves else i for a, i in enumerate(at))


@lru_cache(maxsize=2048)
def _offsets(shape: Shape, spec: Spec, count: int) -> NDArray:
    """Return the byte where each sampled element starts. `spec` may have more axes, of size 1."""
    if not spec.shape:
        return np.array([spec.offset])
    positions = np.ravel_multi_index(scattered(shape, count), shape)
    at = list(np.unravel_index(positions, spec.shape))
    if blocked := parse_blocked(spec.layout):
        at[1], lane = np.divmod(at[1], blocked.lanes)
        physical = [*(at[axis] for axis in blocked.order), lane]
    else:
        physical = [at[axis] for axis in Layout(spec.layout).order]
    steps = zip(physical, spec._grid.strides, strict=True)
    return np.asarray(spec.offset + sum(index * stride for index, stride in steps))
