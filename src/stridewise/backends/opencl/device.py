"""An OpenCL device. Importing this module needs pyopencl."""

import warnings
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyopencl

from stridewise.backends.buffer import Buffer, DeviceBuffer
from stridewise.backends.device import TargetLowered
from stridewise.backends.gpu.device import GpuDevice, gpu_target
from stridewise.backends.gpu.render import Source
from stridewise.backends.opencl.prelude import prelude
from stridewise.backends.pool import Block
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import DeviceError, OutOfMemoryError

cl: Any = pyopencl
_UPLOADS_IN_FLIGHT = 16
_GROUP_SIZES = (256, 64, 16, 4, 1)  # squares, for the tiles of products


def find_hardware() -> list[Any]:
    """Return the devices of all platforms, GPUs first, or say what is missing."""
    found = []
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += platform.get_devices()
    if not found:
        raise DeviceError("no OpenCL driver was found. Install your GPU's, or PoCL to use the CPU.")
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def _group_size(limit: int) -> int:
    return next(size for size in _GROUP_SIZES if size <= limit)


def _call(function: Any, *arguments: Any, **options: Any) -> Any:
    """Call pyopencl, whose own error for want of memory is no MemoryError."""
    try:
        return function(*arguments, **options)
    except cl.Error as error:
        # NVIDIA's driver says the second when the memory for a launch is lacking.
        if isinstance(error, cl.MemoryError) or error.code == cl.status_code.OUT_OF_RESOURCES:
            raise MemoryError from None
        raise DeviceError(f"OpenCL's {error}") from None


class OpenClDevice(GpuDevice):
    """One device, with a context and an in-order queue of its own."""

    def __init__(self, index: int, hardware: Any, *, masks_float64: bool = False) -> None:
        has_float64 = "cl_khr_fp64" in hardware.extensions and not masks_float64
        group_size = _group_size(min(hardware.max_work_group_size, hardware.max_work_item_sizes[0]))
        target = gpu_target("opencl", hardware.name.strip(), group_size, has_float64)
        has_fma = bool(hardware.single_fp_config & cl.device_fp_config.FMA)
        target = target._replace(has_fma=has_fma)
        super().__init__(f"opencl:{index}", target, hardware.global_mem_size)
        self._hardware, self._largest_block = hardware, hardware.max_mem_alloc_size
        self._context = cl.Context([hardware])
        self._queue = cl.CommandQueue(self._context)
        self._uploads: deque[Any] = deque()
        exact = hardware.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-w"]  # some compilers count their warnings on stderr
        self._options += ["-cl-fp32-correctly-rounded-divide-sqrt"] if exact else []

    def synchronize(self) -> None:
        """Wait until all work queued on this device is done."""
        _call(self._queue.finish)

    def request_block(self, size: int) -> Block:
        """Return memory from the driver. OpenCL has no addresses, so the handle stands for one."""
        if size > self._largest_block:
            raise OutOfMemoryError(
                f"{self} ({self.target.cpu}) allows {self._largest_block:,} bytes in one block, "
                "its CL_DEVICE_MAX_MEM_ALLOC_SIZE."
            )
        memory = _call(cl.Buffer, self._context, cl.mem_flags.READ_WRITE, size)
        return Block(size, memory.int_ptr, memory, on_host=False)

    def upload(self, buffer: Buffer, offset: int, source: NDArray) -> None:
        """Queue a write from a private copy of the host's bytes."""
        assert isinstance(buffer, DeviceBuffer)
        with self._lock:
            copy = partial(cl.enqueue_copy, dst_offset=offset, is_blocking=False)
            event = self._enqueue("an upload", copy, buffer.handle, source.copy())
            self._uploads.append(event)  # it holds the copy, and waits when it is dropped
            done = cl.command_execution_status.COMPLETE
            while len(self._uploads) > _UPLOADS_IN_FLIGHT or (
                self._uploads and self._uploads[0].command_execution_status == done
            ):
                _call(self._uploads.popleft().wait)

    def download(self, buffer: Buffer, offset: int, nbytes: int) -> NDArray:
        """Return a copy of some bytes, once queued work has produced them."""
        assert isinstance(buffer, DeviceBuffer)
        copy = np.empty(nbytes, np.uint8)
        read = partial(cl.enqueue_copy, src_offset=offset)
        self._enqueue("a download", read, copy, buffer.handle)
        return copy

    def _enqueue(self, purpose: str, function: Any, *arguments: Any) -> Any:
        """Drivers may put off an allocation until its first use, so any command may lack memory."""
        return self._with_room(purpose, _call, function, self._queue, *arguments)

    def _build(self, source: Source) -> Any:
        program = cl.Program(self._context, prelude(self.target.has_float64) + source.text)
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                kernel = cl.Kernel(program.build(self._options), source.name)
        except cl.Error as error:
            raise DeviceError(
                f"{self} ({self.target.cpu}) cannot build {source.name}: {error}"
            ) from None
        # A kernel that needs many registers may not fit the device's largest work-group.
        limit = self._largest_group(kernel)
        if limit < self._built_group(kernel):
            smaller = min(_group_size(limit), self.target.group_size)
            self._target = self.target._replace(group_size=smaller)
            raise TargetLowered
        return kernel

    def _largest_group(self, kernel: Any) -> int:
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        return int(kernel.get_work_group_info(query, self._hardware))

    def _built_group(self, kernel: Any) -> int:
        query = cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
        return int(kernel.get_work_group_info(query, self._hardware)[0])

    def launch(self, kernel: Any, arguments: Sequence[DeviceBuffer | int], groups: int) -> None:
        """Queue a kernel on so many work-groups."""
        size = self._built_group(kernel)
        with self._lock:  # a kernel holds its arguments until it is queued
            for index, argument in enumerate(arguments):
                kernel.set_arg(
                    index,
                    argument.handle if isinstance(argument, DeviceBuffer) else np.int64(argument),
                )
            self._enqueue("a launch", cl.enqueue_nd_range_kernel, kernel, (groups * size,), (size,))
            self._queue.flush()
