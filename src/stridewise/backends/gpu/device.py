"""`GpuDevice`: a device with one queue of work, whose kernels are compiled from C."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from stridewise.backends.buffer import DeviceBuffer
from stridewise.backends.device import Device
from stridewise.backends.gpu.numbers import pass_by_value
from stridewise.backends.gpu.program import GpuProgram, Step, Submit
from stridewise.backends.gpu.render import Source, render
from stridewise.core.errors import OutOfMemoryError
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
        self._kernels: dict[Hashable, tuple[Any, tuple[int, ...]]] = {}
        self._lock = threading.RLock()

    @property
    def target(self) -> Target:
        """What generators may know of this device."""
        return self._target

    def load(self, plan: Plan) -> GpuProgram:
        """Compile a plan's kernels, or find them compiled."""
        return GpuProgram(plan, self)

    def kernel(
        self, spec: KernelSpec, target: Target, by_value: tuple[int, ...] = ()
    ) -> tuple[Any, tuple[int, ...]]:
        """Return the driver's kernel, and which words of a launch it takes.

        The pointers of the ranks `by_value` are to numbers, whose bits follow the launch's words.
        """
        key = spec, target.group_size, by_value
        with self._lock:
            if key not in self._kernels:
                k = spec.build(target)
                if by_value:
                    pass_by_value(k, by_value)
                source = render(k)
                self._kernels[key] = self._build(source), source.words
            return self._kernels[key]

    def prepare(self, steps: Sequence[Step], recurs: bool) -> Submit:
        """Return what queues these steps in order."""

        def submit(slots: Sequence[Any], starts: Sequence[int]) -> None:
            for step in steps:
                self.launch(step.kernel, step.arguments(slots, starts), step.groups)

        return submit

    def _with_room(self, purpose: str, attempt: Callable[..., Any], *arguments: Any) -> Any:
        """Make a call for which the driver may need memory, which our caches may be holding."""
        with suppress(MemoryError):
            return attempt(*arguments)
        self.pool.release_all()
        self.synchronize()  # a driver frees nothing that queued work may use
        try:
            return attempt(*arguments)
        except MemoryError:
            raise OutOfMemoryError(
                f"{self} has no room for {purpose}: {self.pool.live:,} bytes are live, and "
                "releasing the cached ones did not help."
            ) from None

    @abstractmethod
    def _build(self, source: Source) -> Any:
        """Compile a kernel, or lower the target and raise `TargetLowered`."""

    @abstractmethod
    def launch(self, kernel: Any, arguments: Sequence[DeviceBuffer | int], groups: int) -> None:
        """Queue a kernel on so many work-groups."""
