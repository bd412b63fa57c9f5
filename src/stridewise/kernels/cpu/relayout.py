"""Moving bits between layouts: straight into the result, or into scratch for arithmetic to read.

Each mover takes two-axis arrays and a block's size.
"""

from collections.abc import Iterator

from stridewise.core.dtypes import DType
from stridewise.ir.arrays import LINE_BYTES, Array, workspace
from stridewise.ir.builder import Builder, block_count, block_range, successor
from stridewise.ir.values import Value, as_index, join, lesser, select, shuffle
from stridewise.kernels.cpu.streaming import Lookahead, stream_block

# Shuffles are cheapest within groups of this many bytes, however wide the vector.
_GROUP_BYTES = 16
_AHEAD_BYTES = 2048


def tile_side(dtype: DType) -> int:
    """Return the side of the smallest square that `transpose` moves with shuffles."""
    return _GROUP_BYTES // dtype.itemsize


def reorder(
    k: Builder,
    out: Array,
    source: Array,
    block_rows: Value,
    block_columns: Value,
    *,
    channels: int,
    rows_first: bool,
    streams: bool,
) -> None:
    """Emit a plain copy between layouts. `channels` counts the rows, if they are interleaved."""
    *outer, rows, columns = out.shape
    grid = (*outer, block_count(rows, block_rows), block_count(columns, block_columns))
    interleaves = channels and out.strides[-1] != 1
    with k.parallel(*grid) as (*at, block_row, block_column):
        top, height = block_range(block_row, block_rows, rows)
        left, width = block_range(block_column, block_columns, columns)
        block, original = (x.at(*at).starting_at(top, left) for x in (out, source))
        # Rows a power of two apart would crowd into a few of the cache's sets.
        pitch = select(
            width.equals(out.strides[-2]), width, width + LINE_BYTES // out.dtype.itemsize
        )
        goal = workspace(k, out.dtype).with_strides(pitch, 1) if streams else block
        if not channels:
            transpose(k, goal, original, height, width, rows_first)
        else:
            (interleave if interleaves else deinterleave)(k, goal, original, channels, width)
        if streams:
            *at, block_row, block_column = successor((*at, block_row, block_column), grid)
            upcoming = source.at(*at).starting_at(
                block_row * block_rows, block_column * block_columns
            )
            size = (as_index(1), width * channels) if interleaves else (height, width)
            stream_block(k, block, goal, *size, [Lookahead(k, upcoming, height, width, out.dtype)])
    if streams:
        k.emit("fence")  # or another thread might not see those stores


def transpose(
    k: Builder, out: Array, source: Array, rows: Value, columns: Value, rows_first: bool = False
) -> None:
    """Copy a block whose columns are contiguous in `source` into contiguous rows.

    The outer loop decides which side is walked in a few long streams, which processors prefetch.
    """
    side, widest = tile_side(source.dtype), k.target.vector_bytes // source.dtype.itemsize
    out, by_column = out.as_bits(), source.as_bits().with_strides(source.strides[1], 1)

    def tiles() -> Iterator[tuple[Value, int, Value, int]]:
        if rows_first:
            for row, height in _covering(k, rows, side, side):
                for column, width in _covering(k, columns, widest, side):
                    yield row, height, column, width
        else:
            for column, width in _covering(k, columns, widest, side):
                for row, height in _covering(k, rows, side, side):
                    yield row, height, column, width

    for row, height, column, width in tiles():
        lines = [by_column.load((column + j, row), height) for j in range(width)]
        if height == 1:
            results = [join(lines)]
        elif width == 1:
            results = [shuffle(lines, [i]) for i in range(height)]
        else:  # one square to each group of the vector, and all squares transposed at once
            results = transpose_groups([join(lines[j::side]) for j in range(side)])
        for i, vector in enumerate(results):
            out.store((row + i, column), vector)


def _covering(k: Builder, extent: Value, widest: int, side: int) -> Iterator[tuple[Value, int]]:
    """Like `Builder.strips`, but the last tile steps back to fit: copying twice does no harm."""
    done = extent - extent % widest if widest > side else as_index(0)
    if widest > side:
        with k.loop(done, step=widest) as index:
            yield index, widest
    with k.loop(select(extent < side, 0, extent), start=done, step=side) as index:
        yield lesser(index, extent - side), side
    with k.loop(select(extent < side, extent, 0)) as index:
        yield index, 1


def transpose_groups(vectors: list[Value]) -> list[Value]:
    """Transpose, all at once, the squares that lie side by side in as many vectors as a side."""
    """Transpose the squares that lie side by side in some vectors, one row to a vector."""
    side, lanes = len(vectors), vectors[0].lanes
    half = side // 2
    low = [
        group + i + second
        for group in range(0, lanes, side)
        for i in range(half)
        for second in (0, lanes)
    ]
    high = [pick + half for pick in low]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle(pair, picks) for pair in pairs for picks in (low, high)]
    return vectors


def deinterleave(k: Builder, out: Array, source: Array, channels: int, pixels: Value) -> None:
    """Copy pixels of a few adjacent channels into one row to a channel."""
    packed = source.as_bits().with_strides(1)
    for pixel, lanes in k.strips(pixels, k.target.vector_bytes // source.dtype.itemsize):
        mixed = packed.load(pixel * channels, lanes * channels)
        packed.prefetch_lanes(pixel * channels + _AHEAD_BYTES // source.dtype.itemsize, lanes * 4)
        for channel in range(channels):
            plane = shuffle([mixed], range(channel, lanes * channels, channels))
            out.as_bits().store((channel, pixel), plane)


def interleave(k: Builder, out: Array, source: Array, channels: int, pixels: Value) -> None:
    """Copy one row to a channel into pixels of adjacent channels."""
    packed = out.as_bits().with_strides(1)
    for pixel, lanes in k.strips(pixels, k.target.vector_bytes // source.dtype.itemsize):
        planes = join([source.as_bits().load((c, pixel), lanes) for c in range(channels)])
        picks = [c * lanes + lane for lane in range(lanes) for c in range(channels)]
        packed.store(pixel * channels, shuffle([planes], picks))
