"""DLPack in both directions.

NumPy makes and consumes the capsules, so their deleters are C and safe at shutdown. It knows no
bfloat16 or float8, so those cross as unsigned integers, with the capsule's type code rewritten.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError, DTypeError, SharingError
from stridewise.tensors.sharing import export_array

CPU_DEVICE = (1, 0)
_HOST_DEVICE_TYPES = (1, 3, 11)  # ordinary memory, and that pinned by CUDA and by ROCm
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


def export_capsule(
    x: sw.Tensor,
    stream: Any,
    max_version: tuple[int, int] | None,
    device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """Return a capsule, as the standard's `__dlpack__` does."""
    if stream is not None and stream != -1:
        raise ArgumentError(f"a tensor on the CPU has no streams, but stream is {stream!r}.")
    if device is not None and tuple(device) != CPU_DEVICE:
        raise SharingError(f"cannot export a tensor on the CPU to DLPack device {tuple(device)}.")
    if obstacle := _obstacle_to_sharing(x, max_version):
        if copy is False:
            raise SharingError(f"exporting {x._form} needs a copy, because {obstacle}.")
        copy = True
    array = export_array(x)
    if not copy:  # an axis of size 1 may still have a negative stride
        forwards: Any = (*(slice(None, None, -1 if step < 0 else 1) for step in x.strides), ...)
        array = array[forwards]
    if not dtypes.is_extended(x.dtype):
        return array.__dlpack__(max_version=max_version, copy=copy)
    capsule = array.view(dtypes.bits_dtype(x.dtype)).__dlpack__(max_version=max_version, copy=copy)
    _head(capsule).code = _CODES[x.dtype.name]
    return capsule


def _obstacle_to_sharing(x: sw.Tensor, max_version: tuple[int, int] | None) -> str | None:
    if x.span.low < 0:
        return "some consumers abort on negative strides"
    if not x.writable and (max_version is None or max_version[0] < 1):
        return "it is read-only, which DLPack before 1.0 cannot say"
    return None


class _Producer:
    """Hands NumPy a capsule that we already hold."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


def import_array(source: Any, *, to_cpu: bool, copy: bool | None) -> NDArray:
    """Return a NumPy view of a DLPack producer's memory, or of a bare capsule's."""
    capsule = source if type(source).__name__ == "PyCapsule" else _request(source, to_cpu, copy)
    head = _head(capsule)
    if head.device[0] not in _HOST_DEVICE_TYPES:
        raise SharingError(f"the data is on DLPack device {tuple(head.device)}, not on the CPU.")
    code, bits, lanes = head.code, head.bits, head.lanes
    if code in _NAMES:
        head.code = _UNSIGNED
    try:
        array: NDArray = np.from_dlpack(_Producer(capsule))
    except (BufferError, RuntimeError) as error:
        raise DTypeError(
            f"cannot import DLPack type code {code} with {bits} bits and {lanes} lanes: {error}"
        ) from None
    return array.view(dtypes.extended_dtype(_NAMES[code])) if code in _NAMES else array


def _request(source: Any, to_cpu: bool, copy: bool | None) -> Any:
    if not hasattr(source, "__dlpack__"):
        raise DTypeError(f"a {type(source).__name__} has no __dlpack__ method. Try sw.asarray.")
    options: dict[str, Any] = {"max_version": _VERSION}
    if to_cpu:
        options["dl_device"] = CPU_DEVICE
    if copy is False:
        options["copy"] = False
    try:
        return source.__dlpack__(**options)
    except TypeError:  # a producer from before DLPack 1.0
        return source.__dlpack__()
