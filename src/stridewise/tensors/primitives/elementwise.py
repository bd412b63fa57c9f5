"""`Elementwise`: what all primitives that work element by element have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype, float64
from stridewise.core.errors import Error
from stridewise.core.shapes import broadcast_shapes
from stridewise.ir.casts import has_kernels
from stridewise.plans.maps import Function, plan_map
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, OneUfunc, Routing, Rule
from stridewise.tensors.primitives.signatures import DTypeRule, Signature

_dtype_of = attrgetter("dtype")
_SLOW_IN_NUMPY = 10  # the cost from which a few hundred elements take it microseconds
# IEEE 754 leaves no choice in their results.
_EXACT_FUNCTIONS: set[object] = {
    *(np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.square, np.sqrt),
    *(np.floor, np.ceil, np.trunc, np.round, np.reciprocal, np.copysign, np.where),
}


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
        leader, shape = inputs[0], inputs[0].shape
        if {x.shape for x in inputs} - {shape, ()}:
            shape = broadcast_shapes(*(x.shape for x in inputs))
            leaders = [x for x in inputs if x.shape == shape]
            leader = (leaders or [x for x in inputs if x.ndim == len(shape)])[0]
        return leader.fresh(shape, _signature(self.rule, *map(_dtype_of, inputs)).result)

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
        is_scalar_code = self.cost > 1 and result.dtype == float64  # as most of NumPy's are
        is_slow = is_scalar_code or (self.cost == 1 and not isinstance(self.on_arrays, np.ufunc))
        return result.size * self.cost * (4 if is_slow else 1)

    def has_long_reference(self, result: Form, *inputs: Form) -> bool:
        is_slow = self.cost >= _SLOW_IN_NUMPY or not isinstance(self.on_arrays, np.ufunc)
        return is_slow or super().has_long_reference(result, *inputs)

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return self.rounds_alike(result.dtype)

    def rounds_alike(self, result: DType) -> bool:
        """Whether NumPy and the kernels give the same, for a result of this dtype."""
        return result.kind in "biu" or self.on_arrays in _EXACT_FUNCTIONS

    def as_one_ufunc(self, *given: DType) -> OneUfunc | None:
        return _as_one_ufunc(self, *given)

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return _has_kernel(self, result.dtype, *map(_dtype_of, inputs))

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return _signature(self.rule, *map(_dtype_of, inputs)).operands

    def works_in_place(self, index: int) -> bool:
        return True

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        if _is_one_ufunc(self, *map(_dtype_of, inputs)):
            return self.on_arrays
        return super().numpy_function(result, *inputs)


# What depends on dtypes alone is worked out once, and not for each new shape.


@lru_cache(maxsize=1024)
def _has_kernel(primitive: Elementwise, result: DType, *given: DType) -> bool:
    kinds = {arithmetic_dtype(dtype).kind for dtype in primitive.rule(given).operands}
    return (
        kinds <= set(primitive.kernel_kinds) and kinds != {"i", "u"} and has_kernels(result, *given)
    )


@lru_cache(maxsize=1024)
def _is_one_ufunc(primitive: Elementwise, *given: DType) -> bool:
    wanted = tuple(map(arithmetic_dtype, primitive.rule(given).operands))
    return isinstance(primitive.on_arrays, np.ufunc) and wanted == given


@lru_cache(maxsize=1024)
def _as_one_ufunc(primitive: Elementwise, *given: DType) -> OneUfunc | None:
    try:
        result = primitive.rule(given).result
    except Error:  # which a call will raise, with its context
        return None
    if (
        primitive.cost > 1
        or arithmetic_dtype(result) != result
        or not _is_one_ufunc(primitive, *given)
    ):
        return None
    return OneUfunc(primitive.on_arrays, result, primitive.rounds_alike(result))


@lru_cache(maxsize=1024)
def _signature(rule: DTypeRule, *given: DType) -> Signature:
    return rule(given)


@cache
def rounding_to(dtype: DType, primitive: Elementwise) -> Elementwise:
    """Return the primitive with a float result rounded to `dtype`, whatever its inputs meet in."""

    def rule(given: Sequence[DType]) -> Signature:
        operands, result = primitive.rule(given)
        return Signature(operands, dtype if result.kind == "f" else result)

    return replace(primitive, rule=rule)
