"""An OpenCL device. Importing this module needs pyopencl."""

import warnings
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl

from stridewise.backends.buffer import Buffer, DeviceBuffer
from stridewise.backends.gpu.device import GpuDevice, gpu_target
from stridewise.backends.gpu.render import Source
from stridewise.backends.opencl.prelude import prelude
from stridewise.backends.pool import Block
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import DeviceError, OutOfMemoryError

cl: Any = pyopencl
_UPLOADS_IN_FLIGHT = 16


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


class OpenClDevice(GpuDevice):
    """One device, with a context and an in-order queue of its own."""

    def __init__(self, index: int, hardware: Any, *, masks_float64: bool = False) -> None:
        has_float64 = "cl_khr_fp64" in hardware.extensions and not masks_float64
        group_size = next(
            size for size in (256, 64, 16, 4, 1) if size <= hardware.max_work_group_size
        )
        target = gpu_target("opencl", hardware.name.strip(), group_size, has_float64)
        super().__init__(f"opencl:{index}", target, hardware.global_mem_size)
        self._largest_block = hardware.max_mem_alloc_size
        self._context = cl.Context([hardware])
        self._queue = cl.CommandQueue(self._context)
        self._uploads: deque[Any] = deque()
        exact = hardware.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-w"]  # some compilers count their warnings on stderr
        self._options += ["-cl-fp32-correctly-rounded-divide-sqrt"] if exact else []

    def synchronize(self) -> None:
        """Wait until all work queued on this device is done."""
        self._queue.finish()

    def request_block(self, size: int) -> Block:
        """Return memory from the driver. OpenCL has no addresses, so the handle stands for one."""
        if size > self._largest_block:
            raise MemoryError
        try:
            memory = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        except cl.MemoryError:
            raise MemoryError from None
        return Block(size, memory.int_ptr, memory, on_host=False)

    def upload(self, buffer: Buffer, offset: int, source: NDArray) -> None:
        """Queue a write from a private copy of the host's bytes."""
        assert isinstance(buffer, DeviceBuffer)
        with self._lock:
            event = cl.enqueue_copy(
                self._queue, buffer.handle, source.copy(), dst_offset=offset, is_blocking=False
            )
            self._uploads.append(event)  # it holds the copy, and waits when it is dropped
            done = cl.command_execution_status.COMPLETE
            while len(self._uploads) > _UPLOADS_IN_FLIGHT or (
                self._uploads and self._uploads[0].command_execution_status == done
            ):
                self._uploads.popleft().wait()

    def download(self, buffer: Buffer, offset: int, nbytes: int) -> NDArray:
        """Return a copy of some bytes, once queued work has produced them."""
        assert isinstance(buffer, DeviceBuffer)
        copy = np.empty(nbytes, np.uint8)
        cl.enqueue_copy(self._queue, copy, buffer.handle, src_offset=offset)
        return copy

    def _build(self, source: Source) -> Any:
        program = cl.Program(self._context, prelude(self.target.has_float64) + source.text)
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                return cl.Kernel(program.build(self._options), source.name)
        except cl.Error as error:
            raise DeviceError(
                f"{self} ({self.target.cpu}) cannot build {source.name}: {error}"
            ) from None

    def launch(self, kernel: Any, arguments: Sequence[DeviceBuffer | int], groups: int) -> None:
        """Queue a kernel on so many work-groups."""
        size = self.target.group_size
        with self._lock:  # a kernel holds its arguments until it is queued
            for index, argument in enumerate(arguments):
                kernel.set_arg(
                    index,
                    argument.handle if isinstance(argument, DeviceBuffer) else np.int64(argument),
                )
            try:
                cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * size,), (size,))
            except cl.MemoryError:  # drivers may put off an allocation until its first use
                self.pool.trim()
                raise OutOfMemoryError(
                    f"{self} has no room for a launch: {self.pool.live:,} bytes are live."
                ) from None
            self._queue.flush()
