"""Calling the CUDA driver. Importing this module needs cuda-bindings."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cuda.bindings import driver

from stridewise.core.errors import DeviceError, Error, OutOfMemoryError

api: Any = driver

_OLDEST_VERSION = 13000  # an older driver cannot load what NVRTC 13 makes
_ADVICE = {
    "CUDA_ERROR_NOT_INITIALIZED": ' CUDA does not survive a fork: start processes with "spawn".'
}


def call(name: str, *arguments: Any) -> Any:
    """Call a function of the driver, and return its result or raise its error."""
    status, *results = getattr(api, name)(*arguments)
    if status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemoryError(f"{name} found no memory.")
    if status:
        raise DeviceError(f"{name} failed with {status.name}.{_ADVICE.get(status.name, '')}")
    return results[0] if results else None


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


@contextmanager
def current(context: Any) -> Iterator[None]:
    """Make a context current, and afterwards leave the thread's own as other libraries had it."""
    call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        call("cuCtxPopCurrent")


class Allocation:
    """Memory that is freed when this is dropped. Freeing waits for the work that is queued."""

    def __init__(self, context: Any, address: int, free: str) -> None:
        self.address, self._context, self._free = address, context, free

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            with suppress(Error), current(self._context):  # a forked child has lost the context
                call("cuCtxSynchronize")
                call(self._free, self.address)
