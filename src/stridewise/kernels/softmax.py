"""Softmax and its logarithm along any axis, in three passes over data that stays in cache."""

import math
from collections.abc import Callable, Iterator, Sequence

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.strides import is_dense
from stridewise.ir import maths
from stridewise.ir.accumulator import Accumulator, State
from stridewise.ir.arrays import Array, Coordinates
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import value_type
from stridewise.ir.values import F64, Value, constant, greater, select
from stridewise.kernels.elementwise import copied
from stridewise.kernels.gpu import softmax as gpu
from stridewise.kernels.plan import Operand, Plan

_COLUMNS = 64
_COST = 4


def softmax_along(k: Builder, out: Array, x: Array, *, logarithm: bool) -> None:
    """Emit the softmax of each row of (rows, length)."""
    rows, length = out.shape
    widths = (2 * k.target.lanes(out.dtype), k.target.lanes(out.dtype) // 2, 1)
    with k.parallel(rows) as (row,):
        _normalise(k, out.at(row), x.at(row), lambda: k.strips(length, *widths), widths, logarithm)


def softmax_across(k: Builder, out: Array, x: Array, *, logarithm: bool) -> None:
    """Emit the softmax down the middle axis of (outer, length, columns)."""
    outer, length, columns = out.shape
    with k.parallel(outer, block_count(columns, _COLUMNS)) as (i, block):
        left, width = block_range(block, _COLUMNS, columns)
        for column, lanes in k.strips(left + width, k.target.lanes(out.dtype), start=left):

            def sweep(
                column: Value = column, lanes: int = lanes
            ) -> Iterator[tuple[Coordinates, int]]:
                with k.loop(length) as j:
                    yield (j, column), lanes

            _normalise(k, out.at(i), x.at(i), sweep, [lanes], logarithm)


def _normalise(
    k: Builder,
    out: Array,
    x: Array,
    sweep: Callable[[], Iterator[tuple[Coordinates, int]]],
    widths: Sequence[int],
    logarithm: bool,
) -> None:
    """Emit the three passes. `sweep` loops over the axis, with vectors of the given widths."""
    real = value_type(out.dtype)
    # Storing the weights in a 16-bit result would round them twice, so those are computed again.
    stores_weights = out.dtype == arithmetic_dtype(out.dtype) and not logarithm

    # A NaN may slip past `greater`, but it still reaches the sum, and so every result.
    largest = Accumulator(k, [constant(-math.inf, real)], lambda a, b: [greater(*a, *b)], widths)
    for at, lanes in sweep():
        largest.add(x.load(at, lanes))
    (peak,) = largest.total()

    # A logarithm needs the digits that 1 + small would lose, so the peak's own 1 is kept apart.
    sums = Accumulator(k, [constant(0, F64)] * (1 + logarithm), _add, widths)
    for at, lanes in sweep():
        shifted = x.load(at, lanes) - peak
        weight, is_peak = maths.exp(shifted), shifted.equals(0)
        parts = [select(is_peak, 0, weight), is_peak] if logarithm else [weight]
        sums.add(*(part.to(F64) for part in parts))
        if stores_weights:
            out.store(at, weight)
    total, *peaks = sums.total()

    for at, lanes in sweep():
        if logarithm:
            others = (total + (peaks[0] - 1)).to(real)
            out.store(at, (x.load(at, lanes) - peak) - maths.log1p(others))
        else:
            weight = out.load(at, lanes) if stores_weights else maths.exp(x.load(at, lanes) - peak)
            out.store(at, weight * (1 / total).to(real))


def _add(a: State, b: State) -> State:
    return [x + y for x, y in zip(a, b, strict=True)]


def plan_softmax(plan: Plan, out: Operand, x: Operand, axis: int, logarithm: bool) -> None:
    """Plan the softmax of `x` along `axis`, into a dense `out`."""
    if plan.target.is_gpu:
        gpu.plan_softmax(plan, out, x, axis, logarithm)
        return
    order = sorted(range(len(out.shape)), key=lambda i: -out.strides[i])
    if x.dtype != out.dtype or not is_dense(x.shape, x.strides, order):
        x = copied(plan, x, out.dtype, order)
    length = out.shape[axis]
    columns = out.strides[axis] if length > 1 else 1
    shape, strides = (
        (out.size // (length * columns), length, columns),
        (length * columns, columns, 1),
    )
    rank = 3 if columns > 1 else 2
    plan.launch(
        softmax_across if columns > 1 else softmax_along,
        *(operand.view(shape[:rank], strides[:rank]) for operand in (out, x)),
        work=_COST * out.size,
        logarithm=logarithm,
    )
