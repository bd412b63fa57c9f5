"""Keeping the results of a tile that can be trusted, and summing the others directly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, or_

from stridewise.core.dtypes import float32
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder
from stridewise.ir.values import (
    F32,
    I64,
    U32,
    Value,
    any_lane,
    constant,
    greater,
    lesser,
    select,
)
from stridewise.kernels.microkernel import Sums, Tile
from stridewise.kernels.winograd import trust
from stridewise.kernels.winograd.matrices import TAPS, WINDOW
from stridewise.kernels.winograd.squares import Lines

_TERMS_AT_ONCE = 8  # channels between two looks at whether their terms are enough
_DIRECT_CHAIN = 256  # channels, which even at worst round by a sixth of the tolerance


@dataclass(frozen=True)
class Doubts:
    """A tile's `square` of results for one panel of `filters` (3, 3, C, column), and its pixels."""

    k: Builder
    square: Array
    pixels: Lines
    filters: Array
    side: int
    tile: Tile

    def settle(self, extent: Sequence[Value]) -> None:
        """Emit what leaves each result within the rows and columns of `extent` trustworthy."""
        k, side, (height, width) = self.k, self.side, extent
        least, thresholds = trust.extra_places(self.square, side)
        margins = [a - b for a, b in zip(self._load(least), self._load(thresholds), strict=True)]
        with k.when(_any_falls_short(margins)):
            doubtful, gains = constant(0, I64), local_array(k, float32, side * side)
            for bit, gain in enumerate(trust.result_gains(side)):
                gains[bit] = constant(gain, F32)
                doubtful |= _any_falls_short(self._margins(*divmod(bit, side), gain)).to(I64) << bit
            one, first_column = constant(1, I64), sum(1 << row * side for row in range(side))
            existing = ((one << width) - 1) * first_column & (one << height * side) - 1

            remaining = k.variable(doubtful & existing)
            with k.forever():
                bits = remaining.value
                k.leave_if(bits.equals(0))
                at = _lowest_bit(bits)
                k.leave_if(self._terms_fall_short(at // side, at % side, gains[at]))
                remaining.value = bits & bits - 1
            with k.when(remaining.value.differs(0)):
                self._sum_directly(height)

    def _load(self, line: Array) -> Iterator[Value]:
        return (line.load(i * self.tile.lanes, self.tile.lanes) for i in range(self.tile.vectors))

    def _margins(self, i: Value | int, j: Value | int, gain: Value | float) -> list[Value]:
        """Return how far what is known of a pixel's S exceeds its thresholds."""
        lines = self.square.at(i, j), *trust.extra_places(self.square, self.side)
        return [
            greater(least, abs(result)) - threshold * gain
            for result, least, threshold in zip(*map(self._load, lines), strict=True)
        ]

    def _terms_fall_short(self, i: Value, j: Value, gain: Value) -> Value:
        """Add up the terms of a pixel's doubtful results, but only until they are enough."""
        k, (_, thresholds) = self.k, trust.extra_places(self.square, self.side)
        margins = [
            k.variable(select(margin >= 0, 0, threshold * -gain))
            for margin, threshold in zip(
                self._margins(i, j, gain), self._load(thresholds), strict=True
            )
        ]

        def any_falls_short() -> Value:
            return _any_falls_short([margin.value for margin in margins])

        # The middle tap comes first, as it is often the largest and seldom in the padding.
        down, across = (k.variable(WINDOW // 2) for _ in range(2))
        with k.loop(len(TAPS)):
            y, x = down.value, across.value
            line, weights = self.pixels(i + y, j + x), self.filters.at(y, x)
            with k.loop(weights.shape[0] - (_TERMS_AT_ONCE - 1), step=_TERMS_AT_ONCE) as first:
                own, rows = line.starting_at(first), weights.starting_at(first)
                rows = rows.with_strides(self.tile.columns, 1)
                terms = [
                    [abs(weight * own[channel]) for weight in self._load(rows.at(channel))]
                    for channel in range(_TERMS_AT_ONCE)
                ]
                for margin, column in zip(margins, zip(*terms, strict=True), strict=True):
                    margin.value += reduce(add, column)
                k.leave_if(~any_falls_short())
            k.leave_if(~any_falls_short())
            across.value, down.value = (x + 1) % WINDOW, (y + (x + 1) // WINDOW) % WINDOW
        return any_falls_short()

    def _sum_directly(self, height: Value) -> None:
        """Emit the plain sums, in which a pixel reaches only its own windows."""
        k, channels = self.k, self.filters.shape[2]
        with k.loop(height) as i, k.loop(len(TAPS)) as tap:
            down, across = tap // WINDOW, tap % WINDOW
            lines = [self.pixels(i + down, j + across) for j in range(self.side)]
            with k.loop(channels, step=_DIRECT_CHAIN) as start:
                sums = Sums(k, float32, self.tile._replace(rows=self.side))
                sums.add_products(
                    [line.starting_at(start) for line in lines],
                    self.filters.at(down, across).starting_at(start),
                    lesser(channels - start, _DIRECT_CHAIN),
                )
                sums.store(self.square.at(i), (tap + start).equals(0))


def _any_falls_short(margins: Sequence[Value]) -> Value:
    """Return whether some `S - threshold` is negative, or NaN, as an overflow makes it."""
    return any_lane(reduce(or_, (~(margin >= 0) for margin in margins)))


def _lowest_bit(bits: Value) -> Value:
    """Return the position of the lowest bit that is set: the exponent of that bit as a float."""
    return ((bits & -bits).to(F32).reinterpret(U32) >> 23).to(I64) - 127
