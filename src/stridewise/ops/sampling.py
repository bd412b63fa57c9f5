"""Turning uniform random numbers into classes, by the running sums of their probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import ArgumentError, Error
from stridewise.core.promotion import floating
from stridewise.ir.maths import exp
from stridewise.ir.values import Value
from stridewise.plans.indexing import CheckIndices
from stridewise.plans.maps import plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Extreme
from stridewise.plans.reductions import Scan, plan_reduce
from stridewise.plans.sampling import Locate
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.signatures import common_dtype

_EXP_COST = 6


class ChooseClasses(Computation):
    """For each of `chances` in [0, 1), the first class whose running probability is above it."""

    name = "categorical"
    is_composite = True

    def result(self, logits: Form, chances: Form) -> Form:
        """Return the form of the classes."""
        common_dtype([logits.dtype], "biuf")
        return chances.fresh(dtype=dtypes.int64)

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        """Return floats for both."""
        return [floating(x.dtype) for x in inputs]

    def reference(self, logits: NDArray, chances: NDArray) -> Any:
        """Count the sums that each level has passed."""
        sums = np.exp(logits - logits.max(-1, keepdims=True)).cumsum(-1, chances.dtype)
        if not (sums[..., -1] > 0).all():
            raise _no_distribution()
        return (sums <= chances[..., None] * sums[..., -1:]).sum(-1)

    def plan(self, plan: Plan, out: Operand, logits: Operand, chances: Operand) -> None:
        """Add the weights, their running sums, the search, and the check of its outcome."""
        *batch, count = logits.shape
        real, last = dtypes.arithmetic_dtype(floating(logits.dtype)), len(batch)
        peak = plan.temporary(logits.dtype, (*batch, 1))
        weights, sums = (plan.temporary(dtype, logits.shape) for dtype in (real, chances.dtype))
        found = plan.temporary(dtypes.int64, out.shape)
        plan_reduce(
            plan, Extreme(logits.dtype, largest=True), peak.without([last]), [logits], [last]
        )
        plan_map(plan, _weight, weights, [logits, peak], [real] * 2, _EXP_COST)
        plan.add(Scan(sums, weights, last, multiplies=False, is_searched=True))
        plan.add(Locate(found, sums.broadcast((*out.shape, count)), chances))
        plan.add(CheckIndices(out, found, count, _no_distribution, False, None))


def _weight(logit: Value, peak: Value) -> Value:
    return exp(logit - peak)


def _no_distribution(index: int = 0) -> Error:
    return ArgumentError("categorical: some logits are NaN or inf, or are all -inf.")


choose_classes = ChooseClasses()
