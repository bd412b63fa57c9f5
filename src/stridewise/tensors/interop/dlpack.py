"""DLPack in both directions.

NumPy makes and consumes the capsules, so their deleters are C and safe at shutdown. It knows no
bfloat16 or float8, so those cross as unsigned integers, with the capsule's type code rewritten.
CUDA's memory crosses likewise, as an array that is never read, with the device rewritten.
"""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from stridewise.backends.buffer import address_of
from stridewise.backends.device import Device
from stridewise.backends.registry import LEGACY_STREAM, as_cuda_device, as_stream
from stridewise.core import dtypes
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError, DTypeError, Error, SharingError
from stridewise.tensors.autograd.saved import secure_saved
from stridewise.tensors.interop.cuda_arrays import borrow
from stridewise.tensors.interop.numpy_arrays import array_over, check_exportable

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

CPU_DEVICE = (1, 0)
_HOST_DEVICE_TYPES = (1, 3, 11)  # ordinary memory, and that pinned by CUDA and by ROCm
_CUDA_DEVICE_TYPES = (2, 13)  # the second is managed memory
_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4}
_COPIED = 2  # a flag, in the field just before a versioned capsule's DLTensor
_VERSION = (1, 1)
_UNSIGNED = 1
_CODES = {
    "bfloat16": 4,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
}
_NAMES = {code: name for name, code in _CODES.items()}
# Where the DLTensor lies in each kind of capsule: a versioned one has four fields before it.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}


class _TensorHead(ctypes.Structure):
    """A DLTensor, as far as its dtype."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


def _head(capsule: Any) -> _TensorHead:
    signature = (ctypes.py_object, ctypes.c_char_p)
    is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, *signature)(("PyCapsule_IsValid", ctypes.pythonapi))
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, *signature)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for name, offset in _TENSOR_OFFSETS.items():
        if is_valid(capsule, name):
            address = read(capsule, name)
            if offset and (major := ctypes.c_uint32.from_address(address).value) != _VERSION[0]:
                raise SharingError(
                    f"the capsule has DLPack version {major}; we read {_VERSION[0]}."
                )
            return _TensorHead.from_address(address + offset)
    raise SharingError(f"{capsule!r} is not an unused DLPack capsule.")


def device_code(device: Device) -> tuple[int, int]:
    """Return DLPack's type and number for a device."""
    family, _, index = str(device).partition(":")
    return _DEVICE_TYPES[family], int(index or 0)


def export_capsule(
    x: Tensor,
    stream: Any,
    max_version: tuple[int, int] | None,
    device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """Return a capsule, as the standard's `__dlpack__` does."""
    check_exportable(x)
    wanted = device_code(x.device) if device is None else tuple(device)
    if wanted not in (device_code(x.device), CPU_DEVICE) or wanted[0] == _DEVICE_TYPES["opencl"]:
        raise SharingError(f'cannot export {x._form} to DLPack device {wanted}. Use x.to("cpu").')
    if wanted == CPU_DEVICE and stream is not None and stream != -1:
        raise ArgumentError(f"a tensor on the CPU has no streams, but stream is {stream!r}.")
    moves = wanted != device_code(x.device)
    obstacle = f"it is on {x.device}" if moves else _obstacle_to_sharing(x, max_version)
    if obstacle and copy is False:
        raise SharingError(f"exporting {x._form} needs a copy, because {obstacle}.")
    if obstacle or copy:
        x = x.to("cpu" if moves else None, copy=True)
    secure_saved(x._buffer)

    cuda = as_cuda_device(x.device, "DLPack") if x.device.is_gpu and stream != -1 else None
    if cuda is not None:
        stream = LEGACY_STREAM if stream is None else as_stream(stream)
        cuda.lead(stream)

    crossing = dtypes.bits_dtype(x.dtype) if dtypes.is_extended(x.dtype) else x.dtype
    array = array_over(x).view(crossing)
    # An axis of size 1 may still have a negative stride.
    forwards: Any = (*(slice(None, None, -1 if step < 0 else 1) for step in x.strides), ...)
    try:
        array = array[forwards]
        if cuda is not None:
            array = np.asarray(_Handover(array, cuda, stream))
        capsule = array.__dlpack__(max_version=max_version)
    finally:
        del array  # it may have a GPU's address, so no traceback may show it
    head = _head(capsule)
    head.code, head.device[:] = _CODES.get(x.dtype.name, head.code), wanted
    if (obstacle or copy) and max_version is not None and max_version[0] >= 1:
        ctypes.c_uint64.from_address(ctypes.addressof(head) - 8).value |= _COPIED
    if x.device.is_gpu and not x.size:
        head.data = None  # rather than an address on the host
    return capsule


class _Handover:
    """Holds memory for a consumer, and then orders our reuse of it after the consumer's work."""

    def __init__(self, array: NDArray, device: Any, stream: int) -> None:
        self.__array_interface__ = array.__array_interface__
        self._array, self._device, self._stream = array, device, stream

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        with suppress(Error):
            if self._stream == LEGACY_STREAM:
                self._device.follow(self._stream)
            else:  # it may have been destroyed, or be another thread's
                self._device.follow_all()


def _obstacle_to_sharing(x: Tensor, max_version: tuple[int, int] | None) -> str | None:
    if x.span.low < 0:
        return "some consumers abort on negative strides"
    if not x.writable and (max_version is None or max_version[0] < 1):
        return "it is read-only, which DLPack before 1.0 cannot say"
    return None


class _Producer:
    """Hands NumPy a capsule that we already hold, or keeps an array out of sight."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


def import_memory(source: Any, *, to_cpu: bool, copy: bool | None) -> NDArray | Tensor:
    """Return a producer's or a bare capsule's memory: the host's as an array, else as a tensor."""
    is_bare = type(source).__name__ == "PyCapsule"
    capsule, is_ordered = (source, False) if is_bare else _request(source, to_cpu, copy)
    head = _head(capsule)
    (family, index), code, bits, lanes = head.device, head.code, head.bits, head.lanes
    if family not in (*_HOST_DEVICE_TYPES, *_CUDA_DEVICE_TYPES):
        raise SharingError(
            f"the data is on DLPack device {(family, index)}, not on the CPU or CUDA."
        )
    device = as_cuda_device(f"cuda:{index}", "DLPack") if family in _CUDA_DEVICE_TYPES else None
    if device is not None and not is_ordered:  # a producer given no stream assumes this one
        device.follow(LEGACY_STREAM)
    head.code, head.device[:] = _UNSIGNED if code in _NAMES else code, CPU_DEVICE
    try:
        array: NDArray = np.from_dlpack(_Producer(capsule))
    except (BufferError, RuntimeError) as error:
        raise DTypeError(
            f"cannot import DLPack type code {code} with {bits} bits and {lanes} lanes: {error}"
        ) from None
    finally:  # the producer's deleter reads these, as does the next consumer if we refuse
        head.code, head.device[:] = code, (family, index)
    array = array.view(dtypes.extended_dtype(_NAMES[code])) if code in _NAMES else array
    if device is None:
        return array
    address, dtype, shape, strides = address_of(array), array.dtype, array.shape, array.strides
    owner, writable = _Producer(array), array.flags.writeable
    del array  # it has a GPU's address, so no traceback may show it
    return borrow(device, address, dtypes.as_dtype(dtype), shape, strides, owner, writable)


def _request(source: Any, to_cpu: bool, copy: bool | None) -> tuple[Any, bool]:
    """Return a producer's capsule, and whether the producer has made our stream wait."""
    if not hasattr(source, "__dlpack__"):
        raise DTypeError(f"a {type(source).__name__} has no __dlpack__ method. Try sw.asarray.")
    family, index = getattr(source, "__dlpack_device__", lambda: CPU_DEVICE)()
    ordering = {}
    if family in _CUDA_DEVICE_TYPES and not to_cpu:
        ordering["stream"] = as_cuda_device(f"cuda:{index}", "DLPack").stream
    options: dict[str, Any] = {"max_version": _VERSION}
    if to_cpu:
        options["dl_device"] = CPU_DEVICE
    if copy is False:
        options["copy"] = False
    try:
        return source.__dlpack__(**options, **ordering), bool(ordering)
    except TypeError:  # a producer from before DLPack 1.0
        return source.__dlpack__(**ordering), bool(ordering)
