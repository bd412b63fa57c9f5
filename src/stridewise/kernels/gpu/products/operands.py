"""From a product's operands to its factors. Only a convolution's weight is ever copied."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Generic, NamedTuple

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array
from stridewise.ir.values import Value
from stridewise.kernels.gpu.factors import Factor
from stridewise.kernels.maps import merged
from stridewise.plans.launches import Memory, Size
from stridewise.plans.maps import WithEpilogue, biased, plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import Contraction


@dataclass(frozen=True)
class Product(WithEpilogue):
    """A `Contraction` that can fuse. `b` has the whole batch."""

    a: Operand
    b: Operand
    masks: Sequence[Operand]
    sums: DType
    batch_rank: int
    b_zero: Operand | None

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """The numbers of matrices, of their rows and columns, and of terms in a sum."""
        batch, inner = self.out.shape[: self.batch_rank], slice(self.batch_rank, -1)
        return prod(batch), prod(self.out.shape[inner]), self.b.shape[-1], prod(self.b.shape[inner])


def as_product(plan: Plan, op: Contraction) -> None:
    """Rewrite it, with a dense copy of a weight whose terms are not evenly spaced."""
    b, rank = op.b, op.batch_rank
    if op.b_is_weight and len(_joined([b], rank, len(b.shape) - 1)[0].shape) > rank + 2:
        b = plan.derived(b.dtype, b.shape, plan_copy, b)
    b = b.broadcast((*op.out.shape[:rank], *b.shape[rank:]))
    plan.add(Product(op.out, biased(op.bias, op.out), op.a, b, op.masks, op.sums, rank, op.b_zero))


class Factors(NamedTuple, Generic[Memory, Size]):
    """What the kernel of a product reads. Each `piece` of the depth is summed apart."""

    a: Factor[Memory]
    b: Factor[Memory]
    depth: Size
    piece: Size


def at_batch(factor: Factor[Array], at: Sequence[Value]) -> Factor[Array]:
    """Return one matrix's lines."""
    return factor._replace(lines=factor.lines.at(*at))


class Prepared:
    """A product on as few axes as can be, since each costs a kernel a division."""

    def __init__(self, plan: Plan, op: Product) -> None:
        rank, last = op.batch_rank, len(op.out.shape) - 1
        results = _joined([op.out, *op.epilogue.extras], rank, last)
        masks = [mask.broadcast(op.out.shape[:last]) for mask in op.masks]
        a, *masks = _joined([op.a.permuted(*range(last)), *masks], rank, last)
        masks = [mask.without(range(rank)) for mask in masks]
        b = op.b.permuted(*range(rank), -1)
        a, b, self.out, *self.extras = _joined([a, b, *results], 0, rank)

        self.a = _factor(plan, a, op.a.without(range(last)), masks)
        self.b = _factor(plan, b, op.b.permuted(*range(rank, len(op.b.shape) - 1)), ())
        if op.b_zero:
            self.b = self.b._replace(zeros=op.b_zero.broadcast(b.shape[-1:]))


def runs_along_depth(factor: Factor[Operand]) -> bool:
    """Whether the terms of a line lie closer together than neighbouring lines."""
    lines, terms = factor[:2]
    return lines.shape[-1] == 1 or 0 < abs(terms.strides[-1]) <= abs(lines.strides[-1])


def _joined(operands: Sequence[Operand], start: int, stop: int) -> list[Operand]:
    """Return the operands with the axes from `start` up to `stop` merged, to one at least."""
    middles = merged([x.permuted(*range(start, stop)) for x in operands], 1)
    return [
        x.view(
            (*x.shape[:start], *middle.shape, *x.shape[stop:]),
            (*x.strides[:start], *middle.strides, *x.strides[stop:]),
        )
        for x, middle in zip(operands, middles, strict=True)
    ]


def _factor(
    plan: Plan, lines: Operand, terms: Operand, masks: Sequence[Operand]
) -> Factor[Operand]:
    offsets = taps = None
    if masks:
        bits = 1 << np.arange(terms.size) // terms.shape[-1]
        taps = plan.table(bits, dtypes.uint32 if bits[-1] < 1 << 32 else dtypes.uint64)
    (terms,) = merged([terms], 1)
    if len(terms.shape) > 1:
        axes = zip(terms.shape, terms.strides, strict=True)
        table = np.ravel(sum(np.ix_(*(np.arange(size) * stride for size, stride in axes))))
        offsets = plan.table(table, dtypes.int32 if abs(table).max() < 1 << 31 else dtypes.int64)
    return Factor(lines, terms, offsets, taps, masks)
