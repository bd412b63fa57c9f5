"""Finding what a conversion loses, so that `convert` can say so."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stridewise.cli.columns import counted
from stridewise.core.dtypes import DType, NDArray, kind
from stridewise.core.errors import RangeError
from stridewise.core.layout import row_major
from stridewise.core.shapes import slabs
from stridewise.io.input_file import abridged, quote, stem
from stridewise.io.listing import TensorFile
from stridewise.io.records import Stored
from stridewise.tensors.tensor import Tensor

_MOST_NAMED = 3
_BITS_BEYOND_FLOAT64 = 64 - 53


class Change(NamedTuple):
    """How the values of a tensor differ after a cast."""

    rounded: int
    worst: float  # the largest error among those
    ruined: int  # how many the new dtype has no value near to
    example: str  # of those


class Losses:
    """Collects what is lost, and refuses the worst of it unless forced."""

    def __init__(self, force: bool) -> None:
        self._force = force
        self._rounded: dict[str, Change] = {}
        self.notes: list[str] = []

    def grave(self, message: str, error: type[Exception]) -> None:
        """Note a loss that only --force allows."""
        if not self._force:
            raise error(f"{message}\nNothing was written. Pass --force to convert all the same.")
        self.notes.append(message)

    def add_change(self, name: str, change: Change, stored: object) -> None:
        """Note what storing a tensor as a dtype, or by a spec, does to its values."""
        if change.ruined:
            count = counted(change.ruined, "value")
            self.grave(
                f"{stored} cannot hold {count} of {quote(name)}: {change.example}.", RangeError
            )
        if change.rounded:
            self._rounded[name] = change

    def report(self) -> list[str]:
        """Return the warnings."""
        if not self._rounded:
            return self.notes
        count = counted(sum(change.rounded for change in self._rounded.values()), "value")
        worst = max(change.worst for change in self._rounded.values())
        names = some_of(list(self._rounded))
        return [f"rounded {count} of {names}, by at most {worst:.3g}.", *self.notes]


def measure_change(before: Tensor, after: Tensor, stored: DType, scale: NDArray | None) -> Change:
    """Compare values with what they become when they are stored as a dtype, with any scale."""
    old, new = (np.atleast_1d(x.numpy()) for x in (before, after))
    step = (1 if scale is None else np.abs(scale)) if kind(stored) in "biu" else np.inf
    steps = np.broadcast_to(step, old.shape)
    rounded, worst, ruined, example = 0, 0.0, 0, ""
    with np.errstate(all="ignore"):
        for slab in slabs(old.shape):
            (was, was_low), (now, now_low) = _exact_parts(old[slab]), _exact_parts(new[slab])
            is_alike = (was == now) | (np.isnan(was) & np.isnan(now))
            error = np.abs(np.where(is_alike, 0, was - now) + (was_low - now_low))
            changed = error != 0
            far = ~(error < steps[slab])  # NaN too
            if count := int(np.count_nonzero(far)):
                example = example or f"{old[slab][far][0]} would become {new[slab][far][0]}"
                error[far] = 0
            rounded += int(np.count_nonzero(changed)) - count
            worst, ruined = max(worst, float(error.max())), ruined + count
    return Change(rounded, worst, ruined, example)


def _exact_parts(values: NDArray) -> tuple[NDArray, NDArray | float]:
    """Return two floats whose sum is each value. Not every system has one that is wide enough."""
    if kind(values.dtype) in "iu" and values.dtype.itemsize == 8:
        low = np.fmod(values, 1 << _BITS_BEYOND_FLOAT64)
        return (values - low).astype(np.float64), low.astype(np.float64)
    return values.astype(np.complex128 if kind(values.dtype) == "c" else np.float64), 0.0


def forgotten(source: str, tensors: Mapping[str, Stored], written: TensorFile) -> Iterator[str]:
    """Say what the new file does not record of the tensors that were saved to it."""
    if written.headerless or len(written.names) != len(tensors):
        return
    lost: dict[str, list[str]] = {"name": [], "shape": [], "dtype": [], "layout": []}
    for (name, x), new_name in zip(tensors.items(), written.names, strict=True):
        record = written.describe(new_name)
        if new_name != name and name != stem(source):
            lost["name"].append(name)
        if record.shape != x.shape:
            lost["shape"].append(name)
        if record.dtype != x.dtype:
            lost["dtype"].append(name)
        if isinstance(x, Tensor) and x.layout not in (row_major(x.ndim), record.layout):
            lost["layout"].append(name)
    for what, names in lost.items():
        if names:
            advice = " Values are in logical order; --physical writes them in the layout's."
            yield (
                f"{written.format} does not keep the {what} of {some_of(names)}."
                f"{advice if what == 'layout' else ''}"
            )


def foreign_metadata(file: TensorFile) -> list[str]:
    """Return the keys that other tools have put in the header of a safetensors file."""
    if file.format != "safetensors":
        return []
    length = int.from_bytes(file.bytes[:8], "little")
    metadata = json.loads(file.bytes[8 : 8 + length].tobytes()).get("__metadata__")
    keys = metadata if isinstance(metadata, dict) else ()
    return [key for key in keys if not key.startswith("stridewise.")]


def some_of(names: Sequence[str]) -> str:
    """Return the first few names, and how many more there are."""
    return abridged([quote(name) for name in names], _MOST_NAMED)
