"""Attention for queries too few to fill a vector, as in decoding.

Vectors run along the depth, and keys and values are read once, where they lie.
"""

import math
from dataclasses import replace

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.ir.accumulator import Accumulator, sums_of_lanes
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder
from stridewise.ir.maths import flushing_exp
from stridewise.ir.target import Target
from stridewise.ir.values import Value, constant, greater, lesser, multiply_add
from stridewise.kernels.attention import (
    Head,
    Scoring,
    as_bias,
    biased,
    lowest,
    mean,
    merge_batch,
    scoring,
    work_of,
)
from stridewise.kernels.cpu.attention.blocks import Scratch
from stridewise.kernels.cpu.microkernel import Sums
from stridewise.kernels.cpu.panels import Tile
from stridewise.plans.attention import WIDEST_HEAD, Attention, Heads
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan

_MOST_QUERIES = 6  # more are faster with a lane each, though some lanes stay empty
_KEYS = 128  # in a block, which stays in cache from one query to the next
_CHAINS = 8  # sums side by side: they hide a multiply-add's latency, and fit any registers
_COST = 4  # of a multiply-add whose operand comes from memory


def few_queries(
    k: Builder,
    heads: Heads[Array],
    out: Array,
    statistics: Array | None,
    scoring: Scoring,
    *,
    tile: Tile,
) -> None:
    """Emit it. A task is a head, whose depth is whole vectors and whose columns are whole tiles."""
    (*batch, queries, columns), depth = out.shape, heads.query.shape[-1]
    real, lanes = arithmetic_dtype(heads.query.dtype), tile.lanes
    scratch = Scratch(k, real)
    rows, sums = (local_array(k, real, _MOST_QUERIES, WIDEST_HEAD) for _ in range(2))
    peaks, totals = (local_array(k, real, _MOST_QUERIES) for _ in range(2))
    scores = local_array(k, real, _KEYS + lanes)

    with k.parallel(*batch) as at:
        head = Head(heads, scoring, at)
        scratch.map(rows, head.query, queries, depth, lambda row, x: x * head.scale)
        scratch.clear(sums, queries, columns)
        with k.loop(queries) as query:
            peaks[query], totals[query] = lowest(real), constant(0, scratch.real)

        with k.loop(head.keys_seen(queries), step=_KEYS) as first, k.loop(queries) as query:
            count = lesser(head.keys_seen(query + 1) - first, _KEYS)
            keys, values = head.key.starting_at(first), head.value.starting_at(first)
            with k.when(count > 0):
                _score(k, scores, rows.at(query), keys, count, lanes)
                if head.mask:
                    for key, width in k.strips(count, lanes):
                        bias = as_bias(head.mask.load((query, first + key), width), scratch.real)
                        scores.store(key, biased(scores.load(key, width), bias))
                running = peaks.starting_at(query), totals.starting_at(query)
                fade = _weigh(k, scores, count, *running, lanes)
                with k.loop(columns, step=lanes) as column:
                    sums.store((query, column), sums.load((query, column), lanes) * fade)
                with k.loop(columns, step=tile.columns) as left:
                    added = Sums(k, real, tile)
                    added.add_products([scores], values.starting_at(0, left), count)
                    added.store(sums.starting_at(query, left), first.equals(0))

        scratch.map(out.at(*at), sums, queries, columns, lambda row, x: mean(x, totals[row]))
        if statistics:
            with k.loop(queries) as query:
                pair = statistics.at(*at, query)
                pair[0], pair[1] = peaks[query], totals[query]


def _score(k: Builder, scores: Array, query: Array, keys: Array, count: Value, lanes: int) -> None:
    """Emit the products of a query with some keys. The last may be repeated past their end."""
    group = min(lanes, _CHAINS)
    with k.loop(count, step=group) as first:
        lines = [keys.at(lesser(first + i, count - 1)) for i in range(group)]
        dots = [k.variable(0, query[0].type.vector(lanes)) for _ in lines]
        with k.loop(keys.shape[1], step=lanes) as i:
            part = query.load(i, lanes)
            for line, dot in zip(lines, dots, strict=True):
                dot.value = multiply_add(part, line.load(i, lanes), dot.value)
        scores.store(first, sums_of_lanes([dot.value for dot in dots]))


def _weigh(k: Builder, scores: Array, count: Value, peak: Array, total: Array, lanes: int) -> Value:
    """Turn scores into weights, and return the factor for the earlier sums."""
    before = peak[0]
    scores.store(count, constant(-math.inf, before.type.vector(lanes)))
    largest = Accumulator(k, [before], lambda a, b: [greater(b[0], a[0])], {lanes, 1})
    with k.loop(count, step=lanes) as key:
        largest.add(scores.load(key, lanes))
    (after,) = largest.total()
    added = Accumulator(k, [constant(0, before.type)], lambda a, b: [a[0] + b[0]], {lanes, 1})
    with k.loop(count, step=lanes) as key:
        weights = flushing_exp(scores.load(key, lanes) - after)
        scores.store(key, weights)
        added.add(weights)
    fade = flushing_exp(before - after)
    peak[0], total[0] = after, multiply_add(total[0], fade, added.total()[0])
    return fade


def _choose_tile(target: Target, heads: Heads[Operand]) -> Tile:
    columns = heads.value.shape[-1]
    lanes = math.gcd(target.lanes(heads.query.dtype), heads.query.shape[-1], columns)
    return Tile(1, max(n for n in range(1, _CHAINS + 1) if columns // lanes % n == 0), lanes)


def suits(op: Attention, target: Target) -> bool:
    """Whether the queries are few, for the width of the vectors that divide the heads."""
    lanes, widest = _choose_tile(target, op.heads).lanes, target.lanes(op.heads.query.dtype)
    return op.out.shape[-2] * widest <= _MOST_QUERIES * lanes


def launch_few(plan: Plan, op: Attention) -> None:
    """Launch it."""
    plan.launch(
        few_queries,
        *merge_batch(op.heads, op.out, op.statistics),
        scoring(plan, op),
        work=_COST * work_of(op.heads),
        tile=_choose_tile(plan.target, op.heads),
    )


def shares_keys(op: Attention, target: Target) -> bool:
    """Whether heads that are neighbours have the same keys and values, and one query each."""
    heads, shape = op.heads, op.out.shape
    if len(shape) < 3 or shape[-2] > 1 or shape[-3] == 1 or (op.is_causal and not heads.lengths):
        return False
    return not any(x.strides[-3] for x in (heads.key, heads.value, heads.lengths) if x)


def heads_as_queries(plan: Plan, op: Attention) -> None:
    """Rewrite them as one head, so that they read those once. A last query sees every key."""
    query, key, value, mask, lengths = op.heads

    def swapped(x: Operand) -> Operand:
        return x.permuted(*range(len(x.shape) - 3), -2, -3, -1)

    heads = Heads(
        swapped(query),
        key.sliced(-3, 0, 1),
        value.sliced(-3, 0, 1),
        mask and swapped(mask),
        lengths and lengths.sliced(-3, 0, 1),
    )
    statistics = op.statistics and swapped(op.statistics)
    plan.add(replace(op, out=swapped(op.out), statistics=statistics, heads=heads, is_causal=False))
