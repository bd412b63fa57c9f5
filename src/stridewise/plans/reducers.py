"""The arithmetic of each reduction, apart from any order of loops.

A reducer lifts each element into a state, merges states in any order, and finishes the last one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.ir import arithmetic
from stridewise.ir.accumulator import State
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import BOOL, Value, constant, greater, select


class Element(NamedTuple):
    """One element, or a vector of them, with what a reducer may want to know of it."""

    value: Value
    position: Value  # row-major among the reduced axes
    centre: Value  # a number near the others of its reduction


class Counts(NamedTuple):
    """How many elements are reduced into one, and what a variance divides by."""

    elements: Value
    degrees_of_freedom: Value


@dataclass(frozen=True)
class Reducer(ABC):
    """A reduction of elements of `dtype`. Equal reducers share their kernels."""

    dtype: DType
    wide: DType = field(default=dtypes.float64, kw_only=True)  # the widest float that there is

    @property
    @abstractmethod
    def start(self) -> dict[str, tuple[DType, float]]:
        """Each part of the state by name, with its dtype and its value for no elements."""

    @property
    def state_dtypes(self) -> list[DType]:
        """The dtype of each part of the state."""
        return [dtype for dtype, _ in self.start.values()]

    @property
    def total_dtype(self) -> DType:
        """A dtype in which even billions of additions lose nothing that `dtype` would show."""
        return self.wide if dtypes.kind(self.dtype) == "f" else dtypes.int64

    def empty(self) -> State:
        """Return the state of no elements."""
        return [constant(number, value_type(dtype)) for dtype, number in self.start.values()]

    def lift(self, element: Element) -> State:
        """Return the state of one element."""
        return [element.value.to(value_type(self.state_dtypes[0]))]

    @abstractmethod
    def merge(self, a: State, b: State) -> State:
        """Return the state of two sets of elements together."""

    def finish(self, state: State, counts: Counts) -> Value:
        """Return the result."""
        return state[0]


def widened_for(reducer: Reducer, target: Target) -> Reducer:
    """Return the reducer with sums as wide as the target has."""
    return reducer if target.has_float64 else replace(reducer, wide=dtypes.float32)


class Sum(Reducer):
    """The sum, in 64 bits."""

    @property
    def start(self) -> dict[str, tuple[DType, float]]:
        return {"sum": (self.total_dtype, 0)}

    def merge(self, a: State, b: State) -> State:
        return [x + y for x, y in zip(a, b, strict=True)]


class Product(Reducer):
    """The product, in 64 bits."""

    @property
    def start(self) -> dict[str, tuple[DType, float]]:
        return {"product": (self.total_dtype, 1)}

    def merge(self, a: State, b: State) -> State:
        return [a[0] * b[0]]


class Mean(Sum):
    """The mean, in float64."""

    @property
    def start(self) -> dict[str, tuple[DType, float]]:
        return {"sum": (self.wide, 0)}

    def finish(self, state: State, counts: Counts) -> Value:
        return state[0] / counts.elements


class Variance(Sum):
    """The variance in one pass. Measuring from a centre keeps the two sums from cancelling."""

    @property
    def start(self) -> dict[str, tuple[DType, float]]:
        return {"sum": (self.wide, 0), "squares": (self.wide, 0)}

    def lift(self, element: Element) -> State:
        wide = value_type(self.wide)
        deviation = element.value.to(wide) - element.centre.to(wide)
        return [deviation, deviation * deviation]

    def finish(self, state: State, counts: Counts) -> Value:
        total, squares = state
        return greater(0.0, squares - total * (total / counts.elements)) / counts.degrees_of_freedom


class Deviation(Variance):
    """The standard deviation."""

    def finish(self, state: State, counts: Counts) -> Value:
        return arithmetic.sqrt(super().finish(state, counts))


class Norm(Sum):
    """The root of the sum of squares.

    Where no wider float holds the squares, those of huge and of tiny elements are scaled and summed
    apart, as in Blue's algorithm.
    """

    @property
    def start(self) -> dict[str, tuple[DType, float]]:
        needs_scaling = dtypes.arithmetic_dtype(self.dtype) == self.wide
        parts = ("usual", "huge", "tiny") if needs_scaling else ("usual",)
        return dict.fromkeys(parts, (self.wide, 0))

    @property
    def _limit_and_scale(self) -> tuple[float, float]:
        """Powers of two that leave room for 2^32 squares, even in float32."""
        eighth = np.finfo(self.wide).maxexp // 8
        return 2.0 ** (3 * eighth), 2.0 ** (5 * eighth)

    def lift(self, element: Element) -> State:
        x = element.value.to(value_type(self.wide))
        if len(self.start) == 1:
            return [x * x]
        limit, scale = self._limit_and_scale
        is_huge, is_tiny = abs(x) > limit, abs(x) < 1 / limit
        terms = (
            select(is_huge | is_tiny, 0.0, x),
            select(is_huge, x, 0.0) * (1 / scale),
            select(is_tiny, x, 0.0) * scale,
        )
        return [term * term for term in terms]

    def finish(self, state: State, counts: Counts) -> Value:
        if len(state) == 1:
            return arithmetic.sqrt(state[0])
        (usual, huge, tiny), (_, scale) = state, self._limit_and_scale
        if_huge = arithmetic.sqrt(huge + usual / scale / scale) * scale
        if_usual = arithmetic.sqrt(usual + tiny / scale / scale)
        if_tiny = arithmetic.sqrt(tiny) / scale
        return select(huge > 0, if_huge, select(usual <= 0, if_tiny, if_usual))


@dataclass(frozen=True)
class Extreme(Reducer):
    """The largest or the smallest element, or NaN if there is one."""

    largest: bool

    @property
    def start(self) -> dict[str, tuple[DType, float]]:
        dtype = dtypes.arithmetic_dtype(self.dtype)
        lowest, highest = (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)
        if dtype.kind in "iu":
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        return {"best": (dtype, lowest if self.largest else highest)}

    def merge(self, a: State, b: State) -> State:
        choose: Callable[[Value, Value], Value]
        choose = arithmetic.maximum if self.largest else arithmetic.minimum
        return [choose(a[0], b[0])]


class Truth(Extreme):
    """Whether any element (the largest) or every element (the smallest) is non-zero."""

    @property
    def start(self) -> dict[str, tuple[DType, float]]:
        return {"truth": (dtypes.uint8, 0 if self.largest else 1)}

    def lift(self, element: Element) -> State:
        return [element.value.to(BOOL).to(value_type(dtypes.uint8))]


class PositionOfExtreme(Extreme):
    """Where the first NaN is, or else the first of the largest or smallest elements."""

    @property
    def start(self) -> dict[str, tuple[DType, float]]:
        return {**super().start, "position": (dtypes.int64, np.iinfo(np.int64).max)}

    def lift(self, element: Element) -> State:
        return [element.value, element.position]

    def merge(self, a: State, b: State) -> State:
        (x, x_position), (y, y_position) = a, b
        x_nan, y_nan = arithmetic.is_nan(x), arithmetic.is_nan(y)
        better = (y > x if self.largest else y < x) | (y_nan & ~x_nan)
        tied = x.equals(y) | (x_nan & y_nan)
        wins = better | (tied & (y_position < x_position))
        return [select(wins, y, x), select(wins, y_position, x_position)]

    def finish(self, state: State, counts: Counts) -> Value:
        return state[1]
