"""Joining, splitting and repeating tensors."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.layout import row_major
from stridewise.core.shapes import MAX_RANK, Axes, ShapeLike, as_axis, as_integers, as_shape
from stridewise.ops.indexing import take
from stridewise.ops.manipulation import (
    broadcast_arrays,
    broadcast_to,
    expand_dims,
    moveaxis,
    reshape,
)
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.joining import Concat, Stack
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

# Making a primitive takes as long as a small copy.
_concat, _stack = cache(Concat), cache(Stack)


def concat(arrays: Iterable[TensorLike], /, axis: int | None = 0) -> Tensor:
    """Join tensors along an axis that they have, in the first one's layout.

    Args:
        arrays: Tensors whose shapes differ only along `axis`.
        axis: The axis to join along. With None, they are flattened first.

    Example:
        >>> sw.concat([sw.zeros((2, 3)), sw.ones((2, 1))], axis=1).shape
        (2, 4)
    """
    parts = as_tensors(*arrays)
    if axis is None:
        parts = [reshape(x, -1) for x in parts]
    if not parts:
        raise ArgumentError("there are no tensors to join.")
    return apply(_concat(as_axis(axis or 0, parts[0].ndim)), *parts)


def stack(arrays: Iterable[TensorLike], /, axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis.

    Args:
        arrays: The tensors.
        axis: The new axis's position in the result.

    Example:
        >>> sw.stack([[1, 2], [3, 4]], axis=1).tolist()
        [[1, 3], [2, 4]]
    """
    parts = as_tensors(*arrays)
    if not parts:
        raise ArgumentError("there are no tensors to join.")
    return apply(_stack(as_axis(axis, parts[0].ndim + 1)), *parts)


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Return a view for each position of an axis, without that axis."""
    return tuple(moveaxis(x, axis, 0))


def split(x: TensorLike, sections: int | Sequence[int], /, axis: int = 0) -> list[Tensor]:
    """Cut an axis into views, as NumPy does.

    Args:
        x: A tensor, or anything that `asarray` takes.
        sections: A number of equal parts, or a list of the positions at which to cut.
        axis: The axis to cut.

    Example:
        >>> [part.tolist() for part in sw.split(sw.arange(5), [1, 3])]
        [[0], [1, 2], [3, 4]]
    """
    x = as_tensor(x)
    axis, cuts = as_axis(axis, x.ndim), as_integers(sections, "sections")
    length = x.shape[axis]
    if type(sections) is int or np.ndim(sections) == 0:
        if cuts[0] < 1 or length % cuts[0]:
            raise ShapeError(f"axis {axis} of shape {x.shape} has no {sections} equal sections.")
        cuts = tuple(i * length // cuts[0] for i in range(1, cuts[0]))
    return [x[(*(slice(None),) * axis, slice(*ends))] for ends in pairwise((0, *cuts, length))]


@replayed
def repeat(x: TensorLike, repeats: int | TensorLike, /, axis: int | None = None) -> Tensor:
    """Repeat each position of an axis, or each element, one number of times or each its own."""
    x = as_tensor(x) if axis is not None else reshape(x, -1)
    axis, counts = as_axis(axis or 0, x.ndim), as_integers(repeats, "repeats")
    if min(counts, default=0) < 0 or len(counts) not in (1, x.shape[axis]):
        raise ShapeError(f"cannot repeat axis {axis} of shape {x.shape} by {counts}.")
    if len(counts) != 1 or x.ndim == MAX_RANK:
        return take(x, np.arange(x.shape[axis]).repeat(counts), axis)
    (count,), before, after = counts, x.shape[:axis], x.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(x, axis + 1), (*before, x.shape[axis], count, *after))
    return reshape(copies.copy(), (*before, x.shape[axis] * count, *after)).to(layout=x.layout)


@replayed
def tile(x: TensorLike, repetitions: ShapeLike, /) -> Tensor:
    """Lay copies of `x` side by side, so many along each of the last axes."""
    x, counts = as_tensor(x), as_shape(repetitions)
    x = expand_dims(x, range(len(counts) - x.ndim))
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, x.shape, strict=True))
    spaced = expand_dims(x, range(0, 2 * x.ndim, 2))
    copies = broadcast_to(spaced, [n for pair in pairs for n in pair])
    return reshape(copies, [count * size for count, size in pairs], copy=True).to(layout=x.layout)


@replayed
def roll(x: TensorLike, /, shift: ShapeLike, axis: Axes = None) -> Tensor:
    """Move elements along axes, or else in row-major order; those that leave come round again."""
    x = as_tensor(x)
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), x.shape).to(layout=x.layout)
    shifts, axes = as_integers(shift, "shift"), as_integers(axis, "axes")
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ArgumentError(f"cannot roll the axes {axes} by {shifts}.")
    rolled = x
    for steps, along in zip(*np.broadcast_arrays(np.array(shifts, object), axes), strict=True):
        along = as_axis(along, x.ndim)
        head, tail = split(rolled, [-steps % (x.shape[along] or 1)], along)
        rolled = concat([tail, head], along)
    return x.copy() if rolled is x else rolled


def meshgrid(*arrays: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """Return each vector repeated over the grid that they span; "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f'indexing must be "xy" or "ij", not {indexing!r}.')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = (
        reshape(x, [-1 if i == axis else 1 for i in range(len(axes))])
        for x, axis in zip(as_tensors(*arrays), axes, strict=True)
    )
    grids = broadcast_arrays(*lines)
    return tuple(grid.to(layout=row_major(grid.ndim), copy=True) for grid in grids)
