"""What the tape keeps for gradient rules: the values that the forward pass saw.

Our own writes are counted, so a reference and a version are enough. Another library's cannot be
seen, so memory that it can reach is copied: at once, or else when it is first handed out.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.core.dtypes import bits_dtype
from stridewise.core.layout import row_major
from stridewise.tensors.calls import find_call
from stridewise.tensors.form import Form, dense_form
from stridewise.tensors.making import values_of, wrap
from stridewise.tensors.modes import Event, announce, is_tracing
from stridewise.tensors.primitives.copies import Copy

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_WIDEST_BITS = 8  # bytes: no integer is wider

# The latest copy of each stretch of shared memory, so that a weight saved at every step of a loop
# is held only once.
_latest: weakref.WeakValueDictionary[tuple[int, Form], Saved] = weakref.WeakValueDictionary()


class Saved:
    """A tensor as it was when a gradient rule asked to keep it."""

    __slots__ = ("__weakref__", "buffer", "form", "offset", "snapshot", "version")

    def __init__(self, x: Tensor) -> None:
        self.form, self.offset = x._form, x._offset
        self.buffer = buffer = x._buffer
        self.version = buffer.version
        self.snapshot: Saved | None = None
        buffer.watch()
        if is_tracing():  # each replay saves anew
            announce(Event.SAVED, self)
        else:
            self.protect()

    def protect(self) -> None:
        """See to it that no other library can change the values."""
        buffer = self.buffer
        if buffer.shared:
            self._take_snapshot()
            return
        if buffer.savers is None:
            buffer.savers = set()
        buffer.savers.add(weakref.ref(self, buffer.savers.discard))

    def restored(self) -> Tensor | None:
        """Return the values, or None if we have written over them."""
        if self.buffer.version != self.version:
            return None
        if self.snapshot is None:
            return wrap(self.form, self.buffer, self.offset)
        self.snapshot.buffer.tracked |= self.buffer.tracked
        return self.snapshot.restored()

    def is_current(self) -> bool:
        """Whether the memory still holds these values, whoever may have written to it."""
        kept = self.restored()
        if kept is None or self.snapshot is None:
            return kept is not None
        now = wrap(self.form, self.buffer, self.offset)
        return values_of(now).tobytes() == values_of(kept).tobytes()

    def _take_snapshot(self) -> None:
        if not self.form.size:
            return
        x = wrap(self.form, self.buffer, self.offset)
        place = (self.buffer.address + self.offset, self.form)
        snapshot = _latest.get(place)
        if (
            snapshot is None
            or snapshot.version != self.version
            or not _same_bits(x, snapshot.restored())
        ):
            copy = _copied(x)
            copy._buffer.version = self.version  # which the node that it stands under expects
            snapshot = _latest[place] = Saved(copy)
        self.snapshot = snapshot


def secure_saved(buffer: Buffer) -> None:
    """Copy what gradients still need of memory that another library is about to be given."""
    while buffer.savers:
        saved = buffer.savers.pop()()
        if saved is not None and saved.version == buffer.version:
            saved._take_snapshot()


def _same_bits(x: Tensor, other: Tensor | None) -> bool:
    if other is None or x.device.is_gpu or x.itemsize > _WIDEST_BITS:
        return False
    bits = bits_dtype(x.dtype)
    return np.array_equal(x._array.view(bits), other._array.view(bits))


def _copied(x: Tensor) -> Tensor:
    """Return a copy of the elements, or of the memory that they span if they repeat it."""
    form = x._form
    if form.span.size >= form.size:
        return find_call((Copy(form.fresh()), form)).execute([x])
    stretch = dense_form(form.device, form.dtype, (form.span.size,), row_major(1))
    memory = _copied(wrap(stretch, x._buffer, x._offset + form.span.low_byte))
    return wrap(form, memory._buffer, -form.span.low_byte)
