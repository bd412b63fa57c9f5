"""A tile of sums in matrix registers, two by two, and a step along its depth."""

from collections.abc import Collection

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.matrices import SIDE, Matrices
from stridewise.ir.values import Value

TILE = 2 * SIDE
SUMS, LEFT, RIGHT = ((0, 1), (2, 3)), (4, 5), (6, 7)  # the registers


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
        places = corners(out.starting_at(row))
        for register in places:
            unit.clear(register)
        if is_first is not None:
            with k.when(~is_first):
                for register, corner in places.items():
                    unit.load(register, corner)
        with k.loop(depth, step=SIDE) as i:
            add_step(k, unit, a.starting_at(row, i), panel.starting_at(i), rows - row > SIDE)
        for register, corner in places.items():
            unit.store(register, corner)


def corners(sums: Array) -> dict[int, Array]:
    """Return the place of each register of a tile."""
    return {
        register: sums.starting_at(half * SIDE, side * SIDE)
        for half, registers in enumerate(SUMS)
        for side, register in enumerate(registers)
    }


def add_step(
    k: Builder,
    unit: Matrices,
    lines: Array,
    panel: Array,
    is_whole: Value,
    passing: Collection[int] = (),
) -> None:
    """Emit one register's depth of a tile: its upper half, and if it `is_whole` the lower too."""

    def load(register: int, source: Array) -> None:
        unit.load(register, source, is_passing=register in passing)

    load(LEFT[0], lines)
    for side, right in enumerate(RIGHT):
        load(right, panel.starting_at(0, side * SIDE))
        unit.add_product(SUMS[0][side], LEFT[0], right)
    with k.when(is_whole):
        load(LEFT[1], lines.starting_at(SIDE))
        for side, right in enumerate(RIGHT):
            unit.add_product(SUMS[1][side], LEFT[1], right)
