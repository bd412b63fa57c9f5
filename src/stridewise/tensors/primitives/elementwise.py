"""`Elementwise`: what all primitives that work element by element have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype
from stridewise.core.shapes import broadcast_shapes
from stridewise.plans.maps import Function, plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, Routing, Rule
from stridewise.tensors.primitives.signatures import DTypeRule, Signature


@dataclass(frozen=True, eq=False)
class Elementwise(Computation):
    """A function of broadcast inputs, given once for NumPy arrays and once for kernel values."""

    name: str
    rule: DTypeRule
    on_arrays: Callable[..., Any]
    on_values: Function
    derivatives: Sequence[Rule | None] | None = None  # in which the inputs are x, y and z
    cost: int = 1  # with an addition as 1
    kernel_kinds: str = "biuf"
    complex_derivatives: Sequence[Rule] | None = None  # for a function that is not holomorphic
    routing: Routing = Routing.ELEMENTWISE

    def result(self, *inputs: Form) -> Form:
        shape = broadcast_shapes(*(x.shape for x in inputs))
        leaders = [x for x in inputs if x.shape == shape] or [
            x for x in inputs if x.ndim == len(shape)
        ]
        return leaders[0].fresh(shape, self.rule([x.dtype for x in inputs]).result)

    def reference(self, *arrays: NDArray) -> Any:
        return self.on_arrays(*arrays)

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        signature = self.rule([x.dtype for x in inputs])
        plan_map(plan, self.on_values, out, inputs, signature.operands, self.cost)

    def input_names(self) -> Sequence[str]:
        return "x", "y", "z"

    def gradients(self, *inputs: Form) -> Gradients | None:
        if self.complex_derivatives and inputs[0].dtype.kind == "c":
            return self.complex_derivatives
        return self.derivatives

    def work(self, result: Form, *inputs: Form) -> int:
        return result.size * self.cost

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        kinds = {arithmetic_dtype(dtype).kind for dtype in self.operand_dtypes(result, *inputs)}
        covered = kinds <= set(self.kernel_kinds) and kinds != {"i", "u"}
        return covered and super().has_kernel(result, *inputs)

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return self.rule([x.dtype for x in inputs]).operands

    def works_in_place(self, index: int) -> bool:
        return True

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        wanted = [arithmetic_dtype(dtype) for dtype in self.operand_dtypes(result, *inputs)]
        if isinstance(self.on_arrays, np.ufunc) and wanted == [x.dtype for x in inputs]:
            return self.on_arrays
        return super().numpy_function(result, *inputs)


@cache
def rounding_to(dtype: DType, primitive: Elementwise) -> Elementwise:
    """Return the primitive with a float result rounded to `dtype`, whatever its inputs meet in."""

    def rule(given: Sequence[DType]) -> Signature:
        operands, result = primitive.rule(given)
        return Signature(operands, dtype if result.kind == "f" else result)

    return replace(primitive, rule=rule)
