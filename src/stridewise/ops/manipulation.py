"""Rearranging axes and elements. Results are views unless a function says otherwise."""

from collections.abc import Iterable
from functools import lru_cache
from math import prod

from stridewise.core import shapes
from stridewise.core.errors import AxisError, BoundsError, ShapeError, SharingError
from stridewise.core.layout import row_major
from stridewise.core.shapes import Axes, Shape, ShapeLike, as_axes, as_axis, as_integers, as_shape
from stridewise.core.strides import reshape_strides, span
from stridewise.tensors.calls import recent, remember
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors
from stridewise.tensors.dispatch import apply, run
from stridewise.tensors.primitives.views import Broadcast, Permute, Pick, Reshape, Restride, Slice
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


def reshape(x: TensorLike, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """Return the elements, in logical row-major order, in another shape.

    The result is a view where the strides allow one, and otherwise a row-major copy.

    Args:
        x: A tensor, or anything that `asarray` takes.
        shape: The new sizes. One may be -1, for whatever is left.
        copy: True always copies, and False raises `SharingError` rather than copy.

    Example:
        >>> sw.reshape(sw.arange(6), (2, -1)).tolist()
        [[0, 1, 2], [3, 4, 5]]
    """
    x = x if isinstance(x, Tensor) else as_tensor(x)
    arguments = (reshape, as_integers(shape, "a shape"), x._form)
    if not copy and (call := recent.get(arguments)):
        return run(call, (x,))
    goal, is_view = _reshaping(x._form.shape, x._form.strides, arguments[1])
    if is_view and not copy:
        return run(remember(arguments, Reshape(goal), x._form), (x,))
    if copy is False:
        raise SharingError(f"reshaping {x._form} with strides {x.strides} to {goal} needs a copy.")
    return _reshaped_copy(x, goal)


@lru_cache(maxsize=256)
def _reshaping(shape: Shape, strides: Shape, wanted: Shape) -> tuple[Shape, bool]:
    """Return the shape that is wanted, and whether a view can have it."""
    goal = shapes.solve_shape(wanted, shape)
    return goal, reshape_strides(shape, strides, goal) is not None


@replayed
def _reshaped_copy(x: Tensor, shape: Shape) -> Tensor:
    return apply(Reshape(shape), x.to(layout=row_major(x.ndim), copy=True))


def flatten(
    x: TensorLike, /, start_axis: int = 0, end_axis: int = -1, *, copy: bool | None = None
) -> Tensor:
    """Merge a range of axes into one, by `reshape`.

    Args:
        x: A tensor, or anything that `asarray` takes.
        start_axis, end_axis: The first and the last axis to merge.
        copy: True always copies, and False raises `SharingError` rather than copy.

    Example:
        >>> sw.flatten(sw.zeros((8, 3, 4, 4)), 1).shape
        (8, 48)
    """
    x = as_tensor(x)
    shape = x.shape or (1,)
    first, last = as_axis(start_axis, len(shape)), as_axis(end_axis, len(shape))
    if first > last:
        raise AxisError(
            f"start_axis {start_axis} comes after end_axis {end_axis} in shape {shape}."
        )
    merged = prod(shape[first : last + 1])
    return reshape(x, (*shape[:first], merged, *shape[last + 1 :]), copy=copy)


def permute_dims(x: TensorLike, /, axes: ShapeLike) -> Tensor:
    """Return a view with the axes in another order. To change only the layout, use `x.to`.

    Args:
        x: A tensor, or anything that `asarray` takes.
        axes: For each axis of the result, the axis of `x` that it is.

    Example:
        >>> sw.permute_dims(sw.zeros((2, 3, 4)), (2, 0, 1)).shape
        (4, 2, 3)
    """
    x = as_tensor(x)
    arguments = (permute_dims, as_integers(axes, "axes"), x._form)
    if call := recent.get(arguments):
        return run(call, (x,))
    order = as_axes(arguments[1], x.ndim)
    if len(order) != x.ndim:
        raise AxisError(
            f"axes {axes} do not name all {x.ndim} axes of shape {x.shape}.\n"
            "To exchange two axes, use sw.swapaxes."
        )
    return run(remember(arguments, Permute(order), x._form), (x,))


def transpose(x: TensorLike, /, axes: ShapeLike | None = None) -> Tensor:
    """Return `permute_dims`, by default with the axes reversed."""
    x = as_tensor(x)
    return permute_dims(x, (*range(x._form.ndim)[::-1],) if axes is None else axes)


def swapaxes(x: TensorLike, /, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    x = as_tensor(x)
    ndim = x._form.ndim
    first, second = as_axis(axis1, ndim), as_axis(axis2, ndim)
    arguments = (swapaxes, first, second, x._form)
    if call := recent.get(arguments):
        return run(call, (x,))
    order = list(range(ndim))
    order[first], order[second] = second, first
    return run(remember(arguments, Permute(tuple(order)), x._form), (x,))


def moveaxis(x: TensorLike, source: ShapeLike, destination: ShapeLike, /) -> Tensor:
    """Move some axes to new places, keeping the order of the others."""
    x = as_tensor(x)
    moved, places = (as_axes(as_integers(axes, "axes"), x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise AxisError(f"cannot move the axes {source} to the places {destination}.")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def expand_dims(x: TensorLike, /, axis: ShapeLike = 0) -> Tensor:
    """Insert axes of size 1, numbered as in the result."""
    x, axes = as_tensor(x), as_integers(axis, "axes")
    arguments = (expand_dims, axes, x._form)
    if call := recent.get(arguments):
        return run(call, (x,))
    added = as_axes(axes, x.ndim + len(axes))
    picks: list[Pick] = [*map(range, x.shape)]
    for position in sorted(added):
        picks.insert(position, None)
    return run(remember(arguments, Slice(tuple(picks)), x._form), (x,))


def squeeze(x: TensorLike, /, axis: Axes = None) -> Tensor:
    """Drop the given axes, which must have size 1, or else all that do."""
    x = as_tensor(x)
    axes = [a for a in as_axes(axis, x.ndim) if axis is not None or x.shape[a] == 1]
    if any(x.shape[a] != 1 for a in axes):
        raise ShapeError(f"cannot squeeze axis {axis} of shape {x.shape}: its size is not 1.")
    return x[_key(x.ndim, axes, 0)]


def flip(x: TensorLike, /, axis: Axes = None) -> Tensor:
    """Reverse the given axes, or else all."""
    x = as_tensor(x)
    return x[_key(x.ndim, as_axes(axis, x.ndim), slice(None, None, -1))]


def _key(ndim: int, axes: Iterable[int], index: object) -> tuple[object, ...]:
    chosen = set(axes)
    return tuple(index if axis in chosen else slice(None) for axis in range(ndim))


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """Return a read-only view that repeats `x` to fill `shape`.

    Args:
        x: A tensor, or anything that `asarray` takes.
        shape: The result's sizes. Aligned at the end, each of `x` must equal its own or be 1.

    Example:
        >>> sw.broadcast_to([1, 2], (2, 2)).tolist()
        [[1, 2], [1, 2]]
    """
    x, shape = as_tensor(x), as_shape(shape)
    arguments = (broadcast_to, shape, x._form)
    return run(recent.get(arguments) or remember(arguments, Broadcast(shape), x._form), (x,))


def broadcast_shapes(*given: ShapeLike) -> Shape:
    """Return the shape to which all the given ones broadcast."""
    return shapes.broadcast_shapes(*map(as_shape, given))


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """Return read-only views of the tensors, all of one shape."""
    tensors = as_tensors(*arrays)
    shape = shapes.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(broadcast_to(x, shape) for x in tensors)


def as_strided(
    x: TensorLike, /, shape: ShapeLike, strides: ShapeLike, *, offset: int = 0
) -> Tensor:
    """Return any view of the memory behind `x`, checked to lie within it.

    `strides` are in bytes, as in NumPy, and `offset` is in bytes from the first element of `x`.
    The view is read-only if its elements overlap.
    """
    x = as_tensor(x)
    shape, steps = as_shape(shape), as_integers(strides, "strides")
    offset = shapes.as_integer(offset, "offset")
    if len(steps) != len(shape) or any(step % x.itemsize for step in (*steps, offset)):
        raise ShapeError(
            f"shape {shape} needs {len(shape)} strides and an offset in multiples of {x.itemsize} "
            f"bytes, not strides {steps} and offset {offset}."
        )
    reach, start, available = span(shape, steps, 8), x._offset + offset, x._buffer.nbytes
    low, high = start + reach.low, start + reach.high - 1 + x.itemsize
    if reach.size and (low < 0 or high > available):
        raise BoundsError(
            f"shape {shape} with strides {steps} and offset {offset} reaches bytes {low} to {high} "
            f"of a buffer that has {available}."
        )
    # A stride that is never taken may be any number, even one beyond 64 bits.
    items = [step // x.itemsize if abs(step) <= available else 0 for step in steps]
    return apply(Restride(shape, tuple(items), offset // x.itemsize), x)
