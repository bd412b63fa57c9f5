"""A CUDA device: its primary context, and one stream at a time."""

from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from stridewise.backends.buffer import Buffer, DeviceBuffer
from stridewise.backends.cuda import driver
from stridewise.backends.cuda.compiler import compile_cubin
from stridewise.backends.cuda.driver import Allocation, call, current, find_hardware
from stridewise.backends.gpu.device import GpuDevice, gpu_target
from stridewise.backends.gpu.render import Source
from stridewise.backends.pool import Block, CachingPool
from stridewise.core.dtypes import NDArray

__all__ = ["CudaDevice", "find_hardware"]

_GROUP_SIZE = 256
_STAGE_BYTES = 8 << 20  # an upload goes in pieces, each staged while the one before it travels
_STAGES_IN_FLIGHT = 8
_NON_BLOCKING, _DISABLE_TIMING = 1, 2  # the driver's flags for streams and for events


class CudaDevice(GpuDevice):
    """All work is ordered on `stream`, so freed memory may be reused without waiting."""

    def __init__(self, index: int, hardware: Any) -> None:
        attributes = driver.api.CUdevice_attribute
        major, minor = (
            call(
                "cuDeviceGetAttribute",
                getattr(attributes, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"),
                hardware,
            )
            for part in ("MAJOR", "MINOR")
        )
        target = gpu_target("cuda", f"sm_{major}{minor}", _GROUP_SIZE)
        super().__init__(f"cuda:{index}", target, call("cuDeviceTotalMem", hardware))
        self.index, self._context = index, call("cuDevicePrimaryCtxRetain", hardware)
        with current(self._context):
            self.stream = int(call("cuStreamCreate", _NON_BLOCKING))
        self._pinned = CachingPool(_STAGES_IN_FLIGHT * _STAGE_BYTES, self._request_pinned)
        self._uploads: deque[tuple[Any, Buffer]] = deque()

    def synchronize(self) -> None:
        """Wait until all work queued on this device is done."""
        with current(self._context):
            call("cuStreamSynchronize", self.stream)

    def order(self, first: int, then: int) -> None:
        """Make one stream wait for what another has queued so far. The host does not wait."""
        if first != then:
            with current(self._context):
                event = self._event_on(first)
                call("cuStreamWaitEvent", then, event, 0)
                call("cuEventDestroy", event)

    @contextmanager
    def on_stream(self, stream: int) -> Iterator[None]:
        """Queue work on another stream for the length of a block."""
        before = self._switch_to(stream)
        try:
            yield
        finally:
            self._switch_to(before)

    def _switch_to(self, stream: int) -> int:
        with self._lock:
            before = self.stream
            self.order(before, stream)
            self.stream = stream
        return before

    def index_of_address(self, address: int) -> int:
        """Return the number of the device that some memory is on."""
        ordinal = driver.api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        with current(self._context):
            return int(call("cuPointerGetAttribute", ordinal, address))

    def request_block(self, size: int) -> Block:
        """Return memory from the driver, or raise MemoryError."""
        with current(self._context):
            address = int(call("cuMemAlloc", size))
        return Block(size, address, Allocation(self._context, address, "cuMemFree"), on_host=False)

    def _request_pinned(self, size: int) -> Block:
        with current(self._context):
            address = int(call("cuMemHostAlloc", size, 0))
        return Block(size, address, Allocation(self._context, address, "cuMemFreeHost"))

    def upload(self, buffer: Buffer, offset: int, source: NDArray) -> None:
        """Queue a write from pinned copies of the host's bytes."""
        with self._lock, current(self._context):
            for start in range(0, source.nbytes, _STAGE_BYTES):
                if len(self._uploads) >= _STAGES_IN_FLIGHT:
                    event, _ = self._uploads.popleft()
                    call("cuEventSynchronize", event)
                    call("cuEventDestroy", event)
                piece = source[start : start + _STAGE_BYTES]
                stage = self._pinned.allocate(piece.nbytes)
                stage.memory[...] = piece
                call(
                    "cuMemcpyHtoDAsync",
                    buffer.address + offset + start,
                    stage.address,
                    piece.nbytes,
                    self.stream,
                )
                self._uploads.append((self._event_on(self.stream), stage))

    def download(self, buffer: Buffer, offset: int, nbytes: int) -> NDArray:
        """Return a pinned copy of some bytes, once queued work has produced them."""
        stage = self._pinned.allocate(nbytes)
        with self._lock, current(self._context):
            call("cuMemcpyDtoHAsync", stage.address, buffer.address + offset, nbytes, self.stream)
            call("cuStreamSynchronize", self.stream)
        return stage.memory

    def _event_on(self, stream: int) -> Any:
        event = call("cuEventCreate", _DISABLE_TIMING)
        call("cuEventRecord", event, stream)
        return event

    def _build(self, source: Source) -> Any:
        cubin = compile_cubin(source, self.target.cpu)
        with current(self._context):
            return call(
                "cuModuleGetFunction", call("cuModuleLoadData", cubin), source.name.encode()
            )

    def launch(self, kernel: Any, arguments: Sequence[DeviceBuffer | int], groups: int) -> None:
        """Queue a kernel on so many blocks."""
        values = array("q", [x.address if isinstance(x, DeviceBuffer) else x for x in arguments])
        first = values.buffer_info()[0]
        pointers = array("Q", range(first, first + 8 * len(values), 8))
        grid = (groups, 1, 1, _GROUP_SIZE, 1, 1)
        with self._lock, current(self._context):
            call("cuLaunchKernel", kernel, *grid, 0, self.stream, pointers.buffer_info()[0], 0)
