"""What a user says about how a tensor is stored, and the readings of a file that this leaves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from math import prod
from typing import Any

from stridewise.comparison.causes.arrangement import axis_orders
from stridewise.comparison.diff.dumps import Entry
from stridewise.core.blocked import parse_blocked
from stridewise.core.dtypes import DType, as_dtype, kind
from stridewise.core.errors import ArgumentError
from stridewise.core.layout import Layout
from stridewise.core.raw_grid import raw_grid
from stridewise.core.shapes import Shape
from stridewise.core.spec import Spec
from stridewise.core.spec_fields import PerChannel
from stridewise.core.strides import ceil_div

ANY_LAYOUT = "any"
_LANES = (8, 4, 16, 32, 64, 2)
_PADDED_NHWC = tuple(f"NHWC{lanes}c" for lanes in _LANES[:4])
_BLOCKED = (*(f"NCHW{lanes}c" for lanes in _LANES), *_PADDED_NHWC, "CHWN4", "NHWCD4")
_FLOATS = {"float32": 4, "float16": 2, "bfloat16": 2, "float64": 8}
_CODES = {"uint8": 1, "int8": 1, "int16": 2, "uint16": 2}
_WHOLE = {"int32": 4, "int64": 8}
_NCNN_ALIGNMENT = 16  # bytes, to which ncnn pads each channel, or each block of them
_NCNN_LAYOUTS = ("CHW", "NCHW", "NCDHW", "NCHW4c", "NCHW8c")


@dataclass(frozen=True)
class Storage:
    """The fields of a `Spec` that a user has fixed. Those that are None are worked out."""

    dtype: str | None = None
    layout: str | tuple[int, ...] | None = None
    byte_order: str | None = None
    scale: PerChannel | None = None
    zero_point: PerChannel | None = None
    offset: int | None = None
    row_pitch: int | None = None
    channel_pitch: int | None = None
    scale_axis: int | None = None

    def __post_init__(self) -> None:
        given = self.given()
        if given.pop("layout", ANY_LAYOUT) != ANY_LAYOUT and not parse_blocked(self.layout):
            Layout(self.layout or "")
        given.pop("scale_axis", None)
        channels = max((len(x) for x in given.values() if isinstance(x, tuple)), default=1)
        Spec((channels, 1, 1), dtype=given.pop("dtype", "uint8"), **given)  # checks the others
        if self.is_by_channel and self.scale is None:
            raise ArgumentError("zero points for each channel need a scale.")
        if self.dtype and kind(as_dtype(self.dtype)) not in "iu" and self.is_quantised:
            raise ArgumentError(f"a scale or a zero point is for integers, not {self.dtype}.")

    @property
    def is_quantised(self) -> bool:
        """Whether anything is said of the quantisation."""
        return self.scale is not None or self.zero_point is not None

    @property
    def is_by_channel(self) -> bool:
        """Whether each channel has a scale or a zero point of its own."""
        return isinstance(self.scale, tuple) or isinstance(self.zero_point, tuple)

    @cached_property
    def placement(self) -> Storage:
        """What decides where the elements lie, and their dtype."""
        return replace(self, scale=None, zero_point=None, scale_axis=None)

    def given(self) -> dict[str, Any]:
        """Return the fields that are fixed."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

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
        may_pad = storage.row_pitch is None and storage.channel_pitch is None
        return _fitting(shape, dtype, other.file_size, storage.placement, may_pad=may_pad)
    if record.nnz is not None or reference.described.nnz is not None:
        return (Spec(shape, dtype=record.dtype),) if record.shape == shape else ()
    layout = storage.layout if is_free(other, shape, storage) else None
    size = prod(record.shape) * record.dtype.itemsize
    return _fitting(shape, dtype, size, _declared(record.dtype, layout))


@lru_cache(maxsize=64)
def _declared(dtype: DType, layout: str | tuple[int, ...] | None) -> Storage:
    return Storage(dtype=dtype.name, layout=layout, byte_order="little")


@lru_cache(maxsize=1024)
def _fitting(
    shape: Shape, like: DType, size: int, storage: Storage, *, may_pad: bool = False
) -> tuple[Spec, ...]:
    plain, padded = [], []
    offset = storage.offset or 0
    for name, itemsize in _dtypes(like, storage).items():
        for spec in _arrangements(shape, storage.layout_for(shape)):
            usual = ("little", "big") if itemsize > 1 else ("little",)
            orders = (storage.byte_order,) if storage.byte_order else usual
            stored = partial(spec.replace, dtype=name, offset=offset, row_pitch=storage.row_pitch)
            if _fills(spec, itemsize, size - offset, storage.row_pitch, storage.channel_pitch):
                plain += [stored(byte_order=o, channel_pitch=storage.channel_pitch) for o in orders]
            elif may_pad and (pitch := _ncnn_pitch(spec, itemsize, size - offset)):
                padded.append(stored(byte_order=orders[0], channel_pitch=pitch))
    if not plain and (storage.row_pitch or storage.channel_pitch) and len(shape) < 3:
        unpadded = replace(storage, row_pitch=None, channel_pitch=None)  # as vectors mostly are
        return _fitting(shape, like, size, unpadded)
    return (*plain, *padded)


def _fills(
    spec: Spec, itemsize: int, size: int, row_pitch: int | None, channel_pitch: int | None
) -> bool:
    """Whether an arrangement of wider elements, with these pitches, takes so many bytes."""
    if row_pitch is None and channel_pitch is None:
        return prod(spec.physical_shape) * itemsize == size
    if channel_pitch is not None and spec._grid.channel_bytes is None:
        return False
    grid = raw_grid(spec.shape, itemsize, spec.layout, row_pitch, channel_pitch)
    parts = (grid.row_bytes, row_pitch), (grid.channel_bytes or 0, channel_pitch)
    return grid.fits(size) and all(pitch is None or needed <= pitch for needed, pitch in parts)


def _ncnn_pitch(spec: Spec, itemsize: int, size: int) -> int | None:
    """Return the pitch that ncnn would give the channels, if that accounts for a file's size."""
    if str(spec.layout) not in _NCNN_LAYOUTS:
        return None
    pitch = ceil_div((spec._grid.channel_bytes or 0) * itemsize, _NCNN_ALIGNMENT) * _NCNN_ALIGNMENT
    return pitch if pitch and _fills(spec, itemsize, size, None, pitch) else None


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
