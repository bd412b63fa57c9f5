"""Two ways to resample a line of interleaved channels, a vector of new pixels at a time.

Both read past the end of the line, into its `margin`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.taps import Taps
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.values import I64, Value, join, multiply_add, permute, select, shuffle

# With more than these, permuting takes longer than a load for each pixel, or much code.
_MOST_PERMUTED_VECTORS = 4
_MOST_PERMUTED_TAPS = 6


class Pixels(NamedTuple):
    """What both ways know of the pixels."""

    lanes: int
    channels: int
    only_picks: bool
    may_be_infinite: bool  # or NaN, so that a weight of 0 is not enough to leave a sample out

    def add_term(self, total: Value | None, samples: Value, weights: Value) -> Value:
        """Return `total + samples * weights`."""
        if self.may_be_infinite:
            samples = select(weights.differs(0), samples, 0)
        return samples * weights if total is None else multiply_add(samples, weights, total)


@dataclass(frozen=True)
class Permuting:
    """For pixels that lie close together: each tap is permuted out of a few adjacent `vectors`."""

    pixels: Pixels
    vectors: int
    taps: int

    def tables(self, starts: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
        """Return for each block its least start and the others' distances; and its weights."""
        least = starts.min(1, keepdims=True)
        return np.hstack([least, starts - least]), weights.transpose(0, 2, 1)

    def sums(self, k: Builder, line: Array, starts: Array, weights: Array) -> Sequence[Value]:
        """Emit a vector for each channel of a block."""
        lanes, channels, only_picks, _ = self.pixels
        near, distances = line.starting_at(starts[0].to(I64)), starts.load(1, lanes)

        def samples(shift: int) -> Value:
            vectors = [near.load(shift + i * lanes, lanes) for i in range(self.vectors)]
            found, *others = (permute(vector, distances & lanes - 1) for vector in vectors)
            for i, other in enumerate(others, 1):
                found = select(distances >= i * lanes, other, found)
            return found

        if only_picks:
            return [samples(c) for c in range(channels)]
        totals: list[Value] = []
        for tap in range(self.taps):
            factors = weights.load((tap, 0), lanes)
            totals = [
                self.pixels.add_term(
                    totals[c] if tap else None, samples(tap * channels + c), factors
                )
                for c in range(channels)
            ]
        return totals


@dataclass(frozen=True)
class Folding:
    """For any pixels: each loads its `taps` at a time where they lie, and they are folded last."""

    pixels: Pixels
    taps: int  # a power of two
    loops: bool  # whether a pixel has more taps than those

    @property
    def group(self) -> int:
        """The lanes that a pixel loads at a time."""
        return self.taps * _power_of_two_from(self.pixels.channels)

    def tables(self, starts: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
        """Return for each block its starts; and for each load, the weights of all lanes."""
        blocks, lanes, most = weights.shape
        loads = np.pad(weights, [(0, 0), (0, 0), (0, -most % self.taps)])
        loads = loads.reshape(blocks, lanes, -1, self.taps).repeat(self.pixels.channels, 3)
        loads = np.pad(loads, [(0, 0)] * 3 + [(0, self.group - loads.shape[3])])
        return starts, loads.transpose(0, 2, 1, 3).reshape(blocks, -1, lanes * self.group)

    def sums(self, k: Builder, line: Array, starts: Array, weights: Array) -> Sequence[Value]:
        """Emit a vector for each channel of a block."""
        (lanes, channels, only_picks, _), group = self.pixels, self.group
        places = [starts[pixel].to(I64) for pixel in range(lanes)]

        def samples(near: Array, vector: int) -> Value:
            sharing = places[vector * lanes // group :][: lanes // group]
            return join([near.load(place, group) for place in sharing])

        if only_picks:
            vectors = [samples(line, i) for i in range(group)]
        elif not self.loops:
            vectors = [
                self.pixels.add_term(None, samples(line, i), weights.load((0, i * lanes), lanes))
                for i in range(group)
            ]
        else:
            totals = [k.variable(0, value_type(line.dtype).vector(lanes)) for _ in range(group)]
            with k.loop(weights.shape[0]) as load:
                near = line.starting_at(load * (self.taps * channels))
                for i, total in enumerate(totals):
                    factors = weights.load((load, i * lanes), lanes)
                    total.value = self.pixels.add_term(total.value, samples(near, i), factors)
            vectors = [total.value for total in totals]
        taps = self.taps
        while taps > 1:  # add each pixel's later taps to its earlier ones, which halves its lanes
            taps, group = taps // 2, group // 2
            earlier = [lane + lane // group * group for lane in range(lanes)]
            later = [min(lane + taps * channels, 2 * lanes - 1) for lane in earlier]
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [shuffle(pair, earlier) + shuffle(pair, later) for pair in pairs]
        return [shuffle([join(vectors)], range(c, lanes * group, group)) for c in range(channels)]


def choose(pixels: Pixels, taps: Taps, starts: NDArray) -> Permuting | Folding:
    """Return the way with fewer instructions, given where each block's pixels start in the line."""
    lanes, channels, *_ = pixels
    at_once = min(_power_of_two_from(taps.most), lanes // _power_of_two_from(channels))
    folding = Folding(pixels, at_once, taps.most > at_once)
    vectors = int(np.ptp(starts, axis=1).max()) // lanes + 1
    is_small = vectors <= _MOST_PERMUTED_VECTORS and taps.most <= _MOST_PERMUTED_TAPS
    if is_small and vectors * taps.most * channels <= lanes + 2 * folding.group:
        return Permuting(pixels, vectors, taps.most)
    return folding


def margin(pixels: Pixels, taps: Taps) -> int:
    """Return how many elements past the end of a line may be read, in whole vectors."""
    return (taps.most * pixels.channels // pixels.lanes + 1 + _MOST_PERMUTED_VECTORS) * pixels.lanes


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()
