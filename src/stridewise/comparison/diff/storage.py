"""What a user says about how a tensor is stored, and the readings of a file that this leaves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any

from stridewise.comparison.causes.arrangement import axis_orders
from stridewise.comparison.diff.dumps import Entry
from stridewise.core.blocked import parse_blocked
from stridewise.core.dtypes import DType, as_dtype, kind
from stridewise.core.errors import ArgumentError
from stridewise.core.layout import Layout
from stridewise.core.shapes import Shape
from stridewise.core.spec import Spec

ANY_LAYOUT = "any"
_LANES = (8, 4, 16, 32, 64, 2)
_PADDED_NHWC = tuple(f"NHWC{lanes}c" for lanes in _LANES[:4])
_BLOCKED = (*(f"NCHW{lanes}c" for lanes in _LANES), *_PADDED_NHWC, "CHWN4", "NHWCD4")
_FLOATS = {"float32": 4, "float16": 2, "bfloat16": 2, "float64": 8}
_CODES = {"uint8": 1, "int8": 1, "int16": 2, "uint16": 2}
_WHOLE = {"int32": 4, "int64": 8}


@dataclass(frozen=True)
class Storage:
    """The fields of a `Spec` that a user has fixed. Those that are None are worked out."""

    dtype: str | None = None
    layout: str | tuple[int, ...] | None = None
    byte_order: str | None = None
    scale: float | None = None
    zero_point: float | None = None
    offset: int | None = None
    row_pitch: int | None = None

    def __post_init__(self) -> None:
        given = self.given()
        if given.pop("layout", ANY_LAYOUT) != ANY_LAYOUT and not parse_blocked(self.layout):
            Layout(self.layout or "")
        Spec((1,), dtype=given.pop("dtype", "uint8"), **given)  # checks the other fields
        if self.dtype and kind(as_dtype(self.dtype)) not in "iu" and self.is_quantised:
            raise ArgumentError(f"a scale or a zero point is for integers, not {self.dtype}.")

    @property
    def is_quantised(self) -> bool:
        """Whether anything is said of the quantisation."""
        return self.scale is not None or self.zero_point is not None

    def given(self) -> dict[str, Any]:
        """Return the fields that are fixed."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def over(self, defaults: Storage) -> Storage:
        """Return this, with what it leaves open taken from `defaults`."""
        inherited = defaults.given()
        if self.dtype and kind(as_dtype(self.dtype)) not in "iu":
            inherited |= {"scale": None, "zero_point": None}
        return Storage(**(inherited | self.given()))

    def layout_for(self, shape: Shape) -> str | tuple[int, ...] | None:
        """Return the layout if it has the rank of `shape`: "NHWC" says nothing of the logits."""
        if self.layout in (None, ANY_LAYOUT):
            return None
        rank = 4 if parse_blocked(self.layout) else Layout(self.layout or "").ndim
        return self.layout if rank == len(shape) else None


def is_free(other: Entry, shape: Shape, storage: Storage) -> bool:
    """Whether a file may be read in another layout than its own shape's, and still pass."""
    record = other.record
    if record is None:
        return True
    if record.nnz is not None:
        return False
    if not record.shaped and record.shape != shape:  # text's rows and columns, which are no axes
        return len(shape) != 2 or sum(size > 1 for size in record.shape) < 2
    layout = storage.layout_for(shape)
    if layout is not None and record.shape == shape and record.layout is not None:
        return bool(parse_blocked(layout)) or record.layout != layout  # else it is converted
    return layout is not None or storage.layout == ANY_LAYOUT


def readings(other: Entry, reference: Entry, storage: Storage) -> tuple[Spec, ...]:
    """Return the ways in which a file can hold a tensor like the reference, likeliest first."""
    shape, dtype, record = reference.described.shape, reference.described.dtype, other.record
    if record is None:
        return _fitting(shape, dtype, other.file_size, storage)
    if record.nnz is not None or reference.described.nnz is not None:
        return (Spec(shape, dtype=record.dtype),) if record.shape == shape else ()
    layout = storage.layout if is_free(other, shape, storage) else None
    known = Storage(dtype=record.dtype.name, layout=layout, byte_order="little")
    return _fitting(shape, dtype, prod(record.shape) * record.dtype.itemsize, known)


@lru_cache(maxsize=1024)
def _fitting(shape: Shape, like: DType, size: int, storage: Storage) -> tuple[Spec, ...]:
    found = []
    offset, pitch = storage.offset or 0, storage.row_pitch
    for name, itemsize in _dtypes(like, storage).items():
        for spec in _arrangements(shape, storage.layout_for(shape)):
            if pitch is None and prod(spec.physical_shape) * itemsize != size - offset:
                continue
            if pitch is not None and spec._grid.row_bytes * itemsize > pitch:
                continue
            usual = ("little", "big") if itemsize > 1 else ("little",)
            for order in (storage.byte_order,) if storage.byte_order else usual:
                stored = spec.replace(dtype=name, byte_order=order, offset=offset, row_pitch=pitch)
                if stored._grid.fits(size - offset):
                    found.append(stored)
    if not found and pitch is not None and len(shape) < 3:  # vectors are rarely given a pitch
        return _fitting(shape, like, size, replace(storage, row_pitch=None))
    return tuple(found)


def _dtypes(like: DType, storage: Storage) -> dict[str, int]:
    """Return the dtypes worth trying, by name, so that none is imported unless its size fits."""
    if storage.dtype is not None:
        return {storage.dtype: as_dtype(storage.dtype).itemsize}
    own = {like.name: like.itemsize}
    if kind(like) == "f":
        return _FLOATS | _CODES | own
    return own if kind(like) == "c" else own | _WHOLE | _CODES | {"float32": 4}


@lru_cache(maxsize=256)
def _arrangements(shape: Shape, layout: str | tuple[int, ...] | None) -> tuple[Spec, ...]:
    """Return specs of one-byte elements, in each layout that orders or pads them differently."""
    if layout is not None:
        return (Spec(shape, dtype="uint8", layout=layout),)
    plain = (Spec(shape, dtype="uint8", layout=order) for order in axis_orders(shape))
    return (*plain, *_blocked(shape))


def _blocked(shape: Shape) -> Iterator[Spec]:
    if not 0 < len(shape) <= 4:
        return
    # Devices that block their channels treat a vector as a pixel, and an image as a batch of one.
    four = {1: (1, *shape, 1, 1), 2: (*shape, 1, 1), 3: (1, *shape), 4: shape}[len(shape)]
    for name in _BLOCKED:
        spec = Spec(four, dtype="uint8", layout=name)
        padded = prod(spec.physical_shape) != spec.size
        if padded or (four[2] * four[3] > 1 and name not in _PADDED_NHWC):
            yield spec
