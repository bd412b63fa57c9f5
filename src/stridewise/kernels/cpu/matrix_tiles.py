"""The contraction on a matrix unit, whose tile is two by two of its registers.

The unit is about as fast from the second-level cache as from the first, so a tile is summed over
its whole depth. A task keeps its rows of `a` in that cache, and lets the panels of `b` pass by.
Rows must be evenly spaced, so those of a window are first gathered in the workspace.
"""

from math import prod

from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import LINE_BYTES, WORKSPACE_BYTES, Array, local_array, workspace
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import value_type
from stridewise.ir.matrices import ROW_BYTES, SIDE, Matrices, matrices
from stridewise.ir.target import Dot, Target
from stridewise.ir.values import I32, Value, as_index, constant, lesser, select
from stridewise.kernels.cpu.blocking import Cuts, Factors, Results, RowTable, part_of, run_at
from stridewise.kernels.products import ROW_AXES, Tile
from stridewise.plans.maps import Function
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan

TILE = 2 * SIDE
MOST_ROWS = 512
_SUMS, _LEFT, _RIGHT = ((0, 1), (2, 3)), (4, 5), (6, 7)  # the registers
_KEPT_BYTES = 1 << 20  # of `a`: half the second-level cache of every processor with such a unit
_SHALLOWEST = SIDE // 2  # words; with fewer, vectors are done before a tile is stored
_WORKSPACE_WORDS = WORKSPACE_BYTES // ROW_BYTES * SIDE
_DEEPEST = _WORKSPACE_WORDS // 2 // TILE  # so a tile's rows fit, with their padding
_ENOUGH_TASKS = 8
_LEAST_STEPS = 128  # of a whole tile, in a task: some microseconds, which hide its start
_MULTIPLY_ADDS_PER_WORK = 32


def choose_tile(target: Target, kind: Dot, depth: int, columns: int) -> Tile | None:
    """Return the matrix unit's tile, if there is one and it pays for a depth of so many words."""
    pays = kind in target.matrix_dots and _SHALLOWEST <= depth <= _DEEPEST and columns >= SIDE
    return Tile(TILE, 2, SIDE, kind, in_matrices=True) if pays else None


def matrix_contraction(
    k: Builder,
    factors: Factors[Array],
    most_rows: Value,
    most_columns: Value,
    *,
    tile: Tile,
    gathered_lanes: int | None,
    epilogue: Function,
) -> None:
    """Emit the product. `a` is gathered in vectors of some lanes, or else read where it lies."""
    (out, a, panels, extras, masks, _, _), kind = factors, tile.dot
    assert kind is not None
    *batch, columns = out.shape
    batch, row_shape = batch[:-ROW_AXES], batch[-ROW_AXES:]
    rows, steps = prod(row_shape[1:], start=row_shape[0]), block_count(a.shape[-1], SIDE)
    pitch = (steps | 1) * SIDE  # rows an odd number of lines apart spread over the cache's sets
    # Whatever a planner asks for, a block fits the tables of rows, and its words the workspace.
    room = lesser(as_index(_WORKSPACE_WORDS // TILE) // pitch * TILE, MOST_ROWS)
    across, down = Cuts(columns, most_columns, TILE), Cuts(rows, lesser(most_rows, room), TILE)
    unit, sums = matrices(k, kind), local_array(k, kind.sums, TILE, TILE)
    corners = _corners(sums)

    with k.parallel(*batch, across.count, down.count) as (*at, block_column, block_row):
        (top, height), (left, width) = down.block(block_row), across.block(block_column)
        a, out, panels, *extras = (x.at(*at) for x in (a, out, panels, *extras))
        written = [x for x in (out, *extras) if len(x.shape) > 1]
        by_row = [*written, a] if gathered_lanes else written
        table = RowTable(k, by_row, masks, top, height, MOST_ROWS)
        results = Results(k, table, out, extras, tile, value_type(kind.sums), epilogue)
        if gathered_lanes:
            lines, end = workspace(k, a.dtype).with_strides(pitch, 1), as_index(MOST_ROWS)
            _gather(k, lines, table, factors._replace(a=a), height, gathered_lanes)
        else:
            lines, end = a.at(0, 0).starting_at(top), rows - top

        unit.claim()
        row_tiles = block_count(height, TILE)
        count, ahead = row_tiles * block_count(width, TILE), block_count(as_index(TILE), row_tiles)
        row, column, share = k.variable(0), k.variable(left), block_count(as_index(TILE), steps)
        # A tile is stored a few rows at a time during the next one's steps, which hide that work.
        last_row, last_column, last_skip, last_height = (k.variable(0) for _ in range(4))
        with k.loop(count + 1) as number:
            i, j, is_tile = row.value, column.value, number < count
            tall = lesser(height - i, TILE)
            is_whole = tall > SIDE
            start = lesser(i, end - select(is_whole, TILE, as_index(SIDE)))  # it steps back to fit
            panel = panels.at(j // TILE)
            wraps = (number + row_tiles >= count) & (down.count > 1)
            upcoming = panels.at(select(wraps, left, j + TILE) // TILE)
            upcoming = upcoming.with_strides(SIDE).starting_at(i // TILE * ahead * steps)
            for register in corners:
                unit.clear(register)
            portion = select(is_tile, share, TILE)
            with k.loop(select(is_tile, steps, 1)) as step:
                done = step * portion
                with k.when(is_tile):
                    depth = step * SIDE
                    _add_step(
                        k,
                        unit,
                        lines.starting_at(start, depth),
                        panel.starting_at(depth),
                        is_whole,
                        is_passing=True,
                    )
                    with k.loop(ahead) as line:
                        upcoming.prefetch(step * ahead + line)
                    with k.loop(lesser(done + portion, tall), start=done) as line:
                        for x in written:
                            _prefetch_tile_row(table.line(x, i + line), j)
                with k.when(done < last_height.value):
                    results.store(
                        sums.starting_at(last_skip.value + done),
                        last_row.value + done,
                        lesser(last_height.value - done, portion),
                        last_column.value,
                    )
            for half, registers in enumerate(_SUMS):
                with k.when(is_tile & is_whole if half else is_tile):
                    for register in registers:
                        unit.store(register, corners[register])
            last_row.value, last_column.value = i, j
            last_skip.value, last_height.value = i - start, tall
            goes_on = i + TILE < height
            row.value, column.value = select(goes_on, i + TILE, 0), select(goes_on, j, j + TILE)


def multiply(
    k: Builder,
    unit: Matrices,
    out: Array,
    a: Array,
    panel: Array,
    rows: Value,
    depth: Value,
    is_first: Value | None = None,
) -> None:
    """Emit `out = a @ panel`; or `+=`, unless this `is_first`. All have room for whole tiles."""
    with k.loop(rows, step=TILE) as row:
        corners = _corners(out.starting_at(row))
        for register in corners:
            unit.clear(register)
        if is_first is not None:
            with k.when(~is_first):
                for register, corner in corners.items():
                    unit.load(register, corner)
        with k.loop(depth, step=SIDE) as i:
            _add_step(k, unit, a.starting_at(row, i), panel.starting_at(i), rows - row > SIDE)
        for register, corner in corners.items():
            unit.store(register, corner)


def _corners(sums: Array) -> dict[int, Array]:
    """Return the place of each register of a tile."""
    return {
        register: sums.starting_at(half * SIDE, side * SIDE)
        for half, registers in enumerate(_SUMS)
        for side, register in enumerate(registers)
    }


def _add_step(
    k: Builder,
    unit: Matrices,
    lines: Array,
    panel: Array,
    is_whole: Value,
    is_passing: bool = False,
) -> None:
    """Emit one register's depth of a tile: its upper half, and if it `is_whole` the lower too."""
    unit.load(_LEFT[0], lines, is_passing=is_passing)
    for side, right in enumerate(_RIGHT):
        unit.load(right, panel.starting_at(0, side * SIDE))
        unit.add_product(_SUMS[0][side], _LEFT[0], right)
    with k.when(is_whole):
        unit.load(_LEFT[1], lines.starting_at(SIDE), is_passing=is_passing)
        for side, right in enumerate(_RIGHT):
            unit.add_product(_SUMS[1][side], _LEFT[1], right)


def _prefetch_tile_row(line: Array, left: Value) -> None:
    for column in range(0, TILE if line.strides[-1] == 1 else 0, LINE_BYTES // line.dtype.itemsize):
        line.prefetch(left + column)


def _gather(
    k: Builder, lines: Array, table: RowTable, factors: Factors[Array], height: Value, lanes: int
) -> None:
    """Emit the copying of a block's rows of `a`, each with zeros to the end of its last step."""
    a, runs = factors.a, factors.runs
    with k.loop(height) as row:
        source, taps = table.line(a, row), table.taps[row] if factors.masks else None
        line = lines.at(row)
        line.store((a.shape[-1] - 1) // SIDE * SIDE, constant(0, I32.vector(SIDE)))
        with k.loop(runs.shape[0]) as index:
            run = run_at(runs, index)
            part = part_of(source, taps, run, factors.zeros)
            with k.loop(run.length, step=lanes) as word:
                word = lesser(word, run.length - lanes)  # the last steps back to fit
                line.store(run.first_depth + word, part.load(word, lanes))


def launch(
    plan: Plan, factors: Factors[Operand], shortest_run: int, tile: Tile, epilogue: Function
) -> None:
    """Launch it."""
    *batch, outer, middle, inner, depth = factors.a.shape
    is_matrix = outer == middle == 1 and inner >= TILE and factors.a.strides[-1] == 1
    lies_well = is_matrix and not factors.masks and shortest_run == depth and depth % SIDE == 0
    plan.launch(
        matrix_contraction,
        factors,
        *_choose_block(
            prod(batch), outer * middle * inner, factors.out.shape[-1], depth, lies_well
        ),
        work=factors.out.size * depth // _MULTIPLY_ADDS_PER_WORK + factors.out.size,
        tile=tile,
        gathered_lanes=None if lies_well else min(1 << shortest_run.bit_length() - 1, SIDE),
        epilogue=epilogue,
    )


def _choose_block(
    batches: int, rows: int, columns: int, depth: int, lies_well: bool
) -> tuple[int, int]:
    """Return a task's rows and columns: as large as fits, while threads have enough to share."""
    steps, tiles, panels = ceil_div(depth, SIDE), ceil_div(rows, TILE), ceil_div(columns, TILE)
    most_tiles = min(max(_KEPT_BYTES // (steps * ROW_BYTES * TILE), 1), MOST_ROWS // TILE)
    down, across = ceil_div(tiles, most_tiles), 1
    while True:
        height, width = ceil_div(tiles, down), ceil_div(panels, across)
        is_small = height * width == 1 or height * width * (steps + 2) < 2 * _LEAST_STEPS
        if batches * down * across >= _ENOUGH_TASKS or is_small:
            return height * TILE, width * TILE
        if width >= height:
            across *= 2
        else:
            down *= 2
