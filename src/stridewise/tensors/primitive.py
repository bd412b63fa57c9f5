"""What a primitive must say of itself. An instance holds a call's options, and is hashable."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum, auto
from types import MethodType
from typing import Any, NamedTuple, TypeAlias

from stridewise.backends.device import Program
from stridewise.core.casting import cast_array
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype, bool_, float32, float64, kind
from stridewise.ir.casts import has_kernels
from stridewise.plans.plan import Operation, Plan
from stridewise.tensors.form import Form

Rule: TypeAlias = Callable[..., Any]
# One rule for each input, None where it has no gradient; or one rule that returns them all.
Gradients: TypeAlias = Sequence[Rule | None] | Rule

_PLAIN_RESULTS = (float32, float64, bool_)  # to which NumPy casts as we do


class Routing(Enum):
    """Which elements of its inputs a result's element depends on, for what `where` silences."""

    ELEMENTWISE = auto()  # those at its own position
    LINEAR = auto()  # those that its rules, which only move and add, would send a gradient to
    SELECTING = auto()  # that of the one branch which the condition picks


class OneUfunc(NamedTuple):
    """A ufunc as cheap as an addition, its result's dtype, and whether kernels agree."""

    ufunc: Callable[..., Any]
    dtype: DType
    is_exact: bool


class Primitive(ABC):
    """An operation that dispatch knows. Its rules take one argument for each input."""

    name: str
    routing: Routing | None = None  # None if any may matter

    @abstractmethod
    def result(self, *args: Any, **kwargs: Any) -> Form:
        """Return the result's form from those of the inputs, or raise if they do not fit."""

    def as_one_ufunc(self, *given: DType) -> OneUfunc | None:
        """Return what computes it for inputs of these dtypes and any one shape, if any does."""
        return None

    def input_names(self) -> Sequence[str]:
        """Return what errors and gradient rules call the inputs: the parameters of `result`."""
        return parameter_names(self.result)[0]

    def gradients(self, *args: Any, **kwargs: Any) -> Gradients | None:
        """Return the gradient rules for inputs of these forms, or None if there are none.

        A rule takes `grad`, and then whichever inputs it needs, by name, and `out` for the result.
        Only those are kept for it. It may leave its result broadcast, and of any float dtype.
        A complex `grad` means that the loss changes by `real(grad * dx)`, so the rule of a real
        function serves its holomorphic extension too.
        """
        return None


def parameter_names(function: Callable[..., Any]) -> tuple[list[str], bool]:
    """Return the names of a function's positional parameters, and whether it takes `*more`."""
    code = function.__code__
    names = list(code.co_varnames[isinstance(function, MethodType) : code.co_argcount])
    return names, bool(code.co_flags & inspect.CO_VARARGS)


def has_schedule(kind: type[Operation], result: Form) -> bool:
    """Whether the device of a result has a kernel for some kind of operation."""
    from stridewise.kernels.lowering import rows_for  # with every schedule, so not at import

    return bool(rows_for(kind, result.device.is_gpu))


class View(Primitive):
    """A primitive whose result shows the memory of its one input."""

    routing = Routing.LINEAR

    def shift(self, x: Form) -> int:
        """Return how many elements from the input's first element the result's lies."""
        return 0


class Computation(Primitive):
    """A primitive that fills new memory, through NumPy or through generated kernels."""

    prefers_channels_last = False  # whether its kernels write (N, C, H, W) results as NHWC
    is_composite = False  # whether its reference makes several calls of NumPy
    skips_empty_inputs = False  # whether its plan leaves them alone, as no kernel takes one
    overwrites = 0  # how many of its first inputs it updates in place; the first is its result

    @abstractmethod
    def reference(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the result from NumPy arrays of the `operand_dtypes`; it is cast afterwards."""

    def plan(self, *args: Any, **kwargs: Any) -> None:
        """Add operations to a plan, given that plan and the result's and inputs' operands."""
        raise NotImplementedError(f"{self.name} has no kernel.")

    def load(self, out: Form, inputs: Sequence[Form]) -> Program:
        """Return the plan for these forms, loaded on the result's device."""
        return out.device.load(self.lowered(out, *inputs))

    def lowered(self, out: Form, *inputs: Form) -> Plan:
        """Return the launches for these forms, on the result's device."""
        from stridewise.kernels.lowering import lower

        plan = Plan(out.device.target, argument_count=1 + len(inputs))
        self.plan(plan, *(form.operand(slot) for slot, form in enumerate((out, *inputs))))
        return lower(plan)

    def takes_sizes(self, *inputs: Form) -> bool:
        """Whether no input is empty, or `plan` can do without those that are."""
        return self.skips_empty_inputs or all(x.size for x in inputs)

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        """Whether `plan` can handle these forms, given that it `takes_sizes`."""
        planned = type(self).plan is not Computation.plan
        return planned and has_kernels(result.dtype, *(x.dtype for x in inputs))

    def work(self, result: Form, *inputs: Form) -> float:
        """Estimate NumPy's time, in additions. Small work is not worth compiling for."""
        return max(x.size for x in (result, *inputs))

    def has_long_reference(self, result: Form, *inputs: Form) -> bool:
        """Whether NumPy takes several steps, and so some microseconds at any size."""
        for x in (result, *inputs):
            if x.dtype.itemsize == 2 and kind(x.dtype) == "f":
                return True
        return self.is_composite

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        """Whether NumPy and the kernels give the same numbers, so that either may serve."""
        return False

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        """Return the dtype that each input is cast to before the arithmetic."""
        return [result.dtype] * len(inputs)

    def works_in_place(self, index: int) -> bool:
        """Whether the result may be written over input `index`, element for element."""
        return False

    def in_place(self) -> Computation:
        """Return what does the same, given that the result is written over the first input."""
        return self

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        """Return `f(*arrays, out=array)`, which computes the result without generated code."""
        wanted = [arithmetic_dtype(dtype) for dtype in self.operand_dtypes(result, *inputs)]

        def compute(*arrays: NDArray, out: NDArray) -> None:
            out[...] = cast_array(self.reference(*map(cast_array, arrays, wanted)), result.dtype)

        def compute_without_casts(*arrays: NDArray, out: NDArray) -> None:
            out[...] = self.reference(*arrays)

        given = [x.dtype for x in inputs]
        is_whole = result.dtype.kind in "iu" and all(dtype.kind in "biu" for dtype in given)
        needs_no_casts = wanted == given and (is_whole or result.dtype in _PLAIN_RESULTS)
        return compute_without_casts if needs_no_casts else compute
