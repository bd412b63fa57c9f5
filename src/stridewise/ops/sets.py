"""Distinct elements, and membership. Values come sorted; each NaN is distinct, and -0.0 is 0.0."""

from typing import NamedTuple

import numpy as np

from stridewise.core.dtypes import arithmetic_dtype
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
    elements = np.asarray(values_of(x), arithmetic_dtype(x.dtype))
    _, *found = np.unique(elements, True, True, True, equal_nan=False)
    indices, inverse, counts = (adopt_array(array).to(x.device) for array in found)
    return UniqueAll(take(x, indices), indices, inverse.reshape(x.shape), counts)


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """Return the distinct values, and how often each occurs."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """Return the distinct values, and the positions among them that rebuild `x`."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    """Return the distinct values."""
    return unique_all(x).values


def isin(x1: TensorLike, x2: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Return which elements of `x1` are among those of `x2`, or with `invert`, are not."""
    found = apply(IsIn(), *comparable(x1, x2))
    return ~found if invert else found
