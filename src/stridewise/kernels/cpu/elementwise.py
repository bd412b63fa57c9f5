"""Elementwise functions, copies and casts, with broadcasting, over any mix of layouts.

Every problem becomes blocks of rows and columns, with vectors along the columns. An operand that
is contiguous down the rows instead is reordered on its way through the cache.
"""

from collections.abc import Sequence
from enum import Enum, auto

from stridewise.core.dtypes import float32
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range, successor
from stridewise.ir.casts import value_type
from stridewise.ir.fission import STRIP, Stages
from stridewise.ir.values import Value, as_index, lesser
from stridewise.kernels.cpu import relayout, streaming
from stridewise.kernels.maps import in_rows_and_columns
from stridewise.plans.maps import Casting, Map, identity
from stridewise.plans.operands import POSITIONS, Operand
from stridewise.plans.plan import Plan

_BLOCK = 4096  # elements
_INTERLEAVED_PIXELS = 256  # so few that reading the next ones overlaps with work on these
_TRANSPOSED_SIDE = 64
_NARROW_BYTES = 1024
_STAGED_REGISTERS = 4
_COSTLY = 8  # such a function waits for arithmetic, and no longer for memory


class Staging(Enum):
    """How an operand's block gets contiguous rows."""

    DIRECT = auto()
    TRANSPOSED = auto()
    INTERLEAVED = auto()  # the rows are a few channels, adjacent within each pixel


def elementwise(
    k: Builder,
    out: Array,
    inputs: Sequence[Array],
    block_rows: Value,
    block_columns: Value,
    *,
    function: Casting,
    staging: tuple[Staging, ...],
    channels: int,
    registers: int,
    streams: bool,
) -> None:
    """Emit `out = function(*inputs)`."""
    *outer, rows, columns = out.shape
    grid = (*outer, block_count(rows, block_rows), block_count(columns, block_columns))

    def scratch_for(array: Array) -> Array:
        return local_array(k, array.dtype, _BLOCK).with_strides(block_columns, 1)

    with k.parallel(*grid) as (*at, block_row, block_column):
        top, height = block_range(block_row, block_rows, rows)
        left, width = block_range(block_column, block_columns, columns)
        block, *sources = (x.at(*at).starting_at(top, left) for x in (out, *inputs))

        for i, source in enumerate(sources):
            if staging[1 + i] is Staging.TRANSPOSED:
                sources[i] = scratch_for(source)
                relayout.transpose(k, sources[i], source, height, width)
            elif staging[1 + i] is Staging.INTERLEAVED:
                sources[i] = scratch_for(source)
                relayout.deinterleave(k, sources[i], source, channels, width)
        results = scratch_for(block) if streams or staging[0] is Staging.INTERLEAVED else block

        with k.loop(height) as row:
            _map_line(k, results.at(row), [x.at(row) for x in sources], function, width, registers)

        if streams:
            *at, block_row, block_column = successor((*at, block_row, block_column), grid)
            corner = block_row * block_rows, block_column * block_columns
            ahead = [
                streaming.Lookahead(k, x.at(*at).starting_at(*corner), height, width, out.dtype)
                for x in inputs
                if x.strides[-1] != 0
            ]
            streaming.stream_block(k, block, results, height, width, ahead)
        elif results is not block:
            relayout.interleave(k, block, results, channels, width)
    if streams:
        k.emit("fence")  # or another thread might not see those stores


def _map_line(
    k: Builder, out: Array, inputs: Sequence[Array], function: Casting, width: Value, registers: int
) -> None:
    narrow = k.target.lanes(out.dtype, *function.dtypes, *(x.dtype for x in inputs))
    floats = min(narrow, k.target.lanes(float32))
    widest, done = max(narrow, registers * floats), as_index(0)
    widths = (widest, widest // 4) if widest > 8 else (widest,)
    repeated = {x: x[0] for x in inputs if x.strides[-1] == 0}

    lanes = _STAGED_REGISTERS * floats
    stages = Stages(
        k, function, [repeated.get(x, value_type(x.dtype).vector(lanes)) for x in inputs]
    )
    if stages.pay:
        done, widths = width - width % lanes, (floats,)
        with k.loop(done, step=STRIP) as first:
            for stage in range(stages.count):
                with k.loop(lesser(done - first, STRIP), step=lanes) as i:
                    if stage == stages.count // 2:  # the others would wait for memory together
                        for x in (out, *inputs):
                            x.prefetch_lanes(first + i + 2 * STRIP, lanes)
                    result = stages.emit(stage, i, lambda j: inputs[j].load(first + i, lanes))
                    if result is not None:
                        out.store(first + i, result)

    for column, count in k.strips(width, *widths, start=done):
        loaded = [repeated[x] if x in repeated else x.load(column, count) for x in inputs]
        out.store(column, function(*loaded).spread(count))


def launch_map(plan: Plan, operation: Map) -> None:
    """Launch a plain reordering if one will do, and else the general kernel."""
    (out, *inputs), function, channels = in_rows_and_columns(operation)
    staging = tuple(_staging(x, channels, is_input=i > 0) for i, x in enumerate((out, *inputs)))
    is_copy = function.function is identity and out.dtype == inputs[0].dtype
    if is_copy and _launch_reorder(plan, out, inputs[0], channels, staging):
        return
    block = _choose_block(out.shape[-2], out.shape[-1], channels, staging)
    waits_for_memory = operation.cost < _COSTLY and streaming.pays(plan.target, out, inputs)
    plan.launch(
        elementwise,
        *(out, inputs, *block),
        work=out.size * operation.cost,
        function=function,
        staging=staging,
        channels=channels,
        registers=_registers(operation.cost),
        streams=waits_for_memory and _has_long_runs(out, block),
    )


def _launch_reorder(
    plan: Plan, out: Operand, source: Operand, channels: int, staging: Sequence[Staging]
) -> bool:
    """Copy in long blocks, if one side is so narrow that such a block stays in cache."""
    narrow, size = min(abs(out.strides[-2]), abs(source.strides[-1])), out.dtype.itemsize
    others = [x for x, how in zip((out, source), staging, strict=True) if how is Staging.DIRECT]
    if (
        len(others) != 1
        or others[0].strides[-1] != 1
        or (not channels and narrow * size > _NARROW_BYTES)
    ):
        return False
    (rows, columns), rows_first = out.shape[-2:], abs(source.strides[-1]) == narrow
    # The windows of a source may overlap, and then its narrow side can be of any length.
    fits_scratch = bool(channels or rows <= narrow or not rows_first)
    streams = streaming.pays(plan.target, out, [source]) and fits_scratch
    # The cache holds a block of each side; with streaming, the next one's source and scratch too.
    block_bytes = plan.target.caches.second // (4 if streams else 2)
    length = block_bytes // (size * max(channels or narrow, _TRANSPOSED_SIDE // 4))
    length -= length % _TRANSPOSED_SIDE
    block = (rows, length) if channels or rows_first else (length, columns)
    plan.launch(
        relayout.reorder,
        *(out, source, *block),
        work=out.size,
        channels=channels,
        rows_first=rows_first,
        streams=streams,
    )
    return True


def _has_long_runs(out: Operand, block: tuple[int, int]) -> bool:
    """Whether a block of the result is worth streaming: the ends of a run are written as usual."""
    columns, (down, along) = out.shape[-1], out.strides[-2:]
    run = block[1] * block[0] if down == columns == block[1] else block[1]
    return along == 1 and run * out.dtype.itemsize >= 512


def _registers(cost: int) -> int:
    """Return how many vectors to compute side by side: a long chain waits on its own latency."""
    return 1 if cost < 3 else 4 if _COSTLY <= cost < 32 else 2


def _choose_block(
    rows: int, columns: int, channels: int, staging: Sequence[Staging]
) -> tuple[int, int]:
    if channels:
        return channels, _INTERLEAVED_PIXELS
    if Staging.TRANSPOSED not in staging:
        return _BLOCK // min(columns, _BLOCK), min(columns, _BLOCK)
    side = _TRANSPOSED_SIDE
    width = min(columns, max(side, _BLOCK // rows // side * side))
    return _BLOCK // width // side * side or rows, width


def _staging(x: Operand, channels: int, is_input: bool) -> Staging:
    down, along = x.strides[-2:]
    if x.slot == POSITIONS:
        return Staging.DIRECT
    if channels:
        return Staging.INTERLEAVED if (down, along) == (1, channels) else Staging.DIRECT
    return Staging.TRANSPOSED if is_input and down == 1 and abs(along) > 1 else Staging.DIRECT
