"""Attention's gradients, a launch for each. The weights are worked out again, a square at a time.

Each work-group owns the rows that it writes, so only a mask's gradient needs atomic sums.
"""

import math
from collections.abc import Sequence
from operator import mul
from typing import Generic, Literal, NamedTuple

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.maths import flushing_exp
from stridewise.ir.values import Value, as_index, greater, join, lanes_of, lesser, select
from stridewise.kernels.attention import Head, Scoring, merge_batch, scoring, share
from stridewise.kernels.gpu.atomics import add_atomically
from stridewise.kernels.gpu.attention.squares import Shape, Squares, scored
from stridewise.plans.attention import AttentionGradient, Heads
from stridewise.plans.launches import Memory
from stridewise.plans.maps import Casting, plan_zero
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Sum
from stridewise.plans.reductions import plan_reduce


class Known(NamedTuple, Generic[Memory]):
    """What is known of each query."""

    grad: Memory
    statistics: Memory
    expected: Memory  # (*batch, query, 1): the mean of its weights' gradients, under those weights


def attention_gradient(
    k: Builder,
    heads: Heads[Array],
    known: Known[Array],
    out: Array,
    of_mask: Array | None,
    scoring: Scoring,
    *,
    shape: Shape,
    of: Literal["query", "key", "value"],
) -> None:
    """Emit one of the three."""
    with k.groups(*shape.grid(out)) as ((*at, down, across), item):
        head, squares = Head(heads, scoring, at), Squares(k, shape, item, down, across)
        grad, statistics, expected = (x.at(*at) for x in known)
        queries = head.query.shape[0]
        if of == "query":
            bottom = lesser(squares.top + shape.own.length(k.target), queries)
            start, stop = as_index(0), head.keys_seen(bottom)
        else:
            start = greater(squares.top - head.lead, 0)
            stop = select(squares.top < head.keys_seen(queries), queries, 0)

        def products(of_keys: Array, of_queries: Array, first: Value) -> list[Value]:
            others, own = (of_keys, of_queries) if of == "query" else (of_queries, of_keys)
            return squares.products(others, own, first)

        def by_query(x: Array, column: int, pairs: Sequence[tuple[Value, Value]]) -> Value:
            return join([x[lesser(query, queries - 1), column] for query, _ in pairs])

        with k.loop(stop, start=start, step=squares.step) as first:
            rows = [
                [(own, other) if of == "query" else (other, own) for own in squares.own]
                for other in squares.others(first)
            ]
            dots = products(head.key, head.query, first)
            scores = [scored(head, x, pairs) for x, pairs in zip(dots, rows, strict=True)]
            terms = [
                flushing_exp(x - by_query(statistics, 0, pairs))
                * share(by_query(statistics, 1, pairs))
                for x, pairs in zip(scores, rows, strict=True)
            ]
            if of != "value":
                of_weights = products(head.value, grad, first)
                terms = [
                    weight * (x - by_query(expected, 0, pairs))
                    for weight, x, pairs in zip(terms, of_weights, rows, strict=True)
                ]
            # A key that does not count may hold anything.
            terms = [select(x.equals(-math.inf), 0, t) for x, t in zip(scores, terms, strict=True)]
            if of_mask:
                with k.when(across.equals(0)):
                    _add_to_mask(of_mask.at(*at), rows, terms)
            mixed = {"query": head.key, "key": head.query, "value": grad}[of]
            squares.mix(terms, mixed, first, stop)

        if of != "value":
            squares.scale_result(head.scale)
        squares.write(out.at(*at), squares.result())


def _add_to_mask(
    of_mask: Array, rows: Sequence[Sequence[tuple[Value, Value]]], terms: Sequence[Value]
) -> None:
    for pairs, vector in zip(rows, terms, strict=True):
        for pair, term in zip(pairs, lanes_of(vector), strict=True):
            with of_mask.k.when(term.differs(0)):  # as it is outside the mask
                add_atomically(of_mask, pair, term)


def launch_gradient(plan: Plan, op: AttentionGradient) -> None:
    """Launch all three."""
    real, rows, last = op.out.dtype, op.grad.shape[:-1], len(op.grad.shape) - 1
    expected, times = plan.temporary(real, (*rows, 1)), Casting(mul, (real, real))
    plan_reduce(plan, Sum(real), expected.without([last]), [op.grad, op.mixed], [last], times)
    if op.of_mask:
        plan_zero(plan, op.of_mask)
    pairs = op.of_mask and op.of_mask.broadcast((*rows, op.heads.key.shape[-2]))
    heads, of_mask, *operands = merge_batch(
        op.heads, pairs, op.grad, op.statistics, expected, op.out, op.of_key, op.of_value
    )
    known, options = Known(*operands[:3]), scoring(plan, op)
    for of, out in zip(("query", "key", "value"), operands[3:], strict=True):
        shape = Shape.of(plan.target, real, out)
        given = heads, known, out, of_mask if of == "query" else None, options
        work = shape.groups(plan.target, out) * plan.target.group_size
        plan.launch(attention_gradient, *given, work=work, shape=shape, of=of)
