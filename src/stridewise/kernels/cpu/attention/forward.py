"""Attention for blocks of queries, whose sums are rescaled whenever a larger score turns up."""

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.maths import flushing_exp
from stridewise.ir.values import Value, constant, greater, multiply_add
from stridewise.kernels.attention import (
    Head,
    Scoring,
    lowest,
    mean,
    merge_batch,
    scoring,
    work_of,
)
from stridewise.kernels.cpu.attention import pairs
from stridewise.kernels.cpu.attention.blocks import (
    KEYS,
    Scorer,
    Scratch,
    choose_blocks,
    shares_mask,
)
from stridewise.kernels.cpu.panels import Tile
from stridewise.plans.attention import Attention, Heads
from stridewise.plans.plan import Plan

_COPIES = 3  # of a query's size in scratch: its row, its lane and its sums


def attention(
    k: Builder,
    heads: Heads[Array],
    out: Array,
    statistics: Array | None,
    scoring: Scoring,
    block: Value,
    *,
    tile: Tile,
    shares_mask: bool,
) -> None:
    """Emit it. A task is a block of one head's queries."""
    (*batch, queries, columns), depth = out.shape, heads.query.shape[-1]
    scratch = Scratch(k, arithmetic_dtype(heads.query.dtype))
    rows = scratch.matrix(block, greater(depth, columns), tile)
    sums, scores = scratch.matrix(columns, block, tile), scratch.matrix(KEYS, tile.columns, tile)
    peaks, totals = (scratch.matrix(1, block, tile).at(0) for _ in range(2))

    with k.parallel(*batch, block_count(queries, block)) as (*at, index):
        head, (top, height) = Head(heads, scoring, at), block_range(index, block, queries)
        scorer = (pairs.PairScorer if tile.dot else Scorer)(
            k, scratch, head, block, tile, shares_mask
        )
        scorer.load_queries(rows, top, height)
        with k.loop(block, step=tile.lanes) as query:
            peaks.store(query, lowest(scratch.dtype).spread(tile.lanes))
            totals.store(query, constant(0, scratch.real.vector(tile.lanes)))

        with k.loop(head.keys_seen(top + height), step=KEYS) as first:
            scorer.load_keys(first)
            with k.loop(height, step=tile.columns) as left:
                count, panel = scorer.keys_seen(left), sums.starting_at(0, left)
                with k.when(count > 0):
                    scorer.score(scores, left, count)
                    running = peaks.starting_at(left), totals.starting_at(left)
                    fades = _weigh(k, scores, count, *running, tile)
                    with k.when(first > 0), k.loop(columns) as column:
                        for lane, fade in fades.items():
                            at_lane = column, lane
                            panel.store(at_lane, panel.load(at_lane, tile.lanes) * fade)
                    scorer.mix(panel, scores, count, first.equals(0))

        scratch.turn(rows, sums, height, columns, tile)
        result = out.at(*at).starting_at(top)
        scratch.map(result, rows, height, columns, lambda row, x: mean(x, totals[row]))
        if statistics:
            with k.loop(height) as row:
                pair = statistics.at(*at, top + row)
                pair[0], pair[1] = peaks[row], totals[row]


def _weigh(
    k: Builder, scores: Array, count: Value, peaks: Array, totals: Array, tile: Tile
) -> dict[int, Value]:
    """Turn a panel's scores into weights. Return the factor for each vector of the earlier sums."""
    lanes = tile.lanes
    before = {lane: peaks.load(lane, lanes) for lane in range(0, tile.columns, lanes)}
    # A NaN may slip past `greater`, but it still reaches the sums.
    largest = {lane: k.variable(peak) for lane, peak in before.items()}
    with k.loop(count) as key:
        for lane, peak in largest.items():
            peak.value = greater(scores.load((key, lane), lanes), peak.value)
    after = {lane: peak.value for lane, peak in largest.items()}

    added = {lane: k.variable(0, peak.type) for lane, peak in after.items()}
    with k.loop(count) as key:
        for lane, total in added.items():
            weights = flushing_exp(scores.load((key, lane), lanes) - after[lane])
            scores.store((key, lane), weights)
            total.value += weights

    fades = {lane: flushing_exp(before[lane] - after[lane]) for lane in before}
    for lane, fade in fades.items():
        peaks.store(lane, after[lane])
        totals.store(lane, multiply_add(totals.load(lane, lanes), fade, added[lane].value))
    return fades


def launch_attention(plan: Plan, op: Attention) -> None:
    """Launch it."""
    tile, block = choose_blocks(
        plan.target, op.heads, _COPIES, pairs.choose_tile(plan.target, op.heads)
    )
    plan.launch(
        attention,
        *merge_batch(op.heads, op.out, op.statistics),
        scoring(plan, op),
        block,
        work=work_of(op.heads),
        tile=tile,
        shares_mask=shares_mask(op.heads),
    )
