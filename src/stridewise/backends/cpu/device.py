"""The CPU as a `Device`."""

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.cpu.compiler import Compiler
from stridewise.backends.cpu.program import CpuProgram
from stridewise.backends.cpu.threads import ThreadPool
from stridewise.backends.device import Device
from stridewise.backends.pool import CachingPool
from stridewise.ir.target import Target
from stridewise.kernels.plan import Plan

POOLED_BYTES = 16 << 10  # below this, malloc is quick and touches no fresh page
CACHED_BYTES = 512 << 20


class CpuDevice(Device):
    """The host. Making it loads nothing: LLVM and the threads wait for the first kernel."""

    def __init__(self) -> None:
        super().__init__("cpu")
        self.pool = CachingPool(CACHED_BYTES)
        self.compiler = Compiler()
        self.threads = ThreadPool(self.compiler)

    @property
    def target(self) -> Target:
        """The host's processor, or the lesser one that STRIDEWISE_CPU names."""
        return self.compiler.target

    def allocate(self, nbytes: int) -> Buffer:
        """Return uninitialised memory, from the pool if it is large."""
        if nbytes < POOLED_BYTES:
            return Buffer(np.empty(nbytes, np.uint8))
        return self.pool.allocate(nbytes)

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
