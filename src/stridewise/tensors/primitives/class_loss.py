"""The usual loss of a classifier, in one call: as a dozen, it takes longer than its softmax."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import DType, NDArray, float64, int32, int64
from stridewise.core.layout import row_major
from stridewise.ir.values import I32, Value, select
from stridewise.plans import reducers
from stridewise.plans.maps import plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import plan_reduce
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients

MOST_CLASSES = 1 << 31  # they are compared in 32 bits


@dataclass(frozen=True)
class ClassLoss(Computation):
    """Minus the sum, or the mean, of each sample's element at its class, but for `ignored` ones.

    `classes` have been checked, and have size 1 along `axis`.
    """

    name = "nll_loss"
    is_composite = True
    axis: int
    ignored: int
    averages: bool

    def result(self, logs: Form, classes: Form) -> Form:
        return logs.fresh((), layout=row_major(0))

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [result.dtype, int64]

    def reference(self, logs: NDArray, classes: NDArray) -> Any:
        counted = classes != self.ignored
        picked = np.take_along_axis(logs, classes * counted, self.axis)[counted]
        return (0 - picked.sum(dtype=float64)) / (picked.size if self.averages else 1)

    def plan(self, plan: Plan, out: Operand, logs: Operand, classes: Operand) -> None:
        axes, real = range(len(logs.shape)), out.dtype
        chosen = plan.temporary(int32, classes.shape, classes.order)
        plan_map(plan, _chosen, chosen, [classes, plan.table(self.ignored)], [int64] * 2)
        numbers = plan.table(self._along_axis(np.arange(logs.shape[self.axis]), len(axes)), int32)
        total, count = plan.temporary(real, ()), plan.table(1)
        plan_reduce(plan, reducers.Sum(real), total, [logs, chosen, numbers], axes, _picked)
        if self.averages:
            count = plan.temporary(int64, ())
            plan_reduce(plan, reducers.Sum(int32), count, [chosen], axes, _is_counted)
        plan_map(plan, _loss, out, [total, count], [real] * 2)

    def _along_axis(self, vector: Any, ndim: int) -> Any:
        return vector.reshape((-1, *(1,) * (ndim - 1 - self.axis)))

    def gradients(self, logs: Form, classes: Form) -> Gradients:
        def rule(grad: sw.Tensor, classes: sw.Tensor) -> sw.Tensor:
            counted = classes != self.ignored
            share = -grad / counted.sum() if self.averages else -grad
            numbers = sw.arange(logs.shape[self.axis], device=logs.device)
            is_class = classes == self._along_axis(numbers, logs.ndim)
            return sw.where(is_class, sw.where(counted, share, 0), 0)

        return [rule, None]


def _chosen(classes: Value, ignored: Value) -> Value:
    return select(classes.equals(ignored), -1, classes)


def _picked(log: Value, chosen: Value, number: Value) -> Value:
    return select(chosen.equals(number), log, 0)


def _is_counted(chosen: Value) -> Value:
    return (chosen >= 0).to(I32)


def _loss(total: Value, count: Value) -> Value:
    return (0 - total) / count
