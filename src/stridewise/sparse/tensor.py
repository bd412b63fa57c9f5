"""`SparseTensor`. Its methods are thin: the work is done on `Entries`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NoReturn, TypeAlias

import numpy as np

import stridewise as sw
from stridewise.backends.device import Device
from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DType, DTypeLike
from stridewise.core.errors import AxisError, BoundsError, DTypeError, ShapeError
from stridewise.core.shapes import Axes, Shape, ShapeLike, as_axes, solve_shape
from stridewise.ops.operands import comparable
from stridewise.sparse import arithmetic, exchange, indexing, printing
from stridewise.sparse.entries import Entries
from stridewise.sparse.reductions import Reduction
from stridewise.sparse.storage import Storage
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors, scalar_kind
from stridewise.tensors.dispatch import deliver
from stridewise.tensors.making import values_of
from stridewise.tensors.tensor import Tensor

# Which of the two an operation gives depends on its operands' types or on its axes.
SparseOrDense: TypeAlias = Any
Operator: TypeAlias = Callable[["SparseTensor", Any], SparseOrDense]


def _forward(name: str) -> Operator:
    return lambda self, other: _combine(name, self, other)


def _reflected(name: str) -> Operator:
    return lambda self, other: _combine(name, other, self)


def _all_three(name: str) -> tuple[Operator, Operator, Operator]:
    return _forward(name), _reflected(name), lambda self, other: self._update(name, other)


class SparseTensor:
    """A tensor that stores some elements, by their row-major positions. The others are zero.

    Make one with `sw.sparse.coo`, `from_dense` and the like. There are no views: only `detach` and
    `with_values` share values with another tensor.
    """

    name: str | None = None
    _storage: Storage

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise DTypeError("SparseTensor is not called directly. Use sw.sparse.coo or its kin.")

    @property
    def _entries(self) -> Entries:
        self._storage = self._storage.settled()
        return self._storage.entries

    # What it is

    @property
    def shape(self) -> Shape:
        """The sizes of the axes."""
        return self._storage.entries.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return prod(self.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._storage.entries.values.dtype

    @property
    def device(self) -> Device:
        """Where the values are."""
        return self._storage.entries.values.device

    @property
    def nnz(self) -> int:
        """The number of stored entries, some of which may be zero."""
        return len(self._storage.entries.pattern) + len(self._storage.inserted)

    @property
    def density(self) -> float:
        """The fraction of the elements that are stored."""
        return self.nnz / max(self.size, 1)

    @property
    def keys(self) -> Tensor:
        """The entries' row-major positions, in ascending order: int64 (nnz,), read-only."""
        return self._entries.pattern.derived(exchange.keys, self.device)

    @property
    def coords(self) -> Tensor:
        """The entries' coordinates: int64 (ndim, nnz), read-only."""
        return self._entries.pattern.derived(exchange.coordinates, self.device)

    @property
    def values(self) -> Tensor:
        """The stored values, in the order of the keys. Writing to them changes this tensor."""
        return self._entries.values

    @values.setter
    def values(self, values: TensorLike) -> None:
        if values is not self.values:  # as it is after `x.values *= 2`
            self.values.copy_from(values)

    # Conversions

    def to_dense(self) -> Tensor:
        """Return all the elements, row-major."""
        return self._entries.to_dense()

    def to_scipy(self) -> Any:
        """Return a copy as a `scipy.sparse.coo_array`."""
        return exchange.to_scipy(self._entries)

    def to(
        self,
        device: DeviceLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        copy: bool = False,
    ) -> SparseTensor:
        """Change the device, the dtype or both; return `self` if nothing changes."""
        values = self.values.to(device, dtype=dtype, copy=copy)
        return self if values is self.values else self.with_values(values)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> SparseTensor:
        """Cast, as `sw.astype` does."""
        return self.to(dtype=dtype, copy=copy)

    def copy(self) -> SparseTensor:
        """Return a copy."""
        return self.to(copy=True)

    def with_values(self, values: TensorLike, /) -> SparseTensor:
        """Return the tensor with these keys and other values, which are not copied."""
        values = as_tensor(values)
        if values.shape != (self.nnz,):
            raise ShapeError(f"{self.nnz} entries cannot have values of shape {values.shape}.")
        return wrap(self._entries.holding(values))

    def without_zeros(self) -> SparseTensor:
        """Return a copy that stores no zeros."""
        return wrap(self._entries.selected(np.flatnonzero(values_of(self.values) != 0)))

    # Shapes

    def reshape(self, *shape: ShapeLike) -> SparseTensor:
        """Return a copy in another shape, which has the same keys."""
        sizes: Any = shape[0] if len(shape) == 1 else shape
        return wrap(self._entries.reshaped(solve_shape(sizes, self.shape))).copy()

    def permute(self, *axes: ShapeLike) -> SparseTensor:
        """Return a copy whose axis i is `axes[i]`."""
        given: Any = axes[0] if len(axes) == 1 else axes
        order = as_axes(given, self.ndim)
        if len(order) != self.ndim:
            raise AxisError(f"axes {given} are no permutation of those of shape {self.shape}.")
        return wrap(self._entries.permuted(order))

    def transpose(self, *axes: ShapeLike) -> SparseTensor:
        """Permute the axes, as in NumPy: give all of them, or none to reverse them."""
        return self.T if not axes or axes[0] is None else self.permute(*axes)

    @property
    def T(self) -> SparseTensor:
        """A copy with the axes reversed."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> SparseTensor:
        """A copy with the last two axes swapped."""
        return self.permute((*range(self.ndim - 2), -1, -2))

    # Reading and writing

    def __getitem__(self, index: Any) -> SparseOrDense:
        items = indexing.parse(index, self.shape)
        keys = indexing.keys_of(items, self.shape)
        if keys is None:
            return wrap(indexing.part(self._entries, items))
        return self._storage.read(keys) if isinstance(keys, int) else self._entries.at(keys)

    def __setitem__(self, index: Any, value: TensorLike) -> None:
        keys = indexing.keys_of(indexing.parse(index, self.shape), self.shape)
        if keys is None:
            raise BoundsError(
                f"writing to a sparse tensor needs integers or arrays for all {self.ndim} axes, "
                f"not {index!r}."
            )
        if isinstance(keys, int):
            self._storage.write(keys, value)
        else:
            self._storage.write_each(keys, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise DTypeError("a tensor with no axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[SparseOrDense]:
        return map(self.__getitem__, range(len(self)))

    def clear(self) -> None:
        """Remove every entry. The shape, dtype and device stay."""
        self._storage.check_replaceable("clear")
        self._storage = Storage(self._storage.entries.selected(np.arange(0)), {})

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether the values require gradients."""
        return self._storage.entries.values.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.values.requires_grad = wanted

    @property
    def grad(self) -> SparseTensor | None:
        """`values.grad` under the same keys, or None. Set it to None to start again."""
        grad = self.values.grad
        return None if grad is None else self.with_values(grad)

    @grad.setter
    def grad(self, grad: SparseTensor | None) -> None:
        if grad is not None and not (isinstance(grad, SparseTensor) and grad.shape == self.shape):
            raise DTypeError(f"the gradient of {self._entries} must be sparse, and of its shape.")
        self.values.grad = None if grad is None else grad._entries.at(self._entries.pattern.keys)

    def detach(self) -> SparseTensor:
        """Return a tensor on the same values, through which no gradient flows."""
        return self.with_values(self.values.detach())

    # Reductions count the absent zeros. They are sparse, unless no axis is left.

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> SparseOrDense:
        """Return the sum."""
        return _public(Reduction(self._entries, axis, keepdims).fold(sw.sum, neutral=0))

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> SparseOrDense:
        """Return the product."""
        return _public(Reduction(self._entries, axis, keepdims).fold(sw.prod, neutral=1))

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> SparseOrDense:
        """Return the mean."""
        return _public(Reduction(self._entries, axis, keepdims).mean())

    def var(
        self, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False
    ) -> SparseOrDense:
        """Return the variance, dividing by the count less `correction`."""
        return _public(Reduction(self._entries, axis, keepdims).spread(correction, root=False))

    def std(
        self, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False
    ) -> SparseOrDense:
        """Return the square root of `var`."""
        return _public(Reduction(self._entries, axis, keepdims).spread(correction, root=True))

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> SparseOrDense:
        """Return the largest element, or NaN if there is one."""
        return _public(Reduction(self._entries, axis, keepdims).extreme(largest=True))

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> SparseOrDense:
        """Return the smallest element, or NaN if there is one."""
        return _public(Reduction(self._entries, axis, keepdims).extreme(largest=False))

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> SparseOrDense:
        """Return whether some element is not zero."""
        return _public(Reduction(self._entries, axis, keepdims).fold(sw.any, neutral=0))

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> SparseOrDense:
        """Return whether no element is zero."""
        return _public(Reduction(self._entries, axis, keepdims).fold(sw.all, neutral=1))

    # Operators

    __add__, __radd__, __iadd__ = _all_three("add")
    __sub__, __rsub__, __isub__ = _all_three("subtract")
    __mul__, __rmul__, __imul__ = _all_three("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _all_three("divide")
    __pow__, __rpow__, __ipow__ = _all_three("power")
    __matmul__, __rmatmul__, __imatmul__ = _all_three("matmul")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __hash__ = object.__hash__

    def __neg__(self) -> SparseTensor:
        return self.with_values(-self.values)

    def __pos__(self) -> SparseTensor:
        return self.copy()

    def __abs__(self) -> SparseTensor:
        return self.with_values(abs(self.values))

    def _update(self, name: str, other: Any) -> SparseOrDense:
        """Do `self <op>= other`."""
        result = _combine(name, self, other)
        if result is NotImplemented:
            return result
        if not isinstance(result, SparseTensor):
            raise DTypeError(f"{name}: {self._entries} cannot hold a dense result in place.")
        if result.shape != self.shape:
            raise ShapeError(f"{name}: cannot write {result._entries} into {self._entries}.")
        pattern, values = result._entries
        if np.array_equal(pattern.keys, self._entries.pattern.keys):
            deliver(values, self.values, name)
        else:
            self._storage.check_replaceable("change the keys of")
            values = deliver(values, sw.empty_like(values, dtype=self.dtype), name)
            self._storage = Storage(Entries(pattern, values), {})
        return self

    # Leaving for Python and other libraries

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ShapeError(f"{self._entries} is not one number. Use any(), all() or nnz.")
        return bool(self.to_dense())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise DTypeError(
            f"this function needs a dense tensor, not {self._entries}.\n"
            "Use the sparse tensor's own methods and operators, x.values, or x.to_dense()."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            if ufunc.__name__ in arithmetic.BINARY:
                return _combine(ufunc.__name__, *inputs)
            if ufunc.nin == ufunc.nout == 1:
                return wrap(arithmetic.mapped(ufunc, self._entries))
        return self.__array__()

    def __array_function__(self, *call: Any) -> NoReturn:
        self.__array__()

    def __copy__(self) -> SparseTensor:
        duplicate = self.detach().copy()
        duplicate.name, duplicate.requires_grad = self.name, self.requires_grad
        return duplicate

    def __getstate__(self) -> dict[str, Any]:
        return exchange.get_state(self._entries, self.name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._storage, self.name = Storage(exchange.entries_in(state), {}), state["name"]

    def __repr__(self) -> str:
        return printing.describe(self._entries, self.name)

    def _repr_html_(self) -> str:
        return sw.to_html(self)


def wrap(entries: Entries) -> SparseTensor:
    """Return the sparse tensor that owns these entries."""
    tensor = object.__new__(SparseTensor)
    tensor._storage = Storage(entries, {})
    return tensor


def _public(result: Entries | Tensor) -> SparseOrDense:
    return wrap(result) if isinstance(result, Entries) else result


def _combine(name: str, a: Any, b: Any) -> SparseOrDense:
    operands: list[Any] = []
    for x in (a, b):
        if isinstance(x, SparseTensor):
            operands.append(x._entries)
        elif isinstance(x, (Tensor, np.ndarray, list, tuple)):
            other = b if x is a else a
            convert = comparable if name in arithmetic.COMPARISONS else as_tensors
            operands.append(convert(x, other.values)[0])
        elif scalar_kind(x):
            operands.append(x)
        else:
            return NotImplemented
    return _public(arithmetic.combine(name, *operands))
