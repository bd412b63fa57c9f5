"""Finding devices by name. A GPU's libraries are loaded only when one is asked for."""

import re
import threading
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from typing import Any, TypeAlias

from stridewise.backends.cpu.device import CPU
from stridewise.backends.device import Device
from stridewise.core.errors import ArgumentError, DeviceError
from stridewise.core.locks import fork_safe
from stridewise.core.shapes import as_integer

DeviceLike: TypeAlias = Device | str

LEGACY_STREAM = 1  # CUDA's handle for the default stream, which 0 also names
PER_THREAD_STREAM = 2
_CLASSES = {"cuda": "CudaDevice", "opencl": "OpenClDevice"}
_GPU_NAME = r"(cuda|opencl)(?::([0-9]{1,4}))?"
_opened: dict[str, Device] = {"cpu": CPU}
_lock = fork_safe(threading.RLock())


def devices() -> list[Device]:
    """Return the devices that tensors can live on: the CPU, then CUDA's, then OpenCL's."""
    found: list[Device] = [CPU]
    for family in _CLASSES:
        with suppress(DeviceError):
            count = len(_back_end(family).find_hardware())
            found += [as_device(f"{family}:{index}") for index in range(count)]
    return found


def as_device(spec: DeviceLike | None) -> Device:
    """Return the device that `spec` names; None means the CPU."""
    if isinstance(spec, Device):
        return spec
    if spec is None or spec == "cpu":
        return CPU
    match = re.fullmatch(_GPU_NAME, spec) if isinstance(spec, str) else None
    if match is None:
        raise DeviceError(f'there is no device {spec!r}. Use "cpu", "cuda:0" or "opencl:0".')
    family, index = match[1], int(match[2] or 0)
    name = f"{family}:{index}"
    with _lock:
        if name not in _opened:
            back_end = _back_end(family)
            hardware = back_end.find_hardware()
            if index >= len(hardware):
                raise DeviceError(f"there is no device {spec!r}: {family} has {len(hardware)}.")
            _opened[name] = getattr(back_end, _CLASSES[family])(index, hardware[index])
        return _opened[name]


def _back_end(family: str) -> Any:
    try:
        return import_module(f"stridewise.backends.{family}.device")
    except ImportError as error:
        raise DeviceError(
            f"{family} cannot import {error.name or error}. Install the `{family}` extra: in "
            f'a clone of Stridewise, pip install ".[{family}]".'
        ) from None


def as_cuda_device(spec: DeviceLike, purpose: str) -> Any:
    """Return a CUDA device, or say that `purpose` needs one."""
    device = as_device(spec)
    if not str(device).startswith("cuda"):
        raise DeviceError(f"{purpose} is for CUDA devices, not {device}.")
    return device


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until the work queued on a device is done; by default, on all that are in use."""
    for each in list(_opened.values()) if device is None else [as_device(device)]:
        each.synchronize()


def as_stream(handle: Any) -> int:
    """Return a CUDA stream's handle, with the default stream as 1."""
    number = as_integer(handle, "a stream")
    if not 0 <= number < 1 << 64:
        raise ArgumentError(f"{number} is not the handle of a CUDA stream.")
    return number or LEGACY_STREAM


def on_stream(stream: Any, device: DeviceLike = "cuda:0") -> AbstractContextManager[None]:
    """Return a context in which a CUDA device, from any thread, queues its work on `stream`.

    That is a handle, or a stream of PyTorch, CuPy or cuda.core. It first waits for what the device
    has queued, and the device's own stream waits for it at the end; the host never does.
    """
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = as_stream(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    if handle == PER_THREAD_STREAM:
        raise ArgumentError("stream 2 differs from thread to thread, and a device has one queue.")
    context: AbstractContextManager[None] = as_cuda_device(device, "on_stream").on_stream(handle)
    return context
