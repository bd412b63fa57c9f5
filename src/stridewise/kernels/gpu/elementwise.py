"""Elementwise work on a GPU: coalesced along the columns, or transposed through tiles."""

from collections.abc import Sequence

from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array, shared_array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.target import Target
from stridewise.ir.values import lesser
from stridewise.kernels.maps import in_rows_and_columns
from stridewise.plans.maps import ElementRule, Function, Map, Tabulate, Tabulated
from stridewise.plans.operands import POSITIONS
from stridewise.plans.plan import Plan

_LANES = 4
_MOST_TILES = 3  # in float64, so many take nearly all of a work-group's shared memory


def _tile_side(target: Target) -> int:
    """Return a power of two that gives each work-item up to four elements."""
    return 1 << (target.group_size.bit_length() + 1) // 2


def map_rows(k: Builder, out: Array, inputs: Sequence[Array], *, function: Function) -> None:
    """Emit `out = function(*inputs)`, a vector to each work-item."""
    *outer, columns = out.shape
    with k.parallel(*outer, block_count(columns, _LANES)) as (*at, strip):
        first = strip * _LANES
        for column, lanes in k.strips(lesser(first + _LANES, columns), _LANES, start=first):
            out.store(
                (*at, column),
                function(*(x.load((*at, column), lanes) for x in inputs)).spread(lanes),
            )


def map_tiles(
    k: Builder, out: Array, inputs: Sequence[Array], *, function: Function, tiled: tuple[int, ...]
) -> None:
    """Emit the same where some inputs run down the rows: those turn in shared memory."""
    (*outer, rows, columns), side = out.shape, _tile_side(k.target)
    # One spare column keeps a tile's columns in different banks.
    tiles = {index: shared_array(k, inputs[index].dtype, side, side + 1) for index in tiled}
    cells = range(0, side * side, k.target.group_size)
    with k.groups(*outer, block_count(rows, side), block_count(columns, side)) as (
        (*at, down, across),
        item,
    ):
        top, left = down * side, across * side
        block, *sources = (x.at(*at).starting_at(top, left) for x in (out, *inputs))
        for first in cells:
            column, row = k.unravel(first + item, (side, side))
            with k.when((top + row < rows) & (left + column < columns)):
                for index, tile in tiles.items():
                    tile.as_bits()[row, column] = sources[index].as_bits()[row, column]
        k.barrier()
        with k.loop(cells.stop, start=item, step=cells.step) as cell:
            row, column = k.unravel(cell, (side, side))
            with k.when((top + row < rows) & (left + column < columns)):
                block[row, column] = function(
                    *(tiles.get(i, x)[row, column] for i, x in enumerate(sources))
                )
        k.barrier()


def launch_map(plan: Plan, operation: Map) -> None:
    """Launch it in tiles if some inputs run down the rows."""
    operands, function, _ = in_rows_and_columns(operation)
    out, *inputs = operands
    (*_, rows, columns), side = out.shape, _tile_side(plan.target)
    tiled = [
        i
        for i, x in enumerate(inputs)
        if x.slot != POSITIONS and x.strides[-2] == 1 and abs(x.strides[-1]) > 1
    ]
    if tiled and min(rows, columns) >= max(side // 4, 2):
        groups = out.size // (rows * columns) * ceil_div(rows, side) * ceil_div(columns, side)
        work = groups * plan.target.group_size
        plan.launch(
            map_tiles, out, inputs, work=work, function=function, tiled=tuple(tiled[:_MOST_TILES])
        )
        return
    # Each axis costs a work-item a division, so the leading ones of size 1 go.
    first = next((axis for axis, size in enumerate(out.shape) if size > 1), len(out.shape) - 1)
    out, *inputs = (x.permuted(*range(first, len(x.shape))) for x in operands)
    work = out.size // columns * ceil_div(columns, _LANES)
    plan.launch(map_rows, out, inputs, work=work, function=function)


def user_kernel(k: Builder, given: Tabulated, *, element: ElementRule) -> None:
    """Emit a function of coordinates, an element to a work-item."""
    with k.parallel(*given.out.shape) as at:
        given.out[at] = element(k, given, at, 1, 0)


def launch_tabulate(plan: Plan, op: Tabulate) -> None:
    """Launch it."""
    given = Tabulated(op.out, op.tensors, op.scalars)
    plan.launch(user_kernel, given, work=op.out.size, element=op.element)
