"""Packing a weight: its transform, and what each filter adds to the rounding of its results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from stridewise.core.dtypes import float32
from stridewise.core.strides import ceil_div, dense_strides
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.values import F32, Value, constant, greater, lesser, operation, select
from stridewise.kernels.cpu.panels import Tile, pack_panels
from stridewise.kernels.cpu.winograd import trust
from stridewise.kernels.cpu.winograd.matrices import TAPS, WINDOW, transforms
from stridewise.kernels.cpu.winograd.squares import CHAIN, EXTRA_PLACES, STAGGER, transform
from stridewise.kernels.cpu.winograd.trust import sum_of_squares
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation, Plan

_WEIGHTS_AT_ONCE = 128
_ALIKE = 2.0**-9  # terms this close round alike beside the largest sum that could be trusted
_TINY = 2.0**-126  # keeps zeros from dividing


class Weights(NamedTuple):
    """A weight in panels of filters, both ways."""

    transformed: Operand  # (place, panel, C, column), with the extra places last
    plain: Operand  # (panel, 3, 3, C, column)


@dataclass(frozen=True)
class Transform(Operation):
    """The transformed `Weights` of plain `filters`. The last place has peaks that bound errors."""

    filters: Operand
    side: int
    lanes: int


def pack_weights(plan: Plan, weight: Operand, side: int, tile: Tile) -> Weights:
    """Return the panels of a weight (O, C, 3, 3), which are kept until it changes."""
    (outputs, channels), span = weight.shape[:2], side + WINDOW - 1
    count, panel = ceil_div(outputs, tile.columns), channels * tile.columns
    places, place = span * span + EXTRA_PLACES, count * panel + _WEIGHTS_AT_ONCE + STAGGER
    size = places * place + count * len(TAPS) * panel

    def plain(memory: Operand, *shape: int) -> Operand:
        shape = (count, *shape)
        return memory.sliced(0, places * place, size).view(shape, dense_strides(shape))

    def parts(memory: Operand) -> Weights:
        return Weights(
            memory.view((places, count, channels, tile.columns), (place, panel, tile.columns, 1)),
            plain(memory, WINDOW, WINDOW, channels, tile.columns),
        )

    def fill(plan: Plan, memory: Operand, by_tap: Operand) -> None:
        pack_panels(plan, plain(memory, len(TAPS) * channels, tile.columns), by_tap, batch_rank=0)
        plan.add(Transform(*parts(memory), side, tile.lanes))

    return parts(plan.derived(float32, (size,), fill, weight.permuted(2, 3, 1, 0)))


def launch_transform(plan: Plan, op: Transform) -> None:
    """Launch it."""
    out, filters, span = op.out, op.filters, op.side + WINDOW - 1
    (places, count), (place, panel) = out.shape[:2], out.strides[:2]
    squares = out.view((count, span + 1, span, panel), (panel, span * place, place, 1))
    windows = filters.view((*filters.shape[:3], panel), (*filters.strides[:3], 1))
    plan.launch(transform_weights, squares, windows, work=squares.size, side=op.side)
    plan.launch(count_roundings, out.at(places - 1), filters, work=filters.size, lanes=op.lanes)


def transform_weights(k: Builder, out: Array, windows: Array, *, side: int) -> None:
    """Emit (panel, row, column, elements) and its measures from windows (panel, 3, 3, elements)."""
    panels, _, _, elements = out.shape
    with k.parallel(panels, block_count(elements, _WEIGHTS_AT_ONCE)) as (panel, block):
        start, width = block_range(block, _WEIGHTS_AT_ONCE, elements)
        source, square = (x.at(panel).starting_at(0, 0, start) for x in (windows, out))
        transform(k, transforms(side).window, source.at, square, width)
        trust.measure_windows(k, source, square, side, width)


def count_roundings(k: Builder, peaks: Array, filters: Array, *, lanes: int) -> None:
    """Multiply `peaks` (panel, C, column) by the roundings of `filters` (panel, 3, 3, C, column).

    Two kinds of filter can make large errors in a sum that ends up small. One *drifts*: its weights
    build up over many channels before they cancel. The other *repeats* a window in many channels.
    """
    panels, channels, columns = peaks.shape
    with k.parallel(panels, columns // lanes) as (panel, vector):
        column, zero = vector * lanes, constant(0, F32.vector(lanes))

        def window(channel: Value) -> list[Value]:
            return [filters.load((panel, *tap, channel, column), lanes) for tap in TAPS]

        drift, energy, repeats, wholes, *totals = (k.variable(zero) for _ in range(4 + len(TAPS)))
        with k.loop(channels, step=CHAIN) as start:
            sums = [k.variable(zero) for _ in TAPS]
            with k.loop(lesser(start + CHAIN, channels), start=start) as channel:
                taps = window(channel)
                shares = _shares(taps)
                energy.value += sum_of_squares(shares)
                for partial_sum, share in zip(sums, shares, strict=True):
                    partial_sum.value += share
                drift.value += sum_of_squares([partial_sum.value for partial_sum in sums])
                wholes.value += reduce(
                    add, (select(operation("rint", x).equals(x), abs(x), 0) for x in taps)
                )

                # A partner at a varying distance samples all pairs fairly, whatever the period.
                distance = 1 + (channel * (channel + 1) // 2) % greater(channels - 1, 1)
                others = _shares(window((channel + distance) % channels))
                apart = reduce(
                    add, (abs(abs(a) - abs(b)) for a, b in zip(shares, others, strict=True))
                )
                repeats.value += select(apart < _ALIKE, sum_of_squares(shares), 0)
            for total, partial_sum in zip(totals, sums, strict=True):
                total.value += partial_sum.value
            drift.value += sum_of_squares([total.value for total in totals])

        length, share = trust.chain_length(channels), 1 / (energy.value + _TINY)
        roundings = greater(drift.value * share, length) + trust.TRANSFORM_ROUNDINGS
        # The pixels' signs can make any filter drift, the further the more chains it has.
        roundings += sum_of_squares([(channels // CHAIN).to(F32)])
        # The square of a sum of n equal terms is n times their energy.
        roundings += repeats.value * share * channels.to(F32) * trust.alike_roundings(channels)
        # Whole numbers must give exact results, which no tolerance assures.
        roundings = select(wholes.value > 0, np.inf, roundings)
        with k.loop(channels) as channel:
            at = (panel, channel, column)
            peaks.store(at, peaks.load(at, lanes) * roundings)


def _shares(taps: Sequence[Value]) -> list[Value]:
    """Return a window without its scale, which its channel of pixels may well make up for."""
    scale = 1 / (reduce(add, map(abs, taps)) + _TINY)
    return [tap * scale for tap in taps]
