"""Running sums and products on a CPU, in 64 bits, with vectors along a line or across many."""

from typing import Any

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.casts import cast, value_type
from stridewise.ir.values import Value, constant, lesser, shuffle
from stridewise.kernels.maps import in_lines
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import Scan

_COLUMNS = 1024  # of totals to a task, which leave room in the first cache
_LEAST_COLUMNS = 4
_LANES = 8  # three rounds of shuffles; and products of so many float32 cannot overflow float64
_CHAINS = 4  # lines that are walked at once hide the latency of each one's arithmetic


def _neutral(wide: DType, multiplies: bool) -> Value:
    return constant(1 if multiplies else -0.0, value_type(wide))  # 0.0 would change a -0.0


def _step(total: Value, term: Value, multiplies: bool) -> Value:
    return total * term if multiplies else total + term


def scan_in_vectors(k: Builder, out: Array, x: Array, *, wide: DType, multiplies: bool) -> None:
    """Emit the running total along the last axis, a vector at a time."""
    *lines, length = out.shape
    neutral = _neutral(wide, multiplies)
    with k.parallel(*lines) as line:
        total = k.variable(neutral)
        for i, lanes in k.strips(length, _LANES):
            terms = cast(x.load((*line, i), lanes), neutral.type)
            for distance in (1 << n for n in range(lanes.bit_length() - 1)):
                picks = range(lanes - distance, 2 * lanes - distance)
                terms = _step(shuffle([neutral.spread(lanes), terms], picks), terms, multiplies)
            before = total.value
            out.store((*line, i), _step(before, terms, multiplies))
            total.value = _step(before, shuffle([terms], [lanes - 1]), multiplies)


def scan_in_order(
    k: Builder, out: Array, x: Array, *, wide: DType, multiplies: bool, chains: int
) -> None:
    """Emit the running total along the last axis, an element at a time, of several lines."""
    *outer, rows, length = out.shape
    neutral = _neutral(wide, multiplies)
    with k.parallel(*outer, block_count(rows, chains)) as (*at, block):
        # A short block repeats its last line, which stores the same again.
        lines = [(*at, lesser(block * chains + n, rows - 1)) for n in range(chains)]
        totals = [k.variable(neutral) for _ in lines]
        with k.loop(length) as i:
            for line, total in zip(lines, totals, strict=True):
                total.value = _step(total.value, cast(x[*line, i], neutral.type), multiplies)
                out[*line, i] = total.value


def scan_across(k: Builder, out: Array, x: Array, *, wide: DType, multiplies: bool) -> None:
    """Emit the running total down the last axis but one."""
    *outer, length, columns = out.shape
    neutral, totals = _neutral(wide, multiplies), local_array(k, wide, _COLUMNS)
    widths = 2 * k.target.lanes(wide), _LEAST_COLUMNS
    with k.parallel(*outer, block_count(columns, _COLUMNS)) as (*at, block):
        left, width = block_range(block, _COLUMNS, columns)
        for column, lanes in k.strips(width, *widths):
            totals.store(column, neutral.spread(lanes))
        with k.loop(length) as i:
            for column, lanes in k.strips(width, *widths):
                term = cast(x.load((*at, i, left + column), lanes), neutral.type)
                total = _step(totals.load(column, lanes), term, multiplies)
                totals.store(column, total)
                out.store((*at, i, left + column), total)


def launch_scan(plan: Plan, op: Scan) -> None:
    """Launch it, with vectors on the axis that has the shortest stride."""
    out, x = in_lines(op.axis, op.out, op.x)
    length, kind = out.shape[-1], dtypes.kind(x.dtype)
    wide = {"f": dtypes.float64, "u": dtypes.uint64}.get(kind, dtypes.int64)
    options: dict[str, Any] = {"work": 2 * out.size, "wide": wide, "multiplies": op.multiplies}
    rank, lines = len(out.shape), out.shape[-2]
    if lines >= _LEAST_COLUMNS and out.strides[-2] < out.strides[-1]:
        order = *range(rank - 2), rank - 1, rank - 2
        plan.launch(scan_across, out.permuted(*order), x.permuted(*order), **options)
    elif kind == "f" and x.dtype != wide and length >= _LANES:
        # With no bits to spare, regrouping would show: sums of positive terms might fall.
        plan.launch(scan_in_vectors, out, x, **options)
    else:
        chains = _CHAINS if kind == "f" and lines > 1 else 1
        plan.launch(scan_in_order, out, x, **options, chains=chains)
