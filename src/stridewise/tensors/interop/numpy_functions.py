"""NumPy's functions on tensors: ours, with NumPy's meaning, or else NumPy's own on views.

Ours are those that rearrange, join, select and reduce. They keep the layout, the device and the
gradient, and so let Dask and xarray hold tensors from one step to the next.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from inspect import Signature, signature
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.errors import (
    ArgumentError,
    AxisError,
    BoundsError,
    DTypeError,
    GradientError,
    RangeError,
    ShapeError,
    TraceError,
)
from stridewise.core.shapes import as_shape
from stridewise.tensors.interop.numpy_fallback import is_plain_array, run_on_views

Function = Callable[..., Any]

# These look at shapes and dtypes alone, so they may see any tensor, even a traced one.
_DESCRIBING = {
    *(np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj),
    *(np.ndim, np.result_type, np.shape, np.size),
}
# NumPy computes these, but they give tensors: xarray reduces floats with them.
_SKIPPING_NAN = {
    *(np.nanargmax, np.nanargmin, np.nancumprod, np.nancumsum, np.nanmax, np.nanmean),
    *(np.nanmin, np.nanprod, np.nanstd, np.nansum, np.nanvar),
}
_WRITING_TO_FIRST = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
# NumPy has the last word on these: it knows strings and dates, and is laxer than the standard.
_REFUSALS = (ArgumentError, AxisError, BoundsError, DTypeError, RangeError, ShapeError)


def call(
    x: sw.Tensor,
    func: Function,
    types: Collection[type],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    """Do what `x.__array_function__` is asked."""
    if not all(issubclass(kind, (sw.Tensor, np.ndarray)) for kind in types):
        return NotImplemented
    if func in _DESCRIBING:
        return func(*map(_stand_in, args), **{key: _stand_in(v) for key, v in kwargs.items()})
    if "like" in _signature(func).parameters:  # as in np.arange(3, like=x), which wants a tensor
        return sw.asarray(run_on_views(func.__name__, func, args, kwargs, ()), device=x.device)
    given, ours = _given(func, args, kwargs), _OURS.get(func)
    plain = all(kind is np.ndarray or issubclass(kind, sw.Tensor) for kind in types)
    if ours and plain and given.keys() <= _signature(ours).parameters.keys():
        try:
            if (result := ours(**given)) is not NotImplemented:
                return result
        except _REFUSALS as refusal:
            try:
                return _by_numpy(x, func, args, kwargs, given)
            except (GradientError, TraceError):
                raise refusal from None
    return _by_numpy(x, func, args, kwargs, given)


def _by_numpy(
    x: sw.Tensor, func: Function, args: Sequence[Any], kwargs: dict[str, Any], given: dict[str, Any]
) -> Any:
    def undispatched(*args: Any, **kwargs: Any) -> Any:
        # A tensor in a container that we do not look into must not lead back here.
        return np.empty(0).__array_function__(func, (np.ndarray,), args, kwargs)

    result = run_on_views(func.__name__, undispatched, args, kwargs, _written(func, given))
    if (func in _OURS or func in _SKIPPING_NAN) and "out" not in given and is_plain_array(result):
        layout = x.layout if result.ndim == x.ndim and "order" not in given else None
        return sw.asarray(np.asarray(result), device=x.device, layout=layout)
    return result


@lru_cache(maxsize=1024)
def _signature(func: Function) -> Signature:
    try:
        return signature(func)
    except ValueError:  # a few of those written in C have none
        return signature(lambda *args, out=None, **kwargs: None)


def _given(func: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments by name, without those that only repeat a default."""
    declared, given = _signature(func), {}
    for name, value in declared.bind(*args, **kwargs).arguments.items():
        parameter = declared.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            given.update(value)
        elif type(value) is not type(parameter.default) or value != parameter.default:
            given[name] = value
    return given


def _written(func: Function, given: dict[str, Any]) -> list[Any]:
    in_place = given.get("overwrite_input") or (func is np.nan_to_num and "copy" in given)
    first = list(given.values())[:1] if in_place or func in _WRITING_TO_FIRST else []
    return [*first, given.get("out")]


def _stand_in(value: Any) -> Any:
    if isinstance(value, sw.Tensor):
        return np.broadcast_to(np.empty((), value.dtype), value.shape)
    return value


def _imported(value: Any) -> sw.Tensor:
    """Return a tensor with the dtype that NumPy would choose: float64 for Python's floats."""
    return value if isinstance(value, sw.Tensor) else sw.asarray(np.asarray(value))


def _promoted(*values: Any, dtype: Any = None) -> list[Any]:
    """Return tensors of the dtype in which NumPy, whose rules are not all ours, has values meet."""
    typed = [x if isinstance(x, (int, float, complex)) else _imported(x) for x in values]
    common = np.result_type(*typed)
    if dtype is not None and not np.can_cast(common, dtype, "same_kind"):
        raise DTypeError(f"{common} cannot safely become {dtype}.")
    device = next((x.device for x in typed if isinstance(x, sw.Tensor)), None)
    goal = common if dtype is None else dtype
    return [sw.asarray(x, goal, device=None if isinstance(x, sw.Tensor) else device) for x in typed]


def _parts(arrays: Sequence[Any], dtype: Any) -> list[sw.Tensor]:
    """Return tensors that join in the layout of the largest, not of some padding that is first."""
    first, *rest = parts = _promoted(*arrays, dtype=dtype)
    largest = max(parts, key=lambda part: part.size)
    return [first.to(layout=largest.layout), *rest] if first.ndim == largest.ndim else parts


def _reduction(name: str, a: sw.Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    return getattr(sw, name)(a, axis=axis, keepdims=keepdims)


def _total(
    name: str, a: sw.Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False
) -> Any:
    return getattr(sw, name)(a, axis, dtype=dtype, keepdims=keepdims)


def _running(name: str, a: sw.Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return getattr(sw, name)(a.reshape(-1) if axis is None else a, axis=axis or 0, dtype=dtype)


def _moment_dtype(a: sw.Tensor, dtype: Any) -> Any:
    return sw.float64 if dtype is None and a.dtype.kind in "biu" else dtype


def _mean(a: sw.Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> sw.Tensor:
    return sw.mean(a, axis, dtype=_moment_dtype(a, dtype), keepdims=keepdims)


def _spread(
    name: str,
    a: sw.Tensor,
    axis: Any = None,
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float = 0,
) -> Any:
    options = {"ddof": ddof, "correction": correction, "keepdims": keepdims}
    return getattr(sw, name)(a, axis, dtype=_moment_dtype(a, dtype), **options)


def _empty_like(prototype: Any, dtype: Any = None, order: str = "K", shape: Any = None) -> Any:
    if order not in ("K", "C"):
        return NotImplemented
    shape = prototype.shape if shape is None else as_shape(shape)
    dtype = prototype.dtype if dtype is None else dtype
    layout = prototype.layout if order == "K" and len(shape) == prototype.ndim else None
    return sw.empty(shape, dtype=dtype, device=prototype.device, layout=layout)


def _full_like(
    a: sw.Tensor, fill_value: Any, dtype: Any = None, order: str = "K", shape: Any = None
) -> Any:
    blank = _empty_like(a, dtype, order, shape)
    return blank if blank is NotImplemented else blank.copy_from(fill_value)


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None or y is None:
        return NotImplemented
    return sw.where(sw.asarray(condition, sw.bool), *_promoted(x, y))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    bounds = [min if a_min is None else a_min, max if a_max is None else a_max]
    bounds = [x if x is None or type(x) in (int, float) else _imported(x) for x in bounds]
    a = _imported(a)
    return sw.clip(a.to(dtype=np.result_type(a, *(x for x in bounds if x is not None))), *bounds)


def _tensordot(a: Any, b: Any, axes: Any = 2) -> sw.Tensor:
    a, b = _promoted(a, b)
    return sw.tensordot(a, b, axes=axes)


def _einsum(operands: Sequence[Any], optimize: Any = False, dtype: Any = None) -> Any:
    if not isinstance(operands[0], str):
        return NotImplemented
    return sw.einsum(operands[0], *_promoted(*operands[1:], dtype=dtype))


# The parameters have NumPy's names. NumPy computes a call with any other, such as `where`.
_OURS: dict[Function, Function] = {
    np.astype: lambda x, dtype, copy=True: sw.astype(x, dtype, copy=copy),
    np.copy: lambda a: a.copy(),
    np.empty_like: _empty_like,
    np.full_like: _full_like,
    np.ones_like: partial(_full_like, fill_value=1),
    np.zeros_like: partial(_full_like, fill_value=0),
    # Views
    np.broadcast_arrays: lambda args: sw.broadcast_arrays(*map(_imported, args)),
    np.broadcast_to: lambda array, shape: sw.broadcast_to(array, shape),
    np.expand_dims: lambda a, axis: sw.expand_dims(a, axis),
    np.flip: lambda m, axis=None: sw.flip(m, axis),
    np.imag: lambda val: val.imag,
    np.matrix_transpose: lambda x: x.mT,
    np.moveaxis: lambda a, source, destination: sw.moveaxis(a, source, destination),
    np.ravel: lambda a: sw.reshape(a, -1),
    np.real: lambda val: val.real,
    np.reshape: lambda a, shape, copy=None: sw.reshape(a, shape, copy=copy),
    np.split: lambda ary, indices_or_sections, axis=0: sw.split(ary, indices_or_sections, axis),
    np.squeeze: lambda a, axis=None: sw.squeeze(a, axis),
    np.swapaxes: lambda a, axis1, axis2: sw.swapaxes(a, axis1, axis2),
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.unstack: lambda x, axis=0: sw.unstack(x, axis=axis),
    # Joining and selecting
    np.clip: _clip,
    np.concatenate: lambda arrays, axis=0, dtype=None: sw.concat(_parts(arrays, dtype), axis),
    np.repeat: lambda a, repeats, axis=None: sw.repeat(a, repeats, axis),
    np.roll: lambda a, shift, axis=None: sw.roll(a, shift, axis=axis),
    np.round: lambda a: sw.round(a),
    np.stack: lambda arrays, axis=0, dtype=None: sw.stack(_parts(arrays, dtype), axis),
    np.take: lambda a, indices, axis=None: sw.take(a, indices, axis),
    np.tile: lambda A, reps: sw.tile(_imported(A), reps),
    np.where: _where,
    # Reductions and products
    np.all: partial(_reduction, "all"),
    np.amax: partial(_reduction, "max"),
    np.amin: partial(_reduction, "min"),
    np.any: partial(_reduction, "any"),
    np.argmax: partial(_reduction, "argmax"),
    np.argmin: partial(_reduction, "argmin"),
    np.cumprod: partial(_running, "cumulative_prod"),
    np.cumsum: partial(_running, "cumulative_sum"),
    np.einsum: _einsum,
    np.max: partial(_reduction, "max"),
    np.mean: _mean,
    np.min: partial(_reduction, "min"),
    np.prod: partial(_total, "prod"),
    np.std: partial(_spread, "std"),
    np.sum: partial(_total, "sum"),
    np.tensordot: _tensordot,
    np.var: partial(_spread, "var"),
}
