"""The primitive that copies: it broadcasts, changes layout and casts, all in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stridewise.core.casting import cast_array, check_castable
from stridewise.core.dtypes import DType, NDArray, float32, is_extended, kind, uint8
from stridewise.core.errors import DTypeError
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
        if _numpy_casts_alike(inputs[0].dtype, result.dtype):
            return lambda source, out: out.__setitem__(..., source)
        return lambda source, out: out.__setitem__(..., self.reference(source))

    def has_long_reference(self, result: Form, *inputs: Form) -> bool:
        source, goal = inputs[0].dtype, result.dtype
        is_slow = not _numpy_casts_alike(source, goal) or super().has_long_reference(
            result, *inputs
        )
        return source != goal and is_slow

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return True


def _numpy_casts_alike(source: DType, goal: DType) -> bool:
    """Whether a cast needs none of our own rules, for saturation and for single rounding."""
    if source == goal or (source == float32 and kind(goal) == "f"):
        return True
    if kind(source) in "biu" and kind(goal) in "biu":
        return True
    return goal.kind in "fc" and not is_extended(goal) and not is_extended(source)


@dataclass(frozen=True)
class Transfer(Copy):
    """The bytes of a dense tensor on another device. The tape moves its gradient back."""

    name = "transfer"

    def works_in_place(self, index: int) -> bool:
        return False


@dataclass(frozen=True)
class Reinterpret(Computation):
    """The input's bits, as another dtype of the same size. Any that are set make a bool true."""

    name = "reinterpret"
    dtype: DType

    def result(self, source: Form) -> Form:
        if source.dtype.itemsize != self.dtype.itemsize:
            raise DTypeError(f"{source.dtype} and {self.dtype} differ in their number of bits.")
        return source.fresh(dtype=self.dtype)

    def reference(self, source: NDArray) -> NDArray:
        return source.view(uint8) != 0 if kind(self.dtype) == "b" else source.view(self.dtype)

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., None]:
        return lambda source, out: out.__setitem__(..., self.reference(source))
