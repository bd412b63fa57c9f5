"""A tensor's repr, and fetching the few values that any printed form shows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.core.errors import TraceError
from stridewise.tensors.making import values_of
from stridewise.tensors.modes import Event, announce

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_MOST_ELIDED_VALUES = 20_000  # NumPy keeps the edges of every axis: 6 ** ndim values
_WORTH_GATHERING = 1 << 22  # bytes; less is downloaded sooner than a kernel is built


def describe(x: Tensor) -> str:
    """Return the values in logical order, elided as NumPy's options say, and then the form."""
    announce(Event.SHOWN, x)
    try:
        values = _values_text(x)
    except TraceError:
        values = "<traced>"
    facts = [f"shape={x.shape}", f"dtype={x.dtype}", f"layout={x.layout}", f"device={x.device}"]
    if x.name is not None:
        facts.append(f"name={x.name!r}")
    if x.requires_grad:
        facts.append("requires_grad=True")
    gap = "\n       " if "\n" in values or len(values) > 24 else " "
    return f"Tensor({values},{gap}{', '.join(facts)})"


def formatted(x: Tensor, spec: str) -> str:
    """Return a single number as Python formats it, and any other tensor as `describe` does."""
    announce(Event.SHOWN, x)
    try:
        return format(x.item(), spec) if spec or not x.ndim else describe(x)
    except TraceError:
        return "<traced>"


def _values_text(x: Tensor) -> str:
    options = np.get_printoptions()
    if x.size <= options["threshold"]:
        return np.array2string(values_of(x), separator=", ", prefix="Tensor(")
    # One more than the edges, for NumPy to replace with its dots.
    counts = [min(size, 2 * options["edgeitems"] + 1) for size in x.shape]
    if math.prod(counts) > max(_MOST_ELIDED_VALUES, (2 * options["edgeitems"] + 1) ** 4):
        return "..."
    edges = excerpt(x, list(map(both_ends, x.shape, counts)))
    return np.array2string(edges, separator=", ", prefix="Tensor(", threshold=0)


def both_ends(size: int, count: int) -> list[int]:
    """Return `count` indices of an axis: half from its start and half from its end."""
    return [*range(count - count // 2), *range(size - count // 2, size)]


def excerpt(x: Tensor, kept: Sequence[Sequence[int]]) -> NDArray:
    """Return the values at the ascending indices kept of each axis. The rest stay on the device."""
    shape = tuple(map(len, kept))
    if shape == x.shape:
        return values_of(x)
    key = np.ix_(*(indices for indices, size in zip(kept, x.shape, strict=True) if size != 1))
    # No GPU kernel moves elements of 16 bytes.
    if x.device.is_gpu and x.span.nbytes > _WORTH_GATHERING and x.itemsize <= 8:
        return values_of(x.detach().squeeze()[key]).reshape(shape)
    return values_of(x).squeeze()[key].reshape(shape)
