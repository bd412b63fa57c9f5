"""When a contraction goes to the matrix unit, which factor a task keeps, and its block."""

from math import prod
from typing import NamedTuple

from stridewise.core.dtypes import NDArray
from stridewise.core.strides import ceil_div
from stridewise.ir.matrices import ROW_BYTES, SIDE
from stridewise.ir.target import Dot, Target
from stridewise.kernels.cpu.blocking import Factors
from stridewise.kernels.cpu.matrix.blocking import matrix_contraction
from stridewise.kernels.cpu.matrix.microkernel import TILE
from stridewise.kernels.cpu.matrix.rows import DEEPEST, MOST_ROWS
from stridewise.kernels.cpu.panels import Tile
from stridewise.plans.maps import Function
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan

_SHALLOWEST = SIDE // 2  # words; with fewer, vectors are done before a tile is stored
_KEPT_BYTES = 1 << 20  # half the second-level cache of every processor with such a unit
_MANY_TILES = 16  # of rows; fewer cannot make up for the first one's wait for all the panels
_TASKS_PER_CORE = 2  # each one more reads the factor that it keeps again; twice as many for panels
_LEAST_STEPS = 128  # in a task: some microseconds, which hide its start
_STORING_STEPS = 2  # that take as long as storing a tile does
_MULTIPLY_ADDS_PER_WORK = 32


class _Counts(NamedTuple):
    """The size of a contraction in whole tiles, and in steps along the depth."""

    batches: int
    tiles: int
    panels: int
    steps: int


def choose_tile(target: Target, kind: Dot, depth: int, columns: int) -> Tile | None:
    """Return the matrix unit's tile, if there is one and it pays for a depth of so many words."""
    pays = kind in target.matrix_dots and _SHALLOWEST <= depth <= DEEPEST and columns >= SIDE
    return Tile(TILE, 2, SIDE, kind, in_matrices=True) if pays else None


def launch(
    plan: Plan, factors: Factors[Operand], runs: NDArray, tile: Tile, epilogue: Function
) -> None:
    """Launch it, given the values of its table of runs."""
    *batch, outer, middle, inner, depth = factors.a.shape
    is_matrix = outer == middle == 1 and inner >= TILE and factors.a.strides[-1] == 1
    offsets, depths, lengths, _ = runs.T
    lies_well = is_matrix and not factors.masks and depth % SIDE == 0 and all(offsets == depths)
    tiles, panels = ceil_div(outer * middle * inner, TILE), ceil_div(factors.out.shape[-1], TILE)
    counts = _Counts(prod(batch), tiles, panels, ceil_div(depth, SIDE))
    keeps_panels = tiles >= _MANY_TILES
    plan.launch(
        matrix_contraction,
        factors,
        *_choose_block(plan.target, counts, keeps_panels),
        work=factors.out.size * depth // _MULTIPLY_ADDS_PER_WORK + factors.out.size,
        tile=tile,
        keeps_panels=keeps_panels,
        gathered_lanes=None if lies_well else int(lengths[0]),
        epilogue=epilogue,
    )


def _choose_block(target: Target, counts: _Counts, keeps_panels: bool) -> tuple[int, int]:
    """Return a task's rows and columns: as large as fits, while threads have enough to share."""
    batches, tiles, panels, steps = counts
    kept, enough = max(_KEPT_BYTES // (steps * ROW_BYTES * TILE), 1), _TASKS_PER_CORE * target.cores
    down, across = ceil_div(tiles, MOST_ROWS // TILE), 1
    if keeps_panels:
        across, enough = ceil_div(panels, kept), 2 * enough
    else:
        down = max(down, ceil_div(tiles, kept))
    while True:
        height, width = ceil_div(tiles, down), ceil_div(panels, across)
        is_small = height * width * (steps + _STORING_STEPS) < 2 * _LEAST_STEPS
        if batches * down * across >= enough or is_small or height == width == 1:
            return height * TILE, width * TILE
        if width >= height and not (keeps_panels and across > 1 and height > 1):
            across *= 2
        else:
            down *= 2
