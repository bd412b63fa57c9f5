"""The gradient of a 3x3 weight, as a direct sum that skips zeros.

After ReLU or max pooling, most of the pixels or of the result's gradient are zeros. The sparser of
the two is *listed*: block by block, each channel becomes a list of its values that are not zero.
The other is *packed* into slabs one vector wide, which stay in the first-level cache. An entry of a
list then adds its multiple of nine of a slab's vectors to nine sums.

Winograd's algorithm would gain about as much, but those zeros leave many of the sums with so few
terms that its rounding would swamp them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stridewise.core.dtypes import arithmetic_dtype, float32
from stridewise.core.shapes import Shape
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import LINE_BYTES, Array, workspace
from stridewise.ir.bits import MOST_BITS, bits_where, each_bit
from stridewise.ir.builder import Builder, block_count, block_range, unravel
from stridewise.ir.target import Target
from stridewise.ir.values import (
    F32,
    I64,
    U32,
    Value,
    constant,
    greater,
    lesser,
    multiply_add,
    select,
)
from stridewise.kernels.convolution import by_group, padded_for
from stridewise.kernels.images import read_channels_last
from stridewise.plans import reducers
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation, Plan
from stridewise.plans.reductions import plan_reduce
from stridewise.plans.windows import WeightGradient

_WINDOW = 3
_HALO = _WINDOW - 1
_TAPS = tuple(np.ndindex(_WINDOW, _WINDOW))
_LEAST_CHANNELS = 16  # which fill a vector on any target

_WIDEST_BLOCK = 30  # pixels; a nearly square block has the least halo
_LISTED_CHANNELS, _PACKED_CHANNELS = MOST_BITS, 128  # of a task; its scratch is under 2 MiB
_MOST_BLOCKS = 128  # in a part, so that even at worst a sum rounds by under 1e-4 of its terms
_ENOUGH_TASKS = 8
_MULTIPLY_ADDS_PER_WORK = 16  # of which about half are skipped
_LINE = LINE_BYTES // float32.itemsize


class _Images(NamedTuple):
    """Pixels (N, H, W, C), which count as zeros outside `bounds`: top, bottom, left and right."""

    pixels: Any
    bounds: Sequence[Any]


class _Row(NamedTuple):
    """A row of a block: its pixels (column, channel), and the range of columns that are real."""

    number: Value
    pixels: Array
    start: Value
    stop: Value


class _Block(NamedTuple):
    """A rectangle of the batch's padded images, which are stacked into one tall image."""

    top: Value
    left: Value
    height: Value
    width: Value
    image_height: Value

    def with_halo(self, before: Value) -> "_Block":
        """Return the larger block that its windows cover, which starts some pixels earlier."""
        corner, size = (self.top - before, self.left - before), (self.height, self.width)
        return _Block(*corner, size[0] + _HALO, size[1] + _HALO, self.image_height)

    def rows(self, k: Builder, images: _Images) -> Iterator[_Row]:
        """Loop over the rows."""
        top, bottom, left, right = images.bounds
        start, stop = greater(left - self.left, 0), lesser(right - self.left, self.width)
        with k.loop(self.height) as row:
            n, y = (self.top + row) // self.image_height, (self.top + row) % self.image_height
            exists = (y >= top) & (y < bottom) & (n < images.pixels.shape[0])
            pixels = images.pixels.at(n, y).starting_at(self.left)
            yield _Row(row, pixels, start, select(exists, stop, start))


class _Task:
    """The sums for a group of listed channels and a group of packed ones, in the workspace."""

    def __init__(
        self, k: Builder, listed: _Images, packed: _Images, groups: Sequence[Value], pitch: Value
    ) -> None:
        self._k, self._listed, self._packed, self._pitch = k, listed, packed, pitch
        self._lanes = lanes = k.target.lanes(float32)
        all_listed, all_packed = listed.pixels.shape[3], packed.pixels.shape[3]
        self._first, self._channels = block_range(groups[0], _LISTED_CHANNELS, all_listed)
        self._first_packed, packed_channels = block_range(groups[1], _PACKED_CHANNELS, all_packed)
        self._vectors = block_count(packed_channels, lanes)

        # A spare line after each slab and each list keeps its neighbours in other cache sets.
        positions, most_vectors = _slab_pixels(k.target), _PACKED_CHANNELS // lanes
        self._slabs = workspace(k, float32).with_strides(positions * lanes + _LINE, lanes, 1)
        self._lists = self._slabs.at(most_vectors).with_strides(2 * positions + _LINE, 2, 1)
        self._lengths = self._lists.at(_LISTED_CHANNELS).with_strides(1).as_bits()
        window = len(_TAPS) * lanes
        self._totals = self._lists.at(_LISTED_CHANNELS + 1).with_strides(
            _LISTED_CHANNELS * window, window, lanes, 1
        )

    def _start_of(self, vector: Value) -> Value:
        """Return a vector's first packed channel. The last vector steps back to fit."""
        last = self._packed.pixels.shape[3] - self._lanes
        return lesser(self._first_packed + vector * self._lanes, last)

    def pack(self, block: _Block) -> None:
        """Emit the slabs."""
        k, zeros = self._k, constant(0, F32.vector(self._lanes))
        for row in block.rows(k, self._packed):
            with k.loop(block.width) as x:
                inside, position = (x >= row.start) & (x < row.stop), row.number * self._pitch + x
                below = row.pixels.advanced(self._packed.pixels.strides[1])
                with k.when(inside), k.loop(self._vectors) as vector:
                    at = (x, self._start_of(vector))
                    below.prefetch(at)
                    self._slabs.store((vector, position), row.pixels.load(at, self._lanes))
                with k.when(~inside), k.loop(self._vectors) as vector:
                    self._slabs.store((vector, position), zeros)

    def list(self, block: _Block, skips_zeros: Value) -> None:
        """Emit the lists, whose entries are a value and its offset in a slab."""
        k, skipped = self._k, select(skips_zeros, constant(0, F32), np.nan)
        with k.loop(self._channels) as channel:
            self._lengths[channel] = constant(0, U32)
        for row in block.rows(k, self._listed):
            with k.loop(row.stop, start=row.start) as x:
                pixel = row.pixels.at(x).starting_at(self._first)
                for line in range(0, _LISTED_CHANNELS, _LINE):
                    pixel.advanced(self._listed.pixels.strides[1]).prefetch(line)
                kept = bits_where(k, pixel, self._channels, lambda value: value.differs(skipped))
                with each_bit(k, kept) as channel:
                    length = self._lengths[channel]
                    entry = self._lists.at(channel, length.to(I64))
                    entry[0] = pixel[channel]
                    entry.as_bits()[1] = ((row.number * self._pitch + x) * self._lanes).to(U32)
                    self._lengths[channel] = length + 1

    def add_products(self, is_first: Value) -> None:
        """Emit each list's products with each slab."""
        k, lanes = self._k, self._lanes
        with k.loop(self._vectors) as vector, k.loop(self._channels) as channel:
            entries, totals = self._lists.at(channel), self._totals.at(vector, channel)
            slab = self._slabs.at(vector).with_strides(self._pitch * lanes, lanes, 1)
            sums = [k.variable(0, F32.vector(lanes)) for _ in _TAPS]
            with k.loop(self._lengths[channel].to(I64)) as entry:
                value, offset = entries[entry, 0], entries.as_bits()[entry, 1].to(I64)
                for tap, own in zip(_TAPS, sums, strict=True):
                    own.value = multiply_add(slab.at(*tap).load(offset, lanes), value, own.value)
            for index, own in enumerate(sums):
                totals.store(index, own.value + select(is_first, 0, totals.load(index, lanes)))

    def store(self, out: Array) -> None:
        """Emit its share of `out` (listed channel, packed channel, 3, 3)."""
        k = self._k
        with k.loop(self._vectors) as vector, k.loop(self._channels) as channel:
            start = self._start_of(vector)
            first_new_lane = self._first_packed + vector * self._lanes - start
            with k.loop(self._lanes, start=first_new_lane) as lane:
                window = out.at(self._first + channel, start + lane)
                for index, tap in enumerate(_TAPS):
                    window[tap] = self._totals[vector, channel, index, lane]


def skipping_gradient(
    k: Builder,
    out: Array,
    listed: _Images,
    packed: _Images,
    counts: Array,
    lists_pixels: Value,
    image_size: Sequence[Value],
    block_size: Sequence[Value],
    part_blocks: Value,
) -> None:
    """Emit `out` (part, listed channel, packed channel, 3, 3), if this way round has less to do.

    `counts` has the number of pixels and of gradients that are not zero. If one is NaN, the
    gradient is listed with all its zeros, since zero times infinity is not nothing.
    """
    (parts, all_listed, all_packed, _, _), (height, width) = out.shape, block_size
    inputs, outputs = (select(lists_pixels.equals(i), all_listed, all_packed) for i in (1, 0))
    by_pixels, by_gradients = counts[0] * outputs.to(F32), counts[1] * inputs.to(F32)
    is_chosen = (by_pixels < by_gradients).to(I64).equals(lists_pixels)

    all_rows = listed.pixels.shape[0] * image_size[0]
    blocks = block_count(all_rows, height), block_count(image_size[1], width)
    grid = block_count(all_listed, _LISTED_CHANNELS), block_count(all_packed, _PACKED_CHANNELS)
    with k.parallel(parts, *grid) as (part, *groups), k.when(is_chosen):
        task = _Task(k, listed, packed, groups, width + _HALO)
        first, count = block_range(part, part_blocks, blocks[0] * blocks[1])
        with k.loop(count) as index:
            down, across = unravel(first + index, blocks)
            block = _Block(down * height, across * width, height, width, image_size[0])
            task.pack(block.with_halo(before=lists_pixels * _HALO))
            task.list(block, skips_zeros=by_pixels + by_gradients >= 0)
            task.add_products(is_first=index.equals(0))
        task.store(out.at(part))


@dataclass(frozen=True)
class SkippingSums(Operation):
    """Partial sums (part, O, C, 3, 3) from padded pixels and a gradient (N, OH, OW, O)."""

    pixels: Operand
    bounds: Sequence[int]
    grad: Operand
    counts: Operand  # of the pixels and of the gradients that are not zero
    sizes: tuple[Shape, Shape, int]  # of a padded image, of a block, and of a part in blocks


def suits(op: WeightGradient, target: Target) -> bool:
    """Whether it is of an ungrouped 3x3 convolution in float32, with channels to fill a vector."""
    windows = op.how.rows, op.how.columns
    return (
        (op.how.groups, arithmetic_dtype(op.out.dtype)) == (1, float32)
        and all((w.size, w.stride, w.dilation) == (_WINDOW, 1, 1) for w in windows)
        and min(op.out.shape[:2]) >= _LEAST_CHANNELS
    )


def count_zeros(plan: Plan, op: WeightGradient) -> None:
    """Rewrite it as the counts that choose a way round, `SkippingSums`, and their total."""
    source = padded_for(plan, op.x, by_group(op.out, 1), float32, op.how.padding)
    out, grad = op.out, read_channels_last(plan, op.grad, float32)
    (batch, height, width, outputs), (top, bottom, left, right) = grad.shape, source.bounds
    image_size = height + _HALO, width + _HALO
    bounds = top, min(bottom, image_size[0]), left, min(right, image_size[1])
    counts = plan.temporary(float32, (2,))
    for index, x in enumerate((source.pixels.sliced(1, *bounds[:2]).sliced(2, *bounds[2:]), grad)):
        plan_reduce(plan, reducers.Sum(float32), counts.at(index), [x], range(4), _count)

    all_rows = batch * image_size[0]
    block_width = ceil_div(image_size[1], ceil_div(image_size[1], _WIDEST_BLOCK))
    slab_rows = _slab_pixels(plan.target) // (block_width + _HALO)
    block_size = min(slab_rows - _HALO, all_rows), block_width
    blocks = ceil_div(all_rows, block_size[0]) * ceil_div(image_size[1], block_width)
    tasks = ceil_div(outputs * out.shape[1], _LISTED_CHANNELS * _PACKED_CHANNELS)
    part_blocks = min(ceil_div(blocks, ceil_div(_ENOUGH_TASKS, tasks)), _MOST_BLOCKS)
    parts = ceil_div(blocks, part_blocks)
    sums = plan.temporary(float32, (parts, *out.shape)) if parts > 1 else out.split(0, 1, outputs)
    sizes = image_size, block_size, part_blocks
    plan.add(SkippingSums(sums, source.pixels, bounds, grad, counts, sizes))
    if parts > 1:
        plan_reduce(plan, reducers.Sum(float32), out, [sums], [0])


def launch_sums(plan: Plan, op: SkippingSums) -> None:
    """Only the values tell which operand to list, so launch both ways: one does nothing."""
    batch, height, width, _ = op.grad.shape
    pixels, grads = _Images(op.pixels, op.bounds), _Images(op.grad, (0, height, 0, width))
    turned = op.out.arranged("p o c i j -> p c o i j")
    turned = turned.sliced(3, _HALO, -1, -1).sliced(4, _HALO, -1, -1)
    work = batch * height * width * op.out.at(0).size // _MULTIPLY_ADDS_PER_WORK
    for lists_pixels, given in enumerate([(op.out, grads, pixels), (turned, pixels, grads)]):
        plan.launch(skipping_gradient, *given, op.counts, lists_pixels, *op.sizes, work=work)


def _slab_pixels(target: Target) -> int:
    """Return how many vectors fill about two thirds of the first-level cache."""
    return target.caches.first * 11 // 16 // target.vector_bytes


def _count(value: Value) -> Value:
    """Return 0 for a zero, NaN for what is not finite, and otherwise 1."""
    return select(value.differs(0), constant(1, F32), 0) + (value - value)
