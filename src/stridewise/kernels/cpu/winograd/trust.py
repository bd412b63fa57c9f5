"""How large S, the sum of a result's own terms' magnitudes, must be for the result to be trusted.

A result is a combination `sum(A * M)` of a square's places, and each `M = sum(U * V)` runs over the
channels. U and V come from all taps and all the square's pixels, so their rounding can swamp a
result whose own terms are small. Each addition rounds by a share of its partial sum, which gives
the error two parts:

- Where signs are mixed, roundings are independent, and a partial sum's square is about
  `sum(U**2 * V**2)`. One more place of the product bounds that, whatever the pattern of taps and
  pixels. Its factors are the *energy* of V, a weighted sum of squares, and the *peak* of U.
- Where terms have one sign they may be equal, and then all round the same way. That error grows
  with M, whose energy is measured too.

A result's *threshold* is the S whose `TOLERANCE` is `_DEVIATIONS` standard deviations of the
greater part.

S is at least the result's own magnitude. It is also at least `sum(least tap * least window)` over
the channels, where a window is the sum of its pixels' magnitudes: a second extra place. A result
for which neither reaches the threshold is in doubt, and `doubts` looks at its terms.
"""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product
from operator import add
from typing import NamedTuple, TypeAlias

import numpy as np

from stridewise.core.dtypes import float32
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder
from stridewise.ir.values import (
    F32,
    Value,
    constant,
    greater,
    lesser,
    multiply_add,
    operation,
    select,
)
from stridewise.kernels.cpu.winograd.matrices import TAPS, WINDOW, transforms
from stridewise.kernels.cpu.winograd.squares import CHAIN

Factors: TypeAlias = tuple[float, ...]  # one for each row of a square, and so for each column

TOLERANCE = 1e-4
# The margin, by a tile's side, if every inequality were tight at once. Energy and peak add a factor
# of about four for large tiles, and two for small ones.
_DEVIATIONS = {2: 8, 4: 4}
_ROUNDING = 0.43 * 2.0**-24  # the standard deviation of float32's relative rounding error
TRANSFORM_ROUNDINGS = 24  # about four in each of the three transforms' two passes
# n equal terms round alike by at most 0.37 n * 2**-24 of their sum, and typically by a third of it.
_ALIKE_DEVIATION = 0.25  # of n roundings

# Squares underflow early. So an energy or a peak that is not zero is at least `_FLOOR`, and peaks
# are `_RAISED` until the product of two floors is a normal number. What overflows is not trusted.
_FLOOR, _RAISED = 2.0**-90, 2.0**60


class _Gains(NamedTuple):
    """Along one axis of a square, the factors by which variances reach the results."""

    windows: Factors  # the squared norm of each row of G
    sums: Factors  # the most A**2 that each place has in any result
    pixels: Factors  # the product of those two
    results: Factors  # the largest share of `sums` that each result has


@cache
def _gains(side: int) -> _Gains:
    norms, squares = np.square(transforms(side).window).sum(1), np.square(transforms(side).results)
    sums = squares.max(0)
    gains = norms, sums, norms * sums, (squares / sums).max(1)
    return _Gains(*(tuple(x.tolist()) for x in gains))


def result_gains(side: int) -> list[float]:
    """Return the share of a tile's threshold that each row or column of results needs."""
    return [gain**0.5 for gain in _gains(side).results]


def extra_places(square: Array, side: int) -> tuple[Array, Array]:
    """Return the lines after a square's last: one that bounds S, and one that bounds the error."""
    return square.at(side + WINDOW - 1, 0), square.at(side + WINDOW - 1, 1)


def measure_windows(k: Builder, windows: Array, square: Array, side: int, width: Value) -> None:
    """Emit each window's least tap and its peak, given its transform in `square`."""
    least, peaks = extra_places(square, side)
    for at, lanes in k.strips(width, k.target.lanes(float32)):
        taps = [abs(windows.load((*tap, at), lanes)) for tap in TAPS]
        least.store(at, reduce(lesser, taps))
        amplitudes = [
            reduce(greater, (abs(square.at(*place).load(at, lanes)) for place in places))
            * (_RAISED / norm) ** 0.5
            for norm, places in _by_factor(_gains(side).windows).items()
        ]
        peak = reduce(greater, amplitudes)
        peaks.store(at, multiply_add(peak, peak, _floor(reduce(add, taps)) * _RAISED))


class PixelMeasures:
    """The least window and the energy of each channel in a square of pixels."""

    def __init__(self, k: Builder, side: int) -> None:
        self._k, self._side = k, side
        self._threes = local_array(k, float32, side, side + WINDOW - 1, CHAIN)

    def watch(self, column: Value, channel: Value, pixels: Sequence[Value]) -> None:
        """Keep each row of results' share of a column: the sum of three pixels' magnitudes."""
        for row, total in enumerate(_threes([abs(pixel) for pixel in pixels])):
            self._threes.at(row, column).store(channel, total)

    def store(self, square: Array, extent: Sequence[Value], width: Value) -> None:
        """Emit the transformed square's extra places, for the `extent` of results that exist."""
        k, side, (least, energies) = self._k, self._side, extra_places(square, self._side)
        rows, columns = (
            [select(length > i, constant(0, F32), np.inf) for i in range(side)] for length in extent
        )
        for at, lanes in k.strips(width, k.target.lanes(float32)):
            windows = [
                _threes([self._threes.at(i, j).load(at, lanes) for j in range(side + WINDOW - 1)])
                for i in range(side)
            ]
            least.store(at, _least([_least(row, columns) for row in windows], rows))
            everything = reduce(add, (windows[i][j] for i, j in product((0, -1), repeat=2)))
            energies.store(at, _energy(square, _gains(side).pixels, at, lanes) + _floor(everything))


def _threes(values: Sequence[Value]) -> list[Value]:
    """Return the sums of three neighbours, of which each two share a pair."""
    pairs = [(i, values[i + 1] + values[i + 2]) for i in range(0, len(values) - 2, 2)]
    return [pair + values[end] for i, pair in pairs for end in (i, i + 3)]


def _least(values: Sequence[Value], penalties: Sequence[Value]) -> Value:
    return reduce(lesser, map(add, values[1:], penalties[1:]), values[0])


def _floor(value: Value) -> Value:
    return select(value.differs(0), constant(_FLOOR, F32), 0)


def _energy(square: Array, factors: Factors, at: Value, lanes: int) -> Value:
    """Return the sum of each place's square, times the factors of its row and its column."""
    total = constant(0, F32)
    for factor, places in _by_factor(factors).items():
        squares = sum_of_squares([square.at(*place).load(at, lanes) for place in places])
        total = multiply_add(squares, factor, total)
    return total


def sum_of_squares(values: Sequence[Value]) -> Value:
    """Return the sum of some values' squares."""
    return reduce(lambda total, x: multiply_add(x, x, total), values[1:], values[0] * values[0])


def _by_factor(factors: Factors) -> dict[float, list[tuple[int, int]]]:
    """Group a square's places by the product of their row's and their column's factors."""
    groups: dict[float, list[tuple[int, int]]] = {}
    for (i, down), (j, across) in product(enumerate(factors), repeat=2):
        groups.setdefault(down * across, []).append((i, j))
    return groups


def chain_length(channels: Value) -> Value:
    """Return how many additions a term of a sum over the channels may pass through."""
    return (lesser(channels, CHAIN) + channels // CHAIN).to(F32)


def alike_roundings(channels: Value) -> Value:
    """Return how many independent roundings a sum of equal terms is worth."""
    deviation = chain_length(channels) * _ALIKE_DEVIATION
    return multiply_add(deviation, deviation, TRANSFORM_ROUNDINGS)


def set_thresholds(
    k: Builder, square: Array, side: int, channels: Value, width: Value, lanes: int
) -> None:
    """Turn the last extra place of a square of sums into the thresholds of its results."""
    _, thresholds = extra_places(square, side)
    with k.loop(width, step=lanes) as at:
        of_terms = thresholds.load(at, lanes)  # the peaks have their filter's roundings in them
        of_sums = _energy(square, _gains(side).sums, at, lanes) + _floor(of_terms)
        of_sums *= alike_roundings(channels) * _RAISED
        variance = of_terms + of_sums - lesser(of_terms, of_sums)  # the greater, or either's NaN
        scale = _DEVIATIONS[side] * _ROUNDING / TOLERANCE / _RAISED**0.5
        thresholds.store(at, operation("sqrt", variance) * scale)
