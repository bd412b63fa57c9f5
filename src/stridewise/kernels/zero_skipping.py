"""The gradient of a 3x3 weight as a direct sum that skips zeros.

Either the pixels or the result's gradient is mostly zeros in a typical network, after ReLU or max
pooling. That operand is *listed*: block by block, each of its channels becomes a list of the values
that are not zero. The other is *packed* into slabs one vector wide, which stay in the first-level
cache. An entry of a list then adds its multiple of nine of a slab's vectors to nine sums.

Winograd's algorithm would gain about as much, but the same zeros leave many of these sums with so
few terms that its rounding would swamp them.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from stridewise.core.dtypes import DType, float32
from stridewise.core.shapes import Shape
from stridewise.core.strides import ceil_div
from stridewise.core.windows import Window
from stridewise.ir.arrays import LINE_BYTES, Array, workspace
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
from stridewise.kernels import reducers
from stridewise.kernels.images import Padded
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.reduce import plan_reduce

_WINDOW = 3
_HALO = _WINDOW - 1
_TAPS = tuple(product(range(_WINDOW), repeat=2))
_LEAST_CHANNELS = 16  # which fill a vector on any target

_SLAB_BYTES = 22 << 10  # two thirds of a first-level cache
_WIDEST_BLOCK = 30  # pixels; a nearly square block has the least halo
_LISTED_CHANNELS, _PACKED_CHANNELS = 64, 128  # of a task, whose scratch then takes under 1.5 MiB
_MOST_BLOCKS = 256  # in a part, so that no chain of additions can round by 1e-4 of its terms
_ENOUGH_TASKS = 8
_STAGGER = LINE_BYTES // 4  # floats that keep neighbouring lists and slabs in different cache sets


class _Images(NamedTuple):
    """Pixels (N, H, W, C), which are zeros outside `bounds`: top, bottom, left and right."""

    pixels: Array
    bounds: Sequence[Value]


class _Block(NamedTuple):
    """A rectangle of the batch's padded images, which are stacked into one tall image."""

    top: Value
    height: Value
    left: Value
    width: Value
    image_height: Value

    def rows(self, k: Builder, images: _Images) -> Iterator[tuple[Value, Array, Value, Value]]:
        """Loop over the rows, yielding each with its pixels and the columns that are in bounds."""
        top, bottom, left, right = images.bounds
        with k.loop(self.height) as row:
            n, y = (self.top + row) // self.image_height, (self.top + row) % self.image_height
            exists = (y >= top) & (y < bottom) & (n < images.pixels.shape[0])
            start, stop = greater(left - self.left, 0), lesser(right - self.left, self.width)
            line = images.pixels.at(n, y).starting_at(self.left)
            yield row, line, start, select(exists, stop, start)


def skipping_gradient(
    k: Builder,
    out: Array,
    listed: Array,
    listed_bounds: Sequence[Value],
    packed: Array,
    packed_bounds: Sequence[Value],
    counts: Array,
    lists_pixels: Value,
    image_height: Value,
    image_width: Value,
    block_height: Value,
    block_width: Value,
    part_blocks: Value,
) -> None:
    """Emit `out` (part, listed channel, packed channel, 3, 3), if this way round has less to do.

    `counts` has the pixels' and the gradient's share of values that are not zero.
    """
    lanes, (parts, all_listed, all_packed, _, _) = k.target.lanes(float32), out.shape
    positions = _SLAB_BYTES // k.target.vector_bytes
    vectors = _PACKED_CHANNELS // lanes
    slabs = workspace(k, float32).with_strides(positions * lanes + _STAGGER, lanes, 1)
    lists = slabs.at(vectors).with_strides(2 * positions + _STAGGER, 2, 1)
    taps = len(_TAPS) * lanes
    totals = lists.at(_LISTED_CHANNELS).with_strides(
        _LISTED_CHANNELS * taps + _STAGGER, taps, lanes, 1
    )
    lengths = totals.at(vectors).with_strides(1).as_bits()

    # A zero times an infinity is NaN. Then the gradient is listed, with its zeros.
    inputs, outputs = (select(lists_pixels.equals(i), all_listed, all_packed) for i in (1, 0))
    pixels_share, grad_share = counts[0] * outputs.to(F32), counts[1] * inputs.to(F32)
    is_finite = (pixels_share + grad_share) >= 0
    is_our_turn = (pixels_share < grad_share).to(I64).equals(lists_pixels)

    blocks = (
        block_count(listed.shape[0] * image_height, block_height),
        block_count(image_width, block_width),
    )
    grid = (
        parts,
        block_count(all_listed, _LISTED_CHANNELS),
        block_count(all_packed, _PACKED_CHANNELS),
    )
    with k.parallel(*grid) as (part, listed_group, packed_group), k.when(is_our_turn):
        first_listed, channels = block_range(listed_group, _LISTED_CHANNELS, all_listed)
        first_packed, columns = block_range(packed_group, _PACKED_CHANNELS, all_packed)
        count, pitch, shift = block_count(columns, lanes), block_width + _HALO, lists_pixels * _HALO

        def start_of(vector: Value) -> Value:
            """Return a vector's first channel. The last steps back to fit."""
            return lesser(first_packed + vector * lanes, all_packed - lanes)

        first, length = block_range(part, part_blocks, blocks[0] * blocks[1])
        with k.loop(first + length, start=first) as index:
            down, across = unravel(index, blocks)
            block = _Block(
                down * block_height, block_height, across * block_width, block_width, image_height
            )
            around = _Block(
                block.top - shift, block_height + _HALO, block.left - shift, pitch, image_height
            )

            for row, line, start, stop in around.rows(k, _Images(packed, packed_bounds)):
                with k.loop(pitch) as x:
                    inside = (x >= start) & (x < stop)
                    with k.when(inside), k.loop(count) as vector:
                        slabs.store(
                            (vector, row * pitch + x), line.load((x, start_of(vector)), lanes)
                        )
                    with k.when(~inside), k.loop(count) as vector:
                        slabs.store((vector, row * pitch + x), constant(0, F32.vector(lanes)))

            with k.loop(channels) as channel:
                lengths[channel] = constant(0, U32)
            for row, line, start, stop in block.rows(k, _Images(listed, listed_bounds)):
                with k.when(start < stop), k.loop(channels) as channel:
                    own, size = lists.at(channel), k.variable(lengths[channel].to(I64))
                    with k.loop(stop, start=start) as x:
                        value, at = line[x, first_listed + channel], size.value
                        own[at, 0] = value
                        own.as_bits()[at, 1] = ((row * pitch + x) * lanes).to(U32)
                        size.value = at + (
                            (value.reinterpret(U32) << 1 | (~is_finite).to(U32)).differs(0)
                        ).to(I64)
                    lengths[channel] = size.value.to(U32)

            with k.loop(count) as vector, k.loop(channels) as channel:
                own, slab = (
                    lists.at(channel),
                    slabs.at(vector).with_strides(pitch * lanes, lanes, 1),
                )
                sums = [k.variable(0, F32.vector(lanes)) for _ in _TAPS]
                with k.loop(lengths[channel].to(I64)) as entry:
                    value, offset = own[entry, 0], own.as_bits()[entry, 1].to(I64)
                    for tap, total in zip(_TAPS, sums, strict=True):
                        total.value = multiply_add(
                            slab.at(*tap).load(offset, lanes), value, total.value
                        )
                for number, total in enumerate(sums):
                    where = (vector, channel, number)
                    totals.store(
                        where,
                        total.value + select(index.equals(first), 0, totals.load(where, lanes)),
                    )

        with k.loop(channels) as channel, k.loop(count) as vector:
            start = start_of(vector)
            with k.loop(lanes, start=first_packed + vector * lanes - start) as lane:
                window = out.at(part, first_listed + channel, start + lane)
                for index_of_tap, place in enumerate(_TAPS):
                    window[place] = totals[vector, channel, index_of_tap, lane]


def fits(target: Target, dtype: DType, windows: Sequence[Window], weight: Shape) -> bool:
    """Whether this serves an ungrouped convolution with a weight of shape (O, C, KH, KW)."""
    return (
        not target.is_gpu
        and dtype == float32
        and all((w.size, w.stride, w.dilation) == (_WINDOW, 1, 1) for w in windows)
        and min(weight[:2]) >= _LEAST_CHANNELS
    )


def plan_gradient(plan: Plan, out: Operand, source: Padded, grad: Operand) -> None:
    """Plan `out` (O, C, 3, 3) from padded pixels and the gradient (N, OH, OW, O) of the result."""
    batch, height, width, _ = grad.shape
    image = height + _HALO, width + _HALO
    top, bottom, left, right = source.bounds
    bounds = top, min(bottom, image[0]), left, min(right, image[1])
    real = source.pixels.sliced(1, *bounds[:2]).sliced(2, *bounds[2:])
    shares = plan.temporary(float32, (2,))
    for index, operand in enumerate((real, grad)):
        plan_reduce(plan, reducers.Sum(float32), shares.at(index), [operand], range(4), _count)

    block_width = ceil_div(image[1], ceil_div(image[1], _WIDEST_BLOCK))
    block_height = _SLAB_BYTES // plan.target.vector_bytes // (block_width + _HALO) - _HALO
    block_height = min(block_height, batch * image[0])
    blocks = ceil_div(batch * image[0], block_height) * ceil_div(image[1], block_width)
    tasks = ceil_div(out.shape[0] * out.shape[1], _LISTED_CHANNELS * _PACKED_CHANNELS)
    part_blocks = min(ceil_div(blocks, ceil_div(_ENOUGH_TASKS, tasks)), _MOST_BLOCKS)
    parts = ceil_div(blocks, part_blocks)
    sums = (
        plan.temporary(float32, (parts, *out.shape)) if parts > 1 else out.split(0, 1, out.shape[0])
    )

    pixels, grads = (source.pixels, bounds), (grad, (0, height, 0, width))
    turned = sums.permuted(0, 2, 1, 3, 4).sliced(3, _HALO, -1, -1).sliced(4, _HALO, -1, -1)
    for lists_pixels, operands in enumerate([(sums, *grads, *pixels), (turned, *pixels, *grads)]):
        plan.launch(
            skipping_gradient,
            *(*operands, shares, lists_pixels, *image, block_height, block_width, part_blocks),
            work=grad.size * out.size // out.shape[0] // 32,
        )
    if parts > 1:
        plan_reduce(plan, reducers.Sum(float32), out, [sums], [0])


def _count(value: Value) -> Value:
    """Return 0 for a zero, NaN for what is not finite, and otherwise 1."""
    return select(value.differs(0), constant(1, F32), 0) + (value - value)
