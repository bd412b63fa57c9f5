"""Gathering and scattering on a CPU. Each index is checked where it is used, so none is trusted."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from functools import partial, reduce
from math import prod
from operator import add
from typing import Generic, NamedTuple

from stridewise.core.dtypes import bits_dtype, uint64
from stridewise.ir.arrays import Array
from stridewise.ir.bits import lane_bits
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import cast, value_type
from stridewise.ir.values import I64, Value, ValueLike, as_index, greater, lesser, select
from stridewise.kernels.indexing import Selection, failure_of, out_of_bounds
from stridewise.kernels.maps import merged
from stridewise.plans.indexing import CheckIndices, Gather, Scatter
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import plan_copy
from stridewise.plans.operands import POSITIONS, Operand
from stridewise.plans.plan import Plan

_U64 = value_type(uint64)
_TASK = 4096  # elements
_SHORT_ROW = 8  # elements: a loop over so few would cost more than moving them
_GROUP = 4  # indices that are checked at once; more would not stay in registers
_USUAL_RANK = 4  # lower ranks are padded to it, to share one kernel
_ELEMENT_COST = 4  # of following one index, with moving an element of a row as 1


class Action(Enum):
    """What happens at each position that the indices select."""

    READ = auto()
    WRITE = auto()
    ADD = auto()


class Index(NamedTuple, Generic[Memory, Size]):
    """Indices into an axis of some size and stride, and the check that they may fail."""

    values: Memory
    size: Size
    stride: Size | None  # None for 1, which spares a multiplication
    failure: Memory


def _report(failure: Array, index: Value) -> None:
    """Fail on the lowest negative index or else the highest, whichever thread comes first."""

    def worse(word: Value) -> Value:
        seen, new = word.to(index.type), index
        return select((seen < 0) | (new < 0), lesser(seen, new), greater(seen, new)).to(I64)

    failure.update(1, worse)
    failure.swap(0, as_index(0), as_index(1))


def _widened(index: Value) -> Value:
    return index.to(_U64 if index.type.kind == "u" else I64)


def _is_outside(index: Value, size: Value) -> Value:
    return index.to(_U64) >= size.to(_U64)  # so a negative one is too


def _wrapped(index: Value, size: Value) -> Value:
    return select(index < 0, index + size, index) if index.type.kind == "i" else index


def checked_position(k: Builder, index: Index[Array, Value], at: Sequence[ValueLike]) -> Value:
    """Return an index counted from the front. For one that is out of bounds, fail and give 0."""
    given = _widened(index.values[at])
    position = k.variable(given.to(I64))
    with k.when(_is_outside(given, index.size)):
        position.value = _wrapped(given, index.size).to(I64)
        with k.when(_is_outside(position.value, index.size)):
            _report(index.failure, given)
            position.value = as_index(0)
    return position.value


def check_indices(
    k: Builder, indices: Array, failure: Array, count: Value, ignored: Value, *, wraps: bool
) -> None:
    """Emit the search for an index that is neither from 0 to below `count`, nor `ignored`."""
    *outer, length = indices.shape
    with k.parallel(*outer, block_count(length, _TASK)) as (*at, block):
        first, width = block_range(block, _TASK, length)

        def is_wrong(index: Value) -> Value:
            position = _wrapped(index, count) if wraps else index
            return _is_outside(position, count) & index.to(I64).differs(ignored)

        for i, lanes in k.strips(first + width, 4 * k.target.lanes(uint64), start=first):
            with k.when(lane_bits(is_wrong(_widened(indices.load((*at, i), lanes)))).differs(0)):
                with k.loop(i + lanes, start=i) as j:
                    index = _widened(indices[*at, j])
                    with k.when(is_wrong(index)):
                        _report(failure, index)


def launch_check(plan: Plan, op: CheckIndices) -> None:
    """Launch the check, and then the copy."""
    _launch_check(plan, op, op.indices)
    plan_copy(plan, op.out, op.indices)


def _launch_check(plan: Plan, op: CheckIndices, indices: Operand) -> None:
    (indices,) = merged([indices.permuted(*indices.order)], 2)
    # With nothing to ignore, a number that is in range anyway stands in.
    ignored = 0 if indices.dtype.kind == "u" and (op.ignored or 0) < 0 else op.ignored or 0
    given = indices, failure_of(plan, indices, op.error), op.count, ignored
    plan.launch(check_indices, *given, work=indices.size, wraps=op.wraps)


def move_selected(
    k: Builder,
    flat: Array,
    selected: Array,
    indices: Sequence[Index[Array, Value]],
    blocks: Sequence[Value],
    *,
    action: Action,
    short_row: int,
) -> None:
    """Emit an action between `flat` and the elements that the indices select, all of one shape.

    A task walks one block of the last axes, in order. `short_row` is the last one's size, or 0.
    """
    outer, extents = flat.shape[: -len(blocks)], flat.shape[-len(blocks) :]
    with k.parallel(*outer, *map(block_count, extents, blocks)) as point:
        *rows, (left, width) = map(block_range, point[len(outer) :], blocks, extents)
        with nested_loops(k, rows) as inner:
            at = (*point[: len(outer)], *inner)

            def moved(positions: Iterable[Value]) -> Array:
                steps = (
                    i * x.stride if x.stride is not None else i
                    for i, x in zip(positions, indices, strict=True)
                )
                return selected.at(*at).advanced(reduce(add, steps))

            def moved_by_indices(column: ValueLike) -> Array:
                return moved(checked_position(k, x, (*at, column)) for x in indices)

            act = partial(_act, action, flat.at(*at))
            if short_row:
                act(moved_by_indices(0), 0, short_row)
            elif any(x.values.strides[-1] != 0 for x in indices):
                for first, count in k.strips(left + width, _GROUP, start=left):
                    pending = k.variable(count)
                    if count > 1:  # one branch serves a group whose indices need nothing done
                        given = [
                            [x.values[*at, first + n].to(I64) for x in indices]
                            for n in range(count)
                        ]
                        with k.when(_are_inside(given, indices)):
                            for n, positions in enumerate(given):
                                act(moved(positions), first + n, 1)
                            pending.value = as_index(0)
                    with k.loop(first + pending.value, start=first) as column:
                        act(moved_by_indices(column), column, 1)
            else:
                row, vector = moved_by_indices(0), k.target.vector_bytes // flat.dtype.itemsize
                is_dense = row.strides[-1] == 1 and flat.strides[-1] in (0, 1)
                widths = (4 * vector, vector, min(vector, 4)) if is_dense else ()
                for column, lanes in k.strips(left + width, *widths, start=left):
                    act(row, column, lanes)


def _are_inside(given: Sequence[Sequence[Value]], indices: Sequence[Index[Array, Value]]) -> Value:
    highest = (reduce(greater, [i.to(_U64) for i in same]) for same in zip(*given, strict=True))
    outside = [_is_outside(i, x.size) for i, x in zip(highest, indices, strict=True)]
    return ~reduce(lambda a, b: a | b, outside)


def _act(action: Action, flat: Array, selected: Array, column: ValueLike, lanes: int) -> None:
    if action is Action.READ:
        flat.store(column, selected.load(column, lanes))
        return
    value = flat.load(column, lanes)
    if action is Action.ADD:
        total = selected.load(column, lanes)
        value = total + cast(value, value_type(selected.dtype))
    selected.store(column, value)


@contextmanager
def nested_loops(k: Builder, ranges: Sequence[tuple[ValueLike, Value]]) -> Iterator[list[Value]]:
    """Loop over a box in row-major order, given each side's start and length."""
    with ExitStack() as loops:
        yield [loops.enter_context(k.loop(start + count, start=start)) for start, count in ranges]


def launch_gather(plan: Plan, op: Gather) -> None:
    """Launch it in the order of the result's memory."""
    operands, axes = _lined_up(op.out, op.x, op.indices)
    operands = merged([x.permuted(*operands[0].order) for x in operands], _USUAL_RANK)
    blocks, room = list[int](), _TASK
    for size in reversed(operands[0].shape[-3:]):
        blocks.insert(0, min(size, room))
        room //= blocks[0]
    _launch(plan, Action.READ, operands, op.x, axes, blocks)


def launch_scatter(plan: Plan, op: Scatter) -> None:
    """Launch it in place. One task walks, in order, all the values that may meet."""
    out = op.out
    operands, axes = _lined_up(op.values, out, op.indices)
    for axis in () if op.adds else axes:
        index, size = op.indices[axis], out.shape[axis]
        _launch_check(
            plan, CheckIndices(out, index, size, partial(out_of_bounds, size), True), index
        )

    shape, strides = operands[1].shape, operands[1].strides
    meeting = [axis for axis, stride in enumerate(strides) if stride == 0]
    apart = [axis for axis in operands[1].order if strides[axis] and shape[axis] > 1]
    # Axes that lie inside the indexed ones in memory are walked inside them.
    closest = min((abs(out.strides[axis]) for axis in axes if out.shape[axis] > 1), default=0)
    outer = [axis for axis in apart if abs(strides[axis]) > closest]
    groups = [
        merged([x.permuted(*group) for x in operands], rank)
        for group, rank in [(outer, 1), (meeting, 1), (apart[len(outer) :], 0)]
    ]
    operands = [
        a.view(a.shape + b.shape + c.shape, a.strides + b.strides + c.strides)
        for a, b, c in zip(*groups, strict=True)
    ]
    _, walked, inner = (group[0].shape for group in groups)
    blocks = [max(_TASK // prod(walked + inner), 1), *walked, *(1 for _ in inner[:-1])]
    blocks += [min(size, _TASK // 8) for size in inner[-1:]]
    _launch(plan, Action.ADD if op.adds else Action.WRITE, operands, out, axes, blocks)


def _lined_up(
    flat: Operand, x: Operand, indices: Sequence[Operand]
) -> tuple[list[Operand], list[int]]:
    """Return `flat`, `x` and the indices in one shape, and the axes of `x` that those are for.

    An index that only counts positions is no index, but a stride of `x`.
    """
    selection = Selection(x, indices)
    strides, axes = selection.by_rest(x).strides, []
    for axis, index in enumerate(indices):
        if index.slot == POSITIONS:
            steps = zip(strides, selection.by_index(index).strides, strict=True)
            strides = tuple(stride + step * x.strides[axis] for stride, step in steps)
        else:
            axes.append(axis)
    stored = (selection.by_index(indices[axis]) for axis in axes)
    return [flat.broadcast(selection.shape), x.view(selection.shape, strides), *stored], axes


def _launch(
    plan: Plan,
    action: Action,
    operands: Sequence[Operand],
    x: Operand,
    axes: Sequence[int],
    blocks: Sequence[int],
) -> None:
    (flat, selected, *stored), indexed = operands, x.permuted(*axes)
    if action is not Action.ADD:  # one kernel moves the bits of all dtypes of a size
        flat, selected = (a._replace(dtype=bits_dtype(a.dtype)) for a in (flat, selected))
    indices = [
        Index(
            index,
            size,
            None if stride == 1 else stride,
            failure_of(plan, index, partial(out_of_bounds, size)),
        )
        for index, size, stride in zip(stored, indexed.shape, indexed.strides, strict=True)
    ]
    width, has_rows = flat.shape[-1], not any(index.strides[-1] for index in stored)
    has_rows &= selected.strides[-1] != 0
    plan.launch(
        move_selected,
        *(flat, selected, indices, blocks),
        work=flat.size * (1 if has_rows else _ELEMENT_COST),
        action=action,
        short_row=width if has_rows and 1 < width <= _SHORT_ROW else 0,
    )
