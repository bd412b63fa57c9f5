"""Sharing CUDA memory with other libraries, in both directions and without a copy."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from stridewise.backends.buffer import DeviceBuffer
from stridewise.backends.cuda.lifetimes import shielded
from stridewise.backends.device import Device
from stridewise.backends.registry import LEGACY_STREAM, as_cuda_device, as_stream
from stridewise.core.dtypes import DType, as_dtype, is_extended
from stridewise.core.errors import DTypeError, Error, SharingError
from stridewise.core.layout import infer_layout
from stridewise.core.shapes import Shape
from stridewise.core.strides import dense_strides, overlaps_itself
from stridewise.tensors.autograd.saved import secure_saved
from stridewise.tensors.form import make_form
from stridewise.tensors.interop.numpy_arrays import check_exportable
from stridewise.tensors.making import introduce

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor


def describe(x: Tensor) -> dict[str, Any]:
    """Return `__cuda_array_interface__`, version 3. The consumer waits for the stream named."""
    if not str(x.device).startswith("cuda") or is_extended(x.dtype):
        raise AttributeError(f"{x._form} has no __cuda_array_interface__. Use DLPack.")
    check_exportable(x)
    secure_saved(x._buffer)
    x._buffer.imported = True  # this protocol never says when the consumer has let go
    x._buffer.export()
    device = as_cuda_device(x.device, "__cuda_array_interface__")
    device.lead(device.own_stream)  # the stream named must last as long as the tensor
    return {
        "version": 3,
        "shape": x.shape,
        "typestr": x.dtype.str,
        "strides": x.strides,
        "data": (x._buffer.address + x._offset if x.size else 0, not x.writable),
        "stream": device.own_stream,
    }


def from_interface(producer: Any) -> Tensor:
    """Return a tensor on the memory of an object that has `__cuda_array_interface__`."""
    interface = producer.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise DTypeError("a tensor cannot hold a masked array's mask.")
    address, read_only = interface["data"]
    shape, dtype = tuple(interface["shape"]), as_dtype(interface["typestr"])
    if dtype.str != interface["typestr"] and dtype.itemsize > 1:
        raise SharingError(f"cannot share {interface['typestr']}, which has another byte order.")
    device = as_cuda_device("cuda:0", "__cuda_array_interface__")
    if address:
        index = device.index_of_address(address)
        device = as_cuda_device(f"cuda:{index}", "__cuda_array_interface__")
    # None should mean that nothing is pending, but Numba also says it of its default stream.
    stream = interface.get("stream")
    device.follow(LEGACY_STREAM if stream is None else as_stream(stream))
    strides = interface.get("strides") or [dtype.itemsize * step for step in dense_strides(shape)]
    return borrow(device, address, dtype, shape, tuple(strides), producer, not read_only)


def borrow(
    device: Device,
    address: int,
    dtype: DType,
    shape: Shape,
    byte_strides: tuple[int, ...],
    owner: Any,
    writable: bool,
) -> Tensor:
    """Return a tensor on a GPU's memory, which `owner` keeps valid."""
    steps = [stride for size, stride in zip(shape, byte_strides, strict=True) if size > 1]
    if any(step % dtype.itemsize for step in (address % 8, *steps)):
        raise SharingError(
            f"{dtype} at {address:#x} with strides {byte_strides} is not aligned, as a GPU needs."
        )
    strides = tuple(stride // dtype.itemsize for stride in byte_strides)
    writable = writable and not overlaps_itself(shape, strides)
    form = make_form(device, dtype, shape, strides, infer_layout(strides), writable)
    if form.size == 0:
        return introduce(form, device.allocate(0))
    loan = _Loan(device, owner)
    buffer = DeviceBuffer(address + form.span.low_byte, form.span.nbytes, None, loan)
    buffer.imported = True
    return introduce(form, buffer, -form.span.low_byte)


class _Loan:
    """Keeps an owner until the work that we queued on its memory is done."""

    def __init__(self, device: Device, owner: Any) -> None:
        self._device, self._owner = device, shielded(owner)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            with suppress(Error):
                self._device.synchronize()
