"""Attention and its gradient. All their operands start with the same batch axes."""

from dataclasses import dataclass
from typing import Generic, NamedTuple

from stridewise.plans.launches import Memory
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation

# Blocks of wider heads fit no cache, so those are left to matrix products.
WIDEST_HEAD = 512


class Heads(NamedTuple, Generic[Memory]):
    """What attention reads. The first three hold floats that compute in one dtype."""

    query: Memory  # (*batch, query, depth)
    key: Memory  # (*batch, key, depth)
    value: Memory  # (*batch, key, column)
    mask: Memory | None  # (*batch, query, key): whether a pair counts, or what its score gains
    lengths: Memory | None  # (*batch, 1, 1): how many keys there are; the others are not read


@dataclass(frozen=True)
class Attention(Operation):
    """`out = softmax(scale * query @ key.T + mask) @ value`, or zeros where no key counts.

    If it `is_causal`, each query sees one key more than the one before. The first sees only the
    first key; or with `lengths`, the last is the first to see them all.

    `statistics` (*batch, query, 2) are each query's largest score, or the lowest finite number,
    and its sum of exp(score - largest). As one logarithm, they would round away beside a mask's
    -1e9.
    """

    results = ("out", "statistics")
    statistics: Operand | None
    heads: Heads[Operand]
    scale: float
    is_causal: bool


@dataclass(frozen=True)
class AttentionGradient(Operation):
    """From `grad` and what `Attention` wrote, the gradients of query (in `out`), key and value.

    `of_mask` is summed along batch and query axes on which it has size 1.
    """

    results = ("out", "of_key", "of_value", "of_mask")
    of_key: Operand
    of_value: Operand
    of_mask: Operand | None
    grad: Operand
    mixed: Operand
    statistics: Operand
    heads: Heads[Operand]
    scale: float
    is_causal: bool
