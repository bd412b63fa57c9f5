"""Keeping the results of a tile that can be trusted, and summing the others directly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_, sub

from stridewise.core.dtypes import float32
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.bits import each_bit, lane_bits
from stridewise.ir.builder import Builder
from stridewise.ir.values import (
    BOOL,
    F32,
    I64,
    Value,
    constant,
    greater,
    lesser,
    multiply_add,
    select,
)
from stridewise.kernels.cpu.microkernel import Sums
from stridewise.kernels.cpu.panels import Tile
from stridewise.kernels.cpu.winograd import trust
from stridewise.kernels.cpu.winograd.matrices import TAPS, WINDOW
from stridewise.kernels.cpu.winograd.squares import Lines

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
        least, thresholds = ([*self._load(line)] for line in trust.extra_places(self.square, side))
        gains = local_array(k, float32, side)

        def needs_and_margins(i: Value, j: Value) -> tuple[list[Value], list[Value]]:
            """Return the S that a pixel's results need, and how far what is known exceeds it."""
            gain, results = gains[i] * gains[j], map(abs, self._load(self.square.at(i, j)))
            needs = [threshold * gain for threshold in thresholds]
            return needs, [*map(sub, map(greater, least, results), needs)]

        with k.when(_any_falls_short([*map(sub, least, thresholds)])):
            for i, gain in enumerate(trust.result_gains(side)):
                gains[i] = constant(gain, F32)
            doubtful = k.variable(0)  # listed first, as a branch for each would often be missed
            with k.loop(height) as row, k.loop(width) as column:
                _, margins = needs_and_margins(row, column)
                doubtful.value |= _any_falls_short(margins).to(I64) << row * side + column

            fails = k.variable(0, BOOL)
            with each_bit(k, doubtful.value) as bit:
                at = bit // side, bit % side
                pairs = zip(*needs_and_margins(*at), strict=True)
                needs = [select(margin >= 0, 0, need) for need, margin in pairs]
                fails.value = self._terms_fall_short(*at, needs)
                k.leave_if(fails.value)
            with k.when(fails.value):
                self._sum_directly(height)

    def _load(self, line: Array) -> Iterator[Value]:
        return (line.load(i * self.tile.lanes, self.tile.lanes) for i in range(self.tile.vectors))

    def _terms_fall_short(self, i: Value, j: Value, needs: Sequence[Value]) -> Value:
        """Add up the magnitudes of a pixel's terms, but only until they meet its needs."""
        k, margins = self.k, [self.k.variable(-need) for need in needs]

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
                sums = [constant(0, F32)] * len(margins)
                for channel in range(_TERMS_AT_ONCE):
                    pixel, pairs = (
                        abs(own[channel]),
                        zip(self._load(rows.at(channel)), sums, strict=True),
                    )
                    sums = [multiply_add(abs(weight), pixel, total) for weight, total in pairs]
                for margin, total in zip(margins, sums, strict=True):
                    margin.value += total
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
    return lane_bits(reduce(or_, (~(margin >= 0) for margin in margins))).differs(0)
