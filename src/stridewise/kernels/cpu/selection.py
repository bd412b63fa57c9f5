"""Finding places in a line on a CPU: of its extremes, its first few, or values in its order."""

from collections.abc import Callable

from stridewise.core import dtypes
from stridewise.ir import arithmetic
from stridewise.ir.accumulator import Accumulator, State
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.bits import each_bit, lane_bits
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.casts import value_type
from stridewise.ir.values import (
    I32,
    I64,
    Value,
    as_index,
    constant,
    join,
    lane_numbers,
    lesser,
    select,
    shuffle,
)
from stridewise.kernels.maps import in_lines, merged
from stridewise.kernels.ordering import rank_of
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import Search, Select

_LEAST_PLACES = 8
_SEARCHES = 16
_STRETCH = 512  # elements: the one that holds the extreme is read twice


def select_first(k: Builder, out: Array, x: Array, *, largest: bool, places: int) -> None:
    """Emit the positions of each line's first few in order, which are kept sorted in vectors.

    They fill the last of the `places`, so that the one to beat is always in the last lane.
    """
    (*lines, count), length = out.shape, x.shape[-1]
    dtype = dtypes.int64 if x.dtype.itemsize == 8 else dtypes.int32
    word, found = value_type(dtype), local_array(k, dtype, places)
    lane = lane_numbers(places).to(word)

    def moved_on(vector: Value, first: Value) -> Value:
        return shuffle([first.spread(places), vector], range(places - 1, 2 * places - 1))

    with k.parallel(*lines) as at:
        line = x.at(*at)
        ranks = k.variable(constant((1 << word.bits - 1) - 1, word).spread(places))
        positions = k.variable(lane)

        def insert(i: Value, first_free: Value | None = None) -> None:
            rank = rank_of(line[i], largest)
            beaten = ranks.value < rank
            if first_free is not None:
                beaten |= lane >= first_free.to(word)
            follows = moved_on(beaten, constant(0, beaten.type.vector(1)))
            for kept, new in [(ranks, rank), (positions, i.to(word))]:
                old = kept.value
                kept.value = select(follows, moved_on(old, new), select(beaten, new, old))

        with k.loop(count) as i:
            insert(i, places - count + i)
        vector = k.target.lanes(dtype)
        for i, lanes in k.strips(length, min(2 * vector, 16), start=count):
            better = rank_of(line.load(i, lanes), largest) > shuffle([ranks.value], [places - 1])
            with each_bit(k, lane_bits(better)) as bit:
                insert(i + bit)
        found.store(0, positions.value)
        with k.loop(count) as i:
            out[*at, i] = found[places - count + i]


def launch_select(plan: Plan, op: Select) -> None:
    """Launch it, with a task for each line."""
    x, out = in_lines(op.axis, op.x, op.out)
    places = max(1 << (out.shape[-1] - 1).bit_length(), _LEAST_PLACES)
    work = x.size + out.size * places
    plan.launch(select_first, out, x, work=work, largest=op.largest, places=places)


def search(k: Builder, out: Array, x: Array, table: Array, *, counts_equals: bool) -> None:
    """Emit binary searches with no branches, several at once, since each waits for its loads."""
    *outer, length = out.shape

    def is_past(positions: Value, value: Value) -> Value:
        entry = join([table[shuffle([positions], [n])] for n in range(_SEARCHES)])
        if dtypes.kind(x.dtype) != "f":
            return entry <= value if counts_equals else entry < value
        is_last = arithmetic.is_nan(value)
        if counts_equals:
            return (entry <= value) | is_last
        return (entry < value) | (is_last & ~arithmetic.is_nan(entry))

    with k.parallel(*outer, block_count(length, _SEARCHES)) as (*at, block):
        # A short block repeats its last element, which stores the same again.
        places = [(*at, lesser(block * _SEARCHES + n, length - 1)) for n in range(_SEARCHES)]
        values = join([x[place] for place in places])
        starts, remaining = k.variable(as_index(0).spread(_SEARCHES)), k.variable(table.shape[0])
        with k.forever():
            half = remaining.value >> 1
            k.leave_if(half.equals(0))
            middles = starts.value + half
            starts.value = select(is_past(middles, values), middles, starts.value)
            remaining.value -= half
        found = starts.value + is_past(starts.value, values).to(I64)
        for n, place in enumerate(places):
            out[place] = shuffle([found], [n])


def launch_search(plan: Plan, op: Search) -> None:
    """Launch it."""
    out, x = merged([a.permuted(*op.out.order) for a in (op.out, op.x)], 2)
    work = out.size * op.table.size.bit_length()
    plan.launch(search, out, x, op.table, work=work, counts_equals=op.counts_equals)


def first_extreme(
    k: Builder, load: Callable[[Value, int], Value], span: tuple[Value, Value], largest: bool
) -> tuple[Value, Value]:
    """Return the first NaN or extreme of `load(i, lanes)` over a range, and where it is.

    Carrying a position in each lane would take several times as long as looking for it afterwards.
    """
    begin, end = span
    first = load(begin, 1)
    vector = min(k.target.vector_bytes * 8 // max(first.type.bits, 8), 16)
    widths = (4 * vector, vector, 1)

    def beats(a: Value, b: Value) -> Value:
        return a > b if largest else a < b

    def merge(a: State, b: State) -> State:
        return [select(beats(b[0], a[0]), b[0], a[0]), a[1] | b[1]]

    def nan_bits(x: Value) -> Value:
        """Return a mask as numbers, which stay in vector registers where booleans are repacked."""
        if x.type.kind != "f":
            return constant(0, I32).spread(x.lanes)
        word = I64 if x.type.bits == 64 else I32
        return select(arithmetic.is_nan(x), constant(-1, word), 0)

    best, start = k.variable(first), k.variable(begin)
    with k.loop(end, start=begin, step=_STRETCH) as top:
        so_far = best.value
        k.leave_if(arithmetic.is_nan(so_far))
        running = Accumulator(k, [so_far, nan_bits(so_far)], merge, widths)
        for i, lanes in k.strips(lesser(top + _STRETCH, end), *widths, start=top):
            x = load(i, lanes)
            running.add(x, nan_bits(x))
        extreme, has_nan = running.total()
        if first.type.kind == "f":
            extreme = select(has_nan.differs(0), float("nan"), extreme)
        best.value, start.value = extreme, select(extreme.differs(so_far), top, start.value)

    wanted, top = best.value, start.value
    position = k.variable(end)
    for i, lanes in k.strips(end, 2 * vector, start=top):
        k.leave_if(position.value < end)
        x = load(i, lanes)
        with each_bit(k, lane_bits(x.equals(wanted) | arithmetic.is_nan(x))) as bit:
            position.value = lesser(position.value, i + bit)
    return wanted, position.value
