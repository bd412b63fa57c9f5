"""What every schedule of attention shares: the batch, the keys that count, the running softmax."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.strides import merge_axes
from stridewise.ir.arrays import Array
from stridewise.ir.casts import value_type
from stridewise.ir.values import Type, Value, constant, greater, lesser, select
from stridewise.plans.attention import Attention, AttentionGradient, Heads
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan

_USUAL_RANK = 3  # fewer batch axes are padded to it, to share one kernel
_MULTIPLY_ADDS_PER_WORK = 8


class Scoring(NamedTuple):
    """Options that a kernel takes at run time, so that one serves them all."""

    scale: Any  # an array of one element
    lead: Any  # how many keys past its own a query sees


def scoring(plan: Plan, op: Attention | AttentionGradient) -> Scoring:
    """Return those of an operation."""
    scale = plan.table([op.scale], arithmetic_dtype(op.heads.query.dtype))
    return Scoring(scale, 0 if op.is_causal else op.heads.query.shape[-2] + op.heads.key.shape[-2])


def work_of(heads: Heads[Operand]) -> int:
    """Return the cost of the forward pass."""
    multiply_adds = heads.query.shape[-2] * (heads.key.size + heads.value.size)
    return multiply_adds // _MULTIPLY_ADDS_PER_WORK


def merge_batch(heads: Heads[Operand], *others: Operand | None) -> list[Any]:
    """Return the heads and then some other operands, all with as few batch axes as can be."""
    batch, operands = heads.query.shape[:-2], [*heads, *others]
    rank = len(batch)
    shape, strides = merge_axes(batch, *(x.strides[:rank] for x in operands if x))
    padding = max(_USUAL_RANK - len(shape), 0)
    merged = [
        x
        and x.view(
            (1,) * padding + shape + x.shape[rank:],
            (0,) * padding + strides.pop(0) + x.strides[rank:],
        )
        for x in operands
    ]
    return [Heads._make(merged[: len(heads)]), *merged[len(heads) :]]


class Head:
    """One position of the batch, inside a kernel."""

    def __init__(self, heads: Heads[Array], scoring: Scoring, at: Sequence[Value]) -> None:
        self.query, self.key, self.value = (x.at(*at) for x in heads[:3] if x)
        self.mask = heads.mask and heads.mask.at(*at)
        self.scale = scoring.scale[0]
        self._length, self.lead = self.key.shape[0], scoring.lead
        if heads.lengths:
            self._length = greater(lesser(heads.lengths[*at, 0, 0], self._length), 0)
            self.lead += self._length - self.query.shape[0]

    def keys_seen(self, queries: Value) -> Value:
        """Return how many keys the first so many queries see. It may be negative."""
        return lesser(queries + self.lead, self._length)


def as_bias(mask: Value, real: Type) -> Value:
    """Return what a mask adds to scores."""
    return select(mask, constant(0, real), -math.inf) if mask.type.kind == "b" else mask.to(real)


def biased(scores: Value, bias: Value) -> Value:
    """Return the sum, in which a pair that does not count cannot be NaN."""
    return select(bias.equals(-math.inf), bias, scores + bias)


def lowest(dtype: DType) -> Value:
    """Return where a running maximum starts. Unlike -inf, it can be taken from a score of -inf."""
    return constant(float(np.finfo(dtype).min), value_type(dtype))


def share(total: Value) -> Value:
    """Return the factor that makes weights add up to 1, or 0 if no key counted."""
    return select(total.equals(0), 0, 1 / total)


def mean(weighted: Value, total: Value) -> Value:
    """Return a weighted sum over the total weight, or 0 if no key counted."""
    return select(total.equals(0), 0, weighted / total)
