"""Making new tensors. A shape is always logical, and `layout` says how it lies in memory.

A `Spec` may stand for the shape, and then gives the dtype and the layout unless those are named.
"""

from collections.abc import Callable
from functools import lru_cache
from math import ceil, isfinite
from typing import Any

import numpy as np

from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.backends.cpu.device import CPU
from stridewise.backends.registry import DeviceLike, as_device
from stridewise.backends.user_pool import PoolLike, using
from stridewise.core import dtypes
from stridewise.core.casting import check_castable
from stridewise.core.dtypes import DType, DTypeLike, NDArray, as_dtype
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.layout import LayoutLike, as_layout, row_major
from stridewise.core.shapes import ShapeLike, as_integer, as_shape
from stridewise.core.spec import Spec
from stridewise.ir.casts import has_kernels
from stridewise.ops.data_types import result_type
from stridewise.tensors.calls import find_call, recent
from stridewise.tensors.coercion import Scalar, TensorLike, as_tensor, scalar_kind, scalar_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form, dense_form
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.making import allocate
from stridewise.tensors.modes import modes
from stridewise.tensors.primitives.copies import Copy
from stridewise.tensors.primitives.padding import Triangle
from stridewise.tensors.primitives.ramps import Ramp
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

_RAMPS_KEPT = 256  # working one out takes longer than filling thousands of elements


def _form(
    shape: ShapeLike | Spec,
    dtype: DTypeLike | None,
    device: DeviceLike | None,
    layout: LayoutLike | None,
) -> Form:
    if isinstance(shape, Spec):
        dtype = shape._value_dtype if dtype is None else dtype  # as `load` gives it
        layout, shape = shape._plain_layout if layout is None else layout, shape.shape
    shape = as_shape(shape)
    dtype = dtypes.float32 if dtype is None else as_dtype(dtype)
    return dense_form(as_device(device), dtype, shape, as_layout(layout, shape))


def _form_like(
    x: TensorLike, dtype: DTypeLike | None, device: DeviceLike | None, layout: LayoutLike | None
) -> Form:
    x = as_tensor(x)
    dtype, layout = x.dtype if dtype is None else dtype, x.layout if layout is None else layout
    return _form(x.shape, dtype, device or x.device, layout)


def _uninitialised(form: Form, pool: PoolLike) -> Tensor:
    if form.device.is_gpu and modes.interceptor:  # a trace can copy only the host's constants
        return _filled(form, 0, pool)
    with using(pool, form.device):
        return allocate(form)


def _filled(form: Form, value: Scalar | Tensor, pool: PoolLike) -> Tensor:
    source = as_tensor(value, form.dtype)
    with using(pool, form.device):
        if source.ndim or source.device.is_gpu or not has_kernels(form.dtype):
            source = source.to(form.device, dtype=form.dtype)
        return apply(Copy(form), source)


def empty(
    shape: ShapeLike | Spec,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return a tensor whose values are whatever its memory held.

    Args:
        shape: The logical sizes, or a `Spec`, which also gives the dtype and the layout.
        dtype: The type of the elements; float32 by default.
        device: Where to make it, such as "cuda:0"; the CPU by default.
        layout: The order of the axes in memory, such as "NHWC"; row-major by default.
        pool: The `Pool` to take memory from; by default the one that the thread has entered.

    Example:
        >>> sw.empty((2, 3)).fill(1.5).tolist()
        [[1.5, 1.5, 1.5], [1.5, 1.5, 1.5]]
    """
    return _uninitialised(_form(shape, dtype, device, layout), pool)


@replayed
def zeros(
    shape: ShapeLike | Spec,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return a tensor of zeros.

    Args:
        shape: The logical sizes, or a `Spec`, which also gives the dtype and the layout.
        dtype: The type of the elements; float32 by default.
        device: Where to make it, such as "cuda:0"; the CPU by default.
        layout: The order of the axes in memory, such as "NHWC"; row-major by default.
        pool: The `Pool` to take memory from; by default the one that the thread has entered.

    Example:
        >>> x = sw.zeros((8, 3, 32, 32), layout="NHWC")
        >>> x.shape, x.physical().shape
        ((8, 3, 32, 32), (8, 32, 32, 3))
    """
    return _filled(_form(shape, dtype, device, layout), 0, pool)


@replayed
def ones(
    shape: ShapeLike | Spec,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return a tensor of ones.

    Args:
        shape: The logical sizes, or a `Spec`, which also gives the dtype and the layout.
        dtype: The type of the elements; float32 by default.
        device: Where to make it, such as "cuda:0"; the CPU by default.
        layout: The order of the axes in memory, such as "NHWC"; row-major by default.
        pool: The `Pool` to take memory from; by default the one that the thread has entered.

    Example:
        >>> sw.ones((2, 2), dtype=sw.int32).tolist()
        [[1, 1], [1, 1]]
    """
    return _filled(_form(shape, dtype, device, layout), 1, pool)


@replayed
def full(
    shape: ShapeLike | Spec,
    fill_value: Scalar | Tensor,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return a tensor filled with a number.

    Args:
        shape: The logical sizes, or a `Spec`, which also gives the dtype and the layout.
        fill_value: The number.
        dtype: The type of the elements; by default the one that suits the number.
        device: Where to make it, such as "cuda:0"; the CPU by default.
        layout: The order of the axes in memory, such as "NHWC"; row-major by default.
        pool: The `Pool` to take memory from; by default the one that the thread has entered.

    Example:
        >>> sw.full(2, 7).tolist(), sw.full(2, 7.0).dtype
        ([7, 7], dtype('float32'))
    """
    if dtype is None and not isinstance(shape, Spec):
        dtype = result_type(fill_value) if scalar_kind(fill_value) else as_tensor(fill_value).dtype
    return _filled(_form(shape, dtype, device, layout), fill_value, pool)


def empty_like(
    x: TensorLike,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return an uninitialised tensor like `x`, layout included."""
    return _uninitialised(_form_like(x, dtype, device, layout), pool)


@replayed
def zeros_like(
    x: TensorLike,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return zeros like `x`, layout included."""
    return _filled(_form_like(x, dtype, device, layout), 0, pool)


@replayed
def ones_like(
    x: TensorLike,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return ones like `x`, layout included."""
    return _filled(_form_like(x, dtype, device, layout), 1, pool)


@replayed
def full_like(
    x: TensorLike,
    /,
    fill_value: Scalar | Tensor,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return a tensor like `x`, layout included, filled with a number."""
    return _filled(_form_like(x, dtype, device, layout), fill_value, pool)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return the numbers from `start` up to but without `stop`, `step` apart.

    Args:
        start: The first number. If it is the only argument it is `stop`, and counting starts at 0.
        stop: The bound, which is left out.
        step: The difference between neighbours, which may be negative.
        dtype: The type of the elements; by default int64 for integers, and otherwise float32.
        device: Where to make it, such as "cuda:0"; the CPU by default.
        pool: The `Pool` to take memory from; by default the one that the thread has entered.

    Example:
        >>> sw.arange(4).tolist(), sw.arange(1, 0, -0.25).tolist()
        ([0, 1, 2, 3], [1.0, 0.75, 0.5, 0.25])
    """
    if stop is None:
        start, stop = 0, start
    _check_numbers("arange", start, stop, step)
    chosen = None if dtype is None else as_dtype(dtype)
    return _computed(_counting(start, stop, step, chosen), device, pool)


@lru_cache(maxsize=_RAMPS_KEPT, typed=True)
def _counting(start: float, stop: float, step: float, dtype: DType | None) -> tuple[Ramp, Tensor]:
    if step == 0 or not all(map(isfinite, (start, stop, step))):
        raise ArgumentError(f"cannot count from {start} to {stop} in steps of {step}.")
    _check_room(max((stop - start) // step, 0))
    dtype = result_type(0, start, stop, step) if dtype is None else dtype
    if all(scalar_kind(number) == "i" for number in (start, stop, step)):
        steps = range(int(start), int(stop), int(step))
        for end in (*steps[:1], *steps[-1:]):
            scalar_tensor(end, dtype)  # raises if it does not fit
        if dtype.kind in "iu":  # arithmetic that wraps is exact for every integer dtype
            line = (steps.start, steps.step, steps.start + steps.step * (len(steps) - 1))
            return _ramp(len(steps), dtype, np.array([n % 2**64 for n in line], np.uint64))
    start, stop, step = float(start) + 0.0, float(stop), float(step)
    count = max(ceil((stop - start) / step), int((stop - start) * step > 0))
    step = (start + step) - start if count > 1 else 0.0  # as NumPy takes it
    return _ramp(count, dtype, np.array([start, step, start + step * (count - 1)]))


def _ramp(count: int, dtype: DType, line: NDArray) -> tuple[Ramp, Tensor]:
    with choosing(DEFAULT_POOLS):  # it is kept
        return Ramp(dense_form(CPU, dtype, (count,), row_major(1))), adopt_array(line)


def _computed(ramp: tuple[Ramp, Tensor], device: DeviceLike | None, pool: PoolLike) -> Tensor:
    """Compute it at once, even under `compile`, to which it is then a constant."""
    primitive, line = ramp
    key = (primitive, line._form)
    return _by_way_of_the_host((recent.get(key) or find_call(key)).execute, [line], device, pool)


def _by_way_of_the_host(
    make: Callable[[Any], Tensor], source: Any, device: DeviceLike | None, pool: PoolLike
) -> Tensor:
    if device is None and pool is ...:
        return make(source)
    with using(None if as_device(device).is_gpu else pool, CPU):
        on_host = make(source)
    return on_host.to(device, pool=pool)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    pool: PoolLike = ...,
    endpoint: bool = True,
) -> Tensor:
    """Return `num` evenly spaced numbers from `start` to `stop`, computed in 64 bits.

    Args:
        start, stop: The first number and the last.
        num: How many numbers to give.
        dtype: The type of the elements; float32 by default.
        device: Where to make it, such as "cuda:0"; the CPU by default.
        pool: The `Pool` to take memory from; by default the one that the thread has entered.
        endpoint: If False, the numbers end one step short of `stop`.

    Example:
        >>> sw.linspace(0, 1, 5).tolist()
        [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    _check_numbers("linspace", start, stop)
    count, chosen = as_integer(num, "num"), None if dtype is None else as_dtype(dtype)
    return _computed(_spacing(start, stop, count, bool(endpoint), chosen), device, pool)


@lru_cache(maxsize=_RAMPS_KEPT, typed=True)
def _spacing(
    start: complex, stop: complex, count: int, endpoint: bool, dtype: DType | None
) -> tuple[Ramp, Tensor]:
    if count < 0:
        raise ShapeError(f"num must not be negative, but it is {count}.")
    _check_room(count)
    dtype = result_type(0.0, start, stop) if dtype is None else dtype
    # Adding zero leaves no sign on a zero, which the cache could not tell apart.
    start, stop = (
        complex(x) + 0 if scalar_kind(x) == "c" else float(x.real) + 0 for x in (start, stop)
    )
    step = (stop - start) / max(count - endpoint, 1)
    last = stop if endpoint and count > 1 else step * (count - 1) + start
    line = np.array([start, step, last])
    check_castable(line.dtype, dtype)
    return _ramp(count, dtype, line)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return a matrix with ones on diagonal `k`, counted upwards, and zeros elsewhere."""
    rows, columns = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    _check_room(rows * columns)
    k = min(max(as_integer(k, "k"), -rows), columns)
    matrix = np.eye(rows, columns, k, dtypes.float32 if dtype is None else as_dtype(dtype))
    return _by_way_of_the_host(adopt_array, matrix, device, pool)


def _check_numbers(operation: str, *given: object) -> None:
    if not all(map(scalar_kind, given)):
        raise DTypeError(f"{operation} takes numbers, not {given}.")


def _check_room(count: float) -> None:
    """Raise our own error, before NumPy can, for a sequence too long to hold."""
    if count > 1 << 28:
        empty(int(min(count, 2.0**64)), dtype=dtypes.float64)


def tril(x: TensorLike, /, k: int = 0) -> Tensor:
    """Return matrices with zeros above diagonal `k`, which is counted upwards."""
    return apply(Triangle(as_integer(k, "k"), True), as_tensor(x))


def triu(x: TensorLike, /, k: int = 0) -> Tensor:
    """Return matrices with zeros below diagonal `k`, which is counted upwards."""
    return apply(Triangle(as_integer(k, "k"), False), as_tensor(x))
