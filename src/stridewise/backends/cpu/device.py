"""The CPU as a `Device`."""

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.cpu.compiler import Compiler
from stridewise.backends.cpu.program import CpuProgram
from stridewise.backends.cpu.threads import ThreadPool
from stridewise.backends.device import Device
from stridewise.backends.pool import Block, request_from_host
from stridewise.core.dtypes import NDArray
from stridewise.ir.target import Target
from stridewise.plans.plan import Plan

POOLED_BYTES = 16 << 10  # below this, malloc is quick and touches no fresh page
RECYCLED_BYTES = 1 << 20  # filling more takes so long that the pool's own time is lost in it
CACHED_BYTES = 512 << 20


class CpuDevice(Device):
    """The host. Making it loads nothing: LLVM and the threads wait for the first kernel."""

    def __init__(self) -> None:
        super().__init__("cpu", CACHED_BYTES)
        self.compiler = Compiler()
        self.threads = ThreadPool(self.compiler)

    @property
    def target(self) -> Target:
        """The host's processor, or the lesser one that STRIDEWISE_CPU names."""
        return self.compiler.target

    def _allocate_by_default(self, nbytes: int) -> Buffer:
        """Take small memory from malloc, and the rest from the pool."""
        if nbytes < POOLED_BYTES:
            return Buffer(np.empty(nbytes, np.uint8))
        return self.pool.recycle(nbytes) if nbytes <= RECYCLED_BYTES else self.pool.allocate(nbytes)

    def request_block(self, size: int) -> Block:
        """Return memory from the system, or raise MemoryError."""
        return request_from_host(size)

    def upload(self, buffer: Buffer, offset: int, source: NDArray) -> None:
        """Copy bytes into a buffer."""
        self.download(buffer, offset, source.nbytes)[...] = source

    def download(self, buffer: Buffer, offset: int, nbytes: int) -> NDArray:
        """Return a view of some of a buffer's bytes."""
        return np.ndarray(nbytes, np.uint8, buffer.memory, offset)

    def load(self, plan: Plan) -> CpuProgram:
        """Compile a plan's kernels, or find them compiled."""
        return CpuProgram(plan, self)


CPU = CpuDevice()


def set_num_threads(count: int) -> None:
    """Set how many threads CPU kernels use, the caller's included. Results do not depend on it."""
    CPU.threads.resize(count)


def get_num_threads() -> int:
    """Return how many threads CPU kernels use."""
    return CPU.threads.count
