"""`GpuDevice`: a device with one queue of work, whose kernels are compiled from C."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from stridewise.backends.buffer import DeviceBuffer
from stridewise.backends.device import Device
from stridewise.backends.gpu.program import GpuProgram
from stridewise.backends.gpu.render import Source, render
from stridewise.ir.target import Target
from stridewise.plans.launches import KernelSpec
from stridewise.plans.plan import Plan


def gpu_target(family: str, name: str, group_size: int, has_float64: bool = True) -> Target:
    """Return a GPU's target. A work-item moves 16 bytes at a time, and 16-bit floats are bits."""
    target = Target(family, name, "", 16, 0, False, group_size, has_float64)
    return target._replace(has_float_atomics=family == "cuda")


class GpuDevice(Device):
    """What OpenCL and CUDA have in common. Half of the memory may be kept for reuse."""

    is_gpu = True

    def __init__(self, name: str, target: Target, memory_bytes: int) -> None:
        super().__init__(name, memory_bytes // 2)
        self._target = target
        self._kernels: dict[KernelSpec, tuple[Any, tuple[int, ...]]] = {}
        self._lock = threading.RLock()

    @property
    def target(self) -> Target:
        """What generators may know of this device."""
        return self._target

    def load(self, plan: Plan) -> GpuProgram:
        """Compile a plan's kernels, or find them compiled."""
        return GpuProgram(plan, self)

    def kernel(self, spec: KernelSpec) -> tuple[Any, tuple[int, ...]]:
        """Return the driver's kernel, and which words of a launch it takes."""
        with self._lock:
            if spec not in self._kernels:
                source = render(spec.build(self._target))
                self._kernels[spec] = self._build(source), source.words
            return self._kernels[spec]

    @abstractmethod
    def _build(self, source: Source) -> Any:
        """Compile a kernel."""

    @abstractmethod
    def launch(self, kernel: Any, arguments: Sequence[DeviceBuffer | int], groups: int) -> None:
        """Queue a kernel on so many work-groups."""
