"""The microkernel: a tile of sums in registers, under every product and convolution on the CPU."""

from collections.abc import Sequence
from contextlib import nullcontext

from stridewise.core.dtypes import DType
from stridewise.ir.arrays import LINE_BYTES, Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.dots import dot_of_words
from stridewise.ir.target import Dot, Target
from stridewise.ir.values import Value, multiply_add
from stridewise.kernels.cpu.panels import Tile

# Vectors of a whole line drain the second-level cache faster than the processor looks ahead.
_STEPS_AHEAD = 4


def choose_tile(target: Target, dtype: DType, columns: int) -> Tile:
    """Fill three quarters of the registers with sums, in the shape that pads the columns least."""
    lanes = min(target.lanes(dtype), 1 << (columns - 1).bit_length())
    shapes = [(6, 4), (8, 3), (6, 2)] if target.vector_registers >= 32 else [(6, 2), (4, 3)]
    rows, vectors = min(
        shapes if columns > lanes else [(8, 1)],
        # The first shape does a little better, which outweighs a little padding.
        key=lambda shape: -columns % (shape[1] * lanes) + (shape != shapes[0]) * columns // 32,
    )
    return Tile(rows, vectors, lanes)


def choose_tile_of_dots(target: Target, kind: Dot, columns: int) -> Tile:
    """Return a tile of whole vectors, as instructions take them, that leaves two registers over."""
    tile = choose_tile(target, kind.sums, max(columns, target.lanes(kind.sums)))
    if (tile.rows + 1) * tile.vectors + 2 > target.vector_registers:
        tile = Tile(6, 2, tile.lanes)
    return tile._replace(dot=kind)


class Sums:
    """A tile's sums, which start at zero."""

    def __init__(self, k: Builder, dtype: DType, tile: Tile) -> None:
        self._k, self._lanes, self._dot = k, tile.lanes, tile.dot
        self._columns = range(0, tile.columns, tile.lanes)
        vector = value_type(tile.dot.sums if tile.dot else dtype).vector(tile.lanes)
        self._totals = [[k.variable(0, vector) for _ in self._columns] for _ in range(tile.rows)]

    @property
    def values(self) -> list[list[Value]]:
        """The vectors of each row, at this point of the kernel."""
        return [[total.value for total in totals] for totals in self._totals]

    def add_products(
        self,
        lines: Sequence[Array],
        panel: Array,
        depth: Value,
        upcoming: Array | None = None,
        is_near: bool = False,
    ) -> None:
        """Emit `sums += lines @ panel`. Each step also asks for one element of `upcoming`.

        A panel that `is_near` stays in the first-level cache from one tile to the next.
        """
        # Unrolled, LLVM would load ahead into registers that the sums need, and spill those.
        with self._k.loop(depth) as i:
            if upcoming is not None:
                upcoming.prefetch(i)
                if self._k.target.vector_bytes == LINE_BYTES and not is_near:
                    for column in range(0, self._columns.stop, LINE_BYTES // panel.dtype.itemsize):
                        panel.prefetch((i + _STEPS_AHEAD, column), level=1)
            vectors = [panel.load((i, column), self._lanes) for column in self._columns]
            for line, totals in zip(lines, self._totals, strict=True):
                element = line[i]
                for vector, total in zip(vectors, totals, strict=True):
                    if self._dot:
                        total.value = dot_of_words(self._dot, total.value, element, vector)
                    else:
                        total.value = multiply_add(element, vector.to(element.type), total.value)

    def store(self, block: Array, is_first: Value | None = None) -> None:
        """Write the sums to a block's corner; or, unless this `is_first` to reach it, add them."""
        places = [
            ((row, column), total.value.to(value_type(block.dtype)))
            for row, totals in enumerate(self._totals)
            for column, total in zip(self._columns, totals, strict=True)
        ]
        with self._k.when(is_first) if is_first is not None else nullcontext():
            for at, total in places:
                block.store(at, total)
        if is_first is not None:
            with self._k.when(~is_first):
                for at, total in places:
                    block.store(at, block.load(at, self._lanes) + total)
