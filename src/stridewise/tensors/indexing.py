"""`x[key]` and `x[key] = value`, with NumPy's rules for basic and advanced indices."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, BoundsError, DTypeError, Error, RangeError
from stridewise.core.layout import inverse
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.tensors import making
from stridewise.tensors.calls import recent, remember
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.dispatch import apply, assign, run
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.primitives.gathering import Gather, Scatter, check_positions
from stridewise.tensors.primitives.views import Permute, Pick, Slice

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_PLAIN = frozenset(map(type, (0, None, ...)))


class _Selection(NamedTuple):
    """A key taken apart: a view, and then index tensors for that view's leading axes."""

    view: Tensor
    indices: list[Tensor]
    result_axes: tuple[int, ...]  # how NumPy orders the axes that gathering gives


def get_item(x: Tensor, key: Any) -> Tensor:
    """Return `x[key]`: a view, unless the key has arrays in it."""
    if (plain := key if type(key) is int else _hashable(key)) is not None:
        arguments = (get_item, plain, x._form)
        call = recent.get(arguments) or remember(arguments, _take_apart(x, key)[0], x._form)
        return run(call, (x,))
    view, indices, result_axes = _select(x, key)
    if not indices:
        return view
    # One list of positions leaves its axis where it is in memory: `x[:, [2, 1, 0]]` stays NHWC.
    gather = Gather(view.layout if [index.ndim for index in indices] == [1] else None)
    return apply(Permute(result_axes), apply(gather, view, *indices))


def set_item(x: Tensor, key: Any, value: Any) -> None:
    """Do `x[key] = value`."""
    view, indices, result_axes = _select(x, key)
    source = as_tensor(value, x.dtype)
    ndim = len(result_axes) if indices else view.ndim
    while source.ndim > ndim and source.shape[0] == 1:
        source = get_item(source, 0)
    if not indices:
        assign(view, source)
        return
    if source.ndim <= ndim:
        source = apply(Permute(inverse(result_axes)), source[(None,) * (ndim - source.ndim)])
    apply(Scatter(), view, source.to(x.device, dtype=x.dtype), *indices, out=view)


def _hashable(key: Any) -> tuple[Any, ...] | None:
    """Return what stands for a key of plain integers, slices, None and ...; else None."""
    parts = []
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            part = part.start, part.stop, part.step
            if not _PLAIN.issuperset(map(type, part)):
                return None
        elif type(part) not in _PLAIN:
            return None
        parts.append(part)
    return tuple(parts)


def _select(x: Tensor, key: Any) -> _Selection:
    basic, indices, parts = _take_apart(x, key)
    view = apply(basic, x)
    return _with_indices_first(view, indices, parts) if indices else _Selection(view, [], ())


def _take_apart(x: Tensor, key: Any) -> tuple[Slice, dict[int, Tensor], list[Any]]:
    """Return a key's view, the index for each axis of that which has one, and the key's parts."""
    parts = [_classify(part) for part in (key if isinstance(key, tuple) else (key,))]
    unnamed = x.ndim - sum(map(_axes_used, parts))
    ellipses = sum(part is ... for part in parts)
    if unnamed < 0 or ellipses > 1:
        fault = "too many indices" if unnamed < 0 else "more than one ellipsis"
        raise BoundsError(f"{fault} for a tensor of shape {x.shape}.")

    picks: list[Pick] = []
    indices: dict[int, Tensor] = {}
    advanced = any(isinstance(part, making.Tensor) for part in parts)
    axis = 0
    for part in parts if ellipses else [*parts, ...]:
        sizes = x.shape[axis : axis + (unnamed if part is ... else _axes_used(part))]
        if isinstance(part, int):
            position = _position(part, axis, x.shape)
            if advanced:  # beside arrays, NumPy counts an integer as one more
                indices[len(picks)] = as_tensor(position)
            picks.append(range(sizes[0]) if advanced else position)
        elif isinstance(part, slice):
            picks.append(slice_positions(part, sizes[0]))
        elif isinstance(part, making.Tensor):
            indices.update(enumerate(_index_tensors(part, sizes), len(picks)))
            picks += map(range, sizes) if sizes else [None]
        else:
            picks += [None] if part is None else map(range, sizes)
        axis += len(sizes)
    return Slice(tuple(picks)), indices, parts


def _with_indices_first(view: Tensor, indices: dict[int, Tensor], parts: list[Any]) -> _Selection:
    rest = [axis for axis in range(view.ndim) if axis not in indices]
    try:
        gathered = len(broadcast_shapes(*(index.shape for index in indices.values())))
    except Error as error:
        raise BoundsError(f"the index arrays' {error}") from None
    if view.size == 0:  # nothing will be gathered, so nothing else would check them
        for axis, index in indices.items():
            check_positions(index.numpy(), view.shape[axis])
    # The gathered axes take the place of adjacent indices, and otherwise come first.
    places = [i for i, part in enumerate(parts) if isinstance(part, (int, making.Tensor))]
    before = min(indices) if places[-1] - places[0] + 1 == len(places) else 0
    others = range(gathered, gathered + len(rest))
    result_axes = (*others[:before], *range(gathered), *others[before:])
    moved = [index.to(view.device) for index in indices.values()]
    return _Selection(apply(Permute((*indices, *rest)), view), moved, result_axes)


def _classify(part: Any) -> Any:
    """Return one part of a key as None, an ellipsis, a slice, an int or a tensor."""
    if part is None or part is ... or type(part) in (int, slice):
        return part
    if isinstance(part, np.integer):
        return int(part)
    if isinstance(part, (bool, np.bool_, list, tuple, range)) or hasattr(part, "shape"):
        try:
            tensor = as_tensor(part)
        except RangeError as error:
            raise BoundsError(f"an index is out of bounds: {error}") from None
        if tensor.size == 0 and not hasattr(part, "dtype"):
            return tensor.to(dtype=dtypes.int64)
        if tensor.dtype.kind in "biu":
            return tensor
        raise BoundsError(f"an index array must hold integers or booleans, not {tensor.dtype}.")
    try:
        return operator.index(part)
    except TypeError:
        raise BoundsError(
            f"{part!r} is not an index. Use integers, slices, None, ..., index arrays or masks."
        ) from None


def _axes_used(part: Any) -> int:
    if isinstance(part, making.Tensor) and part.dtype == dtypes.bool_:
        return part.ndim
    return 0 if part is None or part is ... else 1


def _position(index: int, axis: int, shape: Shape) -> int:
    if not -shape[axis] <= index < shape[axis]:
        raise BoundsError(f"index {index} is out of bounds for axis {axis} of shape {shape}.")
    return index % shape[axis]


def slice_positions(part: slice, size: int) -> range:
    """Return the positions that a slice picks from an axis."""
    try:
        return range(size)[part]
    except TypeError:
        raise DTypeError(f"{part} must be made of integers and None.") from None
    except ValueError:
        raise ArgumentError(f"{part} has a step of zero.") from None


def _index_tensors(part: Tensor, sizes: Shape) -> list[Tensor]:
    """Return an integer index as it is, and a mask as the coordinates of its true elements."""
    if part.dtype != dtypes.bool_:
        return [part]
    if any(given not in (size, 0) for given, size in zip(part.shape, sizes, strict=True)):
        raise BoundsError(f"a mask of shape {part.shape} cannot index axes of sizes {sizes}.")
    return [adopt_array(positions) for positions in np.atleast_1d(part.numpy()).nonzero()]
