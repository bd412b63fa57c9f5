"""The primitive that joins tensors end to end."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import promote
from stridewise.plans.maps import plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, Routing, Rule


@dataclass(frozen=True)
class Concat(Computation):
    """The inputs in order along an axis, in the first one's layout."""

    name = "concat"
    routing = Routing.LINEAR
    axis: int

    def result(self, *parts: Form) -> Form:
        first, axis = parts[0], self.axis
        if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
            raise ShapeError(f"the shapes must be equal except along axis {axis}.")
        length = sum(part.shape[axis] for part in parts)
        given = {part.dtype for part in parts}
        dtype = first.dtype if len(given) == 1 else promote(*given)
        return first.fresh((*first.shape[:axis], length, *first.shape[axis + 1 :]), dtype)

    def reference(self, *parts: NDArray) -> Any:
        return np.concatenate(parts, self.axis)

    def plan(self, plan: Plan, out: Operand, *parts: Operand) -> None:
        for part, (start, stop) in zip(parts, self._bounds(*parts), strict=True):
            plan_copy(plan, out.sliced(self.axis, start, stop), part)

    def work(self, result: Form, *inputs: Form) -> int:
        return result.size // len(inputs)  # each part is a launch

    def gradients(self, *parts: Form) -> Gradients:
        def piece(start: int, stop: int) -> Rule:
            return lambda grad: grad[(*(slice(None),) * self.axis, slice(start, stop))]

        return [piece(start, stop) for start, stop in self._bounds(*parts)]

    def _bounds(self, *parts: Form | Operand) -> list[tuple[int, int]]:
        return list(pairwise(accumulate((part.shape[self.axis] for part in parts), initial=0)))
