"""Primitives that reduce some axes to one element each."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, prod
from typing import Any, ClassVar

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray, kind
from stridewise.core.errors import ShapeError
from stridewise.core.layout import drop_axes
from stridewise.core.promotion import floating
from stridewise.plans import reducers
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import plan_reduce
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, Routing
from stridewise.tensors.primitives.signatures import common_dtype
from stridewise.tensors.primitives.views import Relabel

# NumPy adds along outer axes one by one, so narrow sums would stall.
WIDE = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128}
_WORK_PER_TERM, _WORK_PER_RESULT = 4, 64  # NumPy widens each term, and starts each row afresh
_ONES = np.ones(256)
_LEAST_SAFE_NORM = 1e-140  # below it, squares that vanish in float64 may have mattered


def _divided(grad: sw.Tensor, count: float) -> sw.Tensor:
    """Divide by a count that float16 may be unable to hold."""
    return grad.to(dtype=dtypes.arithmetic_dtype(grad.dtype)) / count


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

    def work(self, result: Form, *inputs: Form) -> float:
        return _WORK_PER_TERM * inputs[0].size + _WORK_PER_RESULT * result.size

    def has_long_reference(self, result: Form, *inputs: Form) -> bool:
        return True  # NumPy takes microseconds to start any reduction

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return result.dtype.kind in "biu"

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [inputs[0].dtype]

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        plan_reduce(plan, self.reducer(x.dtype), self._without_kept_ones(out), [x], self.axes)

    def kept(self, reduced: sw.Tensor) -> sw.Tensor:
        """Return a tensor of the result's shape as one that broadcasts against the input."""
        return reduced if self.keepdims else sw.expand_dims(reduced, self.axes)

    def spread(self, reduced: sw.Tensor, x: Form) -> sw.Tensor:
        """Return a tensor of the result's shape repeated to the input's, in the input's layout."""
        return apply(Relabel(x.layout, x.layout.axes), sw.broadcast_to(self.kept(reduced), x.shape))

    def _fold(self, ufunc: Any, x: NDArray, dtype: Any = None) -> Any:
        """Reduce an array directly: its methods go through a microsecond of Python."""
        return ufunc.reduce(x, self.axes, dtype, None, self.keepdims)

    def _without_kept_ones(self, out: Operand) -> Operand:
        return out.without(self.axes if self.keepdims else ())


class Sum(Reduction):
    """The sum. Integers widen to 64 bits."""

    name = "sum"
    routing = Routing.LINEAR

    def result_dtype(self, dtype: DType) -> DType:
        return dtype if kind(dtype) in "fc" else np.dtype(WIDE[dtype.kind])

    def reference(self, x: NDArray) -> Any:
        return self._fold(np.add, x, WIDE[x.dtype.kind])

    def work(self, result: Form, *inputs: Form) -> float:
        return 0 if self._counts(result, *inputs) else super().work(result, *inputs)

    def has_long_reference(self, result: Form, *inputs: Form) -> bool:
        return not self._counts(result, *inputs)

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return super().is_exact(result, *inputs) and not self._counts(result, *inputs)

    def _counts(self, result: Form, x: Form) -> bool:
        """Whether it is of all of a dense mask, which NumPy counts at the speed of memory."""
        return x.dtype == dtypes.bool_ and result.size == 1 and x.span.size == x.size

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        if self._counts(result, *inputs):
            return lambda x, out: out.fill(np.count_nonzero(x))
        if result.dtype != dtypes.float32 or result.ndim or inputs[0].size > len(_ONES):
            return super().numpy_function(result, *inputs)
        ones = _ONES[: inputs[0].size]

        def total(x: NDArray, out: NDArray) -> None:  # NumPy takes twice as long to start a sum
            out[()] = x.ravel().dot(ones)

        return total

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Sum(dtype)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: self.spread(grad, x)]


class Product(Reduction):
    """The product. Integers widen to 64 bits."""

    name = "prod"
    result_dtype = Sum.result_dtype

    def reference(self, x: NDArray) -> Any:
        return self._fold(np.multiply, x, WIDE[x.dtype.kind])

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Product(dtype)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad, x: self._product_of_others(x) * self.kept(grad)]

    def _product_of_others(self, x: sw.Tensor) -> sw.Tensor:
        """Zeros are set aside, so nothing is divided by them; a lone one keeps its derivative."""
        is_zero = x == 0
        nonzero, zeros = sw.where(is_zero, 1, x), sw.where(is_zero, x, 0)
        other_zeros = is_zero.sum(self.axes, keepdims=True) - is_zero
        lone_zero = sw.where(other_zeros == 1, zeros.sum(self.axes, keepdims=True) - zeros, 0)
        factor = sw.where(other_zeros == 0, 1, lone_zero)
        return nonzero.prod(self.axes, keepdims=True) / nonzero * factor


class Mean(Reduction):
    """The mean; NaN of no elements."""

    name = "mean"
    routing = Routing.LINEAR

    def result_dtype(self, dtype: DType) -> DType:
        return floating(dtype)

    def reference(self, x: NDArray) -> Any:
        total = self._fold(np.add, x, WIDE["c" if x.dtype.kind == "c" else "f"])
        return total / float(x.size // max(total.size, 1))

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Mean(dtype)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: self.spread(_divided(grad, self.count(x.shape)), x)]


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

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad, x: self._times_deviations(grad * 2, x)]

    def _times_deviations(self, factor: sw.Tensor, x: sw.Tensor) -> sw.Tensor:
        share = _divided(self.kept(factor), max(self.count(x.shape) - self.correction, 0))
        wide = x.to(dtype=dtypes.arithmetic_dtype(x.dtype))
        deviations = wide - wide.mean(self.axes, keepdims=True)
        return (sw.conj(deviations) if kind(x.dtype) == "c" else deviations) * share

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        out = self._without_kept_ones(out)
        plan_reduce(plan, self.reducer(x.dtype), out, [x], self.axes, correction=self.correction)


class Deviation(Variance):
    """The standard deviation."""

    name = "std"

    def reference(self, x: NDArray) -> Any:
        return np.sqrt(super().reference(x))

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Deviation(dtype)

    def gradients(self, x: Form) -> Gradients:
        # Where all elements are equal the deviations are zero, and so is the gradient.
        return [lambda grad, x, out: self._times_deviations(grad / sw.where(out == 0, 1, out), x)]


class Norm(Reduction):
    """The Euclidean norm, in float32 at least. It is out of range only if its true value is."""

    name, kinds = "vector_norm", "f"

    def result_dtype(self, dtype: DType) -> DType:
        return dtypes.arithmetic_dtype(dtype)

    def reference(self, x: NDArray) -> Any:
        norm = self._unscaled(x)
        if x.dtype != dtypes.float64 or ((norm > _LEAST_SAFE_NORM) & (norm < inf)).all():
            return norm
        _, exponent = np.frexp(np.abs(x).max(self.axes, keepdims=True, initial=0))
        return np.ldexp(self._unscaled(np.ldexp(x, -exponent)), exponent.reshape(norm.shape))

    def _unscaled(self, x: NDArray) -> Any:
        return np.sqrt(np.square(x.astype(np.float64)).sum(self.axes, keepdims=self.keepdims))

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Norm(dtype)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad, x, out: x / self.kept(sw.where(out == 0, inf, out)) * self.kept(grad)]


class Max(Reduction):
    """The largest element, or NaN if there is one."""

    name, kinds, needs_elements, largest = "max", "biuf", True, True

    def reference(self, x: NDArray) -> Any:
        return self._fold(np.maximum if self.largest else np.minimum, x)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Extreme(dtype, self.largest)

    def gradients(self, x: Form) -> Gradients:
        def share_among_ties(grad: sw.Tensor, x: sw.Tensor, out: sw.Tensor) -> sw.Tensor:
            chosen = (x == self.kept(out)) | sw.isnan(x)
            return sw.where(chosen, self.kept(grad) / chosen.sum(self.axes, keepdims=True), 0)

        return [share_among_ties]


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
        return self._fold(np.logical_or if self.largest else np.logical_and, x, dtypes.bool_)

    def reducer(self, dtype: DType) -> reducers.Reducer:
        return reducers.Truth(dtype, self.largest)


class AllTrue(AnyTrue):
    """Whether no element is zero."""

    name, largest = "all", False
