"""An optimiser's step as one primitive, which updates many tensors in place."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stridewise.core.casting import cast_array
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype, float32, float64
from stridewise.core.errors import ReadOnlyError, ShapeError
from stridewise.ir.values import F64, Value
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.updates import CountSteps, Member, plan_update
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.formulas import ARRAYS, VALUES

_COST = 16  # NumPy's time for an element, in additions


class UpdateRule(ABC):
    """An optimiser's arithmetic, written as a `Formula` is. It is hashable, and compiled in."""

    Coefficients: ClassVar[Any]  # a NamedTuple

    @abstractmethod
    def coefficients(self, m: Any, step: Any, *settings: Any) -> Sequence[Any]:
        """Return the numbers that all of a parameter's elements share, in the settings' dtype."""

    @abstractmethod
    def average(self, m: Any, c: Any, x: Any, grad: Any, *averages: Any) -> Sequence[Any]:
        """Return the next averages, in their precision."""

    @abstractmethod
    def move(self, m: Any, c: Any, x: Any, grad: Any, *averages: Any) -> Any:
        """Return the next parameter, in its precision, given the next averages."""


@dataclass(frozen=True)
class UpdateParameters(Computation):
    """Counts a step of `count` parameters, and moves them and their averages by a rule.

    The inputs are all the steps, all the parameters, each kind of average for all in turn, all the
    gradients, and then the settings. What it overwrites must overlap nothing.
    """

    name = "an optimiser's step"
    is_composite = skips_empty_inputs = True
    rule: UpdateRule
    count: int
    averages: int

    @property
    def overwrites(self) -> int:  # type: ignore[override]
        return self.count * (2 + self.averages)

    def _parts(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], list[Any], Sequence[Any]]:
        """Return the steps, the members and the settings."""
        count, end = self.count, self.overwrites
        members = [
            Member(inputs[count + i], inputs[end + i], (*inputs[2 * count + i : end : count],))
            for i in range(count)
        ]
        return inputs[:count], members, inputs[end + count :]

    def result(self, *inputs: Form) -> Form:
        steps, members, _ = self._parts(inputs)
        for step, (x, _, averages) in zip(steps, members, strict=True):
            if step.shape or any(average.shape != x.shape for average in averages):
                state = ", ".join(map(str, (step, *averages)))
                raise ShapeError(f"the state of {x} cannot be {state}.")
            if not all(each.writable for each in (step, x, *averages)):
                raise ReadOnlyError(f"{x} or its state is read-only.")
        return inputs[0]

    def reference(self, *arrays: NDArray) -> Any:
        steps, members, settings = self._parts(arrays)
        for step, (x, grad, averages) in zip(steps, members, strict=True):
            step[...] += 1
            row = self.rule.coefficients(ARRAYS, step.astype(settings[0].dtype), *settings)
            results = _updated(self.rule, ARRAYS, _dtype_of_array, row, x, grad, averages)
            for out, result in zip((x, *averages), results, strict=True):
                out[...] = cast_array(np.asarray(result), out.dtype)

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        return lambda *arrays, out: self.reference(*arrays)

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        steps, members, settings = self._parts(inputs)
        order = sorted(range(self.count), key=lambda i: members[i].x.dtype.name)
        rows = plan.temporary(settings[0].dtype, (self.count, len(self.rule.Coefficients._fields)))
        plan.add(CountSteps(rows, [steps[i] for i in order], settings, _Coefficients(self.rule)))
        plan_update(plan, [members[i] for i in order], rows, _Elements(self.rule))

    def work(self, result: Form, *inputs: Form) -> int:
        return _COST * sum(x.size for x in inputs[self.count : 2 * self.count])


def _updated(
    rule: UpdateRule,
    m: Any,
    precision: Callable[[Any], DType],
    row: Sequence[Any],
    x: Any,
    grad: Any,
    averages: Sequence[Any],
) -> Sequence[Any]:
    """Return the next parameter and averages, each computed in its own precision."""

    def apply(function: Callable[..., Any], like: Any) -> Any:
        dtype = precision(like)
        c = rule.Coefficients(*(m.astype(number, dtype) for number in row))
        return function(m, c, *(m.astype(each, dtype) for each in (x, grad, *averages)))

    averages = apply(rule.average, averages[0]) if averages else ()
    return apply(rule.move, x), *averages


def _dtype_of_array(x: NDArray) -> DType:
    return arithmetic_dtype(x.dtype)


def _dtype_of_value(x: Value) -> DType:
    return float64 if x.type.bits == F64.bits else float32


@dataclass(frozen=True)
class _Coefficients:
    rule: UpdateRule

    def __call__(self, step: Value, *settings: Value) -> Sequence[Value]:
        return self.rule.coefficients(VALUES, step.to(settings[0].type), *settings)


@dataclass(frozen=True)
class _Elements:
    rule: UpdateRule

    def __call__(
        self, row: Sequence[Value], x: Value, grad: Value, *averages: Value
    ) -> Sequence[Value]:
        return _updated(self.rule, VALUES, _dtype_of_value, row, x, grad, averages)
