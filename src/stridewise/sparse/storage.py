"""`Storage`: writable entries, whose insertions wait until their order is needed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import GradientError, ShapeError
from stridewise.sparse.entries import Entries, lasting, summed
from stridewise.tensors.autograd.tape import is_recorded
from stridewise.tensors.coercion import TensorLike, as_tensor, scalar_tensor
from stridewise.tensors.making import values_of
from stridewise.tensors.tensor import Tensor


class Storage(NamedTuple):
    """Sorted entries, and the values of further keys. One merge pays for any number of those."""

    entries: Entries
    inserted: dict[int, np.generic]

    def settled(self) -> Storage:
        """Return the storage in which all entries are sorted: this one, if they are already."""
        pattern, values = self.entries
        if values.shape != pattern.keys.shape:  # kernels would read beyond them
            raise ShapeError(f"the {len(pattern)} values of {self.entries} have been resized.")
        if not self.inserted:
            return self
        keys = np.concatenate([pattern.keys, np.fromiter(self.inserted, np.int64)])
        with lasting():
            inserted = np.array([*self.inserted.values()], values.dtype)
            new = sw.asarray(inserted, device=values.device)
            return Storage(summed(pattern.shape, keys, sw.concat([values, new])), {})

    def read(self, key: int) -> Tensor:
        """Return a copy of one element."""
        values, place = self.entries.values, self._place_of(key)
        if place is not None:
            return values[place].copy()
        return scalar_tensor(self.inserted.get(key, 0), values.dtype).to(values.device)

    def write(self, key: int, value: TensorLike) -> None:
        """Set one element."""
        values, place = self.entries.values, self._place_of(key)
        number = as_tensor(value, values.dtype)
        if number.size != 1:
            raise ShapeError(f"one element cannot hold values of shape {number.shape}.")
        if place is None:
            self._insert([key], number)
        else:
            values[place] = number.reshape(())

    def write_each(self, keys: NDArray, value: TensorLike) -> None:
        """Set many elements. The last of repeated keys wins."""
        pattern, values = self.entries
        source = sw.broadcast_to(as_tensor(value, values.dtype), keys.shape).reshape(-1)
        places = pattern.find(keys.ravel())
        stored = np.flatnonzero(places < len(pattern))
        absent = np.flatnonzero(places == len(pattern))
        if len(absent):
            self._insert(keys.ravel()[absent].tolist(), sw.take(source, absent, 0))
        if len(stored):
            values[places[stored]] = sw.take(source, stored, 0)

    def check_replaceable(self, operation: str) -> None:
        """Refuse to part with values that an optimizer, or the gradient graph, may be holding."""
        if self.entries.values.requires_grad:
            raise GradientError(
                f"cannot {operation} {self.entries}, whose values require gradients.\n"
                "Use x.detach(), or add a sparse tensor to it."
            )

    def _place_of(self, key: int) -> int | None:
        keys = self.entries.pattern.keys
        place = int(keys.searchsorted(key))
        return place if place < len(keys) and keys[place] == key else None

    def _insert(self, keys: list[int], source: Tensor) -> None:
        self.check_replaceable("insert into")
        if is_recorded(source):
            raise GradientError(
                f"inserting {source._form} would lose its gradient.\n"
                "Add a tensor made by sw.sparse.coo, or insert value.detach()."
            )
        dtype = self.entries.values.dtype
        numbers = values_of(source if source.dtype == dtype else source.to("cpu", dtype=dtype))
        for key, number in zip(keys, numbers.flat, strict=True):
            if number or key in self.inserted:
                self.inserted[key] = number
