"""Reading and writing at positions that tensors give."""

from collections.abc import Callable
from math import prod
from typing import Literal, TypeAlias

import stridewise as sw
from stridewise.core.dtypes import kind
from stridewise.core.errors import AxisError, ShapeError
from stridewise.core.shapes import as_axis
from stridewise.onnx.registry import Int, Scalar, rule
from stridewise.onnx.rules.elementwise import as_computed
from stridewise.tensors.tensor import Tensor

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]
_COMBINING: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mul": sw.multiply,
    "max": sw.maximum,
    "min": sw.minimum,
}


@rule("Gather")
def gather(x: Tensor, indices: Scalar, *, axis: int = 0) -> Tensor:
    if isinstance(indices, Tensor):
        return sw.take(x, indices, axis)
    return x[*[slice(None)] * as_axis(axis, x.ndim), indices]


@rule("GatherElements", since=11)
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return sw.take_along_axis(_reached(x, indices, axis), indices, axis)


def _reached(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Return the corner of `x` that is as large as `indices` on the other axes."""
    key = [slice(size) for size in indices.shape]
    axis = as_axis(axis, x.ndim)
    if x.ndim != len(key) or any(key[i].stop > x.shape[i] for i in range(x.ndim) if i != axis):
        raise ShapeError(f"indices of shape {indices.shape} do not fit within shape {x.shape}.")
    key[axis] = slice(None)
    return x[*key]


@rule("GatherND", since=11)
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batch = x.shape[:batch_dims]
    if not 0 <= batch_dims < indices.ndim or indices.shape[:batch_dims] != batch:
        raise ShapeError(f"shapes {x.shape} and {indices.shape} share no {batch_dims} batch axes.")
    if not indices.shape[-1]:  # each empty tuple stands for the whole
        rest = x.shape[batch_dims:]
        whole = x.reshape(*batch, *[1] * (indices.ndim - 1 - batch_dims), *rest)
        return sw.broadcast_to(whole, (*indices.shape[:-1], *rest))
    samples = (_positions(x, axis, indices.ndim - 1) for axis in range(batch_dims))
    return x[*samples, *sw.unstack(indices, axis=-1)]


def _positions(x: Tensor, axis: int, ndim: int) -> Tensor:
    """Return the positions along an axis, shaped to broadcast with `ndim` axes."""
    return sw.arange(x.shape[axis], device=x.device).reshape(
        x.shape[axis], *[1] * (ndim - axis - 1)
    )


@rule("Scatter", since=9)
@rule("ScatterElements", since=11)
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    if updates.shape != indices.shape:
        raise ShapeError(f"updates must have the shape {indices.shape}, not {updates.shape}.")
    if reduction == "none":
        result = x.copy()
        sw.put_along_axis(_reached(result, indices, axis), indices, updates, axis)
        return result
    if reduction == "add" and x.ndim > 1 and _reached(x, indices, axis).shape == x.shape:
        return sw.scatter_add(x, indices, updates, axis)
    places = gather_elements(_numbered(x.shape, x), indices, axis=axis)
    return _reduce_rows(x.ravel(), places.ravel(), updates.ravel(), reduction).reshape(x.shape)


@rule("ScatterND", since=11)
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    depth = indices.shape[-1]
    indexed, rest = x.shape[:depth], x.shape[depth:]
    if updates.shape != (shape := (*indices.shape[:-1], *rest)):
        raise ShapeError(f"updates must have the shape {shape}, not {updates.shape}.")
    if reduction == "none" and depth:
        result = x.copy()
        result[sw.unstack(indices, axis=-1)] = updates
        return result
    places = gather_nd(_numbered(indexed, x), indices).ravel()
    rows, new_rows = x.reshape(prod(indexed), *rest), updates.reshape(places.size, *rest)
    return _reduce_rows(rows, places, new_rows, reduction).reshape(x.shape)


def _numbered(shape: tuple[int, ...], beside: Tensor) -> Tensor:
    return sw.arange(prod(shape), device=beside.device).reshape(shape)


def _reduce_rows(x: Tensor, places: Tensor, updates: Tensor, reduction: Reduction) -> Tensor:
    """Return `x` with each of `updates` combined into the row that `places` gives for it."""
    if reduction == "add":
        return sw.scatter_add(x, places, updates)
    if reduction == "mean":
        is_float = kind(x.dtype) == "f"
        counts = sw.scatter_add(sw.ones(len(x), dtype=sw.int64, device=x.device), places, 1)
        counts = counts.reshape(len(x), *[1] * (x.ndim - 1))
        wide = x.to(dtype=sw.float64 if is_float else sw.result_type(x.dtype.kind + "8"))
        totals = sw.scatter_add(wide, places, updates)
        return (totals / counts if is_float else totals // counts.to(dtype=wide.dtype)).to(
            dtype=x.dtype
        )
    if reduction != "none":
        combine, order = _COMBINING[reduction], sw.argsort(places)
        places = places[order]
        running = _scan_runs(combine, places, as_computed(updates[order]))
        updates = combine(x[places], running).to(dtype=x.dtype)
    result = x.copy()
    result[places] = updates  # the last of a repeated place wins
    return result


def _scan_runs(combine: Callable[[Tensor, Tensor], Tensor], keys: Tensor, x: Tensor) -> Tensor:
    """Return each row combined with those before it that have its key. The keys are sorted."""
    keys = keys.reshape(len(x), *[1] * (x.ndim - 1))
    for reach in (1 << doubling for doubling in range(max(len(x) - 1, 0).bit_length())):
        later = sw.where(keys[reach:] == keys[:-reach], combine(x[:-reach], x[reach:]), x[reach:])
        x = sw.concat([x[:reach], later])
    return x


@rule("TensorScatter", since=24)
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    write_indices: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    if not (axis := as_axis(axis, cache.ndim)):
        raise AxisError("axis must not be 0, which is the batch's.")
    room = cache.shape[axis]
    fitting = (*cache.shape[:axis], min(update.shape[axis], room), *cache.shape[axis + 1 :])
    if update.shape != fitting:
        raise ShapeError(
            f"an update of shape {update.shape} does not fit a cache of {cache.shape}."
        )
    places = _positions(update, axis, 1 + axis)[None]
    if write_indices is not None:
        places = places + write_indices.reshape(len(cache), 1)
    # A negative place is made too large, since it must not count from the end.
    places = places % max(room, 1) if mode == "circular" else sw.where(places < 0, room, places)
    result = cache.copy()
    sw.moveaxis(result, axis, 1)[_positions(cache, 0, 2), places] = sw.moveaxis(update, axis, 1)
    return result


@rule("ReverseSequence", since=10)
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Tensor:
    if batch_axis == time_axis or lengths.shape != (x.shape[batch_axis],):
        raise ShapeError(
            f"lengths of shape {lengths.shape} do not fit shape {x.shape}, "
            f"with batch_axis={batch_axis} and time_axis={time_axis}."
        )
    times = _positions(x, time_axis, x.ndim)
    lengths = lengths.reshape(len(lengths), *[1] * (x.ndim - batch_axis - 1))
    return sw.take_along_axis(x, sw.where(times < lengths, lengths - 1 - times, times), time_axis)


@rule("OneHot", since=11)
def one_hot(indices: Tensor, depth: Int, values: Tensor, *, axis: int = -1) -> Tensor:
    whole = indices.to(dtype=sw.int64)
    return one_hot_from_zero(
        sw.where(whole < 0, whole + int(depth), whole), depth, values, axis=axis
    )


@rule("OneHot", since=9)
def one_hot_from_zero(indices: Tensor, depth: Int, values: Tensor, *, axis: int = -1) -> Tensor:
    if values.shape != (2,) or depth < 0:
        raise ShapeError(f"it needs a depth and two values, not {depth} and shape {values.shape}.")
    whole = sw.expand_dims(indices.to(dtype=sw.int64), axis)
    classes = sw.arange(int(depth), device=indices.device)
    classes = classes.reshape(len(classes), *[1] * (indices.ndim - as_axis(axis, whole.ndim)))
    return sw.where(whole == classes, values[1], values[0])


@rule("Trilu", since=14)
def trilu(x: Tensor, k: Int | None = None, *, upper: int = 1) -> Tensor:
    return (sw.triu if upper else sw.tril)(x, k or 0)
