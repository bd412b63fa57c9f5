"""Gathering and scattering along an axis. A result of the same rank keeps the layout."""

from functools import cache

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.errors import BoundsError, DTypeError
from stridewise.core.promotion import keeps_kind
from stridewise.core.shapes import as_axis
from stridewise.ops.manipulation import reshape
from stridewise.ops.operands import as_operands
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply, check_writable
from stridewise.tensors.primitives.gathering import Gather, Scatter, ScatterAdd
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

# Making a primitive takes as long as a small gather.
_gather, _scatter_add = cache(Gather), cache(ScatterAdd)


def take(x: TensorLike, indices: TensorLike, /, axis: int | None = None) -> Tensor:
    """Return the slices of `x` at some positions along an axis.

    Args:
        x: A tensor, or anything that `asarray` takes.
        indices: Integers, whose shape replaces the axis. Negative ones count from the end.
        axis: The axis to index; by default the elements in row-major order.

    Example:
        >>> sw.take([[1, 2, 3], [4, 5, 6]], [2, 0], axis=1).tolist()
        [[3, 1], [6, 4]]
    """
    x = as_tensor(x)
    positions = _as_positions(indices, x)
    if axis is None:
        x, axis = reshape(x, -1), 0
    return apply(_gather(as_axis(axis, x.ndim)), x, positions)


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int = -1) -> Tensor:
    """Pick one element along `axis` for each of `indices`, which broadcast along the other axes."""
    x = as_tensor(x)
    return apply(_gather(as_axis(axis, x.ndim), True), x, _as_positions(indices, x))


def put_along_axis(x: Tensor, indices: TensorLike, values: TensorLike, /, axis: int = -1) -> None:
    """Write `values` where `take_along_axis` would read. The last of repeated positions wins."""
    check_writable(x, "put_along_axis")
    source = as_tensor(values, x.dtype).to(x.device, dtype=x.dtype)
    apply(Scatter(as_axis(axis, x.ndim), along=True), x, source, _as_positions(indices, x), out=x)


@replayed
def scatter_add(x: TensorLike, indices: TensorLike, values: TensorLike, /, axis: int = 0) -> Tensor:
    """Return `x` with `values` added where `take_along_axis` would read; repeated positions add up.

    Indices with a single axis pick whole slices, as in `take`.
    """
    x, source = as_operands(x, values, widen=arithmetic_dtype)
    positions, axis = _as_positions(indices, x), as_axis(axis, x.ndim)
    if not keeps_kind(source.dtype, x.dtype):
        raise DTypeError(f"scatter_add: cannot add values of {source.dtype} to {x.dtype}.")
    if x.dtype != source.dtype == arithmetic_dtype(x.dtype):  # 16-bit sums round once
        return scatter_add(x.to(dtype=source.dtype), positions, source, axis).to(dtype=x.dtype)
    if source.dtype != x.dtype or source.device is not x.device:
        source = source.to(x.device, dtype=x.dtype)
    return apply(_scatter_add(axis, positions.ndim != 1), x, source, positions)


def _as_positions(indices: TensorLike, x: Tensor) -> Tensor:
    positions = as_tensor(indices)
    if positions._form.dtype.kind in "iu" and positions._form.device is x._form.device:
        return positions
    if positions.size and positions.dtype.kind not in "iu":
        raise BoundsError(f"indices must be integers, not {positions.dtype}.")
    return positions.to(x.device, dtype=None if positions.size else "int64")
