"""Gathering and scattering along an axis. A result of the same rank keeps the layout."""

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.errors import BoundsError, DTypeError, ShapeError
from stridewise.core.promotion import keeps_kind
from stridewise.core.shapes import as_axis
from stridewise.ops.creation import arange
from stridewise.ops.manipulation import broadcast_to, moveaxis, reshape
from stridewise.ops.operands import as_operands
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply, check_writable
from stridewise.tensors.primitives.gathering import Gather, Scatter, ScatterAdd
from stridewise.tensors.tensor import Tensor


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
    axis = as_axis(axis, x.ndim)
    front = moveaxis(x, axis, 0)
    gathered = apply(Gather(front.layout if positions.ndim == 1 else None), front, positions)
    return moveaxis(gathered, range(positions.ndim), range(axis, axis + positions.ndim))


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int = -1) -> Tensor:
    """Pick one element along `axis` for each of `indices`, which broadcast along the other axes."""
    x = as_tensor(x)
    return apply(Gather(x.layout), x, *_coordinates(x, indices, axis))


def put_along_axis(x: Tensor, indices: TensorLike, values: TensorLike, /, axis: int = -1) -> None:
    """Write `values` where `take_along_axis` would read. The last of repeated positions wins."""
    check_writable(x, "put_along_axis")
    source = as_tensor(values, x.dtype).to(x.device, dtype=x.dtype)
    apply(Scatter(), x, source, *_coordinates(x, indices, axis), out=x)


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
    source = source.to(x.device, dtype=x.dtype)
    if positions.ndim != 1:
        return apply(ScatterAdd(), x, source, *_coordinates(x, positions, axis))
    source = broadcast_to(source, (*x.shape[:axis], len(positions), *x.shape[axis + 1 :]))
    total = apply(ScatterAdd(), moveaxis(x, axis, 0), moveaxis(source, axis, 0), positions)
    return moveaxis(total, 0, axis)


def _as_positions(indices: TensorLike, x: Tensor) -> Tensor:
    positions = as_tensor(indices)
    if positions.size and positions.dtype.kind not in "iu":
        raise BoundsError(f"indices must be integers, not {positions.dtype}.")
    return positions.to(x.device, dtype=None if positions.size else "int64")


def _coordinates(x: Tensor, indices: TensorLike, axis: int) -> list[Tensor]:
    """Return an index for every axis: `indices` for `axis`, and for the others all positions."""
    positions, axis = _as_positions(indices, x), as_axis(axis, x.ndim)
    if positions.ndim != x.ndim:
        raise ShapeError(f"indices of shape {positions.shape} need the rank of shape {x.shape}.")
    return [
        positions
        if i == axis
        else arange(size, device=x.device).reshape((size, *(1,) * (x.ndim - 1 - i)))
        for i, size in enumerate(x.shape)
    ]
