"""Sharing memory with NumPy, in both directions and without a copy."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from stridewise.backends.buffer import Buffer, Lease, address_of
from stridewise.backends.choices import all_choices
from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import NDArray, as_dtype
from stridewise.core.errors import GradientError
from stridewise.core.layout import infer_layout, row_major
from stridewise.core.shapes import Shape
from stridewise.core.strides import Strides, overlaps_itself
from stridewise.tensors.autograd.saved import secure_saved
from stridewise.tensors.form import Form, dense_form, make_form
from stridewise.tensors.making import allocate, introduce, values_of
from stridewise.tensors.modes import Event, announce

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor


def can_share(array: NDArray) -> bool:
    """Whether a tensor can show this array: its byte order is ours and its strides whole items."""
    as_dtype(array.dtype)
    whole = array.flags.c_contiguous or all(
        size <= 1 or stride % array.itemsize == 0
        for size, stride in zip(array.shape, array.strides, strict=True)
    )
    return whole and array.dtype.isnative


@lru_cache(maxsize=1024)
def _shared_form(given: np.dtype[Any], shape: Shape, steps: Strides, writable: bool) -> Form:
    dtype = as_dtype(given)
    strides = tuple(step // dtype.itemsize for step in steps)
    writable = writable and not overlaps_itself(shape, strides)
    return make_form(CPU, dtype, shape, strides, infer_layout(strides), writable)


def share_array(array: NDArray) -> Tensor:
    """Return a tensor on the memory of an array that `can_share` accepts."""
    form = _shared_form(array.dtype, array.shape, array.strides, array.flags.writeable)
    if form.size == 0:
        return introduce(form, CPU.allocate(0))
    if array.flags.c_contiguous:  # a lease takes twice as long
        buffer = Buffer(array.view())
        buffer.imported = True
        return introduce(form, buffer)
    first = -form.span.low_byte
    lease = Lease(address_of(array) - first, form.span.nbytes, array, form.writable)
    return introduce(form, Buffer.leased(lease, imported=True), first)


def copy_array(array: NDArray) -> Tensor:
    """Return a tensor with memory of its own, and the values and layout of any supported array."""
    layout = infer_layout(array.strides)
    tensor = allocate(dense_form(CPU, as_dtype(array.dtype), array.shape, layout))
    tensor._array[...] = array
    return tensor


@lru_cache(maxsize=1024)
def _row_major_form(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Form:
    return dense_form(CPU, as_dtype(dtype), shape, row_major(len(shape)))


def adopt_array(array: NDArray) -> Tensor:
    """Return a tensor that takes over a new row-major array, to which no one else refers."""
    form = _row_major_form(array.dtype, array.shape)
    if all_choices:
        return copy_array(np.asarray(array, order="C"))
    return introduce(form, Buffer(np.asarray(array, form.dtype, order="C")), 0)


def export_array(x: Tensor) -> NDArray:
    """Return a NumPy view for others to keep. While it lives, the buffer counts as shared."""
    form = x._form
    check_exportable(x)
    if form.device.is_gpu:
        copy = values_of(x).copy(order="K")
        copy.flags.writeable = False  # or a write meant for the tensor would be lost
        return copy
    secure_saved(x._buffer)
    return array_over(x)


def check_exportable(x: Tensor) -> None:
    """Refuse to hand another library a tensor that is traced or requires gradients."""
    form = x._form
    announce(Event.READ, x)
    if x.requires_grad:
        raise GradientError(
            f"{form} requires gradients, which another library would lose.\nHand over x.detach()."
        )


def array_over(x: Tensor) -> NDArray:
    """Return an array at the tensor's address. On a GPU it must only be described, never read."""
    form = x._form
    memory = x._buffer.export() if form.size else np.empty(0, np.uint8)
    offset = x._offset if form.size else 0
    array = np.ndarray(form.shape, form.dtype, memory, offset, form.byte_strides)
    if not form.writable:
        array.flags.writeable = False
    return array
