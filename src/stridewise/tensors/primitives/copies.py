"""The primitive that copies: it broadcasts, changes layout and casts, all in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stridewise.core.casting import cast_array, check_castable
from stridewise.core.dtypes import NDArray
from stridewise.core.strides import broadcast_strides
from stridewise.plans.maps import plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, Routing


@dataclass(frozen=True)
class Copy(Computation):
    """The input's values in another form."""

    name = "copy"
    routing = Routing.ELEMENTWISE
    form: Form

    def result(self, source: Form) -> Form:
        check_castable(source.dtype, self.form.dtype)
        broadcast_strides(source.shape, source.strides, self.form.shape)
        return self.form

    def reference(self, source: NDArray) -> NDArray:
        return cast_array(source, self.form.dtype)

    def plan(self, plan: Plan, out: Operand, source: Operand) -> None:
        plan_copy(plan, out, source)

    def gradients(self, source: Form) -> Gradients:
        return [lambda grad: grad]

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        moves_bits = inputs[0].dtype == result.dtype and result.dtype.itemsize <= 8
        return moves_bits or super().has_kernel(result, *inputs)

    def works_in_place(self, index: int) -> bool:
        return True

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        return lambda source, out: out.__setitem__(..., self.reference(source))


@dataclass(frozen=True)
class Transfer(Copy):
    """The bytes of a dense tensor on another device. The tape moves its gradient back."""

    name = "transfer"

    def works_in_place(self, index: int) -> bool:
        return False
