"""Between a logical tensor and what a `Spec` says is stored: its order, blocks and scale."""

from collections.abc import Mapping
from math import prod

import numpy as np

from stridewise.backends.cpu.device import CPU
from stridewise.core.casting import cast_array, check_castable, silence
from stridewise.core.dtypes import NDArray, float64, kind
from stridewise.core.errors import ArgumentError, FormatError, ShapeError
from stridewise.core.layout import Layout
from stridewise.core.shapes import Shape
from stridewise.core.spec import Spec
from stridewise.io.elements import logical_array
from stridewise.io.input_file import quote
from stridewise.io.records import Record
from stridewise.ops.importing import asarray, from_physical
from stridewise.tensors.conversion import relabel
from stridewise.tensors.tensor import Tensor


def unpack(physical: Tensor, spec: Spec) -> Tensor:
    """Return the tensor for stored values whose axes are in memory order."""
    channels = spec.channels if isinstance(spec.layout, str) else None
    return dequantise(from_physical(physical, spec.layout, channels=channels), spec)


def dequantise(stored: Tensor, spec: Spec) -> Tensor:
    """Return the numbers that stored values stand for."""
    if spec.scale is None:
        return stored
    # float32 holds neither a 32-bit integer nor its difference from the zero point.
    wide = stored.astype(float64 if spec.itemsize > 2 else spec._value_dtype)
    scale, zero_point = (asarray(x, dtype=wide.dtype) for x in scale_and_zero_point(spec))
    return ((wide - zero_point) * scale).to(dtype=spec._value_dtype)


def scale_and_zero_point(spec: Spec) -> tuple[NDArray, NDArray]:
    """Return those of a quantised spec, in float64, shaped to broadcast with the logical tensor."""
    scale, zero_point = np.broadcast_arrays(np.array(spec.scale), np.array(spec.zero_point, float))
    shape = [scale.size if axis == spec.scale_axis else 1 for axis in range(spec.ndim)]
    return scale.reshape(shape).copy(), zero_point.reshape(shape).copy()


def spec_of(name: str, tensor: Tensor, specs: Mapping[str, Spec] | None) -> Spec:
    """Return the spec by which to save a tensor: the user's, or its own if they gave none."""
    if specs is not None and name not in specs:
        raise ArgumentError(f"save: spec= has no entry for {quote(name)}.")
    return tensor.spec if specs is None else specs[name]


def pack(tensor: Tensor, spec: Spec) -> NDArray:
    """Return what to store for a tensor, with the axes in memory order."""
    plain = spec.replace(dtype=tensor.dtype, scale=None, row_pitch=None, channel_pitch=None)
    plain.check(tensor, layout=False)
    check_castable(tensor.dtype, spec.dtype)
    # Padding comes first, so that it stands for zero once it is quantised.
    values = logical_array(tensor.to(CPU).physical(spec.layout))
    return silence.copy().run(_narrow if spec.scale is None else _quantise, values, spec)


def _quantise(values: NDArray, spec: Spec) -> NDArray:
    scale, zero_point = scale_and_zero_point(spec)
    if spec.scale_axis is None:
        scale, zero_point = scale.reshape(()), zero_point.reshape(())
    else:
        scale, zero_point = (_laid_out(x, spec) for x in (scale, zero_point))
        scale = np.where(scale == 0, 1, scale)  # in the channels that pad a block
    steps = values.astype(float64) / scale
    if kind(spec.dtype) == "f":
        return cast_array(steps + zero_point, spec.dtype)
    if np.isnan(steps).any():
        raise FormatError(f"it has NaN, which {spec.dtype} cannot stand for.")
    whole, fraction = np.divmod(zero_point, 1)  # ties round as in ONNX: before the zero point
    return cast_array(np.rint(steps + fraction) + whole, spec.dtype)


def _laid_out(numbers: NDArray, spec: Spec) -> NDArray:
    """Return numbers that broadcast with the logical tensor, to do so with what is stored."""
    if isinstance(spec.layout, str):  # each lane of a block needs its own
        numbers = numbers * np.ones((spec.channels, 1, 1))
    return logical_array(asarray(numbers).physical(spec.layout))


def _narrow(values: NDArray, spec: Spec) -> NDArray:
    stored = cast_array(values, spec.dtype)
    if kind(spec.dtype) in "biu" and stored is not values and (lost := stored != values).any():
        raise FormatError(
            f"{spec.dtype} cannot hold its value {values[lost][0]}. "
            "Give the spec a scale, or cast the tensor first."
        )
    return stored


def without_bytes(spec: Spec) -> Spec:
    """Return a spec for a format that decides for itself where each byte goes."""
    if spec.offset or spec.row_pitch or spec.channel_pitch or spec.byte_order != "little":
        raise FormatError(f"offset, pitches and byte_order are for raw files: got {spec}.")
    return spec


def interpreted(record: Record, spec: Spec) -> Record:
    """Return a record of a file with a header, or of text, as a spec explains it.

    Its shape may be the logical one, the sizes in memory order, or flat.
    """
    if record.dtype != spec.dtype:
        raise FormatError(f"it holds {record.dtype}, but the spec is {spec}.")
    if record.nnz is not None or record.held is not None:
        raise FormatError("a spec cannot describe a sparse tensor or a partial dump.")
    spec, logical = _match(record, without_bytes(spec))

    def fetch(mmap: bool) -> Tensor:
        stored = record.fetch(mmap)
        assert isinstance(stored, Tensor)
        if not logical:
            return unpack(stored.reshape(spec.physical_shape), spec)
        layout = spec._plain_layout
        return dequantise(relabel(stored.to(layout=layout), layout), spec)

    return Record(spec._value_dtype, spec.shape, fetch, spec._plain_layout)


def _match(record: Record, spec: Spec) -> tuple[Spec, bool]:
    """Return the spec with all sizes known, and whether the record's shape is the logical one."""
    count = prod(record.shape)
    try:
        solved = spec.solve(count * spec.itemsize) if spec.dynamic else spec
    except ShapeError:
        raise FormatError(f"its shape {record.shape} does not fit {spec}.") from None
    flat = not record.shaped or len(record.shape) == 1
    physical = record.shape == solved.physical_shape
    physical |= flat and count == prod(solved.physical_shape)
    logical = record.shaped and record.shape == solved.shape
    if not (physical or logical):
        raise FormatError(
            f"its shape {record.shape}, of {count} values, does not fit {spec}, "
            f"of {prod(solved.physical_shape)}."
        )
    if physical and logical and record.layout is None and _reorders(solved.shape, solved.layout):
        raise FormatError(
            f"its shape {record.shape} fits {spec} both as it is and in memory order. Load it "
            "without a spec, and then use sw.from_physical or x.to(layout=...)."
        )
    return solved, logical


def _reorders(shape: Shape, layout: Layout | str) -> bool:
    moved = [axis for axis in Layout(layout).order if shape[axis] > 1]
    return moved != sorted(moved)
