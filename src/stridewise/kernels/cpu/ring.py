"""Depthwise convolution, and that of narrow groups, over a ring of padded rows in cache.

A task is a few channels of a band of rows. It fills the ring just ahead of the windows that read
it, so those meet no edge, and their pixels lie at distances that are compiled in.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder, Variable, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import (
    Value,
    ValueLike,
    constant,
    greater,
    lesser,
    multiply_add,
    select,
    shuffle,
)
from stridewise.kernels.convolution import Depthwise
from stridewise.kernels.images import read_channels_last, write_channels_last
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import Epilogue, Function, WithEpilogue, biased, plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.windows import Convolution, Convolving

_PIXELS = range(4, 9)  # summed side by side: fewer wait on each other, and more spill
_WIDEST_WINDOW = 11  # its row of weights is unrolled
_MOST_UNROLLED_TAPS = 9  # in a larger window, a row's sums outweigh the loop around them
_LEAST_READS = 16  # of each pixel; with fewer, depthwise windows do as well where it lies
_GROUPS = (2, 4, 8, 16)  # channels; wider groups make a contraction deep enough to pay
_COPIED_CHANNELS = 16  # by a task: whole groups, whole vectors, and whole cache lines
_CACHE_SHARE = 2  # a band of the input, and the ring, each get this part of the second level
_ENOUGH_TASKS = 16
_HALO_SHARE = 16  # more bands are made while only this part of their rows is filled twice
_MULTIPLY_ADDS_PER_WORK = 4


class Sliding(NamedTuple):
    """The windows. Each result reads the `group` channels among which its own lies."""

    height: int
    width: int
    row_stride: int
    column_stride: int
    group: int

    @property
    def ring_rows(self) -> int:
        """A window's rows, and one for filling that runs over. A row of zeros follows them."""
        return self.height + 1


@dataclass(frozen=True)
class RingWindows(WithEpilogue):
    """`out` (N, OH, OW, C) from `images` (N, H, W, C)."""

    images: Operand
    weights: Operand  # (vector, KH, group, KW, lane)
    corner: tuple[int, int]  # the padding above, and to the left
    sliding: Sliding

    @property
    def padded_width(self) -> int:
        """The pixels in a row of the ring."""
        reach = (self.out.shape[2] - 1) * self.sliding.column_stride + self.sliding.width
        return max(self.corner[1] + self.images.shape[2], reach)


def _fits(
    how: Convolving, width: int, outs: int, channels: int, real: DType, target: Target
) -> bool:
    """Whether it fills vectors and groups of pixels, and its ring stays in cache."""
    rows, columns = how.rows, how.columns
    ring = (rows.size + 2) * (width + sum(columns.padding)) * _COPIED_CHANNELS * real.itemsize
    return (
        real.kind == "f"
        and channels % target.lanes(real) == 0
        and outs >= _PIXELS.start
        and rows.dilation == columns.dilation == 1
        and columns.stride <= columns.size <= _WIDEST_WINDOW
        and min(*rows.padding, *columns.padding) >= 0
        and ring <= target.caches.second // _CACHE_SHARE
    )


def _sliding(how: Convolving, group: int) -> Sliding:
    return Sliding(how.rows.size, how.columns.size, how.rows.stride, how.columns.stride, group)


def of_depthwise(op: Depthwise, target: Target) -> RingWindows | None:
    """Return the same work, if it has plain windows, and one result for each channel."""
    (*_, outs, multiplier, channels), (function, extras) = op.out.shape, op.epilogue
    if not op.sliding or multiplier > 1 or target.is_gpu:
        return None
    (source, how), real = op.sliding, op.patches.dtype
    (top, bottom, left, right), (_, _, width, _) = source.bounds, source.pixels.shape
    is_inside = 0 <= top < bottom and 0 <= left < right
    if not (is_inside and _fits(how, width, outs, channels, real, target)):
        return None
    by_vector = op.weights.split(3, channels // target.lanes(real), target.lanes(real))
    return RingWindows(
        out=op.out.without([3]),
        epilogue=Epilogue(function, tuple(x.without([3]) for x in extras)),
        images=source.pixels.sliced(1, top, bottom).sliced(2, left, right),
        weights=by_vector.arranged("m i j v l -> v i m j l"),
        corner=(top, left),
        sliding=_sliding(how, group=1),
    )


def has_large_windows(op: Depthwise, target: Target) -> bool:
    """Whether so many windows read each pixel that copying it pays."""
    windows = of_depthwise(op, target)
    if not windows:
        return False
    height, width, row_stride, column_stride, _ = windows.sliding
    return height * width >= _LEAST_READS * row_stride * column_stride


def from_depthwise(plan: Plan, op: Depthwise) -> None:
    """Rewrite it."""
    windows = of_depthwise(op, plan.target)
    assert windows
    plan.add(windows)


def has_narrow_groups(op: Convolution, target: Target) -> bool:
    """Whether each group has as few results as channels."""
    (channels, group, _, _), real = op.weight.shape, arithmetic_dtype(op.out.dtype)
    is_narrow = op.how.groups > 1 and group in _GROUPS and channels == op.x.shape[1]
    return is_narrow and _fits(op.how, op.x.shape[3], op.out.shape[3], channels, real, target)


def from_groups(plan: Plan, op: Convolution) -> None:
    """Rewrite it."""
    (channels, group, _, _), real = op.weight.shape, arithmetic_dtype(op.out.dtype)
    lanes, ((top, _), (left, _)) = plan.target.lanes(real), op.how.padding
    by_vector = op.weight.split(0, channels // lanes, lanes).arranged("v l c i j -> v i c j l")
    weights = plan.derived(real, by_vector.shape, plan_copy, by_vector)
    images, sliding = read_channels_last(plan, op.x, real), _sliding(op.how, group)
    with write_channels_last(plan, op.out) as out:
        plan.add(RingWindows(out, biased(op.bias, out), images, weights, (top, left), sliding))


class Windows(NamedTuple, Generic[Memory, Size]):
    """What a kernel is given, besides the means to fill its ring."""

    out: Memory
    weights: Memory
    extras: Sequence[Memory]  # one that is the same for all pixels is (C,)
    band: Size  # the rows of `out` in a task
    height: Size  # of the images
    width: Size
    top: Size  # of padding
    left: Size
    pitch: Size  # the elements in a row of the ring


class Style(NamedTuple):
    """What is compiled into it."""

    sliding: Sliding
    channels: int  # of a task
    pixels: int  # that are summed side by side
    epilogue: Function


class Band(NamedTuple):
    """A task's part of the images. Its row `i` belongs in the `ring` at `i % ring_rows`."""

    image: Value
    top: Value
    rows: Value
    first_channel: Value
    channels: Value
    ring: Array  # (row, pixel, channel), from the first pixel that is not padding


Filler: TypeAlias = Callable[[Band], Callable[[Value], None]]  # fills a ring up to a row of a band


def slide_windows(k: Builder, windows: Windows[Array, Value], style: Style, begin: Filler) -> None:
    """Emit the tasks."""
    batch, height, _, channels = windows.out.shape
    ring = padded_ring(k, windows, style)
    grid = batch, block_count(height, windows.band), block_count(channels, style.channels)
    with k.parallel(*grid) as (n, band, part):
        rows = block_range(band, windows.band, height)
        slide_down(k, windows, style, begin, ring, (n, *rows, part * style.channels))


def padded_ring(k: Builder, windows: Windows[Array, Value], style: Style) -> Array:
    """Return the ring at the start of the workspace, having zeroed what is never filled."""
    ring = workspace(k, windows.weights.dtype).with_strides(windows.pitch, style.channels, 1)
    zeros = constant(0, value_type(ring.dtype).vector(k.target.lanes(ring.dtype)))
    real, last = windows.width * style.channels, style.sliding.ring_rows
    with k.loop(last + 1) as row:
        # One row's right border runs on into the next one's left.
        stop = row * windows.pitch + windows.left * style.channels
        start = greater(stop - (windows.pitch - real), 0)
        stop = select(row < last, stop, (last + 1) * windows.pitch)
        with k.loop(stop, start=start, step=zeros.lanes) as i:
            ring.store((0, 0, i), zeros)
    return ring


def slide_down(
    k: Builder,
    windows: Windows[Array, Value],
    style: Style,
    begin: Filler,
    ring: Array,
    task: Sequence[Value],
) -> None:
    """Emit a task, which is its image, its first row of results, their number, and a channel."""
    (n, start, count, first), (_, _, out_width, channels) = task, windows.out.shape
    sliding, lanes = style.sliding, k.target.lanes(ring.dtype)
    zeros = constant(0, value_type(ring.dtype).vector(lanes))

    def top_of(y: Value) -> Value:
        return y * sliding.row_stride - windows.top

    def rows_for(y: Value) -> Value:
        return lesser(top_of(y) + sliding.height, windows.height) - top

    def line(row: Value) -> Array:
        is_real = (row >= 0) & (row < windows.height)
        return ring.at(select(is_real, (row - top) % sliding.ring_rows, sliding.ring_rows))

    top, width = greater(top_of(start), 0), lesser(channels - first, style.channels)
    inside = ring.starting_at(0, windows.left)
    fill = begin(Band(n, top, rows_for(start + count - 1), first, width, inside))
    with k.loop(start + count, start=start) as y:
        fill(rows_for(y))
        with k.loop(width, step=lanes) as lane, k.loop(out_width, step=style.pixels) as new:
            # The last pixels step back to fit.
            x, channel = lesser(new, out_width - style.pixels), first + lane
            totals = [k.variable(zeros) for _ in range(style.pixels)]
            is_small = sliding.height * sliding.width * sliding.group <= _MOST_UNROLLED_TAPS
            for tap in _count(k, sliding.height, unrolled=is_small):
                pixels = line(top_of(y) + tap).starting_at(x * sliding.column_stride)
                weights = windows.weights.at(channel // lanes, tap)
                _add_row(k, totals, pixels, lane, weights, sliding)
            _store(k, windows, style.epilogue, totals, (n, y, x, channel), new)


def _count(k: Builder, stop: int, unrolled: bool) -> Iterator[ValueLike]:
    """Yield each number below `stop`, or else the index of one loop over them."""
    if unrolled:
        yield from range(stop)
    else:
        with k.loop(stop) as index:
            yield index


def _add_row(
    k: Builder, totals: Sequence[Variable], pixels: Array, lane: Value, weights: Array, how: Sliding
) -> None:
    """Emit one row of some neighbours' windows, loading once each pixel that they share."""
    lanes = k.target.lanes(pixels.dtype)
    for member in _count(k, how.group, unrolled=how.group == 1):
        window = [weights.load((member, j, 0), lanes) for j in range(how.width)]
        for position in range((len(totals) - 1) * how.column_stride + how.width):
            if how.group >= lanes:
                value = pixels[position, (lane & -how.group) + member]
            else:  # a vector that starts at one group's member has each group's, evenly spaced
                value = pixels.load((position, lane + member), lanes)
                if how.group > 1:
                    value = shuffle([value], [i - i % how.group for i in range(lanes)])
            for pixel, total in enumerate(totals):
                if 0 <= (j := position - pixel * how.column_stride) < how.width:
                    total.value = multiply_add(value, window[j], total.value)


def _store(
    k: Builder,
    windows: Windows[Array, Value],
    epilogue: Function,
    totals: Sequence[Variable],
    first: Sequence[Value],
    new: Value,
) -> None:
    """Emit the epilogue of some neighbours, of which those before `new` were stored already."""
    (n, y, x, channel), lanes = first, k.target.lanes(windows.weights.dtype)
    shared = {e: e.load(channel, lanes) for e in windows.extras if len(e.shape) == 1}
    for pixel, total in enumerate(totals):
        at = n, y, x + pixel, channel
        # An extra with pixels may be the result itself, and must then be read only once.
        with k.when(x + pixel >= new) if len(shared) < len(windows.extras) else nullcontext():
            loaded = [shared[e] if e in shared else e.load(at, lanes) for e in windows.extras]
            windows.out.store(at, epilogue(total.value, *loaded))


def ring_windows(
    k: Builder, windows: Windows[Array, Value], images: Array, *, style: Style
) -> None:
    """Emit a `RingWindows`, whose rows are copied into the ring."""
    lanes, sliding = k.target.lanes(images.dtype), style.sliding

    def begin(band: Band) -> Callable[[Value], None]:
        filled = k.variable(0)
        source = images.at(band.image).starting_at(band.top, 0, band.first_channel)

        def fill(rows: Value) -> None:
            with k.loop(rows, start=filled.value) as row:
                line, filled.value = band.ring.at(row % sliding.ring_rows), row + 1
                with k.loop(images.shape[2]) as x:
                    for lane in range(0, style.channels, lanes):
                        # Vectors past the last channel repeat the last one.
                        at = row, x, lesser(lane, band.channels - lanes)
                        line.store((x, lane), source.load(at, lanes))

        return fill

    slide_windows(k, windows, style, begin)


def launch_windows(plan: Plan, op: RingWindows) -> None:
    """Launch it."""
    windows, style = arrange(plan.target, op, _COPIED_CHANNELS, op.images)
    plan.launch(ring_windows, windows, op.images, work=work_of(op), style=style)


def work_of(op: RingWindows) -> int:
    """Return what its sums cost, in elements."""
    return op.out.size * op.weights.size // op.out.shape[3] // _MULTIPLY_ADDS_PER_WORK


def by_channel(x: Operand) -> Operand:
    """Return an extra as (C,) if it is the same for all pixels, and else as it is."""
    return x.permuted(-1) if x.footprint == x.permuted(-1).footprint else x


def cheap_cuts(op: RingWindows, share: int = _HALO_SHARE) -> int:
    """Return how often an image can be cut across, if one row in `share` may be filled twice."""
    halo = max(op.sliding.height - op.sliding.row_stride, 1)
    return op.out.shape[1] * op.sliding.row_stride // (halo * share)


def arrange(
    target: Target, op: RingWindows, channels: int, source: Operand
) -> tuple[Windows[Operand, int], Style]:
    """Return a kernel's arguments, for tasks of some channels that are filled from `source`."""
    (batch, height, width, all_channels), sliding = op.out.shape, op.sliding
    row_bytes = abs(source.strides[1]) * source.dtype.itemsize * sliding.row_stride
    for_cache = ceil_div(height * row_bytes, target.caches.second // _CACHE_SHARE)
    for_threads = ceil_div(_ENOUGH_TASKS, batch * ceil_div(all_channels, channels))
    # Copying a row twice costs little beside summing it twice.
    share = 2 if source == op.images else _HALO_SHARE
    bands = min(max(for_cache, for_threads), 1 + cheap_cuts(op, share))
    windows = Windows(
        *(op.out, op.weights, [*map(by_channel, op.epilogue.extras)]),
        *(ceil_div(height, bands), *op.images.shape[1:3], *op.corner, op.padded_width * channels),
    )
    # Loading the weights and the edge of some neighbours costs about as much as one more.
    pixels = min((n for n in _PIXELS if n <= width), key=lambda n: ceil_div(width, n) * (n + 1))
    return windows, Style(sliding, channels, pixels, op.epilogue.function)
