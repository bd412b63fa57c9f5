"""`Formula`: an elementwise function written once, and run in one pass without `compile`.

Its first argument supplies `where`, `exp` and the like: for NumPy arrays, for kernel values, or for
tensors. The last is how it gets a gradient, when it is itself part of a gradient being recorded.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype
from stridewise.core.promotion import floating
from stridewise.ir import arithmetic, maths
from stridewise.ir.casts import cast, value_type
from stridewise.ir.values import select
from stridewise.plans import reducers
from stridewise.plans.maps import Casting
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import plan_reduce
from stridewise.tensors.autograd import tape
from stridewise.tensors.coercion import as_tensor, operand_number
from stridewise.tensors.dispatch import apply, deliver
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Rule
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.signatures import in_floats, like_first

erf_of_array = np.vectorize(math.erf, otypes=[np.float64])  # NumPy has none

_SHARED = ("cos", "exp", "expm1", "log", "log1p", "tanh")  # names in both NumPy and `maths`
ARRAYS = SimpleNamespace(
    **{name: getattr(np, name) for name in (*_SHARED, "astype", "sqrt", "where")}, erf=erf_of_array
)
VALUES = SimpleNamespace(
    **{name: getattr(maths, name) for name in (*_SHARED, "erf")},
    astype=lambda value, dtype: cast(value, value_type(dtype)),
    sqrt=arithmetic.sqrt,
    where=select,
)


def activation(name: str, function: Callable[..., Any], derivative: Rule, cost: int) -> Elementwise:
    """Return a primitive of one input, from a function written as a formula is."""
    on_arrays, on_values = partial(function, ARRAYS), partial(function, VALUES)
    return Elementwise(name, in_floats("biuf"), on_arrays, on_values, [derivative], cost)


def with_options(
    name: str, function: Callable[..., Any], derivatives: Sequence[Rule | None], cost: int
) -> Elementwise:
    """Like `activation`, with further inputs that leave the result's dtype alone."""
    on_arrays, on_values = partial(function, ARRAYS), partial(function, VALUES)
    return Elementwise(name, like_first, on_arrays, on_values, derivatives, cost)


class Formula:
    """A decorator. The result has the first operand's dtype; the others may be Python numbers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        name, on_arrays = function.__name__.strip("_"), partial(function, ARRAYS)
        self.primitive = Elementwise(name, like_first, on_arrays, partial(function, VALUES), cost=4)

    def __call__(self, first: sw.Tensor, *others: Any, out: sw.Tensor | None = None) -> sw.Tensor:
        operands = _as_tensors(first, others)
        if not tape.is_recorded(*operands):
            return apply(self.primitive, *operands, out=out)
        result = self.function(sw, *operands).to(dtype=floating(first.dtype))
        return deliver(result, out, self.primitive.name)

    def sum(self, first: sw.Tensor, *others: Any, axes: tuple[int, ...]) -> sw.Tensor:
        """Sum over `axes`, which stay with size 1, in one pass and at least in float32."""
        operands = _as_tensors(first, others)
        if not tape.is_recorded(*operands):
            return apply(FormulaSum(self.primitive, axes), *operands)
        return sw.sum(self.function(sw, *operands), axes, keepdims=True)


@cache
def _precision(dtype: DType) -> DType:
    return arithmetic_dtype(floating(dtype))


def _as_tensors(first: sw.Tensor, others: Sequence[Any]) -> list[sw.Tensor]:
    operands: list[Any] = [first, *others]
    for position, x in enumerate(operands):
        if not isinstance(x, sw.Tensor):
            real, is_number = _precision(first._form.dtype), type(x) in (int, float)
            operands[position] = operand_number(x, real) if is_number else as_tensor(x, real)
    return operands


@dataclass(frozen=True)
class FormulaSum(Computation):
    """The sum of a formula's results over some axes."""

    name = "sum"
    is_composite = True
    terms: Elementwise
    axes: tuple[int, ...]

    def result(self, *inputs: Form) -> Form:
        terms = self.terms.result(*inputs)
        shape = tuple(1 if axis in self.axes else size for axis, size in enumerate(terms.shape))
        return terms.fresh(shape, arithmetic_dtype(terms.dtype))

    def reference(self, *arrays: NDArray) -> Any:
        return np.sum(self.terms.reference(*arrays), self.axes, np.float64, keepdims=True)

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        function = Casting(self.terms.on_values, (out.dtype,) * len(inputs))
        plan_reduce(
            plan, reducers.Sum(out.dtype), out.without(self.axes), inputs, self.axes, function
        )


@Formula
def product(m: Any, a: Any, b: Any) -> Any:
    """Return `a * b`: its `sum` is a dot product along any axes."""
    return a * b
