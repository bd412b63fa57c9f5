"""Making `Tensor` objects. The class is reached through the package, since it imports us."""

from __future__ import annotations

import numpy as np

import stridewise as sw
from stridewise.backends.buffer import Buffer
from stridewise.tensors.form import Form


def wrap(form: Form, buffer: Buffer, offset: int) -> sw.Tensor:
    """Return a tensor whose first element lies `offset` bytes into `buffer`."""
    tensor = object.__new__(sw.Tensor)
    tensor._form = form
    tensor._buffer = buffer
    tensor._offset = offset
    tensor._array = np.ndarray(form.shape, form.dtype, buffer.memory, offset, form.byte_strides)
    return tensor


def allocate(form: Form) -> sw.Tensor:
    """Return an uninitialised tensor of a dense form."""
    return wrap(form, form.device.allocate(form.span.high_byte), 0)


def take_over(tensor: sw.Tensor, source: sw.Tensor) -> None:
    """Make `tensor` show what `source` shows."""
    tensor._form, tensor._array = source._form, source._array
    tensor._buffer, tensor._offset = source._buffer, source._offset
    tensor._base = tensor._node = None
