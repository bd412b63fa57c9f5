"""The primitives that join tensors: end to end, or along a new axis."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.layout import insert_axes
from stridewise.core.promotion import promote
from stridewise.core.strides import reshape_strides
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
    skips_empty_inputs = True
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

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        if any(x.dtype != result.dtype for x in inputs):
            return super().numpy_function(result, *inputs)
        return lambda *parts, out: np.concatenate(parts, self.axis, out)

    def plan(self, plan: Plan, out: Operand, *parts: Operand) -> None:
        for part, (start, stop) in zip(parts, self._bounds(*parts), strict=True):
            plan_copy(plan, out.sliced(self.axis, start, stop), part)

    def work(self, result: Form, *inputs: Form) -> int:
        return result.size // len(inputs)  # each part is a launch

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return True

    def gradients(self, *parts: Form) -> Gradients:
        def piece(start: int, stop: int) -> Rule:
            return lambda grad: grad[(*(slice(None),) * self.axis, slice(start, stop))]

        return [piece(start, stop) for start, stop in self._bounds(*parts)]

    def _bounds(self, *parts: Form | Operand) -> list[tuple[int, int]]:
        return list(pairwise(accumulate((part.shape[self.axis] for part in parts), initial=0)))


class Stack(Concat):
    """The inputs along a new axis. Giving each that axis first would take longer than the copy."""

    name = "stack"

    def result(self, *parts: Form) -> Form:
        first, axis, distinct = parts[0], self.axis, set(parts)
        if len(shapes := {part.shape for part in distinct}) > 1:
            raise ShapeError(f"stack needs one shape, not {sorted(shapes)}.")
        given = {part.dtype for part in distinct}
        dtype = first.dtype if len(given) == 1 else promote(*given)
        shape = (*first.shape[:axis], len(parts), *first.shape[axis:])
        return first.fresh(shape, dtype, insert_axes(first.layout, [axis]))

    def reference(self, *parts: NDArray) -> Any:
        return np.stack(parts, self.axis)

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        if any(x.dtype != result.dtype for x in inputs):
            return Computation.numpy_function(self, result, *inputs)
        axis, shape = self.axis, result.shape
        joined = (*shape[:axis], prod(shape[axis : axis + 2]), *shape[axis + 2 :])
        if axis < inputs[0].ndim and reshape_strides(shape, result.strides, joined) is not None:
            return lambda *parts, out: np.concatenate(parts, axis, out.reshape(joined))
        new_axis = (*(slice(None),) * axis, None)
        return lambda *parts, out: np.concatenate([x[new_axis] for x in parts], axis, out)

    def plan(self, plan: Plan, out: Operand, *parts: Operand) -> None:
        for i, part in enumerate(parts):
            plan_copy(plan, out.sliced(self.axis, i, i + 1).without([self.axis]), part)

    def gradients(self, *parts: Form) -> Gradients:
        def piece(i: int) -> Rule:
            return lambda grad: grad[(*(slice(None),) * self.axis, i)]

        return [*map(piece, range(len(parts)))]
