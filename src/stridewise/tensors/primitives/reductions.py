"""Primitives that reduce some axes to one element each."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray, kind
from stridewise.core.errors import ShapeError
from stridewise.core.layout import drop_axes
from stridewise.core.promotion import floating
from stridewise.kernels import reducers
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.reduce import plan_reduce
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.signatures import common_dtype

# NumPy adds along outer axes one by one, so narrow sums would stall.
_WIDE = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128}


@dataclass(frozen=True)
class Reduction(Computation):
    """A reduction of `axes`, which are in ascending order."""

    axes: tuple[int, ...]
    keepdims: bool
    kinds: ClassVar[str] = "biufc"
    needs_elements: ClassVar[bool] = False

    @abstractmethod
    def reducer(self, dtype: DType) -> reducers.Reducer:
        """Return the arithmetic for kernels."""

    def result_dtype(self, dtype: DType) -> DType:
        """Return the result's dtype for the input's."""
        return dtype

    def result(self, x: Form) -> Form:
        dtype = self.result_dtype(common_dtype([x.dtype], self.kinds))
        if self.needs_elements and self.count(x.shape) == 0:
            raise ShapeError(f"there are no elements along axes {self.axes}.")
        if self.keepdims:
            return x.fresh(tuple(1 if i in self.axes else n for i, n in enumerate(x.shape)), dtype)
        shape = tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes)
        return x.fresh(shape, dtype, drop_axes(x.layout, self.axes))

    def count(self, shape: Sequence[int]) -> int:
        """Return how many elements are reduced into one."""
        return prod(shape[axis] for axis in self.axes)

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [inputs[0].dtype]

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan_reduce(plan, self.reducer(x.dtype), self._without_kept_ones(out), x, self.axes)

    def _without_kept_ones(self, out: Operand) -> Operand:
        dropped = self.axes if self.keepdims else ()
        return out.permuted(*(axis for axis in range(len(out.shape)) if axis not in dropped))


class Sum(Reduction):
    """The sum. Integers widen to 64 bits."""

    name = "sum"

    def result_dtype(self, dtype: DType) -> DType:
        return dtype if kind(dtype) in "fc" else np.dtype(_WIDE[dtype.kind])

    def reference(self, x: NDArray) -> Any:
        return x.sum(self.axes, _WIDE[x.dtype.kind], keepdims=self.keepdims)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Sum(dtype)


class Product(Reduction):
    """The product. Integers widen to 64 bits."""

    name = "prod"
    result_dtype = Sum.result_dtype

    def reference(self, x: NDArray) -> Any:
        return x.prod(self.axes, _WIDE[x.dtype.kind], keepdims=self.keepdims)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Product(dtype)


class Mean(Reduction):
    """The mean; NaN of no elements."""

    name = "mean"

    def result_dtype(self, dtype: DType) -> DType:
        return floating(dtype)

    def reference(self, x: NDArray) -> Any:
        wide = _WIDE[kind(floating(x.dtype))]
        return x.sum(self.axes, wide, keepdims=self.keepdims) / self.count(x.shape)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Mean(dtype)


@dataclass(frozen=True)
class Variance(Reduction):
    """The variance, dividing by the count less `correction`."""

    name = "var"
    correction: float

    def result_dtype(self, dtype: DType) -> DType:
        return dtypes.real_dtype(floating(dtype))

    def reference(self, x: NDArray) -> Any:
        deviations = x - Mean(self.axes, keepdims=True).reference(x)
        squares = np.square(np.abs(deviations)).sum(self.axes, keepdims=self.keepdims)
        return squares / max(self.count(x.shape) - self.correction, 0)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Variance(dtype)

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        out = self._without_kept_ones(out)
        plan_reduce(plan, self.reducer(x.dtype), out, x, self.axes, self.correction)


class Deviation(Variance):
    """The standard deviation."""

    name = "std"

    def reference(self, x: NDArray) -> Any:
        return np.sqrt(super().reference(x))

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Deviation(dtype)


class Max(Reduction):
    """The largest element, or NaN if there is one."""

    name, kinds, needs_elements, largest = "max", "biuf", True, True

    def reference(self, x: NDArray) -> Any:
        return (np.max if self.largest else np.min)(x, self.axes, keepdims=self.keepdims)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Extreme(dtype, self.largest)


class Min(Max):
    """The smallest element, or NaN if there is one."""

    name, largest = "min", False


class ArgMax(Reduction):
    """The position of the first largest element along one axis, or among all."""

    name, kinds, needs_elements, largest = "argmax", "biuf", True, True

    def result_dtype(self, dtype: DType) -> DType:
        return dtypes.int64

    def reference(self, x: NDArray) -> Any:
        axis = self.axes[0] if len(self.axes) == 1 else None
        find: Any = x.argmax if self.largest else x.argmin
        return find(axis, keepdims=self.keepdims)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.PositionOfExtreme(dtype, self.largest)


class ArgMin(ArgMax):
    """The position of the first smallest element along one axis, or among all."""

    name, largest = "argmin", False


class AnyTrue(Reduction):
    """Whether some element is not zero."""

    name, largest = "any", True

    def result_dtype(self, dtype: DType) -> DType:
        return dtypes.bool_

    def reference(self, x: NDArray) -> Any:
        return (np.any if self.largest else np.all)(x, self.axes, keepdims=self.keepdims)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Truth(dtype, self.largest)


class AllTrue(AnyTrue):
    """Whether no element is zero."""

    name, largest = "all", False
