"""Sorting. It is stable, NaN counts as largest, and results keep the input's layout."""

from functools import lru_cache
from typing import NamedTuple

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.errors import ArgumentError
from stridewise.core.shapes import as_axis, as_integer
from stridewise.ops.indexing import take_along_axis
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.sorting import ArgSort, Sort
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

# Making a primitive takes as long as a small sort.
_argsort, _sort = lru_cache(ArgSort), lru_cache(Sort)


class TopK(NamedTuple):
    """What `top_k` returns."""

    values: Tensor
    indices: Tensor


def argsort(
    x: TensorLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """Return the positions that sort `x` along an axis."""
    x = as_tensor(x)
    return apply(_argsort(as_axis(axis, x.ndim), bool(descending)), x)


def sort(
    x: TensorLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """Return a copy of `x` sorted along an axis.

    Args:
        x: A tensor, or anything that `asarray` takes.
        axis: The axis to sort along.
        descending: Whether the largest comes first.
        stable: Accepted for the standard's sake: equal elements always keep their order.

    Example:
        >>> sw.sort([3, 1, 2], descending=True).tolist()
        [3, 2, 1]
    """
    x = as_tensor(x)
    if not (x.requires_grad or x.device.is_gpu) and arithmetic_dtype(x.dtype) == x.dtype:
        return apply(_sort(as_axis(axis, x.ndim), bool(descending)), x)
    return take_along_axis(x, argsort(x, axis, descending=descending), axis)


@replayed
def top_k(x: TensorLike, k: int, /, *, axis: int = -1, largest: bool = True) -> TopK:
    """Return the `k` largest or smallest elements along an axis, in order, and their positions.

    Args:
        x: A tensor, or anything that `asarray` takes.
        k: How many to take.
        axis: The axis to search along.
        largest: False takes the smallest.

    Example:
        >>> values, indices = sw.top_k([10, 40, 20, 30], 2)
        >>> values.tolist(), indices.tolist()
        ([40, 30], [1, 3])
    """
    x = as_tensor(x)
    axis = as_axis(axis, x.ndim)
    if not 0 <= as_integer(k, "k") <= x.shape[axis]:
        raise ArgumentError(f"cannot take the top {k} along axis {axis} of shape {x.shape}.")
    indices = apply(_argsort(axis, bool(largest), int(k)), x)
    return TopK(take_along_axis(x, indices, axis), indices)
