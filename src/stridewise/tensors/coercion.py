"""Turning numbers, lists, arrays and buffers into tensors."""

from __future__ import annotations

from functools import lru_cache
from math import copysign
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.cpu.device import CPU
from stridewise.core import dtypes, promotion
from stridewise.core.casting import cast_array, silence
from stridewise.core.dtypes import DType, NDArray, kind
from stridewise.core.errors import DTypeError, Error, GradientError, RangeError, ShapeError
from stridewise.core.layout import row_major
from stridewise.core.shapes import MAX_RANK
from stridewise.tensors import making
from stridewise.tensors.form import Form, dense_form
from stridewise.tensors.interop import cuda_arrays, dlpack
from stridewise.tensors.interop.numpy_arrays import adopt_array, can_share, copy_array, share_array
from stridewise.tensors.making import introduce

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

Scalar: TypeAlias = bool | int | float | complex | np.generic
TensorLike: TypeAlias = Union["Tensor", Scalar, NDArray, list[Any], tuple[Any, ...]]

_PYTHON_KINDS: dict[type, str] = {bool: "b", int: "i", float: "f", complex: "c"}
_PYTHON_DATA = (list, tuple, float, complex)  # what takes a default precision for want of its own
_WIDER = {dtypes.float32: dtypes.float64, dtypes.complex64: dtypes.complex128}
_scalar_forms: dict[DType, Form] = {}


def scalar_kind(value: object) -> str | None:
    """Return the kind of a Python or NumPy number, with "i" for any integer; else None."""
    if found := _PYTHON_KINDS.get(type(value)):
        return found
    if isinstance(value, np.generic):
        return kind(dtypes.as_dtype(value.dtype)).replace("u", "i")
    return next((k for base, k in _PYTHON_KINDS.items() if isinstance(value, base)), None)


def scalar_tensor(value: Any, dtype: DType) -> Tensor:
    """Return a number as a tensor with no axes. An integer must fit; a float is cast."""
    if isinstance(value, np.generic):
        value = value.item()
    if dtype is dtypes.float32 and type(value) in (int, float) and -3e38 < value < 3e38:
        array = np.array(value, dtype)
    else:
        array = _from_python(value, dtype)
    form = _scalar_forms.get(dtype)
    if form is None:
        form = _scalar_forms[dtype] = dense_form(CPU, dtype, (), row_major(0))
    return introduce(form, Buffer(array))


_remembered_number = lru_cache(maxsize=256, typed=True)(scalar_tensor)


def operand_number(value: float, dtype: DType) -> Tensor:
    """Return `scalar_tensor`, shared between calls: only for operands that users never hold."""
    is_negative_zero = not value and copysign(1, value) < 0  # which would share a key with 0.0
    return scalar_tensor(value, dtype) if is_negative_zero else _remembered_number(value, dtype)


def as_tensor(value: Any, dtype: DType | None = None) -> Tensor:
    """Return a tensor as it is, or anything else as one. Only Python's own data heeds `dtype`."""
    if isinstance(value, making.Tensor):
        return value
    if dtype is not None and scalar_kind(value):
        return scalar_tensor(value, dtype)
    array = foreign_memory(value)
    if isinstance(array, making.Tensor):
        return array
    if array is None:
        return adopt_array(_from_python(value, dtype))
    return share_array(array) if can_share(array) else copy_array(array)


def unrounded(value: Any) -> Tensor:
    """Return `as_tensor`, but with Python's floats in all their 64 bits, ready for a cast."""
    x = as_tensor(value)
    if x.dtype in _WIDER and isinstance(value, _PYTHON_DATA):
        return as_tensor(value, _WIDER[x.dtype])
    return x


def as_tensors(*values: Any, beside: DType | None = None) -> list[Tensor]:
    """Return the operands of one operation, which may also compute in `beside`.

    Python's floats keep their 64 bits if another operand has as many, and lists go to the device
    of the others.
    """
    for value in values:
        if not isinstance(value, making.Tensor):
            break
    else:
        return [*values]
    tensors = list(map(as_tensor, values))
    given = (*(x.dtype for x in tensors), *([] if beside is None else [beside]))
    is_wide = any(dtype in _WIDER.values() for dtype in given)
    gpu = next((x.device for x in tensors if x.device.is_gpu), None)
    for position, value in enumerate(values):
        if isinstance(value, _PYTHON_DATA):
            x = unrounded(value) if is_wide else tensors[position]
            tensors[position] = x.to(gpu) if gpu and x.ndim else x
    return tensors


def foreign_memory(value: Any) -> NDArray | Tensor | None:
    """Return a view of an object's memory, a tensor if that is a GPU's; None for Python's data."""
    if isinstance(value, np.ndarray):
        if hasattr(value, "mask"):
            raise DTypeError("a tensor cannot hold a masked array's mask. Use array.filled(value).")
        return np.asarray(value)
    if isinstance(value, (list, tuple, range, str, int, float, complex, np.generic)):
        return None
    if hasattr(value, "__dlpack__"):
        return dlpack.import_memory(value, to_cpu=False, copy=None)
    if hasattr(value, "__cuda_array_interface__"):
        return cuda_arrays.from_interface(value)
    if hasattr(value, "__array_interface__") or hasattr(value, "__array__"):
        return np.asarray(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        return None


def _from_python(value: Any, dtype: DType | None) -> NDArray:
    """Return numbers, or nested sequences of numbers or arrays, as a new array."""
    first, depth = value, 0
    while isinstance(first, (list, tuple, range)) and first:
        first, depth = first[0], depth + 1
        if depth > MAX_RANK:
            raise ShapeError(f"cannot make a tensor of sequences nested over {MAX_RANK} deep.")
    holds_arrays = hasattr(first, "dtype") and (first is value or not scalar_kind(first))
    try:
        holds_tensors = isinstance(first, making.Tensor)
        array = np.array(_with_arrays_for_tensors(value) if holds_tensors else value)
        if not holds_arrays and array.dtype.kind in "iufO":
            array = _keep_integers_exact(value, array, dtype)
    except OverflowError:
        goal = dtypes.int64 if dtype is None else dtype
        raise RangeError(f"{_farthest(value, goal)} does not fit in {goal}.") from None
    except Error:
        raise
    except ValueError as error:
        raise ShapeError(f"cannot make a tensor of ragged sequences: {error}") from None
    if array.dtype.kind in "OSUMm":
        raise DTypeError(f"cannot make a tensor of {_brief(value)}: it is not made of numbers.")
    if dtype is None:
        dtype = dtypes.as_dtype(array.dtype)
        if not holds_arrays and kind(dtype) in "fc":
            dtype = promotion.DEFAULTS[kind(dtype)]
    return silence.copy().run(cast_array, array, dtype)


def _keep_integers_exact(value: Any, array: NDArray, dtype: DType | None) -> NDArray:
    """Redo NumPy's guess where it wraps or rounds Python's integers; raise if they do not fit."""
    if array.dtype.kind == "i" and (dtype is None or kind(dtype) not in "iu"):
        return array
    if array.dtype.kind == "f" and not (array.size and np.fmax.reduce(array, None) >= 2.0**63):
        return array
    items = np.array(value, object)
    if not all(map(scalar_kind, items.flat)):
        return array
    if all(scalar_kind(item) in ("b", "i") for item in items.flat):
        goal = dtypes.int64 if dtype is None else dtype
        if kind(goal) in "iu":
            return np.array([int(item) for item in items.flat], goal).reshape(items.shape)
    if array.dtype.kind != "O":
        return array
    return items.astype(complex if complex in map(type, items.flat) else float)


def _with_arrays_for_tensors(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_with_arrays_for_tensors(item) for item in value]
    if isinstance(value, making.Tensor) and value.requires_grad:
        raise GradientError(f"a list's {value._form} would lose its gradient. Use sw.stack.")
    return value.numpy() if isinstance(value, making.Tensor) else value


def _farthest(value: Any, dtype: DType) -> str:
    """Return the number that lies farthest outside a dtype's range."""
    numbers = [number for number in np.array(value, object).flat if scalar_kind(number) == "i"]
    too_low = kind(dtype) in "iu" and min(numbers) < np.iinfo(dtype).min
    return _brief(min(numbers) if too_low else max(numbers, key=abs))


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
