"""Moving bits between layouts: straight into the result, or into scratch for arithmetic to read.

Each mover takes two-axis arrays and a block's size.
"""

from collections.abc import Iterator

from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.values import Value, join, shuffle

# Shuffles are cheapest within groups of this many bytes, however wide the vector.
_GROUP_BYTES = 16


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
) -> None:
    """Emit a plain copy between layouts. `channels` counts the rows, if they are interleaved."""
    *outer, rows, columns = out.shape
    grid = (*outer, block_count(rows, block_rows), block_count(columns, block_columns))
    with k.parallel(*grid) as (*at, block_row, block_column):
        top, height = block_range(block_row, block_rows, rows)
        left, width = block_range(block_column, block_columns, columns)
        blocks = [x.at(*at).starting_at(top, left) for x in (out, source)]
        if not channels:
            transpose(k, blocks[0], blocks[1], height, width, rows_first)
        else:
            mover = deinterleave if out.strides[-1] == 1 else interleave
            mover(k, blocks[0], blocks[1], channels, width)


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
            for row, height in k.strips(rows, side):
                for column, width in k.strips(columns, widest, side):
                    yield row, height, column, width
        else:
            for column, width in k.strips(columns, widest, side):
                for row, height in k.strips(rows, side):
                    yield row, height, column, width

    for row, height, column, width in tiles():
        lines = [by_column.load((column + j, row), height) for j in range(width)]
        if height == 1:
            results = [join(lines)]
        elif width == 1:
            results = [shuffle(lines, [i]) for i in range(height)]
        else:  # one square to each group of the vector, and all squares transposed at once
            results = _transpose_groups([join(lines[j::side]) for j in range(side)])
        for i, vector in enumerate(results):
            out.store((row + i, column), vector)


def _transpose_groups(vectors: list[Value]) -> list[Value]:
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
