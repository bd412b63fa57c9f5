"""Sorting and searching. Values that need a gradient are gathered by position."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.ordering import sort_in_place, sorting_order
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import OrderOfUniform, Search, Select
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, has_schedule
from stridewise.tensors.primitives.signatures import common_dtype, comparing

_ELEMENT_WORK = 64  # NumPy's time to sort or to place one element, in additions


@dataclass(frozen=True)
class ArgSort(Computation):
    """The positions that sort an axis, or the first `count`. It is stable, and NaN is largest."""

    name = "argsort"
    axis: int
    descending: bool
    count: int | None = None

    def result(self, x: Form) -> Form:
        common_dtype([x.dtype], "biuf")
        shape = [*x.shape]
        shape[self.axis] = shape[self.axis] if self.count is None else self.count
        return x.fresh(tuple(shape), dtypes.int64)

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [inputs[0].dtype]

    def reference(self, x: NDArray) -> Any:
        order = sorting_order(x.swapaxes(self.axis, -1), self.descending, self.count)
        return order.swapaxes(self.axis, -1)

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        is_worth_it = result.device.is_gpu or result.shape[self.axis] <= Select.most
        fits = is_worth_it and inputs[0].shape[self.axis] < 1 << 31  # positions have 32 bits
        return fits and has_schedule(Select, result) and super().has_kernel(result, *inputs)

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return True

    def work(self, result: Form, *inputs: Form) -> float:
        return _ELEMENT_WORK * inputs[0].size

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan.add(Select(out, x, self.axis, self.descending))


class Shuffle(ArgSort):
    """The positions that sort a vector of random uint64."""

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return has_schedule(OrderOfUniform, result)

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan.add(OrderOfUniform(out, x))


@dataclass(frozen=True)
class Sort(Computation):
    """The values in the order that `ArgSort` gives, found without positions or a gradient."""

    name = "sort"
    axis: int
    descending: bool

    def result(self, x: Form) -> Form:
        common_dtype([x.dtype], "biuf")
        return x.fresh()

    def reference(self, x: NDArray, out: NDArray) -> None:
        out[...] = x
        sort_in_place(out.swapaxes(self.axis, -1), x.swapaxes(self.axis, -1), self.descending)

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        return self.reference


class _Lookup(Computation):
    """A search for each element of `x` in `table`, compared as `equal` would."""

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return comparing()([x.dtype for x in inputs]).operands


@dataclass(frozen=True)
class SearchSorted(_Lookup):
    """Where each element would be inserted in an ascending table."""

    name = "searchsorted"
    side: Literal["left", "right"]

    def result(self, x: Form, table: Form) -> Form:
        common_dtype([x.dtype, table.dtype], "biuf")
        if table.ndim != 1:
            raise ShapeError(f"the sorted table must have one axis, not {table.ndim}.")
        return x.fresh(dtype=dtypes.int64)

    def reference(self, x: NDArray, table: NDArray) -> Any:
        return table.searchsorted(x, self.side)

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        is_alike = inputs[0].dtype == inputs[1].dtype
        return is_alike and has_schedule(Search, result) and super().has_kernel(result, *inputs)

    def work(self, result: Form, *inputs: Form) -> float:
        return _ELEMENT_WORK * result.size

    def plan(self, plan: Plan, out: Operand, x: Operand, table: Operand) -> None:
        plan.add(Search(out, x, table, counts_equals=self.side == "right"))


@dataclass(frozen=True)
class IsIn(_Lookup):
    """Whether each element is in a table."""

    name = "isin"

    def result(self, x: Form, table: Form) -> Form:
        common_dtype([x.dtype, table.dtype], "biufc")
        return x.fresh(dtype=dtypes.bool_)

    def reference(self, x: NDArray, table: NDArray) -> Any:
        return np.isin(x, table)
