"""Reductions. `axis` is one axis, several, or None for all; the result follows the input's layout.

Sums are taken in 64 bits and rounded once, so they stay accurate along any axis at any size.
"""

from stridewise.core.dtypes import DTypeLike, as_dtype
from stridewise.core.errors import ArgumentError
from stridewise.core.shapes import Axes, as_axes, as_integers
from stridewise.tensors.calls import recent, remember
from stridewise.tensors.coercion import TensorLike, as_tensor, unrounded
from stridewise.tensors.dispatch import apply, deliver, run
from stridewise.tensors.primitives import reductions
from stridewise.tensors.tensor import Tensor


def reduce(
    kind: type[reductions.Reduction],
    x: TensorLike,
    axis: Axes,
    keepdims: bool,
    out: Tensor | None,
    *options: float,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Apply a kind of reduction, with the input and the result both cast to any `dtype`."""
    if dtype is not None:
        cast = unrounded(x).to(dtype=as_dtype(dtype))
        result = reduce(kind, cast, axis, keepdims, None, *options).to(dtype=dtype)
        return deliver(result, out, kind.name)
    x = x if isinstance(x, Tensor) else as_tensor(x)
    axes = axis if axis is None or type(axis) is int else as_integers(axis, "axes")
    arguments = (kind, axes, not keepdims, options, x._form)
    if out is None and (call := recent.get(arguments)):
        return run(call, (x,))
    primitive = kind(tuple(sorted(as_axes(axes, x.ndim))), bool(keepdims), *options)
    if out is None:
        return run(remember(arguments, primitive, x._form), (x,))
    return apply(primitive, x, out=out)


def sum(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Return the sum, which stays accurate along any axis at any size.

    Args:
        x: A tensor, or anything that `asarray` takes.
        axis: The axis or axes to reduce; all by default.
        dtype: The result's type; by default that of `x`, but 64-bit for integers and booleans.
        keepdims: Whether reduced axes stay, with size 1.
        out: A tensor to write the result into.

    Example:
        >>> sw.sum([[1, 2], [3, 4]], axis=0).tolist()
        [4, 6]
    """
    return reduce(reductions.Sum, x, axis, keepdims, out, dtype=dtype)


def prod(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Return the product. Without `dtype`, integers and booleans give 64-bit integers."""
    return reduce(reductions.Product, x, axis, keepdims, out, dtype=dtype)


def mean(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Return the mean.

    Args:
        x: A tensor, or anything that `asarray` takes.
        axis: The axis or axes to reduce; all by default.
        dtype: The result's type; by default that of `x`, but float32 for integers.
        keepdims: Whether reduced axes stay, with size 1.
        out: A tensor to write the result into.

    Example:
        >>> images = sw.ones((8, 3, 4, 4), layout="NHWC")
        >>> sw.mean(images, axis=(0, 2, 3)).tolist()
        [1.0, 1.0, 1.0]
    """
    return reduce(reductions.Mean, x, axis, keepdims, out, dtype=dtype)


def var(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Return the variance, dividing by the count less `correction`, which NumPy calls `ddof`."""
    correction = _correction(correction, ddof)
    return reduce(reductions.Variance, x, axis, keepdims, out, correction, dtype=dtype)


def std(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Return the square root of `var`."""
    correction = _correction(correction, ddof)
    return reduce(reductions.Deviation, x, axis, keepdims, out, correction, dtype=dtype)


def _correction(correction: float, ddof: float) -> float:
    if correction and ddof:
        raise ArgumentError(f"correction={correction} and ddof={ddof} are one option; give one.")
    return float(correction or ddof)


def max(
    x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return the largest element, or NaN if there is one.

    Args:
        x: A tensor, or anything that `asarray` takes.
        axis: The axis or axes to reduce; all by default.
        keepdims: Whether reduced axes stay, with size 1.
        out: A tensor to write the result into.

    Example:
        >>> sw.max([[1, 5], [7, 2]], axis=1, keepdims=True).tolist()
        [[5], [7]]
    """
    return reduce(reductions.Max, x, axis, keepdims, out)


def min(
    x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return the smallest element, or NaN if there is one."""
    return reduce(reductions.Min, x, axis, keepdims, out)


def any(
    x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return whether some element is not zero."""
    return reduce(reductions.AnyTrue, x, axis, keepdims, out)


def all(
    x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return whether no element is zero."""
    return reduce(reductions.AllTrue, x, axis, keepdims, out)
