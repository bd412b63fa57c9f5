"""Windows that slide over a ring of padded rows.

A task is a few channels of a band of rows. It fills the ring just ahead of the windows that read
it, so those meet no edge, and their pixels lie at distances that are compiled in.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Generic, NamedTuple, TypeAlias

from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder, Variable, block_count, block_range
from stridewise.ir.casts import cast, value_type
from stridewise.ir.values import (
    Value,
    ValueLike,
    as_index,
    constant,
    greater,
    halves,
    join,
    lesser,
    multiply_add,
    select,
    shuffle,
)
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import Function

_MOST_UNROLLED_TAPS = 9  # in a larger window, a row's sums outweigh the loop around them
HALF = 8  # channels, of which networks have a multiple; they half fill the widest vectors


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
    ends_in_half: bool  # of a vector
    epilogue: Function


class Band(NamedTuple):
    """A task's part of the images. Its row `i` belongs in the `ring` at `i % ring_rows`."""

    image: Value
    top: Value
    rows: Value
    first_channel: Value
    ring: Array  # (row, pixel, channel), from the first pixel that is not padding


class Channels:
    """A vector of channels, of which the last may be only half there. Its rest is then rubbish."""

    def __init__(self, first: Value, count: Value, lanes: int, style: Style) -> None:
        self.first, self._lanes = first, lanes
        is_whole = count - first >= lanes
        self._rest = select(is_whole, HALF, as_index(0)) if style.ends_in_half else None

    def load(self, x: Array) -> Value:
        """Read it from the start of a line."""
        if self._rest is None or x.strides[-1] == 0:
            return x.load(0, self._lanes)
        return join([x.load(0, HALF), x.load(self._rest, HALF)])

    def store(self, x: Array, value: Value) -> None:
        """Write it to the start of a line."""
        if self._rest is None:
            x.store(0, value)
        else:
            low, high = halves(cast(value, value_type(x.dtype)) if x.dtype.kind in "iu" else value)
            x.store(self._rest, high)  # first, so that rubbish is overwritten
            x.store(0, low)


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
    fill = begin(Band(n, top, rows_for(start + count - 1), first, inside))
    with k.loop(start + count, start=start) as y:
        fill(rows_for(y))
        with k.loop(width, step=lanes) as lane, k.loop(out_width, step=style.pixels) as new:
            # The last pixels step back to fit.
            x, vector = (
                lesser(new, out_width - style.pixels),
                Channels(first + lane, channels, lanes, style),
            )
            totals = [k.variable(zeros) for _ in range(style.pixels)]
            is_small = sliding.height * sliding.width * sliding.group <= _MOST_UNROLLED_TAPS
            for tap in _count(k, sliding.height, unrolled=is_small):
                pixels = line(top_of(y) + tap).starting_at(x * sliding.column_stride)
                weights = windows.weights.at(vector.first // lanes, tap)
                _add_row(k, totals, pixels, lane, weights, vector, sliding)
            _store(k, windows, style.epilogue, totals, (n, y, x), vector, new)


def _count(k: Builder, stop: int, unrolled: bool) -> Iterator[ValueLike]:
    """Yield each number below `stop`, or else the index of one loop over them."""
    if unrolled:
        yield from range(stop)
    else:
        with k.loop(stop) as index:
            yield index


def _add_row(
    k: Builder,
    totals: Sequence[Variable],
    pixels: Array,
    lane: Value,
    weights: Array,
    vector: Channels,
    how: Sliding,
) -> None:
    """Emit one row of some neighbours' windows, loading once each pixel that they share."""
    lanes = k.target.lanes(pixels.dtype)
    for member in _count(k, how.group, unrolled=how.group == 1):
        window = [vector.load(weights.at(member, j)) for j in range(how.width)]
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
    vector: Channels,
    new: Value,
) -> None:
    """Emit the epilogue of some neighbours, of which those before `new` were stored already."""
    (n, y, x), extras = first, windows.extras
    shared = {e: vector.load(e.starting_at(vector.first)) for e in extras if len(e.shape) == 1}
    for pixel, total in enumerate(totals):
        at = n, y, x + pixel, vector.first
        # An extra with pixels may be the result itself, and must then be read only once.
        with k.when(x + pixel >= new) if len(shared) < len(extras) else nullcontext():
            loaded = [shared[e] if e in shared else vector.load(_line_at(e, at)) for e in extras]
            vector.store(_line_at(windows.out, at), epilogue(total.value, *loaded))


def _line_at(images: Array, at: Sequence[Value]) -> Array:
    return images.at(*at[:-1]).starting_at(at[-1])


def vectors_of(band: Band, count: Value, style: Style) -> list[Channels]:
    """Return those of a band. Any past the last of `count` channels repeat the last one."""
    lanes = band.ring.k.target.lanes(band.ring.dtype)
    firsts = (band.first_channel + lane for lane in range(0, style.channels, lanes))
    return [Channels(lesser(x, (count - 1) & -lanes), count, lanes, style) for x in firsts]


def ring_windows(
    k: Builder, windows: Windows[Array, Value], images: Array, *, style: Style
) -> None:
    """Emit a `RingWindows`, whose rows are copied into the ring."""
    lanes, sliding = k.target.lanes(images.dtype), style.sliding

    def begin(band: Band) -> Callable[[Value], None]:
        filled = k.variable(0)
        vectors = vectors_of(band, images.shape[3], style)

        def fill(rows: Value) -> None:
            with k.loop(rows, start=filled.value) as row:
                line, filled.value = band.ring.at(row % sliding.ring_rows), row + 1
                with k.loop(images.shape[2]) as x:
                    for number, vector in enumerate(vectors):
                        at = band.image, band.top + row, x, vector.first
                        line.store((x, number * lanes), vector.load(_line_at(images, at)))

        return fill

    slide_windows(k, windows, style, begin)
