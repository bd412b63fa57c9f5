"""A CUDA device: its primary context, and one stream at a time."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from stridewise.backends.buffer import Buffer, DeviceBuffer
from stridewise.backends.cuda import driver
from stridewise.backends.cuda.compiler import compile_image
from stridewise.backends.cuda.driver import Allocation, Current, Parameters, call, find_hardware
from stridewise.backends.cuda.graphs import Graph
from stridewise.backends.cuda.lifetimes import shielded
from stridewise.backends.gpu.device import GpuDevice, gpu_target
from stridewise.backends.gpu.program import Step, Submit
from stridewise.backends.gpu.render import Source
from stridewise.backends.pool import Block, CachingPool
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import DeviceError

__all__ = ["CudaDevice", "find_hardware"]

_GROUP_SIZE = 256
_STAGE_BYTES = 8 << 20  # an upload goes in pieces, each staged while the one before it travels
_STAGED_BYTES = 64 << 20
_MOST_STAGES = 256  # small uploads, such as lists of indices, must not stall the host
_NON_BLOCKING, _DISABLE_TIMING = 1, 2  # the driver's flags for streams and for events

_opening = threading.Lock()


class CudaDevice(GpuDevice):
    """All work is ordered on `stream`, so freed memory may be reused without waiting."""

    def __init__(self, index: int, hardware: Any) -> None:
        attributes = driver.api.CUdevice_attribute
        prefix = "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_"
        parts = (getattr(attributes, prefix + part) for part in ("MAJOR", "MINOR"))
        major, minor = (call("cuDeviceGetAttribute", part, hardware) for part in parts)
        target = gpu_target("cuda", f"sm_{major}{minor}", _GROUP_SIZE)
        super().__init__(f"cuda:{index}", target, call("cuDeviceTotalMem", hardware))
        self.index, self._hardware = index, hardware
        self._opened: tuple[Any, int] | None = None
        self._callers_streams: list[int] = []
        self._pinned = CachingPool(_STAGED_BYTES, self._request_pinned)
        self._uploads: deque[tuple[Any, Buffer]] = deque()

    def _open(self) -> tuple[Any, int]:
        """A context takes hundreds of megabytes, so a device that is only listed gets none."""
        if self._opened is None:
            with _opening:
                if self._opened is None:
                    context = call("cuDevicePrimaryCtxRetain", self._hardware)
                    with Current(context):
                        self._opened = context, int(call("cuStreamCreate", _NON_BLOCKING))
        return self._opened

    @property
    def _context(self) -> Any:
        return self._open()[0]

    @property
    def own_stream(self) -> int:
        """The stream that is never destroyed."""
        return self._open()[1]

    @property
    def stream(self) -> int:
        """The stream on which work is queued now."""
        return (self._callers_streams[-1:] or [self.own_stream])[0]

    def synchronize(self) -> None:
        """Wait until all work queued on this device is done."""
        if self._opened is not None:
            with Current(self._context):
                call("cuStreamSynchronize", self.stream)

    def follow(self, stream: int) -> None:
        """Order our later work after what another library has queued on a stream.

        Finalisers call this, so it takes no lock.
        """
        self._order(stream, self.stream)

    def follow_all(self) -> None:
        """Wait for every library's work on this device, for when its stream may be gone."""
        with Current(self._context):
            call("cuCtxSynchronize")

    def lead(self, stream: int) -> None:
        """Make a stream wait for what we have queued so far."""
        with self._lock:
            self._order(self.stream, stream)

    def _order(self, first: int, then: int) -> None:
        if first == then:
            return
        with Current(self._context):
            # An event is recorded in its stream's context, which may be another device's.
            with Current(call("cuStreamGetCtx", first)):
                event = self._event_on(first)
            try:
                call("cuStreamWaitEvent", then, event, 0)
            finally:
                call("cuEventDestroy", event)

    @contextmanager
    def on_stream(self, stream: int) -> Iterator[None]:
        """Queue work on another stream for the length of a block."""
        with self._lock, Current(self._context):
            if int(call("cuStreamGetCtx", stream)) != int(self._context):
                raise DeviceError(f"stream {stream:#x} is not in the primary context of {self}.")
            self.lead(stream)
            self._callers_streams.append(stream)
        try:
            yield
        finally:
            with self._lock:  # the blocks of several threads need not end in order
                streams, before = self._callers_streams, self.stream
                del streams[len(streams) - 1 - streams[::-1].index(stream)]
                self.follow(before)

    def index_of_address(self, address: int) -> int:
        """Return the number of the device that some memory is on."""
        ordinal = driver.api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        with suppress(DeviceError):  # without a context first, since this device may stay unused
            return int(call("cuPointerGetAttribute", ordinal, address))
        with Current(self._context):
            try:
                return int(call("cuPointerGetAttribute", ordinal, address))
            except DeviceError as error:
                raise DeviceError(f"{address:#x} is not in CUDA's memory: {error}") from None

    def request_block(self, size: int) -> Block:
        """Return memory from the driver, or raise MemoryError."""
        with Current(self._context):
            address = int(call("cuMemAlloc", size))
        memory = shielded(Allocation(self._context, address, "cuMemFree"))
        return Block(size, address, memory, on_host=False)

    def _request_pinned(self, size: int) -> Block:
        with Current(self._context):
            address = int(call("cuMemHostAlloc", size, 0))
        return Block(size, address, shielded(Allocation(self._context, address, "cuMemFreeHost")))

    def upload(self, buffer: Buffer, offset: int, source: NDArray) -> None:
        """Queue a write from pinned copies of the host's bytes."""
        with self._lock, Current(self._context):
            for start in range(0, source.nbytes, _STAGE_BYTES):
                piece = source[start : start + _STAGE_BYTES]
                self._make_room(piece.nbytes)
                stage = self._pinned.allocate(piece.nbytes)
                stage.memory[...] = piece
                destination = buffer.address + offset + start
                call("cuMemcpyHtoDAsync", destination, stage.address, piece.nbytes, self.stream)
                self._uploads.append((self._event_on(self.stream), stage))

    def _make_room(self, nbytes: int) -> None:
        """Drop the stages that have arrived, and wait for more if too much is on its way."""
        while self._uploads:
            event = self._uploads[0][0]
            if len(self._uploads) >= _MOST_STAGES or self._pinned.live + nbytes > _STAGED_BYTES:
                call("cuEventSynchronize", event)
            elif driver.api.cuEventQuery(event)[0]:
                return
            self._uploads.popleft()
            call("cuEventDestroy", event)

    def download(self, buffer: Buffer, offset: int, nbytes: int) -> NDArray:
        """Return a copy of some bytes, once queued work has produced them."""
        # Pinning is slow and scarce, so the driver takes a large copy through stages of its own.
        pinned = nbytes <= _STAGE_BYTES
        stage = self._pinned.allocate(nbytes) if pinned else Buffer(np.empty(nbytes, np.uint8))
        with self._lock, Current(self._context):
            call("cuMemcpyDtoHAsync", stage.address, buffer.address + offset, nbytes, self.stream)
            call("cuStreamSynchronize", self.stream)
        return stage.memory

    def _event_on(self, stream: int) -> Any:
        event = call("cuEventCreate", _DISABLE_TIMING)
        call("cuEventRecord", event, stream)
        return event

    def _build(self, source: Source) -> Any:
        image = compile_image(source, self.target.cpu)
        with Current(self._context):
            module = self._with_room("a kernel's code", call, "cuModuleLoadData", image)
            return call("cuModuleGetFunction", module, source.name.encode())

    def launch(self, kernel: Any, arguments: Sequence[DeviceBuffer | int], groups: int) -> None:
        """Queue a kernel on so many blocks."""
        parameters, grid = Parameters(arguments), (groups, 1, 1, _GROUP_SIZE, 1, 1)
        with self._lock, Current(self._context):
            given = kernel, *grid, 0, self.stream, parameters.address, 0
            self._with_room("a launch", call, "cuLaunchKernel", *given)

    def prepare(self, steps: Sequence[Step], recurs: bool) -> Submit:
        """Make a graph of steps that recur. Their first run may be their last, and has none."""
        one_by_one = super().prepare(steps, recurs)
        if not recurs or len(steps) == 1:
            return one_by_one
        graph, has_run = Graph(self._context, steps, _GROUP_SIZE), False

        def submit(slots: Sequence[Any], starts: Sequence[int]) -> None:
            nonlocal has_run
            if not has_run:
                has_run = True
                one_by_one(slots, starts)
                return
            with self._lock, Current(self._context):
                executable = self._with_room("a graph", graph.update, slots, starts)
                self._with_room("a launch", call, "cuGraphLaunch", executable, self.stream)

        return submit
