"""`x.flat`: reading and writing by row-major offset."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from stridewise.core.errors import BoundsError
from stridewise.core.strides import reshape_strides
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.indexing import slice_positions
from stridewise.tensors.primitives.gathering import check_positions

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor


class Flat:
    """A tensor's elements in logical row-major order, whatever its layout.

    Index it with an offset, a slice, or an array of offsets. As in NumPy, reading gives a copy and
    writing changes the tensor. For offsets in memory order, use `x.physical().flat`.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __len__(self) -> int:
        return self._tensor.size

    def __iter__(self) -> Iterator[Tensor]:
        return (self[offset] for offset in range(len(self)))

    def __getitem__(self, offsets: Any) -> Tensor:
        tensor, key = self._locate(offsets)
        return tensor[key].copy()

    def __setitem__(self, offsets: Any, values: Any) -> None:
        tensor, key = self._locate(offsets)
        tensor[key] = values

    def _locate(self, offsets: Any) -> tuple[Tensor, Any]:
        """Return a view, and the key that picks those elements from it."""
        x, size = self._tensor, len(self)
        if offsets is None or isinstance(offsets, tuple):
            raise BoundsError(f"{offsets} is not an offset, a slice or an array of offsets.")
        if reshape_strides(x.shape, x._form.strides, (size,)) is not None:
            return x.reshape(size), offsets
        if isinstance(offsets, slice) or offsets is ...:
            chosen = range(size) if offsets is ... else slice_positions(offsets, size)
            offsets = np.arange(chosen.start, chosen.stop, chosen.step)
        positions = as_tensor(offsets).numpy()
        if positions.dtype == np.bool_ and positions.shape == (size,):
            positions = np.flatnonzero(positions)
        if positions.size and positions.dtype.kind not in "iu":
            raise BoundsError(f"flat offsets must be integers, not {positions.dtype}.")
        check_positions(positions, size)
        return x, np.unravel_index(positions.astype(np.int64) % size, x.shape)
