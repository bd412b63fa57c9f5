"""The first few of a sort on a GPU, or all of it.

A work-group takes a block of a line, or several short lines, into shared memory. A bitonic network
sorts runs as long as the answer, and then merges pairs of runs, dropping the worse half of each.
Further passes do the same to the blocks' winners. If the answer is too long for that, the sorted
blocks are merged in pairs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Generic, NamedTuple

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array, shared_array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.target import Target
from stridewise.ir.values import I32, Value, as_index, constant, greater, lesser, select
from stridewise.kernels.maps import in_lines
from stridewise.kernels.ordering import rank_of
from stridewise.plans.launches import Memory
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import Select

_PER_ITEM = 4  # elements of a block
_NOWHERE = (1 << 31) - 1  # the position of padding, which so comes after every element


class Candidates(NamedTuple, Generic[Memory]):
    """Lines of elements, as their ranks and their positions in the input."""

    ranks: Memory | None  # the last pass writes none, and the first reads the elements themselves
    positions: Memory | None


class _Entry(NamedTuple):
    rank: Value
    position: Value

    def precedes(self, other: "_Entry") -> Value:
        ties = self.rank.equals(other.rank) & (self.position < other.position)
        return (self.rank > other.rank) | ties


def _read(source: Candidates[Array], *at: Value) -> _Entry:
    assert source.ranks and source.positions
    return _Entry(source.ranks[at], source.positions[at])


def _write(goal: Candidates[Array], entry: _Entry, *at: Value) -> None:
    for array, part in zip(goal, entry, strict=True):
        if array:
            array[at] = part


def _entry_dtypes(element: DType) -> tuple[DType, DType]:
    return dtypes.int64 if element.itemsize == 8 else dtypes.int32, dtypes.int32


def _block_length(target: Target) -> int:
    return _PER_ITEM * target.group_size


def select_in_blocks(
    k: Builder,
    out: Candidates[Array],
    source: Candidates[Array],
    kept: Value,
    run_bits: Value,
    span_bits: Value,
    *,
    largest: bool,
) -> None:
    """Emit the first `kept` of each span of the lines, in order and end to end.

    Runs hold `kept` at least. Their length and a span's are powers of two, given by exponent.
    """
    x, block = source.ranks, _block_length(k.target)
    assert x and out.positions
    (*lines, length), one = x.shape, as_index(1)
    spans = *lines, block_count(length, one << span_bits)
    count = prod(spans, start=one)
    held = Candidates(*(shared_array(k, dtype, block) for dtype in _entry_dtypes(x.dtype)))

    with k.groups(block_count(count << span_bits, block)) as ((group,), item):

        @contextmanager
        def each_cell() -> Iterator[tuple[Value, list[Value], Value, Value]]:
            """Yield a cell, its span, its place in that, and whether there is such a span."""
            with k.loop(block, start=item, step=k.target.group_size) as cell:
                number, place = (group * block + cell) >> span_bits, cell & (one << span_bits) - 1
                yield cell, k.unravel(lesser(number, count - 1), spans), place, number < count
            k.barrier()

        with each_cell() as (cell, (*at, span), place, _):
            i = (span << span_bits) + place
            inside = *at, lesser(i, length - 1)
            if source.positions:
                rank, position = _read(source, *inside)
            else:
                rank, position = rank_of(x[inside], largest), i.to(I32)
            last = _Entry(constant(-(1 << rank.type.bits - 1), rank.type), constant(_NOWHERE, I32))
            _write(held, _either(i < length, _Entry(rank, position), last), cell)
        _sort_spans(k, held, item, run_bits, span_bits)
        with each_cell() as (cell, (*at, span), place, exists):
            goal = span * kept + place
            with k.when(exists & (place < kept) & (goal < out.positions.shape[-1])):
                _write(out, _read(held, cell), *at, goal)


def _either(condition: Value, a: _Entry, b: _Entry) -> _Entry:
    return _Entry(select(condition, a.rank, b.rank), select(condition, a.position, b.position))


def _sort_spans(
    k: Builder, held: Candidates[Array], item: Value, run_bits: Value, span_bits: Value
) -> None:
    """Leave each span's best run at its start. At each level, two sorted halves become one."""
    block, one = as_index(_block_length(k.target)), as_index(1)
    with k.loop(span_bits) as level:
        half_bits, kept_bits = lesser(level, run_bits), lesser(level + 1, run_bits)
        with k.loop(half_bits + 1) as step:
            # The first step sets one half against the other reversed. The rest sort the winners.
            is_first, distance_bits = step.equals(0), half_bits - step
            pair_bits = select(is_first, half_bits, greater(kept_bits - 1, 0))
            distance = one << distance_bits
            with k.loop(block >> level + 1 << pair_bits, start=item, step=k.target.group_size) as n:
                start, pair = n >> pair_bits << level + 1, n & (one << pair_bits) - 1
                low = start + pair + (pair & -distance)
                high = select(
                    is_first, start + (one << level) + distance - 1 - pair, low + distance
                )
                early, late = _read(held, low), _read(held, high)
                with k.when(late.precedes(early)):
                    _write(held, late, low)
                    _write(held, early, high)
            k.barrier()


def merge_runs(k: Builder, out: Candidates[Array], source: Candidates[Array], run: Value) -> None:
    """Emit the merging of runs in pairs: each element counts those before it in the other."""
    assert source.ranks and out.positions
    with k.parallel(*source.ranks.shape) as (*at, i):
        number, place = k.unravel(i, (source.ranks.shape[-1], run))
        entry, other = _read(source, *at, i), (number ^ 1) * run
        low, high = k.variable(other), k.variable(lesser(other + run, source.ranks.shape[-1]))
        with k.forever():
            k.leave_if(low.value >= high.value)
            middle = (low.value + high.value) >> 1
            is_before = _read(source, *at, middle).precedes(entry)
            low.value = select(is_before, middle + 1, low.value)
            high.value = select(is_before, high.value, middle)
        goal = (number & -2) * run + place + (low.value - other)
        with k.when(goal < out.positions.shape[-1]):
            _write(out, entry, *at, goal)


def launch_select(plan: Plan, op: Select) -> None:
    """Launch its passes."""
    x, out = in_lines(op.axis, op.x, op.out)
    (*lines, length), count, block = x.shape, out.shape[-1], _block_length(plan.target)
    answer: Candidates[Operand] = Candidates(None, out)

    def scratch(length: int) -> Candidates[Operand]:
        return Candidates(*(plan.temporary(d, (*lines, length)) for d in _entry_dtypes(x.dtype)))

    def launch_blocks(goal: Candidates[Operand], source: Candidates[Operand], length: int) -> None:
        kept, span_bits = min(count, block), (min(length, block) - 1).bit_length()
        spans = out.size // count * ceil_div(length, block)
        given = goal, source, kept, (kept - 1).bit_length(), span_bits
        work = ceil_div(spans << span_bits, block) * plan.target.group_size
        plan.launch(select_in_blocks, *given, work=work, largest=op.largest)

    source: Candidates[Operand] = Candidates(x, None)
    while length > block >= 2 * count:
        winners = scratch(left := ceil_div(length, block) * count)
        launch_blocks(winners, source, length)
        source, length = winners, left
    if length <= block:
        launch_blocks(answer, source, length)
        return
    run = min(count, block)
    left = length // block * run + min(length % block, run)
    runs, spare = scratch(left), scratch(left)
    launch_blocks(runs, source, length)
    while run < left:
        goal = answer if 2 * run >= left else spare
        plan.launch(merge_runs, goal, runs, run, work=out.size // count * left)
        runs, spare, run = spare, runs, 2 * run
