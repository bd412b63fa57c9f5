"""Elementwise functions, copies and casts, with broadcasting, over any mix of layouts.

Every problem becomes blocks of rows and columns, with vectors along the columns. An operand that
is contiguous down the rows instead is reordered on its way through the cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from stridewise.core.dtypes import DType, bits_dtype, float32
from stridewise.core.strides import ceil_div, merge_axes
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import cast, value_type
from stridewise.ir.values import U8, Value, constant
from stridewise.kernels import relayout
from stridewise.kernels.gpu.elementwise import launch_map
from stridewise.kernels.plan import POSITIONS, Operand, Operation, Plan

Function: TypeAlias = Callable[..., Value]

_BLOCK = 4096  # elements
_TRANSPOSED_SIDE = 64
_NARROW_BYTES = 1024
_REORDERED_BYTES = 256 << 10
_FEW_CHANNELS = 4
_USUAL_RANK = 4  # lower ranks are padded to it, to share one kernel


@dataclass(frozen=True)
class Casting:
    """A function whose inputs are first cast, each to its entry in `dtypes`."""

    function: Function
    dtypes: tuple[DType, ...]

    def __call__(self, *loaded: Value) -> Value:
        """Return the function of values as they were loaded."""
        return self.function(*map(cast, loaded, map(value_type, self.dtypes)))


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
) -> None:
    """Emit `out = function(*inputs)`."""
    *outer, rows, columns = out.shape
    widest = k.target.lanes(out.dtype, *function.dtypes, *(x.dtype for x in inputs))
    widest = max(widest, registers * min(widest, k.target.lanes(float32)))
    widths = (widest, widest // 4) if widest > 8 else (widest,)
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
        results = scratch_for(block) if staging[0] is Staging.INTERLEAVED else block

        with k.loop(height) as row:
            repeated = {x: x[row, 0] for x in sources if x.strides[-1] == 0}
            for column, lanes in k.strips(width, *widths):
                loaded = [
                    repeated[x] if x in repeated else x.load((row, column), lanes) for x in sources
                ]
                results.store((row, column), function(*loaded).spread(lanes))

        if results is not block:
            relayout.interleave(k, block, results, channels, width)


@dataclass(frozen=True)
class Map(Operation):
    """`out = function(*inputs)`, where the inputs have the shape of `out`."""

    out: Operand
    inputs: Sequence[Operand]
    function: Casting
    cost: int  # of the function, with an addition as 1

    @property
    def reads(self) -> Sequence[Operand]:
        """The operands that it reads."""
        return self.inputs

    def lower(self, plan: Plan) -> None:
        """Add the one launch."""
        operands, function = [self.out, *self.inputs], self.function
        if function.function in (identity, _zero) and len({x.dtype for x in operands}) == 1:
            # Moving bits needs no conversion, and one kernel serves all dtypes of a size.
            operands = [x._replace(dtype=bits_dtype(x.dtype)) for x in operands]
            function = Casting(function.function, tuple(x.dtype for x in operands[1:]))
        operands, channels = _rows_and_columns_last(_merged(operands))
        if plan.target.is_gpu:
            launch_map(plan, operands, function)
            return
        staging = tuple(_staging(x, channels, is_input=i > 0) for i, x in enumerate(operands))
        rows, columns = operands[0].shape[-2:]
        is_copy = function.function is identity and operands[0].dtype == operands[1].dtype
        if is_copy and _launch_reorder(plan, operands[0], operands[1], channels, staging):
            return
        plan.launch(
            elementwise,
            *(operands[0], operands[1:], *_choose_block(rows, columns, channels, staging)),
            work=self.out.size * self.cost,
            function=function,
            staging=staging,
            channels=channels,
            registers=_registers(self.cost),
        )


def _launch_reorder(
    plan: Plan, out: Operand, source: Operand, channels: int, staging: Sequence[Staging]
) -> bool:
    """Copy without scratch, if one side is so narrow that a long block of it stays in cache."""
    narrow, size = min(abs(out.strides[-2]), abs(source.strides[-1])), out.dtype.itemsize
    others = [x for x, how in zip((out, source), staging, strict=True) if how is Staging.DIRECT]
    if (
        len(others) != 1
        or others[0].strides[-1] != 1
        or (not channels and narrow * size > _NARROW_BYTES)
    ):
        return False
    (rows, columns), rows_first = out.shape[-2:], abs(source.strides[-1]) == narrow
    length = _REORDERED_BYTES // (size * max(channels or narrow, _TRANSPOSED_SIDE // 4))
    length -= length % _TRANSPOSED_SIDE
    block = (rows, length) if channels or rows_first else (length, columns)
    plan.launch(
        relayout.reorder,
        out,
        source,
        *block,
        work=out.size,
        channels=channels,
        rows_first=rows_first,
    )
    return True


def _registers(cost: int) -> int:
    """Return how many vectors to compute side by side: a long chain waits on its own latency."""
    return 1 if cost < 8 else 4 if cost < 32 else 2


def _choose_block(
    rows: int, columns: int, channels: int, staging: Sequence[Staging]
) -> tuple[int, int]:
    if channels:
        return channels, _BLOCK // _FEW_CHANNELS
    if Staging.TRANSPOSED not in staging:
        return ceil_div(_BLOCK, min(columns, _BLOCK)), min(columns, _BLOCK)
    side = _TRANSPOSED_SIDE
    width = min(columns, max(side, _BLOCK // rows // side * side))
    return _BLOCK // width // side * side or rows, width


def plan_elementwise(
    plan: Plan,
    function: Function,
    out: Operand,
    inputs: Sequence[Operand],
    dtypes: Sequence[DType],
    cost: int = 1,
) -> None:
    """Plan `out = function(*inputs)`, with the inputs broadcast and cast to `dtypes`."""
    if out.size:
        plan.add(
            Map(
                out,
                [x.broadcast(out.shape) for x in inputs],
                Casting(function, tuple(dtypes)),
                cost,
            )
        )


def plan_copy(plan: Plan, out: Operand, source: Operand) -> None:
    """Plan `out[...] = source`: broadcast, relayout and cast in one pass."""
    plan_elementwise(plan, identity, out, [source], [source.dtype])


def plan_zero(plan: Plan, out: Operand) -> None:
    """Plan `out[...] = 0`."""
    plan_elementwise(plan, _zero, out, [], [])


def copied(
    plan: Plan, source: Operand, dtype: DType, order: Sequence[int] | None = None
) -> Operand:
    """Return a dense temporary copy, with its axes in `order` or else row-major."""
    copy = plan.temporary(dtype, source.shape, order)
    plan_copy(plan, copy, source)
    return copy


def identity(x: Value) -> Value:
    """Return `x`: the function of a copy."""
    return x


def _zero() -> Value:
    return constant(0, U8)


def _merged(operands: Sequence[Operand]) -> list[Operand]:
    """Return the operands with the fewest axes, in the first one's memory order."""
    out = operands[0]
    order = sorted(range(len(out.shape)), key=lambda axis: -abs(out.strides[axis]))
    ordered = [x.permuted(*order) for x in operands]
    shape, strides = merge_axes(ordered[0].shape, *(x.strides for x in ordered))
    padding = max(_USUAL_RANK - len(shape), 0)
    return [
        x.view((1,) * padding + shape, (0,) * padding + steps)
        for x, steps in zip(operands, strides, strict=True)
    ]


def _rows_and_columns_last(operands: list[Operand]) -> tuple[list[Operand], int]:
    """Choose the two axes of a block. Also return the number of rows, if those are interleaved."""
    out, *inputs = (x for x in operands if x.slot != POSITIONS)
    last = len(out.shape) - 1
    rows, columns, channels = last - 1, last, 0
    if 1 < out.shape[last] <= _FEW_CHANNELS and out.strides[-2:] == (out.shape[last], 1):
        rows, columns, channels = last, last - 1, out.shape[last]
    elif across := [x for x in inputs if abs(x.strides[last]) > 1 and 1 in x.strides]:
        rows = across[0].strides.index(1)
        if across[0].strides[last] == out.shape[rows] <= _FEW_CHANNELS:
            channels = out.shape[rows]
    outer = [axis for axis in range(last + 1) if axis not in (rows, columns)]
    return [x.permuted(*outer, rows, columns) for x in operands], channels


def _staging(x: Operand, channels: int, is_input: bool) -> Staging:
    down, along = x.strides[-2:]
    if x.slot == POSITIONS:
        return Staging.DIRECT
    if channels:
        return Staging.INTERLEAVED if (down, along) == (1, channels) else Staging.DIRECT
    return Staging.TRANSPOSED if is_input and down == 1 and abs(along) > 1 else Staging.DIRECT
