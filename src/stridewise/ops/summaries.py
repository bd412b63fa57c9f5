"""Summaries beyond the standard's: the median, counts, and the logarithm of a sum of powers."""

from contextlib import suppress
from math import inf, prod
from typing import Any

import numpy as np

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.promotion import floating
from stridewise.core.shapes import Axes, as_axes, as_integer
from stridewise.ops.checked import checked_indices
from stridewise.ops.creation import zeros
from stridewise.ops.indexing import scatter_add
from stridewise.ops.manipulation import expand_dims, moveaxis
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors
from stridewise.tensors.dispatch import apply
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.making import values_of
from stridewise.tensors.primitives.formulas import Formula
from stridewise.tensors.primitives.median import Median
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
def median(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return the middle element, or the mean of the middle two; NaN if there is one.

    Args:
        x: A tensor, or anything that `asarray` takes. Integers give float32.
        axis: The axis or axes to reduce; all by default.
        keepdims: Whether reduced axes stay, with size 1.

    Example:
        >>> sw.median([[3, 1, 2, 10], [5, 5, 0, 7]], axis=1).tolist()
        [2.5, 5.0]
    """
    x = as_tensor(x)
    axes = sorted(as_axes(axis, x.ndim))
    kept = x.ndim - len(axes)
    moved = moveaxis(x, axes, range(kept, x.ndim))
    middle = apply(Median(), moved.reshape(*moved.shape[:kept], prod(moved.shape[kept:])))
    return expand_dims(middle, tuple(axes)).to(layout=x.layout) if keepdims else middle


@replayed
def logsumexp(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return `log(sum(exp(x)))`, without overflow or underflow.

    Args:
        x: A tensor, or anything that `asarray` takes.
        axis: The axis or axes to reduce; all by default.
        keepdims: Whether reduced axes stay, with size 1.

    Example:
        >>> round(sw.logsumexp([1000.0, 1000.0]).item(), 2)
        1000.69
    """
    given = as_tensor(x)
    dtype, axes = floating(given.dtype), tuple(sorted(as_axes(axis, given.ndim)))
    x = given.to(dtype=dtypes.arithmetic_dtype(dtype))
    peak = _finite_or_zero(x.detach().max(axes, keepdims=True)) if x.size else 0.0
    result = _logarithm_plus(_power_below.sum(x, peak, axes=axes), peak).to(dtype=dtype)
    return result if keepdims else result.squeeze(axes)


@Formula
def _finite_or_zero(m: Any, x: Any) -> Any:
    return m.where(abs(x) < inf, x, 0)


@Formula
def _power_below(m: Any, x: Any, peak: Any) -> Any:
    return m.exp(x - peak)


@Formula
def _logarithm_plus(m: Any, total: Any, peak: Any) -> Any:
    return m.log(total) + peak


def bincount(
    x: TensorLike,
    /,
    weights: TensorLike | None = None,
    minlength: int = 0,
    *,
    length: int | None = None,
) -> Tensor:
    """Count how often each integer from 0 up occurs, as int64.

    Args:
        x: A vector of integers, none of them negative.
        weights: A vector as long, to sum in place of ones. Floats keep their dtype.
        minlength: The result's least length. Beyond that it ends at the largest integer.
        length: Its exact length, which `compile` needs. A larger integer is an error.

    Example:
        >>> sw.bincount([0, 3, 3, 1]).tolist()
        [1, 1, 0, 2]
    """
    x, *terms = as_tensors(x) if weights is None else as_tensors(x, weights)
    if x.ndim != 1 or (terms and terms[0].shape != x.shape):
        shapes = " and ".join(str(given.shape) for given in (x, *terms))
        raise ShapeError(f"bincount takes a vector, and perhaps weights as long, not {shapes}.")
    count = as_integer(minlength if length is None else length, "a length")
    if count < 0 or (length is not None and minlength):
        raise ArgumentError(
            f"bincount takes minlength or length, from 0 up, not {minlength} and {length}."
        )
    if length is None and x.size and x.dtype.kind in "iu":
        values = values_of(x)
        if weights is None:
            with suppress(ValueError, TypeError, MemoryError):  # the way below names the fault
                counts = adopt_array(np.bincount(values, minlength=count))
                return counts if counts.device is x.device else counts.to(x.device)
        count = max(count, int(values.max()) + 1)
    bins = checked_indices(x, count, "bincount", "bin")
    dtype = terms[0].dtype if terms and dtypes.kind(terms[0].dtype) in "fc" else dtypes.int64
    addends = terms[0].to(dtype=dtype) if terms else 1
    return scatter_add(zeros(count, dtype=dtype, device=x.device), bins, addends)
