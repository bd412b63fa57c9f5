"""Calling the CUDA driver. Importing this module needs cuda-bindings."""

import sys
from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cuda.bindings import driver

from stridewise.backends.buffer import DeviceBuffer
from stridewise.core.errors import DeviceError, Error, OutOfMemoryError

api: Any = driver

_OLDEST_VERSION = 13000  # an older driver cannot load what NVRTC 13 makes
_ADVICE = {
    "CUDA_ERROR_NOT_INITIALIZED": ' CUDA does not survive a fork: start processes with "spawn".'
}


def call(name: str, *arguments: Any) -> Any:
    """Call a function of the driver, and return its result or raise its error."""
    status, *results = getattr(api, name)(*arguments)
    if not status:
        return results[0] if results else None
    if status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemoryError(f"{name} found no memory.")
    raise DeviceError(f"{name} failed with {status.name}.{_ADVICE.get(status.name, '')}")


def find_hardware() -> list[Any]:
    """Return the driver's devices, or say what is missing."""
    try:
        call("cuInit", 0)
        if (version := call("cuDriverGetVersion")) < _OLDEST_VERSION:
            raise DeviceError(f"this driver is for CUDA {version // 1000}.{version % 1000 // 10}")
    except (RuntimeError, DeviceError) as error:
        raise DeviceError(
            f"no usable NVIDIA driver and GPU were found ({error}). Install a driver for CUDA 13."
        ) from None
    return [call("cuDeviceGet", index) for index in range(call("cuDeviceGetCount"))]


class Current:
    """Makes a context current, and afterwards leaves the thread's own as other libraries had it."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __enter__(self) -> None:
        call("cuCtxPushCurrent", self._context)

    def __exit__(self, *error: object) -> None:
        call("cuCtxPopCurrent")


class Parameters:
    """A kernel's arguments as the driver copies them: from an array of pointers, at `address`."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._words = array("q", [x if type(x) is int else _word(x) for x in arguments])
        first, count = self._words.buffer_info()
        self._pointers = array("Q", range(first, first + 8 * count, 8))
        self.address = self._pointers.buffer_info()[0]


def _word(argument: Any) -> int:
    return argument.address if isinstance(argument, DeviceBuffer) else int(argument)


class Allocation:
    """Memory that is freed when this is dropped. Freeing waits for the work that is queued."""

    def __init__(self, context: Any, address: int, free: str) -> None:
        self.address, self._context, self._free = address, context, free

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            with suppress(Error), Current(self._context):  # a forked child has lost the context
                call("cuCtxSynchronize")
                call(self._free, self.address)
