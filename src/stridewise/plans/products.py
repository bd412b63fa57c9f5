"""Sums of products. Each operand has a dtype of its own, and `sums` is the one to add in."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from stridewise.core.dtypes import DType
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation


@dataclass(frozen=True)
class MatrixProduct(Operation):
    """`out = a @ b + bias`. Operands have two axes or more, and their batches broadcast."""

    a: Operand
    b: Operand
    bias: Operand | None
    sums: DType
    b_is_weight: bool  # so what is made from it is worth keeping until it changes
    b_zero: Operand | None = None  # if `b` is one matrix of codes: each column's code of 0


@dataclass(frozen=True)
class Contraction(Operation):
    """`out` (*batch, *rows, column) from `a` (*batch, *rows, *depth) and `b`, plus a bias.

    `b` is (*batch, *depth, column), where batch sizes may be 1. Two `masks` (*rows) may say which
    taps of `a` exist, with a bit for each position on all depth axes but the last; the rest count
    as zeros.
    """

    a: Operand
    b: Operand
    bias: Operand | None
    sums: DType
    batch_rank: int
    b_is_weight: bool
    masks: Sequence[Operand] = ()
    b_zero: Operand | None = None  # as in a `MatrixProduct`

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of rows, of columns, and of terms in a sum."""
        inner = slice(self.batch_rank, -1)
        return prod(self.out.shape[inner]), self.out.shape[-1], prod(self.b.shape[inner])


@dataclass(frozen=True)
class SparseProduct(Operation):
    """`out = matrix @ b`, where `a` has the values of the matrix's entries.

    `index` is three arrays. Row `r` has the entries from `starts[r]` up to `starts[r + 1]`, and
    entry `e` lies in column `columns[e]` and has its value at `places[e]`. So one array of values
    serves both a matrix and its transpose.
    """

    a: Operand
    b: Operand
    index: Sequence[Operand]


class SampledProduct(SparseProduct):
    """The elements of `a @ b.T` that the index names, and no others."""
