"""Attention's gradients, from scores that are computed again a block at a time.

With weights P and the result's gradient G, the scores' is D = P * (G @ value.T - sum(G * result)).
The value's is then P.T @ G, the key's D.T @ query, and the query's D @ key.
"""

from math import prod
from typing import Generic, NamedTuple

from stridewise.core.strides import ceil_div
from stridewise.ir.accumulator import Accumulator
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, unravel
from stridewise.ir.maths import flushing_exp
from stridewise.ir.values import Value, as_index, constant, greater, lesser
from stridewise.kernels.attention import (
    Head,
    Scoring,
    merge_batch,
    scoring,
    share,
    work_of,
)
from stridewise.kernels.cpu.attention.blocks import (
    ENOUGH_TASKS,
    KEYS,
    Scorer,
    Scratch,
    choose_blocks,
    rounded_up,
    shares_mask,
    turned,
)
from stridewise.kernels.cpu.microkernel import choose_tile
from stridewise.kernels.cpu.panels import Tile
from stridewise.plans.attention import AttentionGradient, Heads
from stridewise.plans.launches import Memory
from stridewise.plans.maps import plan_zero
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Sum
from stridewise.plans.reductions import plan_reduce

_COPIES = 5  # of a query's size in scratch: its row and lane, those of G, and its gradient
_COST = 3  # in forward passes


class Known(NamedTuple, Generic[Memory]):
    """What is known of each query."""

    grad: Memory
    mixed: Memory
    statistics: Memory


class Wanted(NamedTuple, Generic[Memory]):
    """The gradients. Those of key and value start with an axis for the parts of the queries."""

    query: Memory
    key: Memory
    value: Memory
    mask: Memory | None


def attention_gradient(
    k: Builder,
    heads: Heads[Array],
    known: Known[Array],
    wanted: Wanted[Array],
    scoring: Scoring,
    repeats: tuple[Value, ...],
    block: Value,
    *,
    tile: Tile,
    key_tile: Tile,
    shares_mask: bool,
) -> None:
    """Emit them. A task is a part of a head's queries; or all the heads that a mask `repeats` in.

    So no two tasks add to the same memory, and the order of the additions is fixed.
    """
    parts, *batch, keys, depth = wanted.key.shape
    queries, columns = known.grad.shape[-2:]
    grid = [size // count for size, count in zip(batch, repeats, strict=True)]
    with k.parallel(*grid, parts) as (*first, part), k.loop(prod(repeats)) as turn:
        at = [a + b for a, b in zip(first, unravel(turn, repeats), strict=True)]
        ours = Wanted(
            wanted.query.at(*at),
            wanted.key.at(part, *at),
            wanted.value.at(part, *at),
            wanted.mask and wanted.mask.at(*at),
        )
        scratch, head = Scratch(k, wanted.query.dtype), Head(heads, scoring, at)
        scratch.clear(ours.key, keys, depth)
        scratch.clear(ours.value, keys, columns)
        scorer = Scorer(k, scratch, head, block, tile, shares_mask)
        task = _Queries(k, scratch, head, scorer, block, tile, key_tile)
        with k.loop(queries, start=part * block, step=parts * block) as top:
            height = lesser(queries - top, block)
            task.load(Known(*(x.at(*at).starting_at(top) for x in known)), top, height)
            with k.loop(head.keys_seen(top + height), step=KEYS) as first_key:
                task.add_keys(ours, first_key)
            task.store(ours.query.starting_at(top))


class _Queries:
    """One block of queries in scratch."""

    def __init__(
        self,
        k: Builder,
        scratch: Scratch,
        head: Head,
        scorer: Scorer,
        block: Value,
        tile: Tile,
        key_tile: Tile,
    ) -> None:
        self._k, self._scratch, self._head, self._scorer = k, scratch, head, scorer
        self._tile, self._key_tile = tile, key_tile
        self._depth, self._columns = depth, columns = head.query.shape[1], head.value.shape[1]
        # The queries' gradient is turned into their room, in panels of the other tile.
        self._queries = scratch.matrix(block, rounded_up(depth, tile.columns), key_tile)
        self._grads = scratch.matrix(block, columns, key_tile)
        self._grad_panels, self._sums = (scratch.matrix(n, block, tile) for n in (columns, depth))
        self._weights, self._of_scores = (scratch.matrix(KEYS, block, tile) for _ in range(2))
        self._of_keys = scratch.matrix(KEYS, greater(depth, columns), key_tile)
        self._of_mask = scratch.matrix(block, KEYS, tile)
        self._per_query = scratch.matrix(2, block, tile)  # the largest score, and sum(G * result)

    def load(self, known: Known[Array], top: Value, height: Value) -> None:
        """Emit the copying in. G is divided by the sum of the weights, so that P need not be."""
        k, scratch, columns = self._k, self._scratch, self._columns
        self._top, self._height = top, height
        # Stale bits in a ragged panel may be subnormals, which slow some processors down.
        for rows, width in [(self._queries, self._depth), (self._grads, columns)]:
            ragged = width % self._key_tile.columns
            scratch.clear_panels(
                rows.starting_at(0, width - ragged), height, ragged, self._key_tile
            )
        self._scorer.load_queries(self._queries, top, height)
        scratch.map(
            self._grads, known.grad, height, columns, lambda i, x: x * share(known.statistics[i, 1])
        )
        scratch.turn(self._grad_panels, self._grads, columns, height, self._tile)
        scratch.clear_panels(self._sums, self._depth, height, self._tile)
        scratch.clear_panels(self._per_query, as_index(2), height, self._tile)
        with k.loop(height) as row:
            widths, zero = [k.target.lanes(scratch.dtype), 1], constant(0, scratch.real)
            dot = Accumulator(k, [zero], lambda a, b: [a[0] + b[0]], widths)
            for column, lanes in k.strips(columns, *widths):
                at = row, column
                dot.add(self._grads.load(at, lanes) * known.mixed.load(at, lanes))
            self._per_query[0, row] = known.statistics[row, 0]
            self._per_query[1, row] = dot.total()[0]

    def add_keys(self, wanted: Wanted[Array], first: Value) -> None:
        """Emit what one block of keys adds to each gradient."""
        k, scratch, tile, height = self._k, self._scratch, self._tile, self._height
        count = self._scorer.load_keys(first)
        with k.loop(height, step=tile.columns) as left:
            self._add_panel(left, count)
        for out, scores, rows, width in [
            (wanted.value, self._weights, self._grads, self._columns),
            (wanted.key, self._of_scores, self._queries, self._depth),
        ]:
            with k.loop(width, step=self._key_tile.columns) as left:
                sums, panel = (x.starting_at(0, left) for x in (self._of_keys, rows))
                scratch.multiply(sums, scores, panel, count, height, self._key_tile)
            scratch.map(out.starting_at(first), self._of_keys, count, width, adds=True)
        if wanted.mask:
            scratch.turn(self._of_mask, self._of_scores, height, count, tile)
            corner = wanted.mask.starting_at(self._top, first)
            scratch.map(corner, self._of_mask, height, count, adds=True)

    def _add_panel(self, left: Value, keys: Value) -> None:
        """Emit P and D for one panel of queries, and what D adds to their gradient."""
        k, scratch, scorer, tile = self._k, self._scratch, self._scorer, self._tile
        weights, of_scores, grads, sums, per_query = (
            x.starting_at(0, left)
            for x in (
                self._weights,
                self._of_scores,
                self._grad_panels,
                self._sums,
                self._per_query,
            )
        )
        count = scorer.keys_seen(left)
        scorer.score(weights, left, count)
        scratch.multiply(of_scores, scorer.values, grads, count, self._columns, tile)
        with k.loop(count) as key:
            for lane in range(0, tile.columns, tile.lanes):
                at, (peak, expected) = (
                    (key, lane),
                    (per_query.load((i, lane), tile.lanes) for i in (0, 1)),
                )
                weight = flushing_exp(weights.load(at, tile.lanes) - peak)
                weights.store(at, weight)
                of_scores.store(at, weight * (of_scores.load(at, tile.lanes) - expected))
        for unseen in (weights, of_scores):
            scratch.clear_panels(unseen.starting_at(count), keys - count, tile.columns, tile)
        never = as_index(0) > 0
        scratch.multiply(sums, turned(scorer.keys), of_scores, self._depth, count, tile, never)

    def store(self, out: Array) -> None:
        """Emit the copying out of the queries' gradient."""
        size, scale = (self._height, self._depth), self._head.scale
        self._scratch.turn(self._queries, self._sums, *size, self._tile)
        self._scratch.map(out, self._queries, *size, lambda row, x: x * scale)


def launch_gradient(plan: Plan, op: AttentionGradient) -> None:
    """Launch it. With few heads, their queries are cut into parts whose sums are added after."""
    real, (*batch, queries, depth) = op.out.dtype, op.out.shape
    tile, block = choose_blocks(plan.target, op.heads, _COPIES)
    parts = 1 if op.of_mask else min(ceil_div(ENOUGH_TASKS, prod(batch)), ceil_div(queries, block))
    of_mask = op.of_mask and op.of_mask.broadcast((*batch, queries, op.of_key.shape[-2]))
    totals = op.of_key, op.of_value
    partials = [
        plan.temporary(real, (parts, *x.shape)) if parts > 1 else x.broadcast((1, *x.shape))
        for x in totals
    ]
    heads, *known, of_query, of_mask, of_key, of_value = merge_batch(
        op.heads, op.grad, op.mixed, op.statistics, op.out, of_mask, *(x.at(0) for x in partials)
    )
    of_key, of_value = (
        x.view((parts, *x.shape), (whole.strides[0], *x.strides))
        for x, whole in zip((of_key, of_value), partials, strict=True)
    )
    repeats = [
        size if of_mask and not of_mask.strides[axis] else 1
        for axis, size in enumerate(of_query.shape[:-2])
    ]
    if op.of_mask:
        plan_zero(plan, op.of_mask)
    plan.launch(
        attention_gradient,
        heads,
        Known[Operand](*known),
        Wanted(of_query, of_key, of_value, of_mask),
        scoring(plan, op),
        repeats,
        block,
        work=_COST * work_of(op.heads),
        tile=tile,
        key_tile=choose_tile(plan.target, real, max(depth, op.grad.shape[-1])),
        shares_mask=shares_mask(op.heads),
    )
    if parts > 1:
        for total, partial in zip(totals, partials, strict=True):
            plan_reduce(plan, Sum(real), total, [partial], [0])
