"""A factor of a product, read where it lies: lines of terms, in any dtype and with any strides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from operator import and_
from typing import Generic, NamedTuple

from stridewise.core.dtypes import DType
from stridewise.ir import casts
from stridewise.ir.arrays import Array
from stridewise.ir.values import BOOL, Value, lesser, select
from stridewise.plans.launches import Memory


class Factor(NamedTuple, Generic[Memory]):
    """The rows of `a`, or the columns of `b`."""

    lines: Memory  # (*batch, *lines): the first term of each
    terms: Memory  # (*depth): those of the first line
    offsets: Memory | None = None  # of those terms, if they have several axes
    taps: Memory | None = None  # for each term, the bit that all of a line's `masks` must have
    masks: Sequence[Memory] = ()  # (*lines)
    zeros: Memory | None = None  # (*lines): if the terms are codes, each line's code of 0


def along(matrix: Array, axis: int) -> Factor[Array]:
    """Return the factor that has a line for each position on one axis of a matrix."""
    lines, terms = (
        replace(matrix, shape=(matrix.shape[i],), strides=(matrix.strides[i],))
        for i in (axis, 1 - axis)
    )
    return Factor(lines, terms)


class Reader:
    """Reads one term from each of some lines, in three steps so that other work can go between.

    The factor has no batch. A line beyond the last reads as the last.
    """

    def __init__(self, factor: Factor[Array], lines: Sequence[Value]) -> None:
        k, shape = factor.lines.k, factor.lines.shape
        self._k, self._factor = k, factor
        last = k.index(prod(shape[1:], start=shape[0]) - 1)
        places = [k.unravel(lesser(k.index(line), last), shape) for line in lines]
        self._lines = [factor.lines.as_bits().at(*x).with_strides(1).pinned() for x in places]
        tap = casts.value_type(factor.taps.dtype) if factor.taps else BOOL
        self._masks = [
            reduce(and_, [mask[place].to(tap) for mask in factor.masks]) if factor.masks else None
            for place in places
        ]
        self._zeros = [factor.zeros[place] if factor.zeros else None for place in places]
        self._offset, self._tap = k.variable(k.index(0)), k.variable(0, tap)

    def seek(self, position: Value, stop: Value) -> None:
        """Look up where a term lies. Those from `stop` on have no bits set."""
        k, (_, terms, offsets, taps, *_) = self._k, self._factor
        position, stop = k.index(position), k.index(stop)
        inside, entry = position < stop, lesser(position, stop - 1)
        self._offset.value = k.index(offsets[entry] if offsets else terms.offset(position))
        self._tap.value = select(inside, taps[entry], 0) if taps else inside

    def fetch(self) -> list[Value]:
        """Load the bits of the terms that were sought."""
        offset, tap, found = self._offset.value, self._tap.value, []
        for line, mask in zip(self._lines, self._masks, strict=True):
            bits = self._k.variable(0, casts.value_type(line.dtype))
            with self._k.when(tap if mask is None else (mask & tap).differs(0)):
                bits.value = line[offset]
            found.append(bits.value)
        return found

    def decode(self, fetched: Sequence[Value], dtype: DType) -> list[Value]:
        """Return the terms as numbers of `dtype`."""
        stored, goal, numbers = self._factor.lines.dtype, casts.value_type(dtype), []
        for bits, zero in zip(fetched, self._zeros, strict=True):
            word = bits.reinterpret(casts.storage_type(stored))
            number = casts.cast(casts.from_storage(word, stored, self._k.target), goal)
            numbers.append(number if zero is None else number - zero.to(goal))
        return numbers
