"""`SparseTensor`."""

from __future__ import annotations

import stridewise as sw
from stridewise.backends.device import Device
from stridewise.core.dtypes import DType
from stridewise.core.shapes import Shape
from stridewise.sparse.entries import Entries
from stridewise.tensors.tensor import Tensor


class SparseTensor:
    """A tensor that stores some elements, by their row-major positions. The others are zero."""

    name: str | None = None
    _entries: Entries

    @property
    def shape(self) -> Shape:
        """The sizes of the axes."""
        return self._entries.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.values.dtype

    @property
    def device(self) -> Device:
        """Where the values are."""
        return self.values.device

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return len(self._entries.pattern)

    @property
    def keys(self) -> Tensor:
        """The row-major positions of the stored entries, in ascending order."""
        return sw.asarray(self._entries.pattern.keys, device=self.device, copy=True)

    @property
    def values(self) -> Tensor:
        """The stored values, in the order of the keys."""
        return self._entries.values

    def to_dense(self) -> Tensor:
        """Return all the elements."""
        return self._entries.to_dense()


def wrap(entries: Entries) -> SparseTensor:
    """Return the sparse tensor that owns these entries."""
    tensor = object.__new__(SparseTensor)
    tensor._entries = entries
    return tensor
