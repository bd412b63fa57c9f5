"""`x[key]` and `x[key] = value`, with NumPy's rules for basic and advanced indices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError, BoundsError, DTypeError, Error, RangeError
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.core.strides import reshape_strides
from stridewise.ir.casts import has_kernels
from stridewise.tensors import making
from stridewise.tensors.calls import Call, recent, remember
from stridewise.tensors.coercion import as_tensor, operand_number
from stridewise.tensors.dispatch import apply, assign, run
from stridewise.tensors.form import Form
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.making import values_of
from stridewise.tensors.modes import interceptors
from stridewise.tensors.primitives.gathering import Gather, Scatter, check_positions
from stridewise.tensors.primitives.logic import where
from stridewise.tensors.primitives.views import Permute, Pick, Reshape, Slice

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_PLAIN = frozenset(map(type, (0, None, ...)))
# A key that can be hashed: a slice is a tuple of three, and an integer tensor is an `_Index`.
_Plain: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class _Index:
    """What matters of an index before its shape is known. `_index` shares equal ones."""

    ndim: int
    adds_axis: bool = False  # as a mask with no axes does


_index = cache(_Index)
_ROWS = Gather()
_FEW = 1024  # elements, which NumPy masks in less time than a gathering takes to start


class _Route(NamedTuple):
    """A key worked out for one form: views to take in turn, and then what the indices do."""

    views: tuple[Call, ...]
    gather: Gather
    scatter: Scatter
    ndim: int  # of `x[key]`


def get_item(x: Tensor, key: Any) -> Tensor:
    """Return `x[key]`: a view, unless the key has arrays in it."""
    if type(key) is making.Tensor and _picks_rows(key._form, x._form):
        return apply(_ROWS, x, key)
    indices: list[Tensor] = []
    plain = (key,) if type(key) is int else _plain(key, indices)
    if plain is not None and not indices:
        return run(recent.get((get_item, plain, x._form)) or _slicing(x._form, plain), (x,))
    if _is_mask(key) and (flat := _flattening(key._form, x._form)):
        if x._form.size < _FEW and not (interceptors or x._buffer.tracked):
            return adopt_array(x._array[values_of(key)])
        return apply(_ROWS, run(flat, (x,)), adopt_array(values_of(key).ravel().nonzero()[0]))
    view, indices, route = _select(x, key, plain, indices)
    return apply(route.gather, view, *indices) if indices else view


def set_item(x: Tensor, key: Any, value: Any) -> None:
    """Do `x[key] = value`."""
    form = x._form
    if type(value) in (bool, int, float) and _is_mask(key) and _can_choose(key._form, form):
        apply(where, key, operand_number(value, form.dtype), x, out=x)
        return
    indices: list[Tensor] = []
    view, indices, route = _select(x, key, _plain(key, indices), indices)
    source = as_tensor(value, form.dtype)
    while source._form.ndim > route.ndim and source.shape[0] == 1:
        source = get_item(source, 0)
    if not indices:
        assign(view, source)
        return
    if source._form.dtype != form.dtype or source._form.device is not form.device:
        source = source.to(form.device, dtype=form.dtype)
    elif source._buffer is x._buffer:  # or all of `x` would be copied, to spare it
        source = source.copy()
    apply(route.scatter, view, source, *indices, out=view)


def _slicing(x: Form, plain: _Plain) -> Call:
    return remember((get_item, plain, x), _take_apart(x, plain)[0], x)


def _picks_rows(key: Form, x: Form) -> bool:
    return key.dtype.kind in "iu" and key.device is x.device and x.ndim > 0 and x.size > 0


def _can_choose(mask: Form, x: Form) -> bool:
    """Whether `where` can write through a mask, which needs no look at its values."""
    return mask.shape == x.shape and mask.device is x.device and has_kernels(x.dtype)


def _plain(key: Any, indices: list[Tensor]) -> _Plain | None:
    """Return what stands for a key of integers, slices, None, ... and integer tensors; else None.

    The tensors are added to `indices`.
    """
    parts = []
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            start, stop, step = part = part.start, part.stop, part.step
            if not (type(start) in _PLAIN and type(stop) in _PLAIN and type(step) in _PLAIN):
                return None
        elif type(part) not in _PLAIN:
            if not isinstance(part, making.Tensor) or part._form.dtype.kind not in "iu":
                return None
            indices.append(part)
            part = _index(part._form.ndim)
        parts.append(part)
    return tuple(parts)


def _select(
    x: Tensor, key: Any, plain: _Plain | None, indices: list[Tensor]
) -> tuple[Tensor, list[Tensor], _Route]:
    """Return the view that a key's indices are for, those indices, and what to do with them."""
    if plain is None:
        x, plain, indices = _made_plain(x, key)
    route = _route(x._form, plain)
    for view in route.views:
        x = run(view, (x,))
    if len(indices) > 1:
        try:
            broadcast_shapes(*(index.shape for index in indices))
        except Error as error:
            raise BoundsError(f"the index arrays' {error}") from None
    for number, index in enumerate(indices):
        if x._form.size == 0:  # nothing will be gathered, so nothing else would check it
            check_positions(index.numpy(), x.shape[route.gather.axis + number])
        if index._form.device is not x._form.device:
            indices[number] = index.to(x.device)
    return x, indices, route


@lru_cache(maxsize=1024)
def _route(x: Form, plain: _Plain) -> _Route:
    basic, axes = _take_apart(x, plain)
    ndim = sum(type(pick) is not int for pick in basic.picks)
    if not axes:
        return _Route((Call(basic, [x]),), Gather(), Scatter(), ndim)
    views = [] if basic.picks == tuple(map(range, x.shape)) else [Call(basic, [x])]
    # The gathered axes take the place of adjacent indices, and otherwise come first. Beside arrays,
    # NumPy counts an integer as one more.
    places = [i for i, part in enumerate(plain) if isinstance(part, (int, _Index))]
    first = axes[0] if places[-1] - places[0] + 1 == len(places) else 0
    if axes != [*range(first, first + len(axes))]:
        order = (*axes, *(axis for axis in range(ndim) if axis not in axes))
        views.append(Call(Permute(order), [views[0].result if views else x]))
    gathered = max(part.ndim for part in plain if isinstance(part, _Index))
    return _Route(tuple(views), Gather(first), Scatter(first), ndim - len(axes) + gathered)


def _take_apart(x: Form, plain: _Plain) -> tuple[Slice, list[int]]:
    """Return a key's view, and the axes of that which have indices."""
    shape = x.shape
    unnamed = _unnamed_axes(shape, plain)
    picks: list[Pick] = []
    indexed, axis = [], 0
    for part in plain:
        if type(part) is tuple:
            picks.append(slice_positions(slice(*part), shape[axis]))
        elif type(part) is int:
            picks.append(_position(part, axis, shape))
        elif part is None:
            picks.append(None)
        elif part is ...:
            picks += map(range, shape[axis : axis + unnamed])
        else:
            indexed.append(sum(type(pick) is not int for pick in picks))
            picks.append(None if part.adds_axis else range(shape[axis]))
        axis += unnamed if part is ... else _axes_used(part)
    return Slice((*picks, *map(range, shape[axis:]))), indexed


def _unnamed_axes(shape: Shape, parts: Sequence[Any]) -> int:
    unnamed = len(shape) - sum(map(_axes_used, parts))
    if unnamed < 0 or (len(parts) > 1 and sum(part is ... for part in parts) > 1):
        fault = "too many indices" if unnamed < 0 else "more than one ellipsis"
        raise BoundsError(f"{fault} for a tensor of shape {shape}.")
    return unnamed


def _made_plain(x: Tensor, key: Any) -> tuple[Tensor, _Plain, list[Tensor]]:
    """Return `x` or a view of it, a plain key that picks the same, and that key's indices."""
    parts = [_classify(part) for part in (key if isinstance(key, tuple) else (key,))]
    unnamed = _unnamed_axes(x.shape, parts)
    plain: list[Any] = []
    indices, axis = [], 0
    for part in parts:
        sizes = x.shape[axis : axis + (unnamed if part is ... else _axes_used(part))]
        if isinstance(part, making.Tensor):
            found = _index_tensors(part, sizes)
            plain += (_index(index.ndim, adds_axis=not sizes) for index in found)
            indices += found
        elif isinstance(part, slice):
            picked = slice_positions(part, sizes[0]) or range(0)
            plain.append((picked.start, picked.stop if picked.stop >= 0 else None, picked.step))
        else:
            plain.append(part)
        axis += len(sizes)
    return x, tuple(plain), indices


def _is_mask(part: Any) -> bool:
    return isinstance(part, making.Tensor) and part._form.dtype.kind == "b"


@lru_cache(maxsize=256)
def _flattening(mask: Form, x: Form) -> Call | None:
    """Return the view of `x` as one axis, if there is one on the CPU, and a mask covers it."""
    is_flat = reshape_strides(x.shape, x.strides, (x.size,)) is not None
    if mask.shape != x.shape or x.device.is_gpu or not is_flat:
        return None
    return Call(Reshape((x.size,)), [x])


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
    if type(part) is tuple or type(part) is int:
        return 1
    if isinstance(part, _Index):
        return 0 if part.adds_axis else 1
    if _is_mask(part):
        return int(part.ndim)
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
    return [adopt_array(positions) for positions in coordinates_of(values_of(part))]


def coordinates_of(mask: NDArray) -> list[NDArray]:
    """Return where a mask is true. NumPy finds offsets several times sooner than coordinates."""
    offsets, inner_first = mask.ravel().nonzero()[0], []
    for size in mask.shape[:0:-1]:
        outer = offsets // (size or 1)
        offsets -= outer * size
        inner_first.append(offsets)
        offsets = outer
    return [offsets, *reversed(inner_first)]
