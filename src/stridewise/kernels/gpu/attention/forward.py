"""Attention for blocks of queries, whose sums are rescaled whenever a larger score turns up.

Where the blocks are too few to fill the device, as in decoding, the keys are cut into pieces.
"""

from functools import reduce
from operator import add

from stridewise.core.strides import ceil_div
from stridewise.ir.accumulator import State
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.maths import flushing_exp
from stridewise.ir.values import Value, greater, lanes_of, lesser, multiply_add
from stridewise.kernels.attention import Head, Scoring, lowest, mean, merge_batch, scoring
from stridewise.kernels.gpu.attention.squares import Shape, Squares, scored
from stridewise.kernels.gpu.teams import ENOUGH_GROUPS, Team, Teams, added
from stridewise.kernels.gpu.tiles import items_per_side
from stridewise.plans.attention import Attention, Heads
from stridewise.plans.plan import Plan

_LEAST_SQUARES = 2  # in a piece of the keys; one alone would not repay the second launch


def attention(
    k: Builder,
    heads: Heads[Array],
    out: Array,
    statistics: Array | None,
    scoring: Scoring,
    piece_length: Value,
    *,
    shape: Shape,
) -> None:
    """Emit it for each piece of the keys, which is the first axis of both results."""
    lanes = shape.own.lanes
    with k.groups(*shape.grid(out)) as ((piece, *at, down, across), item):
        head, squares = Head(heads, scoring, at), Squares(k, shape, item, down, across)
        sharers = Teams(items_per_side(k.target), interleave=True)
        team = Team(k, sharers, item, [shape.dtype], lanes)
        peak = k.variable(lowest(shape.dtype).spread(lanes))
        total = k.variable(0, value_type(shape.dtype).vector(lanes))

        bottom = lesser(squares.top + shape.own.length(k.target), head.query.shape[0])
        stop = lesser((piece + 1) * piece_length, head.keys_seen(bottom))
        with k.loop(stop, start=piece * piece_length, step=squares.step) as first:
            products = squares.products(head.key, head.query, first)
            scores = [
                scored(head, vector, [(query, key) for query in squares.own])
                for key, vector in zip(squares.others(first), products, strict=True)
            ]
            # A NaN may slip past `greater`, but it still reaches the sums.
            (largest,) = team.merged([reduce(greater, [*scores, peak.value])], _greatest)
            weights = [flushing_exp(score - largest) for score in scores]
            fade = flushing_exp(peak.value - largest)
            peak.value, total.value = largest, multiply_add(total.value, fade, reduce(add, weights))
            squares.scale_result(fade)
            squares.mix(weights, head.value, first, stop)

        (totals,) = team.merged([total.value], added)
        squares.write(out.at(piece, *at), [mean(x, totals) for x in squares.result()])
        if statistics:
            pairs = statistics.at(piece, *at)
            for query, *pair in zip(squares.own, *map(lanes_of, (peak.value, totals)), strict=True):
                with k.when(across.equals(0) & team.member.equals(0) & (query < bottom)):
                    pairs[query, 0], pairs[query, 1] = pair


def _greatest(a: State, b: State) -> State:
    return [greater(a[0], b[0])]


def join_pieces(
    k: Builder, out: Array, statistics: Array | None, means: Array, parts: Array
) -> None:
    """Emit the attention over all keys, from that over each piece and its statistics."""
    with k.parallel(*out.shape) as (*row, column):
        peak = k.variable(lowest(means.dtype))
        with k.loop(means.shape[0]) as piece:
            peak.value = greater(parts[piece, *row, 0], peak.value)
        weighted, total = (k.variable(0, value_type(means.dtype)) for _ in range(2))
        with k.loop(means.shape[0]) as piece:
            weight = parts[piece, *row, 1] * flushing_exp(parts[piece, *row, 0] - peak.value)
            weighted.value = multiply_add(means[piece, *row, column], weight, weighted.value)
            total.value += weight
        out[*row, column] = mean(weighted.value, total.value)
        if statistics:
            with k.when(column.equals(0)):
                statistics[*row, 0], statistics[*row, 1] = peak.value, total.value


def launch_attention(plan: Plan, op: Attention) -> None:
    """Launch it."""
    heads, out, statistics = merge_batch(op.heads, op.out, op.statistics)
    target, shape = plan.target, Shape.of(plan.target, heads.query.dtype, out)
    keys, least = heads.key.shape[-2], _LEAST_SQUARES * shape.others.length(target)
    piece = ceil_div(keys, max(ENOUGH_GROUPS // shape.groups(target, out), 1) * least) * least
    pieces = ceil_div(keys, piece)
    if pieces == 1:
        results = [x and x.broadcast((1, *x.shape)) for x in (out, statistics)]
    else:
        widths = out.shape[-1], 2
        results = [plan.temporary(shape.dtype, (pieces, *out.shape[:-1], n)) for n in widths]
    work = shape.groups(target, results[0]) * target.group_size
    plan.launch(attention, heads, *results, scoring(plan, op), piece, work=work, shape=shape)
    if pieces > 1:
        plan.launch(join_pieces, out, statistics, *results, work=out.size)
