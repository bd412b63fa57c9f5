"""Making `Tensor` objects.

The methods of `Tensor` stand on all the rest of this folder, so nothing here can import the class.
`tensor.py` puts it in `making.Tensor`, for the code beneath it that makes or recognises tensors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.memos import drop_memos
from stridewise.core.dtypes import NDArray
from stridewise.tensors.form import Form
from stridewise.tensors.modes import Event, announce, interceptors
from stridewise.tensors.traced import values_needed

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor as Tensor  # noqa: TC004 (see above)


class LateArray:
    """The default of `Tensor._array`. Views and kernels do not need it, so it waits for a use."""

    def __get__(self, x: Tensor | None, owner: type) -> Any:
        if x is None:
            return self
        form, buffer = x._form, x._buffer
        if not buffer.on_host:
            raise values_needed()
        x._array = np.ndarray(form.shape, form.dtype, buffer.memory, x._offset, form.byte_strides)
        return x._array


def wrap(form: Form, buffer: Buffer, offset: int) -> Tensor:
    """Return a tensor whose first element lies `offset` bytes into `buffer`."""
    tensor = object.__new__(Tensor)
    tensor._form = form
    tensor._buffer = buffer
    tensor._offset = offset
    if interceptors:
        announce(Event.MADE, tensor)
    return tensor


def introduce(form: Form, buffer: Buffer, offset: int = 0) -> Tensor:
    """Return the first tensor on a buffer."""
    tensor = wrap(form, buffer, offset)
    if interceptors:
        announce(Event.FILLED, tensor)
    return tensor


def allocate(form: Form) -> Tensor:
    """Return an uninitialised tensor of a dense form."""
    return introduce(form, form.device.allocate(form.span.high_byte))


def base_of(x: Tensor) -> Tensor:
    """Return the tensor whose gradient node governs `x`: itself, unless it is a view."""
    base = x._base
    return x if base is None or base._buffer is not x._buffer else base


def detach(x: Tensor) -> Tensor:
    """Return a tensor on the same memory that is no part of the graph."""
    detached = wrap(x._form, x._buffer, x._offset)
    detached.name = x.name
    return detached


def read_only(x: Tensor) -> Tensor:
    """Return a tensor on the same memory that cannot be written to, and is no part of the graph."""
    return wrap(x._form.view(x.shape, x._form.strides, x.layout, False), x._buffer, x._offset)


def values_of(x: Tensor) -> NDArray:
    """Return the elements for a look in Python. The array must not be kept or handed out."""
    announce(Event.READ, x)
    form = x._form
    if not (form.device.is_gpu and x._buffer.holds_values):
        return x._array
    if form.size == 0:
        return np.empty(form.shape, form.dtype)
    if form.span.size > 2 * form.size and form.dtype.itemsize <= 8:
        return values_of(x.detach().copy())  # the gaps stay behind
    memory = form.device.download(x._buffer, x._offset + form.span.low_byte, form.span.nbytes)
    return np.ndarray(form.shape, form.dtype, memory, -form.span.low_byte, form.byte_strides)


def take_over(tensor: Tensor, source: Tensor) -> None:
    """Make `tensor` show what `source` shows."""
    announce(Event.MOVED, tensor)
    tensor._form, tensor._buffer, tensor._offset = source._form, source._buffer, source._offset
    vars(tensor).pop("_array", None)
    tensor._base = tensor._node = None
    drop_memos()
