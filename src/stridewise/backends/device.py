"""`Device`: where tensors live and kernels run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from stridewise.backends.buffer import Buffer
from stridewise.ir.target import Target
from stridewise.kernels.plan import Plan


class Program(Protocol):
    """A plan whose kernels are ready to run."""

    def run(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        """Run it with each argument slot at a byte offset into a buffer."""


class Device(ABC):
    """A processor and its memory. It compares equal to its name, such as "cpu"."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Device({self._name!r})"

    def __eq__(self, other: object) -> bool:
        return self._name == str(other) if isinstance(other, (Device, str)) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._name)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        # The name serves wherever a device does, and means the right thing in another process.
        return str, (self._name,)

    @property
    @abstractmethod
    def target(self) -> Target:
        """What generators may know of this device."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer:
        """Return uninitialised memory."""

    @abstractmethod
    def load(self, plan: Plan) -> Program:
        """Compile a plan's kernels, or find them compiled."""
