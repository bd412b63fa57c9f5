"""What a sparse tensor hands out. Its keys are always copied, since kernels trust the originals."""

from typing import Any

import numpy as np

import stridewise as sw
from stridewise.backends.device import Device
from stridewise.core.dtypes import NDArray, arithmetic_dtype
from stridewise.core.errors import DTypeError, FormatError, ShapeError
from stridewise.sparse.entries import Entries, lasting
from stridewise.sparse.pattern import Pattern
from stridewise.tensors.making import read_only
from stridewise.tensors.tensor import Tensor

_PICKLE_VERSION = 1


def keys(pattern: Pattern, device: Device) -> Tensor:
    """Return the keys for users."""
    return _read_only(pattern.keys, device)


def coordinates(pattern: Pattern, device: Device) -> Tensor:
    """Return the coordinates for users, with a row for each axis."""
    rows = np.empty((len(pattern.shape), len(pattern)), np.int64)
    for axis, row in enumerate(rows):
        row[...] = pattern.coordinate(axis)
    return _read_only(rows, device)


def _read_only(array: NDArray, device: Device) -> Tensor:
    with lasting():
        return read_only(sw.asarray(array, device=device, copy=True))


def to_scipy(x: Entries) -> Any:
    """Return a copy as a `coo_array`."""
    try:
        from scipy.sparse import coo_array
    except ImportError:
        raise ImportError(
            "to_scipy needs SciPy. Install the `scipy` extra: in a clone of Stridewise, "
            'pip install ".[scipy]".'
        ) from None
    if not x.shape:
        raise ShapeError("SciPy has no sparse arrays without axes.")
    if x.values.dtype != arithmetic_dtype(x.values.dtype):
        raise DTypeError(f"SciPy has no sparse {x.values.dtype}. Use x.astype(sw.float32).")
    coords = tuple(map(x.pattern.coordinate, range(len(x.shape))))
    array = coo_array((x.values.numpy().copy(), coords), shape=x.shape)
    array.has_canonical_format = True
    return array


def get_state(x: Entries, name: str | None) -> dict[str, Any]:
    """Return what is pickled."""
    return {
        "version": _PICKLE_VERSION,
        "shape": x.shape,
        "keys": x.pattern.keys.copy(),
        "values": x.values,
        "name": name,
    }


def entries_in(state: dict[str, Any]) -> Entries:
    """Return the entries from `get_state`'s result."""
    if state["version"] > _PICKLE_VERSION:
        raise FormatError(
            f"this pickle has version {state['version']}; we read up to {_PICKLE_VERSION}."
        )
    pattern = Pattern(state["shape"], np.array(state["keys"], np.int64))
    bounded = np.concatenate([[-1], pattern.keys, [np.prod(pattern.shape, dtype=np.int64)]])
    if not (bounded[:-1] < bounded[1:]).all():
        raise FormatError(f"this pickle's keys are out of order, or outside shape {pattern.shape}.")
    return Entries(pattern, state["values"])
