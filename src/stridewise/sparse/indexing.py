"""What an index means: elements by their keys, or a part that is sparse in its turn."""

import operator
from math import prod
from typing import Any, TypeAlias

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import BoundsError
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.sparse.entries import Entries, summed
from stridewise.sparse.pattern import keyed_shape, runs
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.making import values_of
from stridewise.tensors.primitives.gathering import check_positions

Item: TypeAlias = int | range | NDArray  # positions on one axis, counted from its start


def parse(index: Any, shape: Shape) -> list[Item]:
    """Return an item for every axis."""
    given = list(index) if isinstance(index, tuple) else [index]
    gap = next((place for place, item in enumerate(given) if item is ...), len(given))
    del given[gap : gap + 1]
    if len(given) > len(shape):
        raise BoundsError(f"{len(given)} indices are too many for shape {shape}.")
    given[gap:gap] = [slice(None)] * (len(shape) - len(given))
    return [_item(item, size) for item, size in zip(given, shape, strict=True)]


def _item(given: Any, size: int) -> Item:
    if isinstance(given, (int, np.integer)) and not isinstance(given, bool):
        if not -size <= (position := operator.index(given)) < size:
            raise BoundsError(f"index {given} is out of bounds for an axis of size {size}.")
        return position % size
    try:
        if isinstance(given, slice):
            return range(size)[given]
        positions = values_of(as_tensor(given))
    except sw.TraceError:
        raise
    except (TypeError, ValueError):
        positions = None
    if positions is None or (positions.size and positions.dtype.kind not in "iu"):
        raise BoundsError(
            f"a sparse tensor is indexed by integers, slices and integer arrays, not {given!r}."
        )
    check_positions(positions, size)
    return positions.astype(np.int64) % size if positions.ndim else int(positions) % size


def keys_of(items: list[Item], shape: Shape) -> int | NDArray | None:
    """Return the key or keys of the elements that an index names, or None if it has a slice."""
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    if arrays:
        broadcast_shapes(*(array.shape for array in arrays))
    keys: int | NDArray = 0
    for item, size in zip(items, shape, strict=True):
        if isinstance(item, range):
            return None
        keys = keys * size + item
    return keys


def part(x: Entries, items: list[Item]) -> Entries:
    """Return a copy of the part that an index with slices names."""
    first, *others = items
    if any(isinstance(item, np.ndarray) for item in others):
        raise BoundsError("beside a slice, only the first axis of a sparse tensor takes an array.")
    places, keys, shape = _rows(x, first)
    for axis, item in enumerate(others, 1):
        assert not isinstance(item, np.ndarray)
        chosen = item if isinstance(item, range) else range(item, item + 1)
        shape += (len(chosen),) if chosen is item else ()
        inside, positions = _within(x.pattern.coordinate(axis, places), chosen)
        places, keys = places[inside], (keys * len(chosen) + positions)[inside]
    return summed(keyed_shape(shape), keys, sw.take(x.values, places, 0))


def _rows(x: Entries, item: Item) -> tuple[NDArray, NDArray, Shape]:
    """Return the entries that the first item picks, their keys so far, and the shape so far."""
    keys, stride = x.pattern.keys, prod(x.shape[1:])
    if isinstance(item, range):
        low, high = sorted([item[0], item[-1]]) if item else (0, -1)
        places = np.arange(*keys.searchsorted([low * stride, (high + 1) * stride]))
        inside, positions = _within(x.pattern.coordinate(0, places), item)
        return places[inside], positions[inside], (len(item),)
    rows = np.ravel(item)
    starts = keys.searchsorted(rows * stride)
    counts = keys.searchsorted((rows + 1) * stride) - starts
    return runs(starts, counts), np.repeat(np.arange(len(rows)), counts), np.shape(item)


def _within(coordinates: NDArray, chosen: range) -> tuple[NDArray, NDArray]:
    """Return which coordinates are in a range, and where in it those are."""
    positions, off = np.divmod(coordinates - chosen.start, chosen.step if len(chosen) > 1 else 1)
    return (off == 0) & (positions >= 0) & (positions < len(chosen)), positions
