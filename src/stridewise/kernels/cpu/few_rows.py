"""A few rows times a matrix of 8 or 16 bits, as when a language model decodes.

Memory sets the pace, so the matrix is read once, where it lies, and is widened in registers.
Vectors run along whichever of its axes is adjacent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Generic, NamedTuple

from stridewise.core.dtypes import float32, kind
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.accumulator import sums_of_lanes
from stridewise.ir.arrays import LINE_BYTES, Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.target import Target
from stridewise.ir.values import F32, Value, as_index, constant, lesser, multiply_add, select
from stridewise.kernels.products import FEW_ROWS, is_narrow
from stridewise.plans.launches import Memory
from stridewise.plans.maps import Function, WithEpilogue, biased, copied
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import MatrixProduct

_MOST_TILE_ROWS, _WIDEST_TILE = 6, 4  # a wider one takes more registers for addresses than it gains
_LINES_IN_TASK = 16  # of a matrix whose depth is adjacent; their results fill any vector
_LINES_AT_ONCE = 16  # of a matrix whose columns are adjacent: each is a stream from memory
_SHORTEST_STRETCH, _LONGEST_STRETCH = 256, 1024  # of such a line, in a task
_ENOUGH_TASKS = 16
_DEEPEST = 1 << 17  # beyond it, sums in float32 would round too much
_BYTES_PER_WORK = 3  # a chunk is then long enough for prefetching to get ahead


@dataclass(frozen=True)
class FewRows(WithEpilogue):
    """`out` (row, column) from `a` (row, depth) and `b` (depth, column), less a `zero` (column)."""

    a: Operand
    b: Operand
    zero: Operand | None


class Factors(NamedTuple, Generic[Memory]):
    """The memory that the kernel is given."""

    out: Memory
    a: Memory
    lines: Memory  # `b`, with its adjacent axis last
    zero: Memory | None
    extras: Sequence[Memory]


class Shape(NamedTuple):
    """What is summed in registers: rows of `a`, by lines of `b` or by vectors of its columns."""

    rows: int
    width: int
    is_along_depth: bool


def few_rows(
    k: Builder, factors: Factors[Array], block: Value, *, shape: Shape, epilogue: Function
) -> None:
    """Emit it. A task has a `block` of columns, whose sums it keeps in scratch."""
    out, lanes = factors.out, k.target.lanes(float32)
    (rows, columns), widest = (
        out.shape,
        _LINES_IN_TASK if shape.is_along_depth else _LONGEST_STRETCH,
    )
    sums = local_array(k, float32, FEW_ROWS + shape.rows, widest + _WIDEST_TILE * lanes)
    with k.parallel(block_count(columns, block)) as (task,):
        left, width = block_range(task, block, columns)
        with k.loop(rows) as row, k.loop(width, step=lanes) as column:
            sums.store((row, column), constant(0, F32.vector(lanes)))
        add = _add_along_depth if shape.is_along_depth else _add_along_columns
        add(k, sums, factors, left, width, shape)
        with k.loop(rows) as row:
            for column, count in k.strips(width, lanes):
                at = (row, left + column)
                extras = [x.load(at, count) for x in factors.extras]
                out.store(at, epilogue(sums.load((row, column), count), *extras))


def _add_along_depth(
    k: Builder, sums: Array, factors: Factors[Array], left: Value, width: Value, shape: Shape
) -> None:
    """Emit dot products with whole lines. Those past an edge repeat the last, and are not used."""
    (_, a, b, zero, _), lanes = factors, k.target.lanes(float32)
    (rows, depth), step = a.shape, shape.width * lanes
    # Each tile of rows asks for its share of the lines that come next, in the order of memory.
    tiles = block_count(rows, shape.rows)
    share = block_count(as_index(shape.width), tiles)
    distance = select(tiles > 1, _LINES_IN_TASK, shape.width)
    with k.loop(rows, step=shape.rows) as top, k.loop(width, step=shape.width) as first:
        own = [a.at(lesser(top + i, rows - 1)) for i in range(shape.rows)]
        columns = [left + lesser(first + j, width - 1) for j in range(shape.width)]
        lines = [(b.at(j), zero[j].to(F32) if zero else None) for j in columns]
        upcoming = b.at(left + first + distance + top // shape.rows * share).with_strides(share)
        totals = [[k.variable(0, F32.vector(lanes)) for _ in lines] for _ in own]
        for i, _, is_new in k.sweep(depth, lanes):
            for ahead in range(0, step, LINE_BYTES // b.dtype.itemsize):
                upcoming.advanced(ahead).prefetch(i)
            weights = [_centred(line.load(i, lanes), code) for line, code in lines]
            for line, row in zip(own, totals, strict=True):
                x = line.load(i, lanes)
                for weight, total in zip(weights, row, strict=True):
                    old = total.value
                    new = multiply_add(x, weight, old)
                    total.value = new if is_new is None else select(is_new, new, old)
        for i, row in enumerate(totals):
            sums.store((top + i, first), sums_of_lanes([total.value for total in row]))


def _add_along_columns(
    k: Builder, sums: Array, factors: Factors[Array], left: Value, width: Value, shape: Shape
) -> None:
    """Emit sums of multiples of a few lines at a time, while the next few are on their way."""
    (_, a, b, zero, _), lanes = factors, k.target.lanes(float32)
    (rows, depth), b = a.shape, b.starting_at(0, left)
    with k.loop(depth, step=_LINES_AT_ONCE) as first, k.loop(rows, step=shape.rows) as top:
        own = [a.at(lesser(top + i, rows - 1)) for i in range(shape.rows)]
        for start, count in k.strips(width, shape.width * lanes, lanes):
            vector = F32.vector(min(count, lanes))
            columns = [start + j for j in range(0, count, lanes)]
            codes = [zero.load(left + j, vector.lanes).to(F32) if zero else None for j in columns]
            totals = [[k.variable(0, vector) for _ in columns] for _ in own]
            with k.loop(lesser(first + _LINES_AT_ONCE, depth), start=first) as i:
                for column in columns[:: LINE_BYTES // b.dtype.itemsize // lanes]:
                    b.prefetch((i + _LINES_AT_ONCE, column))
                loaded = [b.load((i, j), vector.lanes) for j in columns]
                weights = [*map(_centred, loaded, codes)]
                for line, row in zip(own, totals, strict=True):
                    x = line[i]
                    for weight, total in zip(weights, row, strict=True):
                        total.value = multiply_add(x, weight, total.value)
            for offset, row in enumerate(totals):
                for column, total in zip(columns, row, strict=True):
                    at = (top + offset, column)
                    sums.store(at, sums.load(at, vector.lanes) + total.value)


def _centred(stored: Value, zero: Value | None) -> Value:
    return stored.to(F32) if zero is None else stored.to(F32) - zero


def suits(op: MatrixProduct, target: Target) -> bool:
    """Whether one operand is a narrow matrix, and the other has few rows or columns."""
    return _oriented(op, target) is not None


def _oriented(op: MatrixProduct, target: Target) -> MatrixProduct | None:
    """Return it as a product of two matrices, of which `b` is the narrow one, if it can be."""
    out, a, b, lanes = _as_matrix(op.out), op.a, op.b, target.lanes(float32)
    if not out or prod(b.shape[:-2]) > 1:
        return None
    b = b.without(range(len(b.shape) - 2))
    may_turn = is_narrow(a.dtype, op.sums) and not (op.bias or op.b_zero)
    if may_turn and out.shape[1] < out.shape[0] and (flat := _as_matrix(a)):
        out, a, b = (x.permuted(1, 0) for x in (out, b, flat))
    has_lines = any(step == 1 and n >= lanes for n, step in zip(b.shape, b.strides, strict=True))
    is_small = out.shape[0] <= FEW_ROWS and b.shape[0] <= _DEEPEST
    fits = has_lines and is_small and is_narrow(b.dtype, op.sums)
    return replace(op, out=out, a=a, b=b) if fits else None


def _as_matrix(x: Operand) -> Operand | None:
    """Return the view whose rows are all axes but the last, if one stride can step through them."""
    rows, (strides,) = merge_axes(x.shape[:-1], x.strides[:-1])
    if len(rows) > 1:
        return None
    return x.view((*(rows or [1]), x.shape[-1]), (*(strides or [0]), x.strides[-1]))


def as_few_rows(plan: Plan, given: MatrixProduct) -> None:
    """Rewrite it. One row is widened as it is read, and several in a copy."""
    op = _oriented(given, plan.target)
    assert op
    a, (rows, columns) = _as_matrix(op.a), op.out.shape
    is_ready = op.a.dtype == op.sums or (rows == 1 and kind(op.a.dtype) == "f")
    if not (a and is_ready and a.strides[1] == 1):
        a = copied(plan, op.a, op.sums).view((rows, op.b.shape[0]), (op.b.shape[0], 1))
    zero = op.b_zero and op.b_zero.broadcast((columns,))
    plan.add(FewRows(op.out, biased(op.bias, op.out), a, op.b, zero))


def launch_few_rows(plan: Plan, op: FewRows) -> None:
    """Launch it."""
    (rows, columns), lanes = op.out.shape, plan.target.lanes(float32)
    is_along_depth = op.b.strides[0] == 1 and op.b.shape[0] >= lanes
    shape = _choose_shape(plan.target, rows, is_along_depth)
    block = _LINES_IN_TASK if is_along_depth else _stretch(columns, shape.width * lanes)
    lines = op.b.permuted(1, 0) if is_along_depth else op.b
    plan.launch(
        few_rows,
        Factors(op.out, op.a, lines, op.zero, op.epilogue.extras),
        block,
        work=op.b.size * max(op.b.dtype.itemsize, rows // 2) // _BYTES_PER_WORK,
        shape=shape,
        epilogue=op.epilogue.function,
    )


def _choose_shape(target: Target, rows: int, is_along_depth: bool) -> Shape:
    """Fill up to three quarters of the registers. The more rows, the less each pays to widen."""
    height = ceil_div(rows, ceil_div(rows, _MOST_TILE_ROWS))
    room = target.vector_registers * 3 // 4 // height
    width = min(1 << room.bit_length() - 1, _WIDEST_TILE)
    return Shape(height, width, is_along_depth)


def _stretch(columns: int, unit: int) -> int:
    """Return a task's columns: an even number of long stretches, while threads have enough."""
    tasks = max(
        ceil_div(columns, _LONGEST_STRETCH), min(columns // _SHORTEST_STRETCH, _ENOUGH_TASKS)
    )
    return ceil_div(ceil_div(columns, tasks + tasks % 2), unit) * unit
