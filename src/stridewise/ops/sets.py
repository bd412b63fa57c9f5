"""Distinct elements, and membership. Values come sorted; each NaN is distinct, and -0.0 is 0.0."""

from typing import NamedTuple

import numpy as np

from stridewise.core.dtypes import NDArray, arithmetic_dtype
from stridewise.core.ordering import sort_in_place, sorting_order
from stridewise.ops.indexing import take
from stridewise.ops.operands import comparable
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.making import values_of
from stridewise.tensors.primitives.sorting import IsIn
from stridewise.tensors.tensor import Tensor


class UniqueAll(NamedTuple):
    """What `unique_all` returns."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    """What `unique_counts` returns."""

    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    """What `unique_inverse` returns."""

    values: Tensor
    inverse_indices: Tensor


def unique_all(x: TensorLike, /) -> UniqueAll:
    """Return the distinct values, each one's first offset, each element's value, and counts."""
    x = as_tensor(x)
    elements = _elements(x)
    order = np.argsort(elements, kind="stable") if x.dtype.kind == "c" else sorting_order(elements)
    is_first = _starts_run(elements[order])
    starts, inverse = is_first.nonzero()[0], np.empty(x.size, np.int64)
    inverse[order] = is_first.cumsum() - 1
    indices, counts = _beside(x, order[starts]), _beside(x, _lengths(starts, x.size))
    return UniqueAll(take(x, indices), indices, _beside(x, inverse.reshape(x.shape)), counts)


def _elements(x: Tensor) -> NDArray:
    return np.asarray(values_of(x), arithmetic_dtype(x.dtype)).reshape(-1)


def _starts_run(ordered: NDArray) -> NDArray:
    is_first = np.empty(len(ordered), bool)
    is_first[:1], is_first[1:] = True, ordered[1:] != ordered[:-1]
    return is_first


def _lengths(starts: NDArray, total: int) -> NDArray:
    ends = np.empty_like(starts)
    ends[:-1], ends[-1:] = starts[1:], total
    return ends - starts


def _beside(x: Tensor, array: NDArray) -> Tensor:
    found = adopt_array(array)
    return found if found.device is x.device else found.to(x.device)


def _runs(x: Tensor) -> tuple[Tensor, NDArray]:
    """Return the distinct values and where each starts once sorted, without finding positions."""
    elements = _elements(x)
    ordered = elements.copy()
    sort_in_place(ordered, elements, descending=False)
    starts = _starts_run(ordered).nonzero()[0]
    return _beside(x, ordered[starts].astype(x.dtype, copy=False)), starts


def _needs_positions(x: Tensor) -> bool:
    return x.requires_grad or x.dtype.kind == "c"


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """Return the distinct values, and how often each occurs."""
    x = as_tensor(x)
    if _needs_positions(x):
        found = unique_all(x)
        return UniqueCounts(found.values, found.counts)
    values, starts = _runs(x)
    return UniqueCounts(values, _beside(x, _lengths(starts, x.size)))


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """Return the distinct values, and the positions among them that rebuild `x`."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    """Return the distinct values."""
    x = as_tensor(x)
    return unique_all(x).values if _needs_positions(x) else _runs(x)[0]


def isin(x1: TensorLike, x2: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Return which elements of `x1` are among those of `x2`, or with `invert`, are not."""
    found = apply(IsIn(), *comparable(x1, x2))
    return ~found if invert else found
